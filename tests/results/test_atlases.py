from html import escape

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import LabelAxis
from sklearn.utils import Bunch

import fwerbayes as fb
from tests.surfaces.conftest import Brain

# On a 1 mm grid that runs from right to left: label 2 where x < 7 mm, and 5 from there to 13 mm.
LABELS = np.zeros((24, 20, 20), np.int16)
LABELS[::-1][:8], LABELS[::-1][8:14] = 2, 5
AFFINE = nib.affines.from_matvec(np.diag([-1, 1, 1]), (22, -1, -1))
NAMES = {2: "NA", 5: "=Gyrus <b>, posterior"}
EXPECTED = "NA (50%); =Gyrus <b>, posterior (38%); unlabelled (12%)"
XML = """<?xml version="1.0" encoding="ISO-8859-1"?><atlas><header><type>{}</type><images>
<summaryimagefile>/Own/own-maxprob-thr0</summaryimagefile></images></header><data>
<label index="{}">NA</label><label index="{}">=Gyrus &lt;b&gt;, posterior</label></data></atlas>"""


@pytest.fixture(scope="module")
def result():
    """One cluster, from x = 0 to 14 mm, with its peak at 10."""
    z = np.full((10, 8, 8), 0.1)
    z[:8, 2:4, 2:4], z[5, 2, 2] = 6, 9
    return fb.correct(nib.Nifti1Image(z, np.diag([2, 2, 2, 1])), kind="z")


def image(path=None, labels=LABELS):
    made = nib.Nifti1Image(labels, AFFINE)
    if path:
        path.parent.mkdir(exist_ok=True)
        made.to_filename(path)
    return path or made


def bids(folder, table="atlas-A_space-B_dseg.tsv"):
    text = "\ufeffindex\tname\r\n5\t=Gyrus <b>, posterior\r\n\r\n2\tNA\r\n"
    (folder / table).write_text(text, "utf-8", newline="")
    return image(folder / "atlas-A_space-B_dseg.nii.gz")


def fsl(folder, kind, *indices, threshold=0):
    (folder / "Own.xml").write_text(XML.format(kind, *indices))
    return image(folder / f"Own/own-maxprob-thr{threshold}.nii.gz")


def spm(folder):
    labels = "".join(
        f"<label><index>{index}</index><name>{escape(name)}</name></label>"
        for index, name in NAMES.items()
    )
    header = "<type>Label</type><images><imagefile>own.nii</imagefile></images>"
    image(folder / "own.nii")
    (folder / "own.xml").write_text(
        f"<atlas><header>{header}</header><data>{labels}</data></atlas>"
    )
    return folder / "own.xml"


def in_microns():
    made = nib.Nifti1Image(LABELS, np.diag([1000, 1000, 1000, 1]) @ AFFINE)
    made.header.set_xyzt_units("micron")
    return made


