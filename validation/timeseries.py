"""Error rates of first-level tests on autocorrelated null series and on real BOLD noise."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage, signal

import fwerbayes as fb
from benchmarks.common import print_table, reference_data
from fwerbayes.distributions import quantile, to_z
from fwerbayes.io import read_values
from validation.common import ALPHA, Rate, print_rates

SHAPE = (12, 12, 4)
RESAMPLING = {"n_resamples": 100, "workers": 1, "device": "cpu", "progress": False}

# Makes a null data set: the keywords of fit_timeseries.
Maker = Callable[[np.random.Generator], dict[str, Any]]


def made_up_events(rng: np.random.Generator, design: str, seconds: float) -> pd.DataFrame:
    if design == "block":
        onsets = np.arange(rng.uniform(0, 20), seconds - 20, rng.uniform(22, 30))
    else:
        onsets = np.sort(rng.uniform(0, seconds - 15, int(seconds / 7)))
    kinds = rng.permutation(np.resize(["a", "b"], onsets.size))
    duration = 15.0 if design == "block" else 1.0
    return pd.DataFrame({"onset": onsets, "duration": duration, "trial_type": kinds})


def _smooth_noise(rng: np.random.Generator, n_scans: int) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.normal(size=(*SHAPE, n_scans)), (1, 1, 1, 0), mode="wrap")
    return noise / noise.std()


def simulated_run(rng: np.random.Generator, noise: str, n_scans: int, t_r: float) -> Any:
    """AR(1) with a coefficient from 0 to 0.6; or slow noise plus white noise, with spikes."""
    series = _smooth_noise(rng, n_scans + 100)
    for row, share in zip(series, np.linspace(0, 1, SHAPE[0]), strict=True):
        rho = 0.6 * share if noise == "AR(1)" else np.exp(-t_r / 8)
        row[:] = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], row)
        row *= 1 if noise == "AR(1)" else 0.3 + share
    series = series[..., 100:]
    if noise != "AR(1)":
        series += _smooth_noise(rng, n_scans) * np.where(rng.random(n_scans) < 0.03, 4, 1)
    return nib.Nifti1Image((100 + series).astype(np.float32), np.diag([3.0, 3, 3, 1]))


def simulated(
    rng: np.random.Generator, design: str, noise: str, n_scans: int, t_r: float, n_runs: int = 1
) -> dict[str, Any]:
    bold = [simulated_run(rng, noise, n_scans, t_r) for _ in range(n_runs)]
    events = [made_up_events(rng, design, n_scans * t_r) for _ in bold]
    return {"bold": bold, "events": events, "t_r": t_r}


def haxby_runs(folder: Path) -> list[tuple[Any, pd.DataFrame]]:
    """Each run with its real conditions, which as confounds leave the residuals."""
    from nilearn.glm.first_level import make_first_level_design_matrix

    runs = []
    for path in sorted(folder.glob("*_bold.nii.gz")):
        image = nib.load(path)
        events = pd.read_csv(str(path).replace("bold.nii.gz", "events.tsv"), sep="\t")
        design = make_first_level_design_matrix(np.arange(121) * 2.5, events, drift_model=None)
        in_memory = nib.Nifti1Image(np.asarray(image.dataobj), image.affine)
        runs.append((in_memory, design.drop(columns="constant")))
    return runs


def real(rng: np.random.Generator, design: str, runs: list[Any], n_runs: int) -> dict[str, Any]:
    bold, confounds = zip(*(runs[i] for i in rng.permutation(len(runs))[:n_runs]), strict=True)
    events = [made_up_events(rng, design, 121 * 2.5) for _ in bold]
    return {"bold": bold, "events": events, "t_r": 2.5, "confounds": confounds}


def _rejections(keywords: dict[str, Any], contrast: str, seed: int) -> dict[str, bool]:
    model = fb.fit_timeseries(**keywords, contrasts=contrast)
    permuted = fb.permute(model, statistics=("voxel", "cluster", "tfce"), rng=seed, **RESAMPLING)
    p = {f"permute {name}": permuted.values(f"p_fwe_{name}") for name in ("voxel", "mass", "tfce")}
    if permuted.dataset["kind"].item() == "t":
        p["posterior"] = fb.posterior(model, rng=seed, **RESAMPLING).values("p_family_null")
    p["correct"] = fb.correct(model).values("p_fwe_peak")
    return {method: bool(values.min() <= ALPHA) for method, values in p.items()}


def _settings(quick: bool) -> Iterator[tuple[str, Maker, str]]:
    simple = partial(simulated, noise="AR(1)", n_scans=150, t_r=2.0)
    for design in ("block", "event"):
        yield f"AR(1), {design}", partial(simple, design=design), "a - b"
    if quick:
        return
    if folder := reference_data():
        haxby = partial(real, runs=haxby_runs(folder / "neuro" / "haxby"))
        for design, n_runs in (("block", 1), ("event", 1), ("block", 3)):
            setting = f"haxby, {design}, {n_runs} run(s)"
            yield setting, partial(haxby, design=design, n_runs=n_runs), "a - b"
    spiky = partial(simple, noise="spiky")
    yield "slow and spiky, event, F", partial(spiky, design="event"), "a, b"
    yield "slow and spiky, block, TR 0.8", partial(spiky, design="block", n_scans=400, t_r=0.8), "a"


def rates(quick: bool, count: int | None = None) -> Iterator[Rate]:
    count = count or (10 if quick else 100)
    for number, (setting, make, contrast) in enumerate(_settings(quick)):
        found = pd.DataFrame(
            _rejections(make(np.random.default_rng([number, seed])), contrast, seed)
            for seed in range(count)
        )
        for method, errors in found.sum().items():
            yield Rate(str(method), setting, int(errors), count)


def _z_maps(bold: Any, events: Any, t_r: float, contrast: str, confounds: Any = None) -> Any:
    """The z map of `fit_timeseries`, and nilearn's."""
    from nilearn.glm.first_level import FirstLevelModel

    model = fb.fit_timeseries(bold, events, t_r=t_r, contrasts=contrast, confounds=confounds)
    space, estimate = model.study.space, model.estimate(0)
    peer = FirstLevelModel(t_r, mask_img=space.image(np.ones(space.n_elements)), reports=False)
    peer.fit(list(bold), events, confounds and list(confounds))
    theirs = read_values(space, peer.compute_contrast([contrast] * len(bold)))
    return np.array([to_z(estimate.stat, "t", estimate.df), theirs])


