"""Time `correct`, and `fit_timeseries` against nilearn's FirstLevelModel."""

import argparse
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import print_table, seconds


def peak_megabytes(function: Callable[[], object]) -> str:
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 2**20:.0f}"


def _models(wide: bool) -> Iterator[tuple[str, Any]]:
    study = fb.simulate_study(50, effect=0)
    yield "50 subjects, 2 mm", fb.fit(study.images, mask=study.mask)
    if not wide:
        return
    groups = np.eye(3)[np.arange(50) % 3]
    contrasts = {"a": [1, -1, 0], "b": [0, 1, -1], "c": [1, 1, 1], "F": [[1, -1, 0], [0, 1, -1]]}
    yield "3 t and 1 F contrast", fb.fit(study.images, groups, contrasts, mask=study.mask)
    welch = fb.fit(study.images, groups, [1, -1, 0], variance_groups=groups.argmax(axis=1))
    yield "variance groups", welch
    yield "one slice", fb.fit(study.stacked().slicer[:, :, 45:46])
    yield "table of 400 columns", fb.fit(study.data[:, :400])
    for count, resolution in ((12, 2), (12, 1), (1000, 3)):
        other = fb.simulate_study(count, resolution=resolution)
        yield f"{count:,} subjects, {resolution} mm", fb.fit(other.images, mask=other.mask)


def correct_rows(wide: bool) -> Iterator[list[object]]:
    for name, model in _models(wide):
        call = partial(fb.correct, model)
        times = [f"{seconds(call, repeats):.2f}" for repeats in (1, 2)]
        yield [name, f"{model.study.space.n_elements:,}", *times, peak_megabytes(call)]


def _write_runs(folder: Path, n_runs: int, n_scans: int, suffix: str) -> tuple[list[Path], Any]:
    """Whole-brain runs at 3 mm, with AR(1) noise whose coefficient differs by voxel."""
    space, rng = fb.simulate_study(1, resolution=3).space, np.random.default_rng(0)
    rho, paths = rng.uniform(0, 0.5, space.n_elements).astype(np.float32), []
    for run in range(n_runs):
        series = rng.standard_normal((n_scans, space.n_elements), np.float32)
        for scan in range(1, n_scans):
            series[scan] += rho * series[scan - 1]
        paths.append(folder / f"{run}{suffix}")
        nib.save(space.image(1000 + 10 * series.T), paths[-1])
    return paths, space.image(np.ones(space.n_elements, np.float32))


def _first_level_row(n_runs: int, n_scans: int, t_r: float, suffix: str) -> list[object]:
    from nilearn.glm.first_level import FirstLevelModel

    onsets = np.arange(10, n_scans * t_r - 20, 15)
    kinds = np.resize([*"abcd"], onsets.size)
    events = [pd.DataFrame({"onset": onsets, "duration": 5.0, "trial_type": kinds})] * n_runs
    motion = [np.random.default_rng(1).normal(size=(n_scans, 6)).cumsum(axis=0)] * n_runs
    with tempfile.TemporaryDirectory() as folder:
        bold, mask = _write_runs(Path(folder), n_runs, n_scans, suffix)

        def ours() -> object:
            options = {"t_r": t_r, "contrasts": "a - b", "confounds": motion, "mask": mask}
            return fb.fit_timeseries(bold, events, **options).estimate(0)

        def theirs() -> object:
            model = FirstLevelModel(t_r, mask_img=mask, reports=False).fit(bold, events, motion)
            return model.compute_contrast(["a - b"] * n_runs, output_type="stat")

        own, peer = seconds(ours, 2), seconds(theirs, 2)
        name = f"{n_runs} x {n_scans} scans, TR {t_r:g}, {suffix}"
        return [name, f"{own:.2f}", f"{peer:.2f}", f"{peer / own:.1f}", peak_megabytes(ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["correct", "timeseries"])
    parser.add_argument("--wide", action="store_true", help="also other sizes and designs")
    asked = parser.parse_args()
    warnings.filterwarnings("ignore", module="nilearn|benchmarks|__main__")
    if asked.part != "timeseries":
        header = ["correct", "Elements", "First call (s)", "Later (s)", "Peak (MB)"]
        print_table(header, correct_rows(asked.wide))
    if asked.part != "correct":
        cases = [(1, 240, 2.0, ".nii"), (1, 240, 2.0, ".nii.gz")]
        cases += [(3, 150, 2.0, ".nii"), (1, 600, 0.8, ".nii")] * asked.wide
        header = ["Runs", "fit_timeseries (s)", "nilearn (s)", "Ratio", "Peak (MB)"]
        print_table(header, (_first_level_row(*case) for case in cases))


if __name__ == "__main__":
    main()
