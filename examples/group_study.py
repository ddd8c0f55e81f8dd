"""Compare patients with controls, allowing for age, in all three ways. Run from the checkout."""

import tempfile
from pathlib import Path

import fwerbayes as fb

model = fb.fit(
    "data/study/sub-*_con.nii.gz",
    "group + age",
    "patient - control",
    table="data/study/participants.tsv",
)
permuted = fb.permute(model, statistics=("voxel", "cluster", "tfce"), n_resamples=2000)
print(permuted, permuted.clusters(), sep="\n\n")

folder = permuted.save(tempfile.mkdtemp())
fb.report([permuted, fb.correct(model), fb.posterior(model)], Path(folder, "report.html"))
print(f"The maps and report.html are in {folder}")
