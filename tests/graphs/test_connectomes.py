import itertools

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import fwerbayes as fb
from fwerbayes.cli import main
from fwerbayes.topology import Neighbours, SharedNodes, Sweeper, TfceIntegral, sweeper_of
from tests import naive

NAMES = [f"area {letter}" for letter in "abcdefghi"]
PLANTED = {(0, 1), (1, 2), (2, 3), (1, 5)}
ABOVE = np.triu_indices(9, 1)


def matrices(n=8, effect=4):
    data = np.random.default_rng(1).normal(size=(n, 9, 9))
    for a, b in PLANTED:
        data[:, a, b] += effect
    data = data + data.mT
    data[:, range(9), range(9)] = np.inf  # As Fisher's z leaves it.
    return data


def networks(t, threshold):
    """The number of edges in each edge's connected component, and their sum; each sign apart."""
    found = np.zeros((2, t.size))
    for side in t, -t:
        graph, inside = np.zeros((9, 9)), side > threshold
        graph[ABOVE] = inside
        labels = connected_components(graph, directed=False)[1][ABOVE[0][inside]]
        found[:, inside] = np.bincount(labels)[labels], np.bincount(labels, side[inside])[labels]
    return found


def test_the_network_based_statistic_by_definition():
    data = matrices()
    result = fb.permute(fb.fit(data), cluster_threshold=2, shuffle="flip")
    signs = np.array(list(itertools.product((1, -1), repeat=8)))
    maps = naive.freedman_lane(data[:, *ABOVE], np.ones((8, 1)), [1], signs)
    found = np.array([networks(t, 2) for t in maps])
    for name, scores in zip(("extent", "mass"), found.transpose(1, 0, 2), strict=True):
        expected = (scores.max(axis=1)[:, None] >= scores[0] * (1 - 1e-9)).mean(axis=0)
        np.testing.assert_allclose(result.img(f"p_fwe_{name}")[ABOVE], expected)
    assert result.deciding == "p_fwe_mass" and result.survivors().any()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    alternative=st.sampled_from(["two-sided", "greater", "less"]),
    integral=st.sampled_from([TfceIntegral(), TfceIntegral(1, 1.5), TfceIntegral(step=0.3)]),
)
def test_nodes_give_what_the_graph_of_edges_gives(seed, alternative, integral):
    rng = np.random.default_rng(seed)
    ends = np.column_stack(ABOVE)[np.r_[True, rng.random(35) < rng.random()]]
    touching = [[len({*a} & {*b}) == 1 for a in ends] for b in ends]
    listed, shared = Neighbours.of_matrix(np.array(touching)), SharedNodes.of_ends(ends, 9)
    np.testing.assert_array_equal(shared.adjacency().toarray(), touching)
    maps = rng.normal(size=(3, len(ends))).round(1).astype(np.float32)
    slow, fast = Sweeper(listed), sweeper_of(shared)
    arguments = maps, integral, alternative
    np.testing.assert_allclose(fast.tfce(*arguments), slow.tfce(*arguments), rtol=1e-5)
    found = slow.excursions(maps, 0.8, alternative)
    np.testing.assert_allclose(fast.largest_clusters(found), slow.largest_clusters(found))
    signs = np.sign(maps[0]) * (np.abs(maps[0]) > 0.8)
    labels, expected = fast.labels(signs), slow.labels(signs)
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)
    peaks = np.flatnonzero(labels), np.abs(maps[0]), labels
    np.testing.assert_array_equal(shared.local_maxima(*peaks), listed.local_maxima(*peaks))


def pconn(matrix, path):
    models = [nib.cifti2.BrainModelAxis.from_surface([i], 9, "CortexLeft") for i in range(9)]
    axis = nib.cifti2.ParcelsAxis.from_brain_models([*zip(NAMES, models, strict=True)])
    nib.Cifti2Image(matrix, (axis, axis)).to_filename(path)


def named(matrix, names=NAMES):
    return pd.DataFrame(matrix, names, names)


def rotated(matrix, path):
    """Each subject's regions in another order."""
    order = np.roll(range(9), int(path.stem[4:]) - 1)
    named(matrix).iloc[order, order].to_csv(path)


