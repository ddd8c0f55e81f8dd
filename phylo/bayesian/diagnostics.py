"""Have the chains converged? Traces are arrays by (chain, sample)."""

from typing import NamedTuple

import numpy as np

# A split counts towards the spread of frequencies if some chain has it this often.
_COMMON = 0.1
_MOST_TRACED = 30
MIN_SAMPLES = 8
_IN_WORDS = {
    "chains": "there is one chain, and nothing to compare it with",
    "samples": "there are too few samples",
    "ess": "the ESS of {subject} is {value:.0f}, below {limit:g}",
    "r_hat": "the R-hat of {subject} is {value:.3f}, above {limit}",
    "spread": "the {subject} spread of split frequencies is {value:.3f}, above {limit}",
}


class Shortfall(NamedTuple):
    """A diagnostic of convergence beside its limit."""

    diagnostic: str
    value: float
    limit: float
    subject: str = ""

    @property
    def factor(self) -> float:
        """How many times longer a run must be to meet the limit."""
        if self.diagnostic == "ess":
            return self.limit / self.value
        if self.diagnostic == "r_hat":
            return (self.value - 1) / (self.limit - 1)
        return (self.value / self.limit) ** 2 if self.diagnostic == "spread" else np.inf

    def __str__(self) -> str:
        return _IN_WORDS[self.diagnostic].format(**self._asdict())


def _normal_scores(traces: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    _, which, counts = np.unique(traces, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return np.asarray(ndtri((ranks - 3 / 8) / (traces.size + 1 / 4))[which].reshape(traces.shape))


def _halves(traces: np.ndarray) -> np.ndarray:
    half = traces.shape[1] // 2
    return np.concatenate([traces[:, :half], traces[:, -half:]])


def _variances(traces: np.ndarray) -> tuple[float, float]:
    """The variance within chains, and an estimate of the whole that allows for their differing."""
    within = traces.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / traces.shape[1]) + traces.mean(axis=1).var(ddof=1)


def _is_usable(traces: np.ndarray) -> bool:
    return traces.shape[1] >= MIN_SAMPLES and bool(np.ptp(traces) > 0)


def r_hat(traces: np.ndarray) -> float:
    """The rank-normalised split R-hat of Vehtari et al. (2021), for location and for scale."""
    if not _is_usable(traces):
        return np.nan
    ratios = []
    for values in traces, np.abs(traces - np.median(traces)):
        within, whole = _variances(_normal_scores(_halves(values)))
        ratios.append(whole / within if within else np.inf if whole else 1.0)
    return float(np.sqrt(max(ratios)))


def effective_size(traces: np.ndarray) -> float:
    """The bulk effective size of all chains together, with Geyer's (1992) monotone sequence."""
    if not _is_usable(traces):
        return np.nan
    scores = _normal_scores(_halves(traces))
    n, (within, whole) = scores.shape[1], _variances(scores)
    spectra = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * n)
    covariances = np.fft.irfft((np.abs(spectra) ** 2).mean(axis=0))[: n - n % 2] / n
    correlations = 1 - (within - covariances) / whole
    correlations[0] = 1
    pairs = np.maximum(np.minimum.accumulate(correlations.reshape(-1, 2).sum(axis=1)), 0)
    return float(scores.size / max(2 * pairs.sum() - 1, 1 / np.log10(scores.size)))


def shortest_interval(values: np.ndarray, mass: float = 0.95) -> tuple[float, float]:
    ascending = np.sort(values, axis=None)
    span = int(np.ceil(mass * ascending.size)) - 1
    start = int(np.argmin(ascending[span:] - ascending[: ascending.size - span]))
    return float(ascending[start]), float(ascending[start + span])


def split_keys(parents: np.ndarray, n_taxa: int) -> np.ndarray:
    """A 64-bit hash of the split above each node but the root, for rows of unrooted trees."""
    tips = np.random.default_rng(0).integers(2**64, size=n_taxa, dtype=np.uint64)
    keys, rows = np.zeros(parents.shape, np.uint64), np.arange(len(parents))
    keys[:, :n_taxa] = tips
    for node in range(parents.shape[1] - 1):
        keys[rows, parents[:, node]] ^= keys[:, node]
    return np.asarray(np.minimum(keys, keys ^ keys[:, -1:])[:, :-1])


class SplitDiagnostics(NamedTuple):
    """Of the standard deviations of common splits' frequencies among the chains, the mean and the
    largest; and the least effective sample size of a doubtful split, infinite if there is none."""

    mean_spread: float
    largest_spread: float
    ess: float


def split_diagnostics(parents: np.ndarray, n_taxa: int) -> SplitDiagnostics:
    """`parents` is by (chain, sample, node). One chain is compared with itself, half with half."""
    if len(parents) == 1:
        parents = _halves(parents)
    keys = split_keys(parents.reshape(-1, parents.shape[2]), n_taxa)[:, n_taxa:]
    distinct, which = np.unique(keys, return_inverse=True)
    which = which.reshape(*parents.shape[:2], n_taxa - 3)
    shares = np.array([np.bincount(own.ravel(), minlength=distinct.size) for own in which])
    shares = shares / parents.shape[1]
    spreads = shares[:, shares.max(axis=0) >= _COMMON].std(axis=0, ddof=1)
    if not spreads.size:
        return SplitDiagnostics(0.0, 0.0, np.inf)
    doubtful = np.flatnonzero(np.abs(shares.mean(axis=0) - 0.5) <= 0.5 - _COMMON)
    worst = doubtful[np.argsort(-shares[:, doubtful].std(axis=0))[:_MOST_TRACED]]
    sizes = (effective_size((which == split).any(axis=2).astype(float)) for split in worst)
    return SplitDiagnostics(float(spreads.mean()), float(spreads.max()), min(sizes, default=np.inf))
