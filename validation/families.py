"""Error rates with simulated families, shuffled by a multi-level block file and freely.

Run with `python -m validation.families [--quick]`.
"""

import sys
from collections.abc import Iterator

import numpy as np

import fwerbayes as fb
from validation.common import Rate, print_rates

N_ELEMENTS, N_SHUFFLES = 40, 200
# Each kind of family: how many there are, and each member's twin pair (0 for none) and its r.
KINDS = [(10, (1, 1), 0.9), (8, (1, 1, 0), 0.9), (8, (0, 0, 0), 0.0), (6, (0,), 0.0)]
SHARED_BY_SIBLINGS = 0.5


def pedigree() -> tuple[np.ndarray, np.ndarray]:
    """The block matrix as PALM writes it, and a root of the covariance between relatives."""
    families = [
        (kind, members, r)
        for kind, (count, members, r) in enumerate(KINDS, 1)
        for _ in range(count)
    ]
    rows = [
        (-1, kind, -family, 2 - twin, r * twin)
        for family, (kind, members, r) in enumerate(families, 1)
        for twin in members
    ]
    table = np.array(rows)
    related = table[:, 2, None] == table[:, 2]
    covariance = related * np.maximum(
        np.minimum.outer(table[:, 4], table[:, 4]), SHARED_BY_SIBLINGS
    )
    np.fill_diagonal(covariance, 1)
    return table[:, :4].astype(int), np.linalg.cholesky(covariance)


def rejects(seed: int, contrast: list[int], blocked: bool, effect: float = 0.0) -> bool:
    """The trait and the nuisance run in families, as the data do."""
    levels, root = pedigree()
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(len(root)), root @ rng.normal(size=(len(root), 2))])
    design[:, 1:] -= design[:, 1:].mean(axis=0)
    data = root @ rng.normal(size=(len(root), N_ELEMENTS)) + design[:, 2:]
    data[:, 0] += effect * design @ contrast
    model = fb.fit(data, design, contrast, blocks=levels if blocked else None)
    result = fb.permute(model, n_resamples=N_SHUFFLES, rng=seed, workers=1, device="cpu")
    return bool(result.survivors("p_fwe_voxel").any())


def rates(quick: bool, blocked: bool = True) -> Iterator[Rate]:
    runs = 60 if quick else 1000
    for name, contrast in ("a heritable trait", [0, 1, 0]), ("the mean", [1, 0, 0]):
        errors = sum(rejects(seed, contrast, blocked) for seed in range(runs))
        power = np.mean([rejects(seed, contrast, blocked, 0.6) for seed in range(runs // 10)])
        method = "permute, multi-level blocks" if blocked else "permute, no blocks"
        yield Rate(method, f"twins and siblings: {name}", errors, runs, float(power))


def main() -> None:
    quick = "--quick" in sys.argv
    passed = all(rate.passed for rate in print_rates(rates(quick)))
    print("For comparison, with the families ignored, which is invalid:\n")
    print_rates(rates(quick, blocked=False))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