PROBABILITIES = 0.6 * (LABELS[..., None] == [2, 5])
LISTED = ["Background", "", NAMES[2], "", "", NAMES[5].encode()]
SOURCES = {
    "bids": bids,
    "inherited": lambda folder: bids(folder, "atlas-A_dseg.tsv"),
    "opened": lambda folder: nib.load(bids(folder)),
    "fsl labels": lambda folder: fsl(folder, "Label", 2, 5),
    "fsl threshold": lambda folder: fsl(folder, "Probabilistic", 1, 4, threshold=25),
    "fsl xml": lambda folder: fsl(folder, "Probabalistic", 1, 4) and folder / "Own.xml",
    "pair": lambda folder: (image(), NAMES),
    "floats": lambda folder: (image(labels=np.where(LABELS, LABELS, np.nan)), NAMES),
    "nilearn list": lambda folder: Bunch(maps=image(), labels=LISTED),
    "nilearn no background": lambda folder: Bunch(maps=image(), labels=LISTED[1:]),
    "nilearn indices": lambda folder: Bunch(maps=image(), labels=[*NAMES.values()], indices="25"),
    "nilearn lut": lambda folder: Bunch(
        maps=image(), labels=["a"], lut=pd.DataFrame(NAMES.items(), columns=["index", "name"])
    ),
    "probabilities": lambda folder: Bunch(
        maps=image(labels=PROBABILITIES), labels=[*NAMES.values()]
    ),
    "volumes from 0": lambda folder: (image(labels=PROBABILITIES), {0: NAMES[2], 1: NAMES[5]}),
    "fsl statistic": lambda folder: fsl(folder, "Statistic", 1, 4),
    "spm": spm,
    "series": lambda folder: (image(), pd.Series(NAMES)),
    "microns": lambda folder: (in_microns(), NAMES),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_kind_of_volume_atlas(result, kind, tmp_path):
    atlas = SOURCES[kind](tmp_path)
    assert result.clusters(atlas=atlas)[["label", "regions"]].values.tolist() == [
        [NAMES[5], EXPECTED]
    ]
    assert result.peaks(atlas=atlas).label[0] == NAMES[5]


def test_labels_do_not_depend_on_how_the_atlas_is_stored(result):
    """Each of the data's voxels lies on a face between two of the atlas's."""
    labels = np.arange(1, 1001, dtype=np.int16).reshape(10, 10, 10)
    atlas = nib.Nifti1Image(labels, nib.affines.from_matvec(2 * np.eye(3), (-1, -1, -1)))
    turned = atlas.as_reoriented([[2, -1], [0, 1], [1, -1]])
    assert result.clusters(atlas=atlas).equals(result.clusters(atlas=turned))


def test_names_stay_text_in_files_and_numbers_stand_in_for_none(result, tmp_path):
    folder = result.save(tmp_path, atlas=(image(), NAMES))
    assert "\t'=Gyrus <b>, posterior\t" in (folder / "peaks.tsv").read_text()
    assert result.clusters(atlas=image()).label[0] == "5"


def test_bad_atlases_are_named(result, tmp_path):
    (tmp_path / "names.tsv").write_text("number\tregion\n2\ta\n")
    far = nib.Nifti1Image(LABELS, nib.affines.from_matvec(np.eye(3), (500, 0, 0)))
    for atlas, message in [
        (image(labels=LABELS / 3), "not whole numbers"),
        ((image(), tmp_path / "names.tsv"), "'index' and 'name'"),
        ((image(), ["a", "b"]), "could start at 0 or at 1"),
        ((image(), ["Background", "a", "b"]), "skip numbers"),
        ((image(), dict(enumerate("abcde"))), "numbered from 0"),
        ((image(labels=PROBABILITIES), NAMES), "2 volumes"),
        (far, "outside the data"),
        (tmp_path / "absent.nii", "no file"),
        ({"image": 1}, "keys"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            result.clusters(atlas=atlas)
    with pytest.raises(fb.InputError, match="not columns"):
        fb.correct(fb.fit([[1.0], [2], [4]])).clusters(atlas=image())


def test_surface_atlases(tmp_path):
    brain, files = Brain(tmp_path), {"annot": [], "gifti": []}
    upper = {
        side: (points[:, 2] > 0).astype(np.int32) for side, (points, _) in brain.meshes.items()
    }
    for side, prefix in zip(upper, ("lh", "rh"), strict=True):
        names = [f"{prefix} low", f"{prefix} high"]
        files["annot"].append(tmp_path / f"{prefix}.own.annot")
        colours = np.array([[1, 2, 3, 0], [4, 5, 6, 0]])
        nib.freesurfer.write_annot(files["annot"][-1], upper[side], colours, names)
        labelled = brain.gifti(upper[side], side)
        for key, name in enumerate(names):
            labelled.labeltable.labels.append(nib.gifti.GiftiLabel(key))
            labelled.labeltable.labels[-1].label = name
        files["gifti"].append(labelled)
    axis, keys = brain.axis, np.full(len(brain.axis), 5.0)
    for offset, (side, name) in zip((1, 3), zip(upper, axis.nvertices, strict=True), strict=True):
        keys[axis.name == name] = offset + upper[side][axis.vertex[axis.name == name]]
    words = "???", "lh low", "lh high", "rh low", "rh high", "thalamus"
    table = LabelAxis(["own"], [{key: (name, (0, 0, 0, 1)) for key, name in enumerate(words)}])
    dlabel = nib.Cifti2Image(keys[None], (table, axis))

    data = np.random.default_rng(0).normal(size=(10, len(axis))) + 9 * np.isin(keys, [2, 3, 5])
    result = fb.correct(fb.fit(brain.cifti(data), mesh=(brain.left, brain.right)))
    for atlas, below in (
        (dlabel, "thalamus"),
        (files["annot"][::-1], "unlabelled"),
        (files["gifti"], "unlabelled"),
    ):
        found = result.clusters(atlas=atlas).groupby("structure").regions.first().tolist()
        assert found == ["lh high (100%)", "rh low (100%)", f"{below} (100%)"]
    one = fb.correct(
        fb.fit(brain.gifti(brain.smooth(10) + 9 * upper["CortexLeft"]), mesh=brain.left)
    )
    assert one.peaks(atlas=files["annot"][0]).label[0] == "lh high"
    for atlas in files["annot"][1], image():
        with pytest.raises(fb.InputError, match="where the data have no vertices"):
            one.clusters(atlas=atlas)
