"""The numbers behind the slice viewer, packed for the page."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes.reporting.comparison import Reading
from fwerbayes.reporting.grids import Grid
from fwerbayes.results.colours import COLOURS
from fwerbayes.results.variable import is_p_value


def _packed(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(zlib.compress(array.astype(dtype).tobytes(), 4)).decode()


def grid_data(grid: Grid) -> dict[str, Any]:
    return {
        "shape": grid.elements.shape,
        "affine": grid.affine.tolist(),
        "inverse": np.linalg.pinv(grid.affine).tolist(),
        "lengths": grid.lengths.tolist(),
        "mask": _packed(grid.elements >= 0, "u1"),
        "anatomyShape": grid.anatomy.shape,
        "anatomy": _packed(np.rint(grid.anatomy * 63) * 4, "u1"),
        "colours": COLOURS(np.arange(256), bytes=True)[:, :3].tolist(),
    }


def _decisions(reading: Reading, order: np.ndarray) -> list[dict[str, Any]]:
    found = []
    for outcome in reading.outcomes:
        entry = {
            "label": outcome.label,
            "kept": _packed(reading.survivors(outcome.name)[order], "u1"),
        }
        if is_p_value(outcome.name) and outcome.decides:
            p = np.nan_to_num(reading.values(outcome.name, 1)[order], nan=1)
            entry["p"] = _packed(p.clip(np.finfo(np.float32).tiny), "<f4")
        found.append(entry)
    return found


def contrast_data(grid: Grid, readings: Sequence[Reading], limit: float) -> dict[str, Any]:
    """Maps list the mask's voxels in the grid's order. Results often share their statistic."""
    stats: dict[str, int] = {}
    order, panels = grid.elements[grid.elements >= 0], []
    for reading in readings:
        stat = stats.setdefault(_packed(reading.stat[order], "<f4"), len(stats))
        kind = reading.result.dataset["kind"][reading.position].item()
        decisions = _decisions(reading, order)
        panels.append({"label": reading.label, "kind": kind, "stat": stat, "decisions": decisions})
    signs = {"greater": 1, "less": -1}
    sign = signs.get(readings[0].result.options["alternative"])
    peak = np.argmax(readings[0].stat * sign if sign else np.abs(readings[0].stat))
    start = grid.voxel_of(int(peak)).tolist()
    return {"stats": list(stats), "panels": panels, "limit": limit, "start": start}
