"""From what a user has to a fitted model: read, match, design, fit."""

from fwerbayes.fitting.group import fit
from fwerbayes.fitting.timeseries import fit_timeseries

__all__ = ["fit", "fit_timeseries"]
