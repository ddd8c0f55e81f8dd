"""First-level models: BOLD time series with autoregressive noise."""

from fwerbayes.glm.timeseries.fitting import fit_timeseries
from fwerbayes.glm.timeseries.model import TimeSeriesModel

__all__ = ["TimeSeriesModel", "fit_timeseries"]
