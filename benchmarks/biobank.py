"""A large study from .nii.gz files through a store: time, and memory that is the process's own.

`python -m benchmarks.biobank [N]`. For 5,000 subjects it takes about two minutes, 15 GB of the
temporary folder, and 11 GB of memory for the run that it is compared with. Linux only.
"""

import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import print_table
from benchmarks.studies import in_own_process, write_study
from fwerbayes.io import read_observations
from fwerbayes.provenance import DataStored, facts_of

N_SHUFFLES, N_TIMED = 1000, 250


def timed(function):
    """Its value, with the seconds on the clock and those of all cores."""
    start = np.array([time.perf_counter(), time.process_time()])
    return function(), np.array([time.perf_counter(), time.process_time()]) - start


def watch_memory(peaks):
    while True:
        kilobytes = Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]
        peaks[-1] = max(peaks[-1], int(kilobytes) * 1024)
        time.sleep(0.02)


def analyse(folder, n, store):
    rng, run = np.random.default_rng(0), {"device": "cpu", "progress": False}
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["score", "age", "motion"])
    table["participant_id"] = [f"sub-{number}" for number in range(n)]
    arguments = "score + age + motion", "score"
    few = [folder / f"sub-{number}.nii.gz" for number in range(12)]
    fb.permute(fb.fit(few, *arguments, table=table), n_resamples=2, **run)  # Loads the kernels.
    threading.Thread(target=watch_memory, args=(peaks := [0],), daemon=True).start()
    model, fitting = timed(lambda: fb.fit(folder / "*.gz", *arguments, table=table, store=store))
    peaks.append(0)
    result, shuffling = timed(lambda: fb.permute(model, n_resamples=N_SHUFFLES, **run))
    p = np.array([result.values(name) for name in ("p_fwe_voxel", "p_fwe_tfce")])
    assert bool(facts_of(model.study.facts, DataStored)) == bool(store), "Too little memory."
    return fitting, shuffling, peaks, p


def floor(folder, n, n_voxels):
    """The time to read the files, and that of the products at sgemm's rate."""
    some = [folder / f"sub-{number}.nii.gz" for number in range(min(N_TIMED, n))]
    read_observations(some[:2])
    square = np.ones((2000, 2000), np.float32)
    sgemm = np.min([timed(lambda: square @ square)[1] for _ in range(3)], axis=0) / 2000**3
    reading = timed(lambda: read_observations(some))[1] / len(some)
    return reading * n, sgemm * N_SHUFFLES * n * n_voxels


def rows(folder, n):
    write_study(folder, n)
    fitting, shuffling, peaks, p = in_own_process(analyse, folder, n, folder / "store")
    shutil.rmtree(folder / "store")
    reading, products = floor(folder, n, p.shape[1])
    for name, times, *peak in [
        ("read and fit", fitting, peaks[0]),
        (f"{N_SHUFFLES:,} shuffles, voxel and TFCE", shuffling, peaks[1]),
        (f"reading alone, scaled up from {N_TIMED} files", reading),
        ("the products at sgemm's rate", products),
    ]:
        yield [name, *(f"{each:.0f}" for each in times), "".join(f"{b / 1e9:.2f}" for b in peak)]
    ratios = (fitting + shuffling) / (reading + products)
    yield ["the first two over the last two", *(f"{each:.2f}" for each in ratios), ""]
    fitting, shuffling, peaks, held = in_own_process(analyse, folder, n, None)
    name = f"all in memory; {np.count_nonzero(p != held)} of {p.size:,} p-values differ"
    yield [name, *(f"{each:.0f}" for each in fitting + shuffling), f"{max(peaks) / 1e9:.2f}"]


def main(n=5000):
    with tempfile.TemporaryDirectory() as scratch:
        header = [f"{n:,} subjects at 2 mm", "Seconds", "CPU seconds", "Private GB"]
        print_table(header, rows(Path(scratch), n))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
