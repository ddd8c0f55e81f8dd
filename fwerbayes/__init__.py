"""Family-wise inference for brain images: permutation, classical and empirical Bayes."""

from importlib import import_module
from typing import Any

from fwerbayes.errors import DeviceError, InputError, ShardFinished

__version__ = "0.1.0"

# Loaded on first use, so that importing the package costs nothing.
_HOMES = {
    "Model": "glm",
    "Result": "results",
    "adjust": "multiplicity",
    "correct": "classical",
    "fit": "glm",
    "fit_timeseries": "glm.timeseries",
    "load": "results",
    "permute": "permutation",
    "posterior": "bayes",
    "report": "reporting",
    "simulate_study": "simulation",
}
__all__ = ["DeviceError", "InputError", "ShardFinished"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"fwerbayes.{_HOMES[name]}"), name)
    if name == "resampling":
        return import_module("fwerbayes.resampling")
    raise AttributeError(f"module 'fwerbayes' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
