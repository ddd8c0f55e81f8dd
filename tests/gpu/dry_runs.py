"""Analyses of a 2 mm brain on real CuPy with no card. Prints what each asked of the card, as JSON.

Run with `python -m tests.gpu.dry_runs [NAME ...]`.
"""

from tests.gpu.no_card import card  # isort: skip

import json
import sys
from functools import cache
from unittest import mock

import cupy
import numpy as np
import pandas as pd
from scipy import sparse

import fwerbayes as fb
from fwerbayes.devices import cuda, selection
from fwerbayes.devices.gpu import Gpu
from fwerbayes.errors import ShardFinished
from fwerbayes.permutation.task import Maxima
from fwerbayes.resampling import gpu_checks, runner
from tests import naive

SHUFFLES = 1024
# The length of the lists that a kernel fills, as a share of the elements: in the smooth maps of the
# benchmark, and in white noise with 26 neighbours or 6, whichever is longer.
SHARES = {
    "number_peaks": (0.015, 0.28),
    "link_marks": (0.07, 1.6),
    "link_edges": (0.07, 1.6),
    "list_unlumped": (0.4, 0.95),
    "list_events": (0.15, 0.95),
    "list_elements": (1, 1),
    "extremes": (0.005, 0.005),
    "gather": (0.005, 0.005),
}
MASK = (
    np.linalg.norm((np.indices((73, 90, 78)).T - [36, 44.5, 38.5]) / [35, 43, 37.5], axis=-1).T < 1
)


opened = []


class CountingCuda(cuda.Cuda):
    """Reads of counts give typical ones, so that the host sizes its arrays as it would."""

    is_rough, count, kernels = False, 0, set()

    def __init__(self):
        super().__init__()
        opened.append(self.name)

    def launch(self, kernel, threads, *arguments):
        self.kernels.add(kernel.function.__name__)
        if shares := SHARES.get(kernel.function.__name__):
            self.count = int(shares[self.is_rough] * MASK.sum())
        super().launch(kernel, threads, *arguments)

    def fetch(self, array):
        found = super().fetch(array)
        if found.dtype == bool:
            return found
        return found + (self.count if (found.dtype, found.ndim) == (np.int32, 1) else 1)


