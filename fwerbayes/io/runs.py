"""Sort a user's images and tables into runs, and find the repetition time."""

import json
import re
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.errors import InputError, check_positive, check_range, read_text
from fwerbayes.io.data import expand_pattern
from fwerbayes.io.images import ImageFile, check_distinct, is_path, load_image
from fwerbayes.io.labels import RUN, SESSION, SUBJECT, labels_in, path_parts
from fwerbayes.io.observations import Observations
from fwerbayes.io.rows import Table
from fwerbayes.spaces import Space
from fwerbayes.spaces.overlap import same_places

MAX_T_R = 30.0
_VOLUME_FILE = re.compile(r"(?<!series)\.(nii|img|hdr|head|brik|mgz|mgh)(\.gz)?$", re.IGNORECASE)
_SECONDS = {"sec": 1.0, "msec": 1e-3}


def _volume(source: Any) -> ImageFile | None:
    """The source's header, if it is a volume."""
    if is_path(source) and _VOLUME_FILE.search(str(source)):
        source = load_image(source)[0]
    return ImageFile.open(source) if isinstance(source, nib.spatialimages.SpatialImage) else None


def _is_row(item: Any) -> bool:
    return isinstance(item, Real) or (
        isinstance(item, np.ndarray | list | tuple) and all(isinstance(x, Real) for x in item[:1])
    )


def _listed(given: Any) -> list[Any]:
    """Patterns are expanded. A list of numbers, or of rows of them, is one matrix."""
    several = isinstance(given, list | tuple) and not any(map(_is_row, given[:1]))
    return [match for item in (given if several else [given]) for match in expand_pattern(item)]


def split_runs(bold: Any) -> list[Any]:
    """A list of 3D images is one run, and any other list has a run for each item."""
    runs = _listed(bold)
    if not runs:
        raise InputError("No BOLD data were given. Check that the list names some images.")
    first = _volume(runs[0])
    if first is not None and first.n_volumes == 1:
        return [runs]
    files = [run for run in runs if is_path(run) or hasattr(run, "get_filename")]
    check_distinct(files)
    return runs


def _entities(source: Any, folders: int) -> dict[str, set[str]]:
    found = labels_in("/".join(path_parts(source)[-1 - folders :])) if is_path(source) else {}
    return {key: found[key] for key in (SUBJECT, SESSION, RUN, "task") if key in found}


def tables_for(runs: Sequence[Any], given: Any, role: str) -> list[Table]:
    """A table for each run, in order. One table of events serves every run."""
    sources = _listed(given)
    # A table that serves every run may lie in the folder of any.
    folders = 2 * (len(sources) > 1)
    if len(sources) == 1 and role == "events":
        sources *= len(runs)
    if len(sources) != len(runs):
        raise InputError(
            f"There are {len(runs)} runs, but {len(sources)} tables of {role}. Give one a run."
        )
    for run, source in zip(runs, sources, strict=True):
        of_run, own = _entities(run, folders), _entities(source, folders)
        if any(of_run.get(key, value) != value for key, value in own.items()):
            raise InputError(
                f"{source} is paired with {run}, but their names are of different runs. List the "
                f"{role} in the order of the runs."
            )
    roles = [f"the {role} of run {i + 1}" if runs[1:] else f"the {role}" for i in range(len(runs))]
    return [Table.read(source, name) for source, name in zip(sources, roles, strict=True)]


def _in_sidecar(run: Any, field: str) -> tuple[Any, str]:
    """A field of the JSON file beside a run, or None; and its name for messages."""
    name = Path(run).name if is_path(run) else ""
    sidecar = Path(run).expanduser().with_name(name.split(".")[0] + ".json") if name else None
    if sidecar is None or not sidecar.is_file():
        return None, ""
    try:
        fields = json.loads(read_text(sidecar))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(
            f"{sidecar} is not JSON ({error}). Mend it, or give t_r and slice_time_ref."
        ) from None
    return fields.get(field) if isinstance(fields, dict) else None, f"In {sidecar}, {field}"


def start_time(run: Any, t_r: float) -> float:
    """In seconds. fMRIPrep's slice-time correction states it."""
    seconds, name = _in_sidecar(run, "StartTime")
    if seconds is not None:
        check_range(name, seconds, 0, t_r)
    return float(seconds or 0)


def _stated_t_r(run: Any) -> float | None:
    """From a BIDS sidecar, or else from a header that has a time unit and not the default of 1."""
    seconds, name = _in_sidecar(run, "RepetitionTime")
    if seconds is not None:
        return check_positive(name, seconds)
    opened = _volume(run)
    if opened is None or not isinstance(header := opened.image.header, nib.Nifti1Header):
        return None
    step = float(header["pixdim"][4])
    seconds = step * _SECONDS.get(header.get_xyzt_units()[1], 0)
    return round(seconds, 6) if step != 1 and 0.01 < seconds <= MAX_T_R else None


def repetition_time(runs: Sequence[Any], t_r: Any) -> float | None:
    """In seconds; None if it is neither given nor stated for every run."""
    if t_r is None:
        stated = {_stated_t_r(run) for run in runs}
        if len(stated - {None}) > 1:
            times = ", ".join(f"{time:g}" for time in stated if time)
            raise InputError(f"The runs state the repetition times {times} s. Fit them apart.")
        if None in stated:
            return None
        t_r = stated.pop()
    if check_positive("t_r", t_r) > MAX_T_R:
        raise InputError(f"t_r={t_r!r} is above {MAX_T_R:g}. Give the repetition time in seconds.")
    return float(t_r)


def check_same_space(data: Observations, first: Space, number: int) -> None:
    """`first` is the space of the first run."""
    space, name = data.space, f"Run {number} ({data.sources[0]})"
    if not same_places(first, space):
        raise InputError(
            f"{name} has other {space.nouns} than the first run, or is not on the grid of that "
            "run. Give all the same."
        )
