"""NumPy or CuPy, and compilation for either."""

from fwerbayes.devices.base import CPU, Device, DeviceArray
from fwerbayes.devices.compilation import compiled
from fwerbayes.devices.kernels import Kernel, first_lane, kernel, lane_step

__all__ = [
    "CPU",
    "Device",
    "DeviceArray",
    "Kernel",
    "compiled",
    "first_lane",
    "kernel",
    "lane_step",
]