@cache
def model(kind):
    rng, n = np.random.default_rng(0), 24
    volumes = np.zeros((*MASK.shape, n), np.float32)
    volumes[MASK] = rng.standard_normal((MASK.sum(), n), np.float32)
    volumes = np.exp(volumes) if kind == "skewed" else volumes
    design = np.column_stack([np.repeat(np.eye(2), n // 2, axis=0), rng.normal(size=n)])
    scores = pd.DataFrame(rng.normal(size=(n, 4)), columns=["age", "a", "b", "c"])
    fitting = {
        "one sample": {},
        "skewed": {},
        "t": {"design": design, "contrasts": [1, -1, 0]},
        "t and F": {"design": design, "contrasts": {"t": [1, -1, 0], "F": [[1, -1, 0], [0, 0, 1]]}},
        "welch": {"design": design, "contrasts": [1, -1, 0], "variance_groups": design[:, 0]},
        "scores": {"design": "age", "table": scores, "match": "position", "each": ["a", "b", "c"]},
        "gaps": {"design": design, "contrasts": [1, -1, 0], "min_coverage": 0.7},
    }
    if kind == "gaps":
        volumes[:30, :, :, 2] = np.nan
    return fb.fit(naive.image(volumes), mask=naive.image(MASK * 1.0), **fitting[kind])


def permute(kind, **options):
    return lambda: fb.permute(model(kind), n_resamples=SHUFFLES, device="cuda", **options)


def permute_other(kind, **options):
    """What is not one model of volumes, with about as many elements."""

    def fitted():
        rng, side = np.random.default_rng(0), int(MASK.sum() ** 0.5) + 1
        if kind == "combined":
            return fb.combine([model("one sample"), model("skewed")])
        if kind == "connectome":
            matrices = rng.standard_normal((12, *2 * [int(1.42 * side)]), np.float32)
            return fb.fit(matrices + matrices.mT)
        offsets = [-side, -1, 1, side]
        grid = sparse.diags_array([1.0] * 4, offsets=offsets, shape=(side**2, side**2))
        return fb.fit(rng.standard_normal((12, side**2), np.float32), adjacency=grid)

    return lambda: fb.permute(fitted(), n_resamples=SHUFFLES, device="cuda", **options)


def posterior(prior):
    return lambda: fb.posterior(
        model("one sample"), prior=prior, n_resamples=SHUFFLES, device="cuda"
    )


ANALYSES = {
    "voxel": permute("one sample", statistics="voxel"),
    "cluster": permute("t", statistics="cluster", nuisance="freedman-lane"),
    "tfce": permute("one sample"),
    "rough tfce": permute("one sample", connectivity=26, tfce_steps=100),
    "rough mixed": permute("t and F", statistics=("cluster", "tfce", "uncorrected")),
    "bootstrap": permute("skewed", statistics="voxel"),
    "welch": permute("welch", statistics="voxel"),
    "pseudo-t": permute("one sample", statistics="voxel", variance_smoothing=4),
    "scores": permute("scores", statistics="cluster"),
    "gaps": permute("gaps", statistics="voxel", shuffle="permute"),
    "graph": permute_other("graph", statistics=("cluster", "tfce")),
    "connectome": permute_other("connectome", statistics=("cluster", "tfce")),
    "combined": permute_other("combined", statistics="voxel"),
    "posterior": posterior("mixture"),
    "spatial posterior": posterior("spatial"),
}


def _one_by_one(task, block, call=Maxima.__call__):
    parts = [call(task, gpu_checks._part(block, i, i + 1)) for i in range(len(block.draws))]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _generous(device, spare_bytes, size_batches=Gpu.size_batches):
    size_batches(device, 8 * spare_bytes)


def _thread_for_each_map(threads, layout=cuda.layout):
    return layout(np.atleast_1d(threads)[0])


# The analysis, and what is replaced in it.
FAULTS = {
    "a thread for each map": ("voxel", cuda, "layout", _thread_for_each_map),
    "launches for each shuffle": ("voxel", Maxima, "__call__", _one_by_one),
    "too large a batch": ("rough tfce", Gpu, "size_batches", _generous),
    "nothing released": ("voxel", cuda.Cuda, "release", lambda _: None),
}


def dry_run(name, gigabytes):
    def run_and_stop(*arguments, run_job=runner._run_job):
        found = run_job(*arguments)
        if arguments[0].gpu:
            raise ShardFinished("The values mean nothing, so the analysis ends here.")
        return found

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    card.size, card.most_in_use = int(gigabytes * 1e9), 0
    card.launches.clear()
    card.most_threads.clear()
    pool.set_limit(card.size - cuda._RESERVE)
    CountingCuda.is_rough, CountingCuda.kernels = name.startswith("rough"), set()
    with (
        mock.patch.object(runner, "_run_job", run_and_stop),
        mock.patch.object(gpu_checks, "_part", wraps=gpu_checks._part) as splitting,
    ):
        try:
            ANALYSES[name]()
        except ShardFinished:
            held = sum(card.allocations.values())
    return {
        "device": opened[-1],
        "shuffles": SHUFFLES,
        "kernels": sorted(CountingCuda.kernels),
        "launches": card.launches.total(),
        "threads": dict(card.most_threads),
        "most in use": card.most_in_use,
        "splits": splitting.call_count,
        "held": held,
    }


def main(names):
    cuda.probe = gpu_checks._CheckedTask._check = lambda *_: None
    selection.open_gpu, report = CountingCuda, {}
    for name in names or [*ANALYSES, "H100", *FAULTS]:
        if name in FAULTS:
            with mock.patch.object(*FAULTS[name][1:]):
                report[name] = dry_run(FAULTS[name][0], 8)
        else:
            report[name] = dry_run("tfce", 80) if name == "H100" else dry_run(name, 8)
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1:])
