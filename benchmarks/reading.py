"""Read and fit 200 .nii.gz files, and see what share of that the checks of the input take.

Takes half a minute. `--keep DIR` leaves the files there, to time another release on them.
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import print_table, seconds
from fwerbayes.fitting import group

N, FORMULA = 200, "group + age + motion + sex + C(site) + education"
CHECKS = (
    "check_same_content",
    "check_no_summary",
    "check_observations",
    "check_coded_nuisance",
    "noise_facts",
)


def write_study(folder):
    study, rng = fb.simulate_study(N, resolution=2, effect=0), np.random.default_rng(0)
    ids = [f"sub-{number:03d}" for number in range(N)]
    for name, row in zip(ids, study.data, strict=True):
        study.space.image(row).to_filename(folder / f"{name}.nii.gz")
    columns = {
        "participant_id": ids,
        "group": ["patient"] * 70 + ["control"] * 130,
        "age": rng.uniform(20, 70, N),
        "motion": rng.random(N),
        "sex": rng.choice(["F", "M"], N),
        "site": rng.integers(8, size=N),
        "education": rng.integers(1, 6, N),
    }
    pd.DataFrame(columns).to_csv(folder / "participants.tsv", sep="\t", index=False)


def time_in_checks(fit):
    spent = []

    def timed(check):
        def call(*arguments, **keywords):
            found = []
            spent.append(seconds(lambda: found.append(check(*arguments, **keywords))))
            return found[0]

        return call

    with mock.patch.multiple(group, **{name: timed(getattr(group, name)) for name in CHECKS}):
        fit()
    return sum(spent)


def measure(folder):
    def fit():
        fb.fit(folder / "*.nii.gz", FORMULA, "group", table=folder / "participants.tsv")

    def load():
        for path in folder.glob("*.nii.gz"):
            np.asarray(nib.load(path).dataobj)

    total, checks = seconds(fit, 4), min(time_in_checks(fit) for _ in range(2))
    yield "nibabel, only reading them", f"{seconds(load, 2):.2f}"
    yield "`fit`", f"{total:.2f}"
    yield "of that, looking at the observations", f"{checks:.3f} ({checks / total:.0%})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        write_study(folder)
        print_table([f"{N} images at 2 mm", "Seconds"], measure(folder))
