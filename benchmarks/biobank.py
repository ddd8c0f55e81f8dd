"""A large study from .nii.gz files through a store: time, and memory that is the process's own.

`python -m benchmarks.biobank [N] [--compare]`. For 5,000 subjects it takes about three minutes and
15 GB of the temporary folder. `--compare` also runs it in memory, which needs 11 GB. Linux only.
"""

import argparse
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip

import fwerbayes as fb
from benchmarks.common import print_table
from benchmarks.sizes import in_own_process
from fwerbayes.io import read_observations
from fwerbayes.resampling import available_cores

N_SHUFFLES, N_TIMED = 1000, 150


def write_study(folder, n):
    """Each subject is a mix of a few smooth fields, which is quick to make."""
    study = fb.simulate_study(40, effect=0)
    first = study.space.image(study.data[0]).to_bytes()
    voxels = np.ravel_multi_index(np.nonzero(study.space.mask), study.space.mask.shape, order="F")

    def write(number):
        rng, content = np.random.default_rng(number), bytearray(first)
        row = rng.normal(size=4).astype(np.float32) / 2 @ study.data[rng.choice(40, 4, False)]
        np.frombuffer(content, np.float32, offset=352)[voxels] = row
        (folder / f"sub-{number}.nii.gz").write_bytes(igzip.compress(content, 1))

    with ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(write, range(n)))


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
    return fitting, shuffling, peaks, p


def floor(folder, n, n_voxels):
    """The time to read the files, and that of the products at sgemm's rate."""
    some = [folder / f"sub-{number}.nii.gz" for number in range(min(N_TIMED, n))]
    read_observations(some[:2])
    square = np.ones((2000, 2000), np.float32)
    sgemm = (
        np.min([timed(lambda: square @ square)[1] for _ in range(3)], axis=0) / square.shape[0] ** 3
    )
    return timed(lambda: read_observations(some))[1] * n / len(
        some
    ), sgemm * N_SHUFFLES * n * n_voxels


def rows(folder, n, compare):
    write_study(folder, n)
    fitting, shuffling, peaks, p = in_own_process(analyse, folder, n, folder / "store")
    reading, products = floor(folder, n, p.shape[1])
    for name, times, *peak in [
        ("read and fit", fitting, peaks[0]),
        (f"{N_SHUFFLES:,} shuffles, voxel and TFCE", shuffling, peaks[1]),
        ("reading alone", reading),
        ("the products at sgemm's rate", products),
    ]:
        yield [name, *(f"{each:.0f}" for each in times), "".join(f"{b / 1e9:.2f}" for b in peak)]
    ratios = (fitting + shuffling) / (reading + products)
    yield ["the first two over the last two", *(f"{each:.2f}" for each in ratios), ""]
    if compare:
        fitting, shuffling, peaks, held = in_own_process(analyse, folder, n, None)
        name = f"all in memory: {np.count_nonzero(p != held)} p-values differ"
        yield [name, *(f"{each:.0f}" for each in fitting + shuffling), f"{max(peaks) / 1e9:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n", type=int, nargs="?", default=5000)
    parser.add_argument("--compare", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        header = [f"{given.n:,} subjects at 2 mm", "Seconds", "CPU seconds", "Private GB"]
        print_table(header, rows(Path(scratch), given.n, given.compare))