WRITERS = {
    "commas.csv": lambda m, path: np.savetxt(path, m, delimiter=","),
    "spaces.txt": lambda m, path: np.savetxt(path, m),
    "upper.csv": lambda m, path: np.savetxt(path, np.triu(m), delimiter=","),
    "lower.txt": lambda m, path: np.savetxt(path, np.tril(m, -1)),
    "header.tsv": lambda m, path: named(m).to_csv(path, sep="\t", index=False),
    "german.csv": lambda m, path: named(m).to_csv(path, sep=";", decimal=","),
    "pandas.csv": lambda m, path: pd.DataFrame(m).to_csv(path),
    "numbered.csv": lambda m, path: named(m, range(101, 110)).to_csv(path),
    "rotated.csv": rotated,
    "numpy.npy": lambda m, path: np.save(path, m),
    "cifti.pconn.nii": pconn,
}


@pytest.mark.parametrize("form", WRITERS)
def test_files_as_they_are_saved(form, tmp_path):
    suffix, data = form[form.index(".") :], matrices()
    for number, matrix in enumerate(data, 1):
        WRITERS[form](matrix, tmp_path / f"sub-{number}{suffix}")
    table = pd.DataFrame({"participant_id": [f"sub-{i}" for i in range(8, 0, -1)], "x": range(8)})
    result = fb.correct(fb.fit(tmp_path / f"sub-*{suffix}", "x", table=table))
    expected = naive.ols(data[::-1, *ABOVE], np.c_[np.ones(8), range(8)], [0, 1])
    np.testing.assert_allclose(np.abs(result.values("stat")), np.abs(expected), rtol=1e-6)
    if form in ("rotated.csv", "cifti.pconn.nii", "spaces.txt"):
        saved = fb.load(result.save(tmp_path / "out"))
        assert saved.dataset["element"].values[0] == (
            "0 - 1" if "txt" in form else "area a - area b"
        )
        path = tmp_path / f"out/x_stat{saved.space.suffix}"
        np.testing.assert_allclose(fb.io.read_values(saved.space, path), saved.values("stat"), 1e-6)


@pytest.mark.parametrize("command", ["permute", "correct", "posterior"])
def test_from_the_command_line_to_a_table_of_edges(command, tmp_path):
    np.save(tmp_path / "all.npy", matrices(16))
    arguments = [tmp_path / "all.npy", "-o", tmp_path / "out"]
    with pytest.raises(SystemExit, match="0"):
        main([command, *map(str, arguments), *["--n-resamples", "200"] * (command != "correct")])
    edges, result = pd.read_csv(tmp_path / "out/edges.tsv", sep="\t"), fb.load(tmp_path / "out")
    assert set(zip(edges["region_1"], edges["region_2"], strict=True)) == PLANTED
    assert result.clusters()["size"].tolist() == [4]
    matrix = np.loadtxt(tmp_path / f"out/c1_{result.deciding}.tsv")
    assert (matrix == matrix.T).all() and (matrix.diagonal() == 1).all() and matrix[5, 1] < 0.05
    if command == "permute":
        assert "network-based statistic" in fb.report(result).methods
        assert result.plot().axes[0].images[1].get_array().count() == 8


def test_a_region_of_interest_and_tfce():
    region = np.zeros((9, 9))
    region[5, :5] = 1
    model = fb.fit([named(matrix) for matrix in matrices()])
    edges = fb.permute(model, statistics="tfce", roi=region).edges()
    assert edges.loc[0, ["region_1", "region_2"]].tolist() == ["area b", "area f"]


def test_bad_matrices(tmp_path):
    data = matrices()
    data[2, 4, 7] += 0.01
    with pytest.raises(fb.InputError, match=r"Matrix 3 of an array is not symm.* region 4 to 7"):
        fb.fit(data)
    with pytest.raises(fb.InputError, match="observations x regions x regions"):
        fb.fit(matrices().T)
    frames = [named(matrix) for matrix in matrices()]
    with pytest.raises(fb.InputError, match=r"position 9 has the shape \(8, 8\)"):
        fb.fit([*frames, frames[0].iloc[1:, 1:]])
    with pytest.raises(fb.InputError, match="differ in their regions: 'area a', 'z'"):
        fb.fit([*frames, named(data[0], ["z", *NAMES[1:]])])
    with pytest.raises(fb.InputError, match="no connectomes"):
        fb.posterior(fb.fit(frames), prior="spatial")
