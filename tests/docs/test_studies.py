"""The worked studies print what their pages show, and find what was planted."""

import html
import re
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from docs.studies import refresh

NUMBER = re.compile(r"-?\d[\d,]*(?:\.(\d+))?")
STALE = "Run python docs/studies/refresh.py, and read the page's text against its new output."


def assert_same_output(today, shown):
    """Another processor may round a shuffle the other way, and so move a last digit or a voxel."""
    assert NUMBER.sub("0", today).split() == NUMBER.sub("0", shown).split(), STALE
    for new, old in zip(NUMBER.finditer(today), NUMBER.finditer(shown), strict=True):
        digit = 10.0 ** -len(old[1]) if old[1] else 0
        ours, theirs = (float(number[0].replace(",", "")) for number in (new, old))
        assert ours == pytest.approx(theirs, rel=0.005, abs=1.5 * digit), STALE


def planted_at(peaks):
    truth = nib.load("truth.nii.gz")
    voxels = nib.affines.apply_affine(np.linalg.inv(truth.affine), peaks[["x", "y", "z"]])
    return truth.get_fdata()[tuple(np.rint(voxels).astype(int).T)]


def patients(ran):
    assert "sign flips" in str(ran.result)
    assert sorted(ran.clusters["label"]) == ["left frontal", "right temporal"]
    truth = planted_at(ran.sizes)
    assert ((ran.sizes["posterior_lower"] < truth) & (truth < ran.sizes["posterior_upper"])).all()
    raw, shrunken = (abs(ran.sizes[name] - truth).sum() for name in ("effect", "posterior_mean"))
    assert shrunken < raw


def longitudinal(ran):
    assert "whole subjects" in str(ran.result)
    assert sorted(label.split()[1] for label in ran.clusters["label"]) == ["parietal", "temporal"]


def variances(ran):
    found = zip(np.sign(ran.clusters["effect"]), ran.clusters["n"], strict=True)
    assert sorted(found) == [(-1, 30), (1, 27), (1, 30)]
    assert ran.result.survivors().sum() > 1.5 * ran.plain.survivors().sum()


@pytest.mark.parametrize("page", refresh.PAGES, ids=lambda page: page.stem)
def test_study(page, scratch):
    today, names = refresh.run(page)
    ran = SimpleNamespace(**names)
    globals()[page.stem](ran)

    truth = nib.load("truth.nii.gz").get_fdata()[ran.result.space.mask]
    effect, kept = ran.result.values("effect"), ran.result.survivors()
    core = abs(truth) > 0.6 * abs(truth).max()
    assert kept[core].mean() > 0.75 and (effect * truth > 0)[kept].mean() > 0.95
    assert np.mean(effect[core] / truth[core]) == pytest.approx(1, abs=0.15)
    assert (planted_at(ran.clusters) * ran.clusters["effect"] > 0).all()

    from_commands = fb.load("out")
    np.testing.assert_array_equal(*(r.values("p_fwe_tfce") for r in (from_commands, ran.result)))
    assert [*pd.read_csv("out/clusters.tsv", sep="\t")["label"]] == [*ran.clusters["label"]]
    assert min(Path(figure).stat().st_size for figure in ("figure.png", "out.pdf")) > 10_000
    methods = ran.page.methods.split("\n\n")[1]
    assert methods in html.unescape(Path("out.html").read_text("utf-8"))
    assert_same_output(today, page.read_text("utf-8"))


def test_a_changed_number_or_word_is_noticed():
    assert_same_output("1,506 voxels,  p 0.013", "1,505 voxels, p 0.012")
    for changed in "1,306 voxels, p 0.012", "1,505 voxels, p 0.015", "1,505 vertices, p 0.012":
        with pytest.raises(AssertionError):
            assert_same_output(changed, "1,505 voxels, p 0.012")
