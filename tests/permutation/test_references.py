"""Against the results of other software."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb


def volume(path):
    return nib.load(path).get_fdata().squeeze()


def test_faces16(reference):
    result = fb.permute(
        fb.fit(reference / "neuro/faces16/*.nii.gz"), statistics="voxel", n_resamples=500
    )
    peak = result.clusters().iloc[0]
    assert result.space.n_elements == 55_808
    assert (peak.x, peak.y, peak.z, round(peak.stat, 2)) == (-39, -85, -14, 9.13)


def test_wager30(reference):
    folder = reference / "neuro/wager30"
    model = fb.fit(
        folder / "con_*.img",
        "Y_Reappraisal_Success",
        table=folder / "behaviour.txt",
        mask=folder / "mask.img",
    )
    mask = model.study.space.mask
    assert mask.sum() == 31_079
    np.testing.assert_allclose(
        model.estimate(0).stat, volume(folder / "ols_tmap_0002.img")[mask], atol=1e-4
    )


@pytest.mark.parametrize(
    ("run", "threshold"), [("one_sample", 2.3), ("two_sample", 2), ("paired", None), ("anova", 5)]
)
def test_exhaustive_p_values_equal_randomise(reference, run, threshold):
    folder = reference / "neuro/randomise" / run
    files = {path.suffix: path for path in folder.glob("design.*")}
    contrasts = [files[suffix] for suffix in (".con", ".fts") if suffix in files] or None
    model = fb.fit(
        folder / "input.nii.gz",
        files.get(".mat"),
        contrasts,
        mask=folder.parent / "mask.nii.gz",
        blocks=files.get(".grp"),
        zeros="data",
    )
    result = fb.permute(
        model,
        statistics=("voxel", "cluster"),
        alternative="greater",
        family="contrast",
        cluster_threshold=threshold,
        connectivity=26,
    )
    assert result.options["exhaustive"]
    kinds, compared = list(result.dataset["kind"].values), 0
    for contrast, kind in enumerate(kinds):
        name = f"{kind.lower()}stat{kinds[: contrast + 1].count(kind)}"
        for ours, theirs in (("voxel", "vox"), ("extent", "clustere"), ("mass", "clusterm")):
            for path in folder.rglob(f"out_{theirs}_corrp_{name}.nii.gz"):
                expected = 1 - volume(path)[result.space.mask]
                differ = np.abs(result.values(f"p_fwe_{ours}", contrast) - expected) > 1e-6
                scores = result.values("stat" if ours == "voxel" else ours, contrast)[differ]
                gaps = np.abs(scores[:, None] / result.values(f"null_{ours}", contrast) - 1)
                assert np.all(np.nanmin(gaps, axis=1) < 1e-5), "only ties may differ"
                assert differ.sum() <= 5
                compared += 1
    assert compared >= len(kinds) + 2 * bool(threshold)


def test_palm_table(reference):
    folder = reference / "neuro/palm_table"
    model = fb.fit(folder / "ppi_domain.csv", folder / "design_contrast.mat", folder / "design.con")
    expected = pd.read_csv(folder / "expected.csv")
    for family, column in (("all", "p_fwe_all_contrasts"), ("contrast", "p_fwe_within_contrast")):
        result = fb.permute(
            model,
            statistics=("voxel", "uncorrected"),
            alternative="greater",
            shuffle="flip",
            nuisance="freedman-lane",
            family=family,
            n_resamples=20_000,
        )
        found = {name: result.dataset[name].values.ravel() for name in result.maps}
        np.testing.assert_allclose(found["stat"], expected.t, atol=1e-4)
        for ours, theirs in (("p_fwe_voxel", column), ("p_uncorrected", "p_uncorrected")):
            p = expected[theirs].to_numpy()
            assert np.all(np.abs(found[ours] - p) <= 4 * np.sqrt((p * (1 - p) + 1e-3) * 1.5e-4))
