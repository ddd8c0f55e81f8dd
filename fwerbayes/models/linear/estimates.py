"""The ordinary t or F, from the data's coordinates along the tested directions."""

import numpy as np

from fwerbayes.design.partition import Contrast, Partition, is_paired
from fwerbayes.models.base import Estimate


def residual_df(partition: Partition) -> int:
    n, n_tested = partition.tested.shape
    return n - n_tested - partition.nuisance.shape[1]


def ordinary_estimate(
    asked: Contrast, partition: Partition, coordinates: np.ndarray, lengths: np.ndarray
) -> Estimate:
    """`lengths` are those of the residuals."""
    rank, df, is_t = coordinates.shape[1], residual_df(partition), asked.kind == "t"
    length = coordinates[:, 0] if is_t else np.linalg.norm(coordinates, axis=1)
    spread = lengths * np.sqrt(rank / df)
    return Estimate(
        asked.name,
        asked.description,
        asked.kind,
        (df,) if is_t else (rank, df),
        length / spread if is_t else (length / spread) ** 2,
        effect=length * partition.effect_scale,
        standard_error=spread * partition.effect_scale if is_t else None,
        residual_sd=lengths / np.sqrt(df) if is_t else None,
        paired=is_paired(partition),
    )
