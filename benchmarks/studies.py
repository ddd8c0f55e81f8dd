"""Studies of smooth noise as .nii.gz files, and a process of its own for each measurement."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
from isal import igzip

import fwerbayes as fb
from fwerbayes.resampling import available_cores

N_FIELDS, N_SLABS = 50, 8


def write_study(folder, n, resolution=2, effect=0.0):
    """Beyond `N_FIELDS` subjects, each takes its slabs from any of the fields or their negatives.

    Compressed slabs can be joined as they are, so thousands of files take seconds.
    """
    study = fb.simulate_study(min(n, N_FIELDS), resolution=resolution, effect=0)
    is_mixed, rng = n > N_FIELDS, np.random.default_rng(0)

    def slabs(field):
        content = np.frombuffer(study.space.image(field + effect).to_bytes(), np.uint8)
        parts = np.array_split(content, N_SLABS if is_mixed else 1)
        return [igzip.compress(part.tobytes(), 1) for part in parts]

    with ThreadPoolExecutor(available_cores()) as pool:
        fields = list(pool.map(slabs, [*study.data, *(-study.data if is_mixed else [])]))
    for number in range(n):
        chosen = rng.integers(len(fields), size=N_SLABS) if is_mixed else [number]
        content = b"".join(fields[field][slab] for slab, field in enumerate(chosen))
        (folder / f"sub-{number}.nii.gz").write_bytes(content)


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
