"""Choose the device for a run."""

from importlib.util import find_spec

from fwerbayes.devices.base import CPU, Device
from fwerbayes.devices.gpu import Gpu
from fwerbayes.errors import InputError
from fwerbayes.provenance import DeviceUsed

_INSTALL = (
    "It needs an NVIDIA card and driver, and the extra for the CUDA version that nvidia-smi shows: "
    "install 'fwerbayes[cuda12]' or 'fwerbayes[cuda13]'. Or use device='auto'."
)
_LEAST_BATCH_BYTES = 256 * 2**20


def open_gpu() -> Gpu:
    from fwerbayes.devices.cuda import Cuda

    return Cuda()


def select_device(
    wanted: str, resident_bytes: int, *, remote: bool = False
) -> tuple[Device, DeviceUsed]:
    """The device for a run that keeps `resident_bytes` on it, and the record of that choice.

    The workers of a `remote` run may have no card, so "auto" gives them the CPU.
    """
    if wanted == "cpu" or (wanted == "auto" and remote):
        return CPU, DeviceUsed("cpu")
    try:
        gpu = open_gpu()
    except Exception as error:  # CuPy, the driver and the compiler each have their own errors.
        cause = str(error).strip().split("\n")[0].rstrip(".")
        if wanted == "cuda":
            raise InputError(f"device='cuda' is not available ({cause}). {_INSTALL}") from None
        reason = f"the GPU is not usable: {cause}" if find_spec("cupy") else ""
        return CPU, DeviceUsed("cpu", reason)
    spare = gpu.free_bytes - resident_bytes
    if spare >= _LEAST_BATCH_BYTES:
        gpu.size_batches(spare)
        return gpu, DeviceUsed(gpu.name)
    needed = (resident_bytes + _LEAST_BATCH_BYTES) / 1e9
    cause = (
        f"the study needs {needed:.1f} GB, and {gpu.name} has {gpu.free_bytes / 1e9:.1f} GB free"
    )
    if wanted == "cuda":
        raise InputError(f"device='cuda' is not possible: {cause}. Use device='auto' or 'cpu'.")
    return CPU, DeviceUsed("cpu", cause)
