"""The numbers behind the slice viewer, packed for the page."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes.reporting.comparison import Reading
from fwerbayes.reporting.grids import Grid
from fwerbayes.reporting.scenes import statistic_label
from fwerbayes.reporting.tables import value_heading
from fwerbayes.reporting.wording import printed, rounded
from fwerbayes.resampling import oriented
from fwerbayes.results.colours import COLOURS
from fwerbayes.results.summary import counted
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
        # 64 greys look the same as 256, and compress far better.
        "anatomy": _packed(np.rint(grid.anatomy * 63) * 4, "u1"),
        "colours": COLOURS(np.arange(256), bytes=True)[:, :3].tolist(),
    }


class _Maps:
    """Each map is a list of texts and a voxel's position in it, so the page formats no number.

    Results often share their statistic and effect, and these are then stored once.
    """

    def __init__(self, grid: Grid) -> None:
        self._order = grid.elements[grid.elements >= 0]
        self._numbers: dict[tuple[str, int, str], int] = {}

    def add(self, codes: np.ndarray, texts: Sequence[str]) -> int:
        width = np.min_scalar_type(len(texts)).itemsize
        entry = _packed(codes[self._order], f"<u{width}"), width, "\n".join(texts)
        return self._numbers.setdefault(entry, len(self._numbers))

    def add_values(self, reading: Reading, name: str) -> int:
        values = reading.result.values(name, reading.position)
        distinct, codes = np.unique(
            reading.spread(rounded(name, values), np.nan), return_inverse=True
        )
        return self.add(codes, [printed(name, value) for value in distinct])

    def packed(self) -> list[dict[str, Any]]:
        return [dict(zip(("codes", "width", "texts"), each, strict=True)) for each in self._numbers]


def _cluster_texts(reading: Reading) -> list[str]:
    texts = [""]
    for row in reading.peaks.query("peak == 1").to_dict("records"):
        text = f"cluster {row['cluster']}: {counted(reading.result.space, row['size'])}"
        if "cluster_min_p" in row:
            text += f", smallest p = {printed('p', float(rounded('p', row['cluster_min_p'])))}"
        texts.append(text)
    return texts


def _panel(reading: Reading, maps: _Maps) -> dict[str, Any]:
    result, decisions = reading.result, []
    for name, label in reading.views.items():
        verdicts = (
            ["does not survive", "survives"] if name != "cluster" else ["below it", "above it"]
        )
        entry = {"name": name, "label": label, "kept": maps.add(reading.survivors(name), verdicts)}
        if is_p_value(name) or result.declared[name].decided_by:
            heading = "p" if is_p_value(name) else value_heading(reading, name)
            entry |= {"heading": heading, "map": maps.add_values(reading, name)}
        decisions.append(entry)
    shown = [name for name in ("stat", "effect", "cohens_d") if result.has(name, reading.position)]
    return {
        "values": [
            {"heading": value_heading(reading, n), "map": maps.add_values(reading, n)}
            for n in shown
        ],
        "decisions": decisions,
        "listedBy": reading.listed_by,
        "clusters": maps.add(reading.spread(reading.clusters.numbers), _cluster_texts(reading)),
    }


def contrast_data(grid: Grid, readings: Sequence[Reading], limit: float) -> dict[str, Any]:
    """The cursor starts at the first result's highest surviving peak, or else at its highest."""
    maps, first = _Maps(grid), readings[0]
    heights = oriented(
        first.stat, first.result.options["alternative"] if first.is_signed else "greater"
    )
    kept = first.survivors(first.result.deciding)
    peak = np.argmax(np.where(kept, heights, -np.inf) if kept.any() else heights)
    panels = [_panel(reading, maps) for reading in readings]
    start = grid.voxel_of(int(peak)).tolist()
    return {
        "maps": maps.packed(),
        "panels": panels,
        "limit": limit,
        "start": start,
        "signed": any(reading.stat.min() < 0 for reading in readings),
        "statistic": statistic_label(readings),
    }