def compare_with_nilearn(folder: Path, count: int) -> None:
    warnings.simplefilter("ignore")
    runs, rows = haxby_runs(folder), []
    tables = [pd.read_csv(path, sep="\t") for path in sorted(folder.glob("*_events.tsv"))]
    for shift in (0, -5):
        events = [table.assign(onset=table["onset"] + shift) for table in tables]
        z = _z_maps([image for image, _ in runs], events, 2.5, "house - cat")
        rows.append([shift, f"{np.corrcoef(z)[0, 1]:.3f}", *z.max(axis=1).round(1)])
    print_table(["Onsets moved by (s)", "Correlation", "Largest z", "nilearn's"], rows)
    nulls = (real(np.random.default_rng(seed), "block", runs, 1) for seed in range(count))
    z = np.array([_z_maps(**null, contrast="a - b") for null in nulls])
    errors = np.mean(np.abs(z).max(axis=2) >= quantile(ALPHA / 2 / z.shape[2], "z"), axis=0)
    columns = ["fwerbayes", "nilearn"], z.std(axis=(0, 2)).round(2), errors.round(3)
    print_table(["Made-up blocks", "SD of z", "Bonferroni error rate"], zip(*columns, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--runs", type=int, help="null data sets for each setting")
    parser.add_argument("--nilearn", action="store_true", help="compare on the haxby data instead")
    asked = parser.parse_args()
    if asked.nilearn:
        folder = reference_data() or parser.error("--nilearn needs FWERBAYES_REFERENCE_DATA")
        return compare_with_nilearn(folder / "neuro" / "haxby", asked.runs or 200)
    found = print_rates(rates(asked.quick, asked.runs))
    raise SystemExit(not all(rate.passed for rate in found))


if __name__ == "__main__":
    main()
