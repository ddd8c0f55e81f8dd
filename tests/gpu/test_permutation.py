from functools import partial

import numpy as np
import pytest
from scipy import sparse

import fwerbayes as fb
from fwerbayes.devices import selection
from fwerbayes.models.linear.ordinary import OrdinaryShuffles
from tests.gpu.cases import CASES, assert_agree, run


@pytest.mark.parametrize("case", CASES)
def test_the_gpu_gives_the_cpus_answers(gpu, case):
    found, expected = run(case, "cuda"), run(case, "cpu")
    assert f"Device: {gpu.name}." in str(found)
    assert ("bootstrap" in str(found)) == ("bootstrap" in case)
    assert_agree(found, expected)


@pytest.mark.parametrize("case", ["clusters", "tfce"])
def test_data_go_once_and_only_maxima_return(pretend, case):
    run(case, "cuda")
    assert pretend.put_shapes.count((504, 14)) == 1
    assert max(map(np.prod, pretend.fetched_shapes)) <= pretend.block_size


@pytest.mark.parametrize("groups", [None, np.arange(14) % 2])
def test_a_graph_in_a_store_gives_the_answers_of_memory(pretend, tmp_path, groups):
    data, design = np.random.default_rng(0).normal(size=(14, 30, 8)), np.vander(np.arange(14), 2)
    options = {"adjacency": sparse.eye_array(8, k=1), "variance_groups": groups}
    held, stored = (fb.fit(data, design, [1, 0], store=s, **options) for s in (None, tmp_path))
    for statistics in "cluster", "tfce":
        test = partial(fb.permute, statistics=statistics, cluster_p=0.05, n_resamples=30)
        expected = test(held, device="cpu")
        assert test(stored, device="cpu").dataset.equals(expected.dataset)
        assert_agree(test(stored, device="cuda"), expected)


def test_a_study_too_large_for_the_card(pretend):
    pretend.free_bytes = 10**6
    assert "Device: cpu (the study needs" in str(run("voxel", "auto"))
    with pytest.raises(fb.InputError, match="GB free"):
        run("voxel", "cuda")


def test_no_card(monkeypatch):
    monkeypatch.setattr(selection, "open_gpu", lambda: __import__("an_absent_module"))
    assert "Device: cpu" in str(run("voxel", "auto"))
    with pytest.raises(fb.InputError, match=r"fwerbayes\[cuda12\]"):
        run("voxel", "cuda")


def limited(device, monkeypatch, most_rows, error):
    products = device.products

    def failing(rows, elements):
        if rows.shape[0] > most_rows:
            raise error
        return products(rows, elements)

    monkeypatch.setattr(device, "products", failing)


def test_smaller_blocks_when_memory_runs_out(pretend, monkeypatch):
    expected = run("mixed", "cuda")
    limited(pretend, monkeypatch, 7, MemoryError)
    found = run("mixed", "cuda")
    for name in ("null_tfce", "p_uncorrected"):
        np.testing.assert_allclose(found.dataset[name], expected.dataset[name], rtol=1e-4)


@pytest.mark.parametrize("error", [MemoryError, RuntimeError("illegal address")])
def test_a_failure_gives_no_result(pretend, monkeypatch, error):
    limited(pretend, monkeypatch, 0, error)
    with pytest.raises(fb.DeviceError, match="no result"):
        run("voxel", "cuda")


@pytest.mark.parametrize("factor", [1.001, np.nan])
@pytest.mark.parametrize("case", ["voxel", "tfce"])
def test_a_planted_wrong_product_stops_the_run(pretend, monkeypatch, case, factor):
    products = pretend.products
    monkeypatch.setattr(pretend, "products", lambda *arrays: products(*arrays) * factor)
    with pytest.raises(fb.DeviceError):
        run(case, "cuda")


def test_a_planted_wrong_sort_stops_the_run(pretend, monkeypatch):
    monkeypatch.setattr(pretend, "sorted", lambda values: values)
    with pytest.raises(fb.DeviceError, match="disagree on 'tfce"):
        run("tfce", "cuda")


def test_a_planted_host_array_is_caught(pretend, monkeypatch):
    maps = OrdinaryShuffles.maps
    monkeypatch.setattr(OrdinaryShuffles, "maps", lambda *given: maps(*given) * np.ones(1, "f4"))
    with pytest.raises(TypeError):
        run("tfce", "cuda")


@pytest.mark.parametrize("kind", ["graph", "connectome"])
def test_graphs_give_the_cpus_answers(gpu, kind):
    rng = np.random.default_rng(0)
    data, hub = rng.normal(size=(10, 12, 12)), np.arange(144) % 3 == 0
    if kind == "graph":
        joined = np.eye(144, k=1, dtype=bool) | np.outer(np.arange(144) == 1, hub)
        model = fb.fit(data.reshape(10, -1), adjacency=sparse.csr_array(joined | joined.T))
    else:
        model = fb.fit(data + data.transpose(0, 2, 1))
    options = {"statistics": ("cluster", "tfce"), "cluster_p": 0.05, "n_resamples": 60}
    assert_agree(*(fb.permute(model, device=name, **options) for name in ("cuda", "cpu")))


def test_several_modalities_give_the_cpus_answers(gpu):
    rng = np.random.default_rng(0)
    models = {name: fb.fit(rng.normal(size=(12, size))) for name, size in (("a", 40), ("b", 70))}
    found, expected = (
        fb.permute_jointly(models, n_resamples=60, device=name) for name in ("cuda", "cpu")
    )
    for name in models:
        assert f"Device: {gpu.name}." in str(found[name])
        assert_agree(found[name], expected[name])
