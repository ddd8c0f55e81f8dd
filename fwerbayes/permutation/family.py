"""A family of contrasts: its observed scores, and their p-values among the shuffles' maxima."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fwerbayes.models import Estimate
from fwerbayes.multiplicity import adjust
from fwerbayes.permutation.maps import Maps, Neighbourhoods, Scale
from fwerbayes.permutation.settings import Settings
from fwerbayes.permutation.statistics import MapStatistic, Voxel
from fwerbayes.permutation.task import Measurement, count_name, null_name
from fwerbayes.resampling import Arrays, NullDistribution
from fwerbayes.results.assembly import compact


@dataclass(frozen=True, eq=False)
class _Score:
    """One observed score of one contrast: its maximum, and each element's `tie_floor`."""

    statistic: MapStatistic
    scale: Scale
    largest: float
    floors: np.ndarray

    def shared(self, values: np.ndarray) -> np.ndarray:
        return self.statistic.to_family(values, self.scale)


class ObservedFamily:
    """Contrasts that are corrected together. Everything is keyed by their position in the model."""

    def __init__(
        self, estimates: Mapping[int, Estimate], settings: Settings, neighbourhoods: Neighbourhoods
    ) -> None:
        self.settings = settings
        self.as_z = len({(each.kind, each.df) for each in estimates.values()}) > 1
        observed = [
            Maps(each.stat[None], self._scale(each), neighbourhoods) for each in estimates.values()
        ]
        # Voxels are always measured: they cost nothing, and tell how small a p can be.
        statistics = dict.fromkeys([Voxel(), *settings.statistics])
        prepared = zip(*(statistic.prepared(observed) for statistic in statistics), strict=True)
        self.measurements: dict[int, Measurement] = {}
        self.variables: dict[int, Arrays] = {contrast: {} for contrast in estimates}
        self._scores: dict[str, dict[int, _Score]] = {}
        for contrast, own in zip(estimates, prepared, strict=True):
            self._observe(contrast, observed.pop(0), own)

    def _scale(self, estimate: Estimate) -> Scale:
        return Scale.of(estimate.kind, estimate.df, self.settings.alternative, self.as_z)

    def _observe(self, contrast: int, maps: Maps, statistics: Sequence[MapStatistic]) -> None:
        counted = {}
        for statistic in statistics:
            scores = {name: values[0] for name, values in statistic.scores(maps).items()}
            described = statistic.described(maps, scores)
            self.variables[contrast] |= compact(described, len(self.variables))
            for name, values in scores.items():
                floors = statistic.tie_floor(name, values, maps)
                score = _Score(statistic, maps.scale, values.max(), floors)
                self._scores.setdefault(name, {})[contrast] = score
                if self.settings.uncorrected and name in statistic.uncorrected:
                    counted[name] = floors
        self.measurements[contrast] = Measurement(maps.scale, tuple(statistics), counted)

    def _add_family_wise(self, name: str, scores: dict[int, _Score], arrays: Arrays) -> None:
        """Each p map takes the place of its floors, so `scores` is emptied."""
        nulls = {
            # The observed entry is the float64 one, from which the p-values are counted.
            contrast: score.shared(np.append(score.largest, arrays[null_name(name, contrast)][1:]))
            for contrast, score in scores.items()
        }
        null = NullDistribution(np.column_stack(list(nulls.values())), tolerance=0)
        threshold = null.threshold(self.settings.alpha)
        for contrast in list(scores):
            score = scores.pop(contrast)
            self.variables[contrast] |= {
                f"p_fwe_{name}": null.pvalues(score.shared(score.floors)),
                f"null_{name}": nulls[contrast],
                f"threshold_{name}": np.array(score.statistic.from_family(threshold, score.scale)),
            }

    def _add_uncorrected(self, arrays: Arrays, n_draws: int) -> None:
        for contrast, found in self.variables.items():
            for statistic in self.measurements[contrast].statistics:
                for name, variable in statistic.uncorrected.items():
                    found[variable] = np.maximum(arrays[count_name(name, contrast)], 1) / n_draws
        adjusted = adjust([found["p_uncorrected"] for found in self.variables.values()], "bh")
        for found, p in zip(self.variables.values(), adjusted, strict=True):
            found["p_fdr_bh"] = p

    def add_p_values(self, arrays: Arrays, n_draws: int) -> float:
        """Complete `variables`, and return the smallest p that the shuffles allow."""
        voxels = self._scores["voxel"]
        nulls = [score.shared(arrays[null_name("voxel", i)]) for i, score in voxels.items()]
        for name, scores in self._scores.items():
            if name != "voxel" or Voxel() in self.settings.statistics:
                self._add_family_wise(name, scores, arrays)
        if self.settings.uncorrected:
            self._add_uncorrected(arrays, n_draws)
        rows = self.variables.values()
        reached = [row[name].min() for row in rows for name in row if name.startswith("p_")]
        return float(min(NullDistribution(np.column_stack(nulls)).least_pvalue, *reached))
