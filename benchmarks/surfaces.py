"""Surface TFCE beside Connectome Workbench's, and `permute` on a skeleton.

Every time is of one thread. It takes about half a minute. Without `wb_command`, Workbench's columns
stay empty.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from nilearn.datasets import load_fsaverage
from scipy.sparse import coo_array

import fwerbayes as fb
from benchmarks.common import print_table, seconds, seconds_per_shuffle
from fwerbayes.simulation import simulate_study
from fwerbayes.topology import Sweeper, TfceIntegral

N_MAPS, N_SHUFFLES = 30, 128


def subdivided(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sides = np.sort(np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=-1), axis=-1)
    edges, middles = np.unique(sides.reshape(-1, 2), axis=0, return_inverse=True)
    middles = middles.reshape(-1, 3) + len(points)
    corners = np.stack([triangles, middles, np.roll(middles, 1, axis=1)], axis=-1).reshape(-1, 3)
    finer = np.vstack([corners, middles]).astype(np.int32)
    return np.vstack([points, points[edges].mean(axis=1)]), finer


def smooth_noise(n_vertices: int, triangles: np.ndarray) -> np.ndarray:
    ends = np.repeat(triangles, 3, axis=1).ravel(), np.tile(triangles, 3).ravel()
    weights = coo_array((np.ones(ends[0].size, np.float32), ends)).tocsr()
    noise = np.random.default_rng(0).standard_normal((n_vertices, N_MAPS), np.float32)
    for _ in range(n_vertices // 5000):
        noise = weights @ noise / weights.sum(axis=1)[:, None]
    return np.ascontiguousarray((noise / noise.std()).T)


def save(path: Path, arrays: list[np.ndarray], intents: tuple[str, ...] = ()) -> Path:
    kinds = intents or ("none",) * len(arrays)
    plain = partial(nib.gifti.GiftiDataArray, encoding="B64BIN")
    nib.GiftiImage(darrays=[*map(plain, arrays, kinds)]).to_filename(path)
    return path


def workbench(*arguments: object) -> float:
    command, environment = (
        ["wb_command", *map(str, arguments)],
        os.environ | {"OMP_NUM_THREADS": "1"},
    )
    # A first call also loads the program, which takes longer than the maps of a small mesh.
    return seconds(lambda: subprocess.run(command, check=True, env=environment), 2)


def by_workbench(mesh: Path, data: Path, one: Path) -> tuple[np.ndarray, float]:
    """Its scores, and its time for a map without that for the mesh and for the maps' files."""
    out = data.with_name("out.func.gii")
    overhead = workbench("-metric-tfce", mesh, one, out)
    overhead -= workbench("-metric-merge", out, "-metric", one)
    overhead += workbench("-metric-merge", out, "-metric", data)
    time = (workbench("-metric-tfce", mesh, data, out) - overhead) / (N_MAPS - 1)
    return np.abs(nib.load(out).agg_data()), time


def compare(points: np.ndarray, triangles: np.ndarray, folder: Path) -> list[object]:
    maps = smooth_noise(len(points), triangles)
    mesh = save(folder / "mesh.surf.gii", [points, triangles], ("pointset", "triangle"))
    one, data = save(folder / "one.func.gii", [maps[0]]), save(folder / "all.func.gii", [*maps])
    model = fb.fit(data, mesh=mesh, zeros="data")
    enhance = partial(
        Sweeper(model.study.space.neighbours(6)).tfce, maps, TfceIntegral(e=1), "two-sided"
    )
    scores, theirs = enhance(), ["", ""]
    if shutil.which("wb_command"):
        expected, time = by_workbench(mesh, data, one)
        theirs = [f"{np.abs(scores - expected).max() / expected.max():.0e}", in_ms(time)]
    ours = seconds(enhance) / N_MAPS, per_shuffle(model, tfce_e=1)
    return [f"{len(points):,}", *theirs, *map(in_ms, ours)]


def in_ms(time: float) -> str:
    return f"{float(f'{1000 * time:.2g}'):g}"


def per_shuffle(model: fb.Model, **options: float) -> float:
    run = partial(fb.permute, model, workers=1, device="cpu", progress=False, **options)
    return seconds_per_shuffle(run, N_SHUFFLES)


def surfaces() -> Iterator[list[object]]:
    pial = load_fsaverage("fsaverage5")["pial"].parts["left"]
    mesh = pial.coordinates.astype(np.float32), pial.faces.astype(np.int32)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            yield compare(*mesh, Path(folder))
            mesh = subdivided(*mesh)


def skeleton() -> list[object]:
    """Thin curved sheets in a brain of 1 mm voxels."""
    study = simulate_study(N_MAPS, resolution=1, fwhm=4, effect=0)
    x, y, z = np.argwhere(study.space.mask).T / 5
    sheets = np.abs(np.sin(x) * np.cos(y) + np.sin(y) * np.cos(z) + np.sin(z) * np.cos(x)) < 0.11
    model = fb.fit(study.images, mask=study.space.image(sheets.astype(np.float32)))
    return [f"{sheets.sum():,}", in_ms(per_shuffle(model, tfce_e=1, connectivity=26))]


def main() -> None:
    header = ["Vertices", "Largest difference / peak", "Workbench, ms a map", "Ours, ms a map"]
    print_table([*header, "`permute`, ms a shuffle"], surfaces())
    print_table(["Skeleton voxels", "`permute`, ms a shuffle"], [skeleton()])


if __name__ == "__main__":
    main()
