"""The result of any of the three kinds of inference."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, check_choice
from fwerbayes.results.findings import Findings
from fwerbayes.results.variable import is_p_value


class Result(Findings):
    """The result of any of the three kinds of inference."""

    def img(self, name: str, contrast: int | str = 0) -> Any:
        """A map in the input's format. Outside the mask, a p map holds 1 and the others 0."""
        if name == "coverage":
            image = self.space.coverage_image()
            if image is None:
                raise InputError("Coverage is recorded only for data that were read from images.")
            return image
        check_choice("name", name, self.maps)
        stated = self.declared[name].background
        background = float(is_p_value(name)) if stated is None else stated
        return self.space.image(self.values(name, contrast), background)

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
