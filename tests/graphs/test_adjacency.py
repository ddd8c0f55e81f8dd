import itertools

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import fwerbayes as fb
from fwerbayes.cli import main
from tests import naive

N_TIMES, N_SENSORS = 12, 7
SENSORS = sparse.coo_array(([1] * 8, ([0, 0, 0, 1, 2, 3, 4, 0], [1, 2, 3, 2, 4, 5, 5, 0])), (7, 7))


def whole_graph():
    """Sample (time, sensor) touches its sensor's neighbours, and the times beside it."""
    joined, touching = np.zeros((N_TIMES, N_SENSORS) * 2, bool), (SENSORS + SENSORS.T).toarray()
    for t, s, u, r in np.ndindex(joined.shape):
        joined[t, s, u, r] = (t == u and touching[s, r]) or (s == r and abs(t - u) == 1)
    return sparse.coo_array(joined.reshape(N_TIMES * N_SENSORS, -1))


def epochs(n=8):
    data = np.random.default_rng(0).normal(size=(n, N_TIMES, N_SENSORS))
    data[:, 3:7, :3] += 1.3
    data[:, 9:, 4:6] -= 1.3
    return data


def masses(t, graph, threshold):
    found = np.zeros(t.size)
    for side in t, -t:
        inside = np.flatnonzero(side > threshold)
        labels = connected_components(graph.tocsr()[inside][:, inside], directed=False)[1]
        found[inside] = np.bincount(labels, side[inside])[labels]
    return found


def clusters(data, adjacency, **keywords):
    model = fb.fit(data, adjacency=adjacency, **keywords)
    return fb.permute(model, statistics="cluster", cluster_threshold=2, shuffle="flip")


@pytest.mark.parametrize("is_masked", [False, True])
def test_cluster_mass_by_definition(is_masked):
    flat, graph = epochs().reshape(8, -1), whole_graph()
    keep = np.arange(flat.shape[1]) % 5 > (0 if is_masked else -1)
    result = clusters(flat, graph, mask=keep)
    signs = np.array(list(itertools.product((1, -1), repeat=8)))
    maps = naive.freedman_lane(flat, np.ones((8, 1)), [1], signs) * keep
    found = np.array([masses(t, graph, 2) for t in maps])
    expected = (found.max(axis=1)[:, None] >= found[0] * (1 - 1e-9)).mean(axis=0)
    np.testing.assert_allclose(result.values("p_fwe_mass"), expected[keep])
    assert result.survivors().any()


def test_equals_mne():
    stats = pytest.importorskip("mne.stats")
    graph = stats.combine_adjacency(N_TIMES, sparse.coo_array((SENSORS + SENSORS.T) > 0) * 1.0)
    options = {"adjacency": graph, "out_type": "indices", "verbose": False}
    _, members, p, _ = stats.permutation_cluster_1samp_test(epochs(), 2, 1024, **options)
    ours = clusters(epochs(), graph).img("p_fwe_mass")
    for cluster, expected in zip(members, p, strict=True):
        np.testing.assert_allclose(ours[cluster], expected)
    assert len(p) > 3


def test_the_sensors_adjacency_is_extended_along_time():
    flat = clusters(epochs().reshape(8, -1), whole_graph())
    for graph in SENSORS, SENSORS.toarray(), whole_graph():
        found = clusters(epochs(), graph).img("mass")
        np.testing.assert_allclose(found, flat.values("mass").reshape(N_TIMES, N_SENSORS))


def test_a_lattices_graph_gives_the_volumes_tfce():
    volumes = naive.smooth_noise(7, (5, 4, 3))
    line = sparse.eye_array(3, k=1)
    graph, image = (
        fb.permute(fb.fit(data, **keywords), shuffle="flip")
        for data, keywords in [
            (np.moveaxis(volumes, 3, 0), {"adjacency": line}),
            (naive.image(volumes), {}),
        ]
    )
    np.testing.assert_allclose(graph.values("null_tfce"), image.values("null_tfce"), rtol=1e-5)
    np.testing.assert_array_equal(graph.values("p_fwe_tfce"), image.values("p_fwe_tfce"))


