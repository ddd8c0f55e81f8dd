"""NumPy or CuPy, and compilation for either."""

from fwerbayes.devices.compilation import compiled

__all__ = ["compiled"]
