"""Sign flips of blocks of whitened scans.

Whitened data with the nuisance removed are neither independent nor as many as the scans. Theil's
rotation (1965) turns them into values that are, and that still each belong to one scan. A
contrast's estimate is a weighted sum of these, so a block of scans adds a fixed score to it, and
flipping blocks is one matrix product, although each element has its own whitening.

A block keeps whatever correlation the whitening left inside it, and a scan keeps its variance.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from fwerbayes.devices import Device, DeviceCache
from fwerbayes.distributions import quantile
from fwerbayes.models.shuffled import ShuffledFit, Tile
from fwerbayes.models.timeseries.effects import Average
from fwerbayes.models.timeseries.runs import RunEffects, WhitenedDesign, in_chunks

# The family-wise p beyond which an effect is taken for real; see `BlockFlips`.
CERTAIN_P = 0.001
_LEAST_NOISE = 1e-3
# On the first-order term of `_feedback`, which alone leaves an error rate near 6% in simulations.
_MARGIN = 1.25


class _Rotation:
    """Takes rows that are orthogonal to the nuisance, and moves their `base` scans into the others.

    It keeps inner products, and of all such maps it changes the other scans least.
    """

    def __init__(self, nuisance: np.ndarray, base: np.ndarray) -> None:
        left, values, right = np.linalg.svd(nuisance[base])
        self.base, self.spread = base, (left / (1 + values)) @ right @ nuisance.T

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rotated = rows - rows[:, self.base] @ self.spread.astype(rows.dtype)
        rotated[:, self.base] = 0
        return rotated


def _run_scores(
    part: RunEffects, average: Average, residuals: np.ndarray, kept: np.ndarray, units: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some elements, and what each block adds to their effects: (elements x effects x blocks).

    `residuals` x sigma are the run's whitened residuals, and `kept` the effects to put back.
    """
    design, weights = part.typical()
    nuisance, starts = design.nuisance(weights), np.flatnonzero(np.diff(units, prepend=-1))
    # The same base scans for all elements, so that neighbours stay alike under a flip.
    base = linalg.qr(nuisance.T, mode="r", pivoting=True)[1][: nuisance.shape[1]]
    for group, members in enumerate(average.groups.members):
        design = WhitenedDesign(part.run.basis, part.run.taps[group])
        weights = design.weights(part.weights)
        rotate = _Rotation(design.nuisance(weights), base)
        estimators = rotate((design.basis @ weights).T).astype(np.float32)
        signals = np.linalg.solve(part.covariances[group], estimators).astype(np.float32)
        for rows in in_chunks(members, estimators.size):
            sigma = part.run.sigma[rows, None]
            values = rotate(residuals[rows]) + (kept[rows] / sigma).astype(np.float32) @ signals
            sums = np.add.reduceat(values[:, None, :] * estimators, starts, axis=2)
            yield rows, sums * sigma[:, :, None]


def _feedback(average: Average, units: np.ndarray) -> float:
    """How much the estimated variance grows for each unit of t squared that a flip takes away.

    Without whitening this is 1 / df, exactly. But the whitening too was fitted to the residuals
    and not to the observed effect, which so has heavier tails than any flipped one. Refitting it
    in each shuffle would restore them. To first order, half of that is owed to the fit as such,
    and half to the pairs of successive scans that the flips keep together.
    """
    of_variances, of_whitening = average.inverse_dfs
    together = float(np.mean(np.diff(units) == 0))
    return of_variances + of_whitening * _MARGIN * (1 + together**2) / 2


class BlockFlips(ShuffledFit):
    """The standardised effects under a draw are `scores` (effects x elements x blocks) @ signs.

    An effect of t, flipped in b blocks, would widen the null by t / sqrt(b) and hide weaker ones.
    So only the part up to the Bonferroni level of `CERTAIN_P` is flipped; the `excess` joins the
    draws that flip all blocks alike. That touches a true null with a chance of `CERTAIN_P` at most.
    """

    def __init__(
        self,
        contrast: int,
        kind: str,
        average: Average,
        *,
        whitened: tuple[np.ndarray, float],
        units: np.ndarray,
        device: Device,
    ) -> None:
        """`whitened` holds the model's residuals and their degrees of freedom."""
        observed, (residuals, total_df) = average.standardised, whitened
        (count, rank), squares = observed.shape, np.sum(observed**2, axis=1)
        ceiling = rank * quantile(CERTAIN_P / count, "F", (rank, average.df))
        removed = 1 - np.sqrt(ceiling / np.maximum(squares, ceiling))[:, None]
        self.kind, self.device, self._cache = kind, device, DeviceCache()
        self._feedback = _feedback(average, units)
        self.contrasts, self.n_elements = (contrast,), count
        self._scale = average.standard_error if kind == "t" else np.ones(count)
        self._flipped_squares = np.minimum(squares, ceiling).astype(np.float32)
        self._excess = (observed * removed).T.astype(np.float32)
        firsts = [
            part.run.scans.start + np.flatnonzero(np.diff(units[part.run.scans], prepend=-1))
            for part in average.parts
        ]
        self._first_scans = np.concatenate(firsts)
        self._scores = np.empty((rank, count, self._first_scans.size), np.float32)
        start = 0
        for part, first in zip(average.parts, firsts, strict=True):
            # The model's residuals have length 1 over all runs, and these need a variance of 1.
            root, scans = np.sqrt(total_df), part.run.scans
            kept = (part.effects - average.effects * removed) / root
            blocks, start = slice(start, start + first.size), start + first.size
            for rows, sums in _run_scores(part, average, residuals[:, scans], kept, units[scans]):
                scores = average.standardiser(rows) @ sums * (root / len(average.parts))
                self._scores[:, rows, blocks] = scores.transpose(1, 0, 2)

    @property
    def scale(self) -> np.ndarray:
        return self._scale[None]

    def tiles(self, draws: np.ndarray) -> Iterator[Tile]:
        device, xp = self.device, self.device.xp
        arrays = self._scores, self._flipped_squares, self._excess
        scores, flipped_squares, excess = self._cache.get("all", lambda: [*map(device.put, arrays)])
        signs = draws[:, self._first_scans].astype(np.float32)
        alike = np.flatnonzero((signs == signs[:, :1]).all(axis=1)).tolist()
        on_device, squares = device.put(signs), None
        for effect in range(scores.shape[0]):
            signal = on_device @ scores[effect, ...].T
            for draw in alike:
                signal[draw, :] += float(signs[draw, 0]) * excess[effect, :]
            squares = signal * signal if squares is None else squares + signal * signal
        assert squares is not None
        # What a flip takes from the effect goes to the residuals.
        noise = flipped_squares - squares
        noise *= self._feedback
        noise = xp.clip(noise + 1, _LEAST_NOISE, None)
        for draw in alike:
            noise[draw, :] = 1
        signal = signal if self.kind == "t" else xp.sqrt(squares / scores.shape[0])
        yield (slice(None), slice(None)), signal, noise