def test_named_neighbours_may_come_in_any_order():
    names, order = [*"abcdefg"], [3, 1, 6, 0, 2, 5, 4]
    table = pd.DataFrame(epochs()[:, 4], columns=names)
    mixed = pd.DataFrame(SENSORS.toarray(), names, names).iloc[order, order]
    expected = clusters(table, SENSORS).values("mass")
    np.testing.assert_array_equal(clusters(table, mixed).values("mass"), expected)


def test_cifti_parcels(tmp_path):
    models = [nib.cifti2.BrainModelAxis.from_surface([i], 7, "CortexLeft") for i in range(7)]
    axis = nib.cifti2.ParcelsAxis.from_brain_models([*zip("abcdefg", models, strict=True)])
    data = epochs()[:, 4]
    image = nib.Cifti2Image(data, (nib.cifti2.ScalarAxis([*"12345678"]), axis))
    saved = fb.load(clusters(image, SENSORS).save(tmp_path / "out"))
    np.testing.assert_allclose(saved.values("mass"), clusters(data, SENSORS).values("mass"))
    assert saved.clusters("cluster")["size"].max() > 1


def test_a_hub_costs_only_its_own_links():
    count = 30_000  # Rows as long as the hub's would take 3.6 GB.
    star = sparse.coo_array(
        (np.ones(count), (np.zeros(count, int), np.arange(count))), (count,) * 2
    )
    data = np.random.default_rng(0).normal(size=(10, count))
    data[:, :5] += 6
    model = fb.fit(data, adjacency=star)
    for method in fb.permute, fb.posterior:
        assert method(model, n_resamples=24).survivors()[0]
    with pytest.raises(fb.InputError, match="up to 64 neighbours"):
        fb.posterior(model, prior="spatial")


@pytest.mark.parametrize("command", ["permute", "correct", "posterior"])
def test_from_the_command_line_to_a_report(command, tmp_path):
    np.save(tmp_path / "epochs.npy", epochs(16))
    sparse.save_npz(tmp_path / "sensors.npz", SENSORS)
    arguments = [tmp_path / "epochs.npy", "--adjacency", tmp_path / "sensors.npz"]
    arguments += ["-o", tmp_path / "out", *["--n-resamples", 100] * (command != "correct")]
    with pytest.raises(SystemExit, match="0"):
        main([command, *map(str, arguments)])
    result = fb.load(tmp_path / "out")
    np.testing.assert_allclose(np.load(tmp_path / "out/c1_stat.npy"), result.img("stat"))
    top = result.clusters().query("stat > 0").iloc[0]
    assert 3 <= top["index_1"] < 7 and top["index_2"] < 3 and "random field" not in str(result)
    if command == "permute":
        assert "along the given adjacency" in fb.report(result).methods
        assert result.plot().axes[0].images[0].get_array().shape == (N_SENSORS, N_TIMES)


@pytest.mark.parametrize(
    ("data", "adjacency", "message"),
    [
        (epochs().reshape(8, -1), SENSORS, "7 rows in the adjacency, but the data have 84 columns"),
        (epochs(), sparse.eye_array(12), "one for each of the 7 of the last axis"),
        (epochs(), np.ones((7, 3)), r"is \(7, 3\). Give a square"),
        (epochs(), -SENSORS, "negative"),
        (epochs(), np.abs(np.subtract.outer(range(7), range(7))), "distances"),
        (epochs(), "absent.npz", "Cannot read absent.npz"),
        (naive.image(naive.smooth_noise(8)), SENSORS, "neighbours of their own"),
    ],
)
def test_bad_adjacency(data, adjacency, message):
    with pytest.raises(fb.InputError, match=message):
        fb.fit(data, adjacency=adjacency)


def test_parcels_that_are_named_by_numbers_are_matched_by_them():
    codes = [1001, 1002, 1003, 1004]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 4)), columns=codes)
    chain = pd.DataFrame(np.eye(4, k=1), codes, codes)
    mixed = chain.iloc[[1, 3, 0, 2], [2, 0, 3, 1]]
    assert fb.fit(data, adjacency=mixed).study.space.links.tolist() == [[0, 1], [1, 2], [2, 3]]


def test_a_store_does_not_pass_over_the_adjacency(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 3, 3, 8))
    nib.save(nib.Nifti1Image(values, np.eye(4)), tmp_path / "all.nii")
    with pytest.raises(fb.InputError, match="neighbours of their own"):
        fb.fit(tmp_path / "all.nii", adjacency=SENSORS, store=tmp_path / "store")
