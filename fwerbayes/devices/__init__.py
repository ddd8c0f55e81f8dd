"""NumPy or CuPy, and compilation for either."""

from fwerbayes.devices.base import CPU, Device, DeviceArray
from fwerbayes.devices.cache import DeviceCache
from fwerbayes.devices.compilation import compiled
from fwerbayes.devices.kernels import Kernel, first_thread, kernel, thread_step
from fwerbayes.devices.selection import select_device

__all__ = [
    "CPU",
    "Device",
    "DeviceArray",
    "DeviceCache",
    "Kernel",
    "compiled",
    "first_thread",
    "kernel",
    "select_device",
    "thread_step",
]
