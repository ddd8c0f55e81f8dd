"""Cluster tests on sensors by time beside MNE's, and the network-based statistic beside bctpy's.

Run with `python -m benchmarks.graphs`; it takes about 15 s. Every time is of one thread.
"""

import contextlib
import io
from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage, sparse, spatial, stats
from threadpoolctl import threadpool_limits

import fwerbayes as fb
from benchmarks.common import print_table, seconds

N_SHUFFLES = 5000
OPTIONS = {"workers": 1, "device": "cpu", "progress": False}


def ours(fit: Callable[[], fb.Model], **options: object) -> float:
    """The seconds of a whole analysis, from the array to the result."""
    fb.permute(fit(), n_resamples=20, **options, **OPTIONS)
    return seconds(lambda: fb.permute(fit(), n_resamples=N_SHUFFLES, **options, **OPTIONS))


def extrapolated(peer: Callable[[int], object], few: int, more: int) -> float:
    """A peer's seconds for all the shuffles, from two short runs."""
    short, longer = (seconds(lambda count=count: peer(count)) for count in (few, more))
    return short + (longer - short) / (more - few) * (N_SHUFFLES - few)


def sensors() -> Iterator[tuple[str, float, float]]:
    from mne.stats import combine_adjacency, permutation_cluster_1samp_test

    rng = np.random.default_rng(0)
    places = rng.uniform(size=(64, 2))
    triangles = spatial.Delaunay(places).simplices
    ends = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    touching = sparse.coo_array((np.ones(triangles.size), ends), (64, 64))
    touching = sparse.coo_array(((touching + touching.T) > 0) * 1.0)
    mixing = np.exp(-((spatial.distance_matrix(places, places) / 0.15) ** 2))
    data = ndimage.gaussian_filter1d(rng.normal(size=(24, 500, 64)), 5, axis=1) @ mixing
    whole, height = combine_adjacency(500, touching), stats.t.isf(0.025, 23)

    def mne(adjacency: object, threshold: object, few: int, more: int) -> float:
        def run(count: int) -> None:
            options = {"adjacency": adjacency, "out_type": "indices", "verbose": "error"}
            permutation_cluster_1samp_test(data, threshold, count, **options)

        run(2)  # It compiles with Numba.
        return extrapolated(run, few, more)

    def fit() -> fb.Model:
        return fb.fit(data, adjacency=whole)

    # Both test two tails at one threshold, and start from the array. MNE finds masses alone.
    # It has one algorithm for the sensors' adjacency and one for the whole graph.
    fastest = min(mne(each, height, 20, 1020) for each in (touching, whole))
    found = ours(fit, statistics="cluster", cluster_threshold=height)
    yield "64 sensors x 500 times, clusters at p = 0.05; MNE", fastest, found
    stepped = mne(whole, {"start": 0, "step": 0.2}, 2, 12)
    yield "The same, TFCE; MNE in steps of 0.2", stepped, ours(fit, statistics="tfce")


def connectome() -> Iterator[tuple[str, float, float]]:
    from bct import nbs_bct

    series = np.random.default_rng(0).normal(size=(40, 400, 150))
    data = np.array([np.corrcoef(each) for each in series])
    design = np.repeat(np.eye(2), 20, axis=0)

    def bctpy(count: int) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            nbs_bct(data[:20].T, data[20:].T, 3.1, k=count, seed=0)

    found = ours(lambda: fb.fit(data, design, [1, -1]), cluster_threshold=3.1)
    yield "400 regions, networks at t = 3.1; bctpy", extrapolated(bctpy, 1, 2), found


def main() -> None:
    with threadpool_limits(1):
        rows = (
            [name, f"{theirs:,.0f}", f"{own:.2f}", f"{theirs / own:,.0f}"]
            for part in (sensors, connectome)
            for name, theirs, own in part()
        )
        print_table([f"{N_SHUFFLES:,} shuffles", "Peer, s", "Ours, s", "Ratio"], rows)


if __name__ == "__main__":
    main()
