"""Write the files of the manual's worked studies: python examples/studies/simulate.py [NAME ...]

Each study gets a folder in `studies/`, laid out as a lab would have it. Its `truth.nii.gz` holds
the effect that was planted for the contrast that the study tests.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

import fwerbayes as fb

RESOLUTION, FWHM = 4, 10  # In mm. Coarse voxels keep each study to seconds.
SPACE = fb.simulate_study(1, resolution=RESOLUTION).space
POSITIONS = nib.affines.apply_affine(SPACE.affine, np.argwhere(SPACE.mask))


def noise(n_maps, rng):
    """Smooth fields of variance 1."""
    return fb.simulate_study(n_maps, resolution=RESOLUTION, fwhm=FWHM, effect=0, rng=rng).data


def ball(centre, radius):
    """1 at the centre, falling to exactly 0 at the radius."""
    return np.clip(1 - (np.linalg.norm(POSITIONS - centre, axis=1) / radius) ** 4, 0, None)


def write_map(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    SPACE.image(values.astype(np.float32)).to_filename(path)


def write_table(path, table):
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")


def write_atlas(folder):
    """Lobes cut by planes: a stand-in for a real atlas, with its names beside it as in BIDS."""
    x, y, z = POSITIONS.T
    lobes = {
        "cerebellum": (z < -26) & (y < -36),
        "occipital": y < -72,
        "temporal": (z < 8) & (y < 8),
        "parietal": y < -20,
        "frontal": y >= -20,
    }
    names = [f"{side} {lobe}" for lobe in lobes for side in ("left", "right")]
    write_map(folder / "lobes.nii.gz", 2 * np.argmax([*lobes.values()], axis=0) + 1 + (x > 0))
    write_table(folder / "lobes.tsv", pd.DataFrame({"index": range(1, 11), "name": names}))


def participants(n, rng):
    ids = [f"sub-{number:02d}" for number in range(1, n + 1)]
    return pd.DataFrame(
        {"participant_id": ids, "age": rng.integers(22, 60, n), "sex": rng.choice(["F", "M"], n)}
    )


def patients(folder, rng):
    """The patients are fewer, older and noisier, and age has an effect of its own."""
    table = participants(64, rng)
    ill = rng.permutation(64) < 24
    table["group"] = np.where(ill, "patient", "control")
    table["age"] += 12 * ill
    table["site"] = rng.choice(["north", "south", "west"], 64)
    table["mean_fd"] = rng.gamma(6, 0.02 + 0.008 * ill).round(3)

    truth = -0.8 * ball((40, -52, -14), 18) + 0.7 * ball((-40, 24, 26), 22)
    ageing = -0.05 * ball((0, -56, 32), 22)
    maps = 0.4 * noise(64, rng) * np.where(ill, 1.3, 1)[:, None]
    maps += np.outer(ill, truth) + np.outer(table["age"] - 45, ageing)
    maps += 0.2 * noise(3, rng)[pd.factorize(table["site"])[0]]

    # One participant was never scanned, and the motion of another was not recorded.
    for subject, values in zip(table["participant_id"], maps, strict=True):
        if subject != "sub-17":
            name = f"{subject}_task-faces_contrast-faces_stat-effect_statmap.nii.gz"
            write_map(folder / "derivatives" / subject / name, values)
    table.loc[table["participant_id"] == "sub-42", "mean_fd"] = np.nan
    write_table(folder / "participants.tsv", table)
    return truth


def longitudinal(folder, rng):
    """Each subject has a level and a slope of their own, and more patients than controls leave."""
    table = participants(48, rng)
    table["group"] = ["control", "patient"] * 24
    truth = -0.016 * ball((-28, -22, -14), 18) - 0.013 * ball((4, -54, 30), 20)
    levels, slopes = 0.5 * noise(48, rng), 0.004 * noise(48, rng) - 0.002
    errors = iter(0.12 * noise(3 * 48, rng))

    visits = []
    for subject, level, slope in zip(table.itertuples(), levels, slopes, strict=True):
        ill = subject.group == "patient"
        for number, due in enumerate([0, 12, 24], 1):
            if due and rng.random() < (0.25 if ill else 0.1):
                break
            months = round(due + rng.normal(0, 1.5), 1) if due else 0.0
            who, when = subject.participant_id, f"ses-{number}"
            name = f"{who}_{when}_task-memory_contrast-recall_stat-effect_statmap.nii.gz"
            values = level + months * (slope + ill * truth) + next(errors)
            write_map(folder / "derivatives" / who / when / name, values)
            visits.append((who, when, subject.group, months))
    write_table(folder / "participants.tsv", table)
    columns = ["participant_id", "session_id", "group", "months"]
    write_table(folder / "sessions.tsv", pd.DataFrame(visits, columns=columns))
    return truth


def variances(folder, rng):
    """Some subjects are measured far less precisely, and three lack the top of the brain."""
    table = participants(30, rng)
    truth = 24 * ball((42, 28, 26), 20) + 24 * ball((-32, -48, 58), 18) - 18 * ball((0, 52, 0), 18)
    # A first-level variance is itself an estimate, so the one on disk is not quite the true one.
    within = np.outer(rng.lognormal(np.log(16), 0.8, 30) ** 2, np.exp(0.3 * noise(1, rng)))
    copes = truth + 10 * noise(30, rng) + np.sqrt(within) * noise(30, rng)
    varcopes = within * np.exp(0.15 * noise(30, rng))

    for subject, cope, varcope in zip(table["participant_id"], copes, varcopes, strict=True):
        covered = POSITIONS[:, 2] < (48 if subject in ("sub-04", "sub-11", "sub-23") else np.inf)
        stats = folder / "derivatives" / subject / "nback.gfeat" / "cope1.feat" / "stats"
        write_map(stats / "cope1.nii.gz", cope * covered)
        write_map(stats / "varcope1.nii.gz", varcope * covered)
    write_table(folder / "participants.tsv", table)
    return truth


if __name__ == "__main__":
    studies = {study.__name__: study for study in (patients, longitudinal, variances)}
    for name in sys.argv[1:] or studies:
        if name not in studies:
            sys.exit(f"There is no study {name!r}. Choose from: {', '.join(studies)}.")
        folder = Path("studies", name)
        write_map(folder / "truth.nii.gz", studies[name](folder, np.random.default_rng(0)))
        write_atlas(folder)
