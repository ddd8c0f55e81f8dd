"""NumPy or CuPy, and compilation for either."""

from fwerbayes.devices.base import CPU, Device, DeviceArray
from fwerbayes.devices.compilation import compiled
from fwerbayes.devices.kernels import Kernel, first_lane, kernel, lane_step
from fwerbayes.devices.residence import Resident
from fwerbayes.devices.selection import select_device

__all__ = [
    "CPU",
    "Device",
    "DeviceArray",
    "Kernel",
    "Resident",
    "compiled",
    "first_lane",
    "kernel",
    "lane_step",
    "select_device",
]
