"""Hundreds of scores from `fit(each=)`: time and peak memory, from the files to a saved result.

`python -m benchmarks.scores [N]`. For 500 scores it takes about three minutes and 8 GB of the
temporary folder, so it is not among the benchmarks that run by default. Linux only.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import print_table
from benchmarks.studies import in_own_process, write_study

N_SUBJECTS, N_SHUFFLES = 200, 4


def steps(folder, count):
    names = ["age", "motion", *(f"score{number}" for number in range(count))]
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(N_SUBJECTS, len(names))), None, names
    )
    table["participant_id"] = [f"sub-{number}" for number in range(N_SUBJECTS)]
    model = fb.fit(folder / "*.nii.gz", "age + motion", table=table, each="score*")
    yield "read and fit"
    result = fb.permute(model, n_resamples=N_SHUFFLES, device="cpu", progress=False)
    yield f"{N_SHUFFLES} shuffles, voxel and TFCE"
    str(result)
    yield "summary"
    result.save(folder / "out")
    yield "save"


def rows(folder, count):
    start = time.process_time()
    for name in steps(folder, count):
        kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        yield [name, f"{time.process_time() - start:.0f}", f"{kilobytes * 1024 / 1e9:.1f}"]
        start = time.process_time()


def main(count=500):
    with tempfile.TemporaryDirectory() as scratch:
        in_own_process(write_study, Path(scratch), N_SUBJECTS)
        header = [f"{count} scores, {N_SUBJECTS} subjects at 2 mm", "CPU seconds", "Peak GB"]
        print_table(header, rows(Path(scratch), count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
