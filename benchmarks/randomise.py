"""`fwerbayes randomise -1 -T -n 5000` beside a two-sided `permute` on the benchmark study.

Run with `python -m benchmarks.randomise [N]`. Both run as commands, from the file to the outputs.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table, seconds
from fwerbayes.simulation import simulate_study


def fwerbayes(folder: str, arguments: str) -> float:
    command = [sys.executable, "-c", "from fwerbayes.cli import main; main()", *arguments.split()]
    return seconds(lambda: subprocess.run(command, check=True, cwd=folder, capture_output=True))


def main(count: int = 5000) -> None:
    study = simulate_study(50, effect=0)
    randomise = "randomise -i all.nii.gz -m mask.nii.gz -o fsl/out -1 -T -n"
    with tempfile.TemporaryDirectory() as folder:
        study.stacked().to_filename(Path(folder, "all.nii.gz"))
        study.mask.to_filename(Path(folder, "mask.nii.gz"))
        fwerbayes(folder, f"{randomise} 2")  # Compiles the kernels, if they are not cached.
        ours = fwerbayes(folder, f"{randomise} {count}")
        two_sided = fwerbayes(folder, f"permute all.nii.gz --mask mask.nii.gz -o out -n {count}")
    times = [f"{time:.1f}" for time in (ours, two_sided)]
    header = ["Shuffles", "randomise -1 -T, s", "Two-sided permute, s"]
    print_table(header, [[f"{count:,}", *times]])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
