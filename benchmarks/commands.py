"""Whole commands, from start-up to the saved results. It takes about a minute."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import print_table, seconds
from benchmarks.studies import write_study

COMMANDS = (
    "permute -n 200",
    "permute --statistics voxel,cluster",
    "correct",
    "posterior -n 200",
    "compare -n 200",
)


def rows(root):
    """Each command's first run compiles whatever the commands before it did not."""
    small, usual = root / "small", root / "usual"
    for folder, *shape in (small, 12, 3), (usual, 50, 2):
        folder.mkdir()
        write_study(folder, *shape)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(root / "cache")}
    run = partial(subprocess.run, env=environment, check=True, capture_output=True)
    for command in COMMANDS:
        calls = (
            [*command.split(), folder / "*.nii.gz", "-o", tempfile.mkdtemp(dir=root)]
            for folder in (small, usual)
        )
        times = (seconds(partial(run, [sys.executable, "-m", "fwerbayes", *c])) for c in calls)
        yield [f"`{command}`", *(f"{each:.1f}" for each in times)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Command (seconds)", "First run: 12 subjects, 3 mm", "Later: 50 subjects, 2 mm"]
        print_table(header, rows(Path(scratch)))
