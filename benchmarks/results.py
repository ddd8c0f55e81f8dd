"""Time the tables, with an atlas of 400 regions at 1 mm."""

import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

import fwerbayes as fb
from benchmarks.common import print_table, seconds

study = fb.simulate_study(20, resolution=2, fwhm=6)
result = fb.correct(fb.fit(study.images, mask=study.mask), cluster_p=0.025)
i, j, k = np.indices((182, 218, 182), sparse=True)
labels = (1 + (i // 23 * 70 + j // 22 * 7 + k // 26) % 400).astype(np.int16)

with tempfile.TemporaryDirectory() as folder:
    atlas = Path(folder, "atlas.nii.gz")
    affine = nib.affines.from_matvec(np.diag([-1, 1, 1]), (90, -126, -72))
    nib.Nifti1Image(labels, affine).to_filename(atlas)
    rows = "".join(f"{number}\tRegion {number}\n" for number in range(1, 401))
    Path(folder, "atlas.tsv").write_text(f"index\tname\n{rows}")
    jobs = {
        "`peaks(atlas=)`": lambda: result.peaks(atlas=atlas),
        "`clusters(atlas=)`": lambda: result.clusters(atlas=atlas),
        "`peaks()`": result.peaks,
    }
    print_table(
        ["Table", "Rows", "Seconds"],
        ([name, f"{len(job()):,}", f"{seconds(job):.2f}"] for name, job in jobs.items()),
    )
