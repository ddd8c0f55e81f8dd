"""result.nc: the one file that holds a whole result."""

import io
import json
import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from fwerbayes.errors import InputError
from fwerbayes.results import format1
from fwerbayes.results.findings import Findings
from fwerbayes.spaces import SPACES, Space

FORMAT_VERSION = 2
RESULT_FILE = "result.nc"
_GEOMETRY = "geometry_"
# What h5py and xarray raise for a file that is cut short, or is of another kind.
_UNREADABLE = (OSError, KeyError, ValueError, RuntimeError)


def encode(result: Findings, files: Sequence[str]) -> bytes:
    """Built in memory, because HDF5 does not recover from a full disk. `files` lie beside it."""
    geometry = {
        _GEOMETRY + name: (tuple(_GEOMETRY + dim for dim in dims), array)
        for name, (dims, array) in result.space.geometry().items()
    }
    dataset = result.dataset.assign(geometry).assign_attrs(
        format_version=FORMAT_VERSION, space=result.space.kind, files=json.dumps(files)
    )
    # Other floats hardly compress.
    encoding = {
        name: {"zlib": True, "complevel": 1}
        for name, array in dataset.data_vars.items()
        if array.size > 1000 and (array.dtype.kind in "biu" or str(name).startswith("p_fwe"))
    }
    buffer = io.BytesIO()
    dataset.to_netcdf(buffer, engine="h5netcdf", encoding=encoding)
    return buffer.getvalue()


def listed_files(path: Path) -> list[str] | None:
    """The files that were saved beside it; None if it cannot be read."""
    try:
        with xr.open_dataset(path, engine="h5netcdf") as dataset:
            files, attributes = json.loads(dataset.attrs["files"]), dataset.attrs
            return format1.files(files, attributes) if attributes["format_version"] == 1 else files
    except _UNREADABLE:
        return None


def read(source: str | os.PathLike[str]) -> tuple[xr.Dataset, Space]:
    path = Path(source).expanduser()
    path = path / RESULT_FILE if path.is_dir() else path
    if not path.is_file():
        inner = sorted(path.parent.glob(f"*/{RESULT_FILE}")) if path.name == RESULT_FILE else []
        example = f", such as {inner[0].parent}" if inner else ""
        raise InputError(
            f"There is no file {path}. Give the folder that a result was saved in{example}."
        )
    try:
        dataset = xr.load_dataset(path, engine="h5netcdf")
        version = int(dataset.attrs.pop("format_version"))
    except _UNREADABLE:
        raise InputError(
            f"{path} is damaged or is not a saved result. Copy it again, or rerun the analysis."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade fwerbayes."
        )
    names = [str(name) for name in dataset.variables if str(name).startswith(_GEOMETRY)]
    geometry = {name.removeprefix(_GEOMETRY): dataset[name].values for name in names}
    space = SPACES[dataset.attrs.pop("space")].from_geometry(geometry)
    del dataset.attrs["files"]
    dataset = dataset.drop_vars(names).drop_encoding()
    return format1.migrate(dataset, space) if version == 1 else dataset, space
