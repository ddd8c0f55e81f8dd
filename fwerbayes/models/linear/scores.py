"""A score with its own design and observations, and one null for a family of scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fwerbayes.design.exchangeability import Exchangeability, Shuffling
from fwerbayes.design.partition import (
    NEGLIGIBLE,
    Contrast,
    DesignSpace,
    Partition,
    centred,
    unit_length,
)
from fwerbayes.errors import InputError
from fwerbayes.models.linear.choice import NullChooser
from fwerbayes.models.linear.diagnostics import ResidualSample, sampled_elements
from fwerbayes.models.linear.nuisance_free import NuisanceFree
from fwerbayes.resampling import SIDES, SomeObservations, label_codes

# The pilot's residuals are freed of the scores' effects, at the cost of at most this share of df.
_SHARE_FOR_SCORES = 1 / 8


@dataclass(frozen=True, eq=False)
class Score:
    """`rows` are its observations, by their position among all; `rules` has its design."""

    contrast: Contrast
    rules: Exchangeability
    rows: np.ndarray

    @property
    def partition(self) -> Partition:
        """Not kept, since hundreds of them would outweigh a large study's other arrays."""
        return DesignSpace(self.rules.design).partition(self.contrast)

    @property
    def identity(self) -> object:
        rules, weights = self.rules, self.contrast.weights.astype(np.float32)
        return self.rows, rules.design.astype(np.float32), rules.variance_groups, weights

    def padded(self, values: np.ndarray, n: int) -> np.ndarray:
        """With rows of zeros for the observations that it lacks."""
        if len(values) == n:
            return values
        whole = np.zeros((n, *values.shape[1:]))
        whole[self.rows] = values
        return whole

    def part_of(self, shuffling: Shuffling) -> Shuffling:
        """The family's shuffles, as they fall on its observations."""
        if shuffling.scheme.orbits().size == self.rows.size:
            return shuffling
        held, units = (
            None if codes is None else label_codes(codes[self.rows])
            for codes in (shuffling.held, shuffling.flip_units)
        )
        return Shuffling(SomeObservations(shuffling.scheme, self.rows), shuffling.null, held, units)


@dataclass(frozen=True, eq=False)
class ScoreNulls:
    """`rules` has the design that the scores share, and `data` all of the data."""

    rules: Exchangeability
    data: NuisanceFree

    def _sample(self, rows: np.ndarray, span: DesignSpace) -> ResidualSample:
        count = self.data.lengths.size
        values = self.data.in_units(sampled_elements(count, rows.size))[:, rows]
        values = unit_length(values - values @ span.basis @ span.basis.T)
        return ResidualSample.of(values.astype(np.float32), span.basis, span.df, count)

    def sample(self, score: Score) -> ResidualSample:
        """What the score's fit alone would have."""
        return self._sample(score.rows, DesignSpace(score.rules.design))

    def _of_family(self, partitions: Sequence[Partition]) -> ResidualSample:
        tested, design = [each.tested for each in partitions], self.rules.design
        components, sizes, _ = np.linalg.svd(np.hstack(tested), full_matrices=False)
        most = max(int(DesignSpace(design).df * _SHARE_FOR_SCORES), tested[0].shape[1])
        span = DesignSpace(np.hstack([design, components[:, sizes > NEGLIGIBLE][:, :most]]))
        return self._sample(np.arange(len(design)), span)

    def _family_rules(self, scores: Sequence[Score]) -> Exchangeability:
        """One more column tells apart the rows that any score tells apart."""
        n = len(self.rules.design)
        # What a permutation does to some of the rows depends on more than their values.
        column = np.cos(np.arange(n) ** 2.0) * any(each.rows.size < n for each in scores)
        for number, score in enumerate(scores, 1):
            values = score.rules.design[:, score.contrast.weights.any(axis=0)]
            mix = np.cos(number * np.arange(1, values.shape[1] + 1) ** 0.5) / np.ptp(values)
            column += score.padded(np.sum(values * mix, axis=1), n)
        return replace(self.rules, design=np.column_stack([self.rules.design, column]))

    def _splits_blocks(self, score: Score, shuffling: Shuffling) -> bool:
        """Whether blocks that trade places have different rows left for this score."""
        has = score.padded(np.ones((score.rows.size, 1)), len(self.rules.design))
        if shuffling.null.kind != "permutations" or has.all():
            return False
        if self.rules.blocks is None:
            return self.rules.tree is not None
        return bool(shuffling.null.whole) and bool(centred(has, self.rules.blocks).any())

    def _family(
        self, scores: Sequence[Score], alternative: str
    ) -> tuple[dict[str, Partition], NullChooser]:
        family = {}
        for score in scores:
            tested = score.padded(score.partition.tested, len(self.rules.design))
            family[score.contrast.name] = Partition(tested, self._basis, 1, self.rules.design)
        sample = self._of_family(list(family.values()))
        return family, NullChooser(self._family_rules(scores), sample, SIDES[alternative])

    def is_skewed(self, scores: Sequence[Score], alternative: str) -> bool:
        family, chooser = self._family(scores, alternative)
        return chooser.is_skewed(family.values(), self.rules.flips(False))

    def shuffling(
        self, scores: Sequence[Score], shuffle: Any, nuisance: str, alternative: str
    ) -> Shuffling:
        """A single score is shuffled exactly as in its fit alone."""
        sides, first = SIDES[alternative], scores[0]
        if len(scores) == 1 and isinstance(shuffle, str):
            chooser = NullChooser(first.rules, self.sample(first), sides)
            return chooser.shuffling({first.contrast.name: first.partition}, shuffle, nuisance)
        family, chooser = self._family(scores, alternative)
        found = chooser.shuffling(family, shuffle, nuisance)
        split = next((each for each in scores if self._splits_blocks(each, found)), None)
        if split is None:
            return found
        if shuffle != "auto":
            raise InputError(
                f"The score {split.contrast.name!r} lacks some rows of a block, so blocks cannot "
                "trade places. Use shuffle='auto' or 'flip', or leave those blocks out."
            )
        found = chooser.shuffling(family, "flip", nuisance)
        found = found.noted(reason="unequal sizes")
        return found.resampled() if chooser.is_skewed(family.values(), found) else found

    @cached_property
    def _basis(self) -> np.ndarray:
        return DesignSpace(self.rules.design).basis
