"""Save a result as a folder, so that one whole analysis replaces another."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fwerbayes.errors import InputError, read_text
from fwerbayes.io.atlases import Atlas
from fwerbayes.io.writing import write_map, write_table
from fwerbayes.resampling import available_cores
from fwerbayes.results import maps, netcdf, tables
from fwerbayes.results.findings import Findings
from fwerbayes.results.folders import check_output, safe_names, staged, writing
from fwerbayes.results.netcdf import RESULT_FILE
from fwerbayes.results.summary import summary
from fwerbayes.spaces import Connectome

# Marks a folder of several results, and lists the files that lie beside their folders.
_COMPARISON = ".fwerbayes-comparison"
_COMPARED = ("classical", "permutation", "bayes")


def _result_files(folder: Path) -> list[Path]:
    if not (folder / RESULT_FILE).is_file():
        return []
    listed = netcdf.listed_files(folder / RESULT_FILE)
    if listed is None:
        raise InputError(
            f"{folder / RESULT_FILE} is damaged, so the files of its analysis cannot be told from "
            "others. Delete them yourself, or give a new folder."
        )
    return [folder / name for name in (RESULT_FILE, *listed)]


def _earlier_files(folder: Path, comparison: bool) -> set[Path]:
    files, marker = _result_files(folder), folder / _COMPARISON
    if marker.is_file():
        files += [marker, *(folder / name for name in read_text(marker).splitlines())]
    # Without the mark, results in subfolders are a user's own, unless a comparison goes there.
    if comparison or marker.is_file():
        files += [path for method in _COMPARED for path in _result_files(folder / method)]
    # A list in a file must not reach outside the folder.
    homes = {folder, *(folder / method for method in _COMPARED)}
    return {path.relative_to(folder) for path in files if path.parent in homes}


def check_folder(
    folder: str | os.PathLike[str], overwrite: bool, *, comparison: bool = False
) -> Path:
    """Refuse, before the work, whatever `replacing` would refuse."""
    path = check_output(folder, overwrite)
    with writing(path):
        _earlier_files(path, comparison)
    return path


@contextmanager
def replacing(
    folder: str | os.PathLike[str], overwrite: bool, *, comparison: bool = False
) -> Iterator[Path]:
    """Give a scratch folder, whose files then take the place of an earlier analysis's.

    A `comparison` has a subfolder for each method's result.
    """
    path = check_output(folder, overwrite)
    with writing(path):
        earlier = _earlier_files(path, comparison)
    with staged(path, obsolete=earlier, last=RESULT_FILE) as scratch:
        yield scratch
        if comparison:
            beside = sorted(entry.name for entry in scratch.iterdir() if entry.is_file())
            (scratch / _COMPARISON).write_text("\n".join(beside), "utf-8")


def _planned_maps(result: Findings) -> dict[str, tuple[str, int]]:
    """Each file's stem, with the map's name and its contrast."""
    planned = {
        f"{stem}_{name}": (name, contrast)
        for contrast, stem in enumerate(safe_names(result.contrasts))
        for name, source in maps.map_names(result).items()
        if result.has(source, contrast)
    }
    if result.space.coverage_image() is not None:
        planned[maps.COVERAGE] = maps.COVERAGE, 0
    return planned


def _open_first(result: Findings, written: dict[str, list[str]]) -> str:
    """The end of summary.txt. It points to the first contrast in which anything survives."""
    stems, name = safe_names(result.contrasts), result.deciding
    best = max(range(len(stems)), key=lambda contrast: bool(result.survivors(name, contrast).any()))
    files = {
        f"{stems[best]}_{maps.THRESHOLDED}{name}": "the statistic where it survives",
        f"{stems[best]}_stat": "the statistic everywhere",
    }
    lines = [
        f"  {' and '.join(written[stem])}: {text}"
        for stem, text in files.items()
        if stem in written
    ]
    table = "edges" if isinstance(result.space, Connectome) else "clusters"
    listed = "what survives"
    if tables.listed_by(result) != name:
        listed = "everything above the forming threshold"
    return "\n".join(["Open first:", f"  {table}.tsv: {listed}, and where", *lines])


def write_result(result: Findings, folder: Path, atlas: Any = None) -> None:
    """Write into a folder that holds nothing else."""
    folder.mkdir(exist_ok=True)
    atlas, planned = None if atlas is None else Atlas(atlas), _planned_maps(result)
    clusters, peaks = (
        tables.cluster_table(result, None, atlas),
        tables.peak_table(result, None, atlas),
    )

    def write(stem: str) -> list[str]:
        made, path = maps.make_map(result, *planned[stem]), folder / (stem + result.space.suffix)
        return [each.name for each in write_map(result.space, made.image, path, made.intent)]

    # Compression takes most of the time, and runs outside the GIL.
    with ThreadPoolExecutor(min(available_cores(), 4)) as pool:
        written = dict(zip(planned, pool.map(write, planned), strict=True))
    write_table(clusters, folder / "clusters.tsv")
    write_table(peaks, folder / "peaks.tsv")
    if isinstance(result.space, Connectome):
        write_table(tables.edge_table(result, None), folder / "edges.tsv")
    text = f"{summary(result)}\n\n{_open_first(result, written)}\n"
    (folder / "summary.txt").write_text(text, encoding="utf-8")
    files = sorted(entry.name for entry in folder.iterdir())
    (folder / RESULT_FILE).write_bytes(netcdf.encode(result, files))
