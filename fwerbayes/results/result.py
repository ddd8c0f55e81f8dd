"""The result of any of the three kinds of inference."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fwerbayes.errors import InputError, check_choice
from fwerbayes.models.base import contrast_position
from fwerbayes.provenance import Fact, from_record
from fwerbayes.results.variables import MAP, VARIABLES, background_of, is_p_value
from fwerbayes.sentences import sentences
from fwerbayes.spaces import Space


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`dataset` holds the numbers; `space` says where its elements are."""

    dataset: xr.Dataset
    space: Space

    @property
    def method(self) -> str:
        """One of "permutation", "classical" and "bayes"."""
        return str(self.dataset.attrs["method"])

    @property
    def contrasts(self) -> list[str]:
        return [str(name) for name in self.dataset["contrast"].values]

    def record(self, name: str) -> Any:
        """The "options", "sources", "left_out", "notes" or "versions" of the analysis."""
        return sentences(self.facts) if name == "notes" else json.loads(self.dataset.attrs[name])

    @property
    def facts(self) -> list[Fact]:
        """What was done, as the records of `fwerbayes.provenance`."""
        return [from_record(record) for record in self.record("facts")]

    @property
    def options(self) -> dict[str, Any]:
        return self.record("options")

    @property
    def variables(self) -> list[str]:
        return [name for name in VARIABLES if name in self.dataset]

    @property
    def maps(self) -> list[str]:
        return [name for name in self.variables if VARIABLES[name].dims == MAP]

    @property
    def decisions(self) -> list[str]:
        """The maps that say what survives."""
        return [name for name in self.maps if VARIABLES[name].label]

    def values(self, name: str, contrast: int | str = 0) -> np.ndarray:
        """One contrast's values of a variable."""
        check_choice("name", name, self.variables)
        return np.asarray(self.dataset[name].values[contrast_position(self.contrasts, contrast)])

    def survivors(self, name: str, contrast: int | str = 0) -> np.ndarray:
        """Which elements have a p-value of at most alpha, or are not 0 in any other map."""
        check_choice("name", name, self.maps)
        name = VARIABLES[name].decided_by or name
        values = self.values(name, contrast)
        return values <= self.options["alpha"] if is_p_value(name) else np.abs(values) > 0

    def img(self, name: str, contrast: int | str = 0) -> Any:
        """A map in the input's format. Outside the mask, a p map holds 1 and the others 0."""
        if name == "coverage":
            image = self.space.coverage_image()
            if image is None:
                raise InputError("Coverage is recorded only for data that were read from images.")
            return image
        check_choice("name", name, self.maps)
        return self.space.image(self.values(name, contrast), background_of(name))

    def thresholded(self, name: str, contrast: int | str = 0) -> Any:
        """The statistic where the map `name` lets it survive, and 0 elsewhere."""
        shown = np.where(self.survivors(name, contrast), self.values("stat", contrast), 0)
        return self.space.image(shown.astype(np.float32))

    def clusters(self, by: str | None = None) -> pd.DataFrame:
        """A row for each cluster that survives, with its peak.

        `by` names the map that decides, such as "p_fwe_voxel"; by default, any family-wise one
        does. "cluster" lists every cluster above the forming threshold.
        """
        from fwerbayes.results.clusters import cluster_table

        return cluster_table(self, by)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write result.nc, the maps and clusters.tsv. `overwrite` replaces an earlier result."""
        from fwerbayes.results.saving import save

        return save(self, folder, overwrite)

    def __repr__(self) -> str:
        from fwerbayes.results.summary import summary

        return summary(self)

    def _repr_html_(self) -> str:
        from fwerbayes.results.notebook import as_html

        return as_html(self)
