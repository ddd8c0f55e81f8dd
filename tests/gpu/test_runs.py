"""Which device is chosen, and what shards, resumed runs and executors do with it."""

import gc
import pickle
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.devices import CPU, selection
from fwerbayes.errors import ShardFinished
from fwerbayes.resampling import Block, Draws, Job, RunOptions, SignFlips, placement
from fwerbayes.resampling import run as run_job
from fwerbayes.resampling.gpu_checks import checked
from tests.gpu.cases import assert_agree, run

MANY = partial(run, "voxel", n_resamples=2100, workers=1)


def timed_as(monkeypatch, gpu_seconds):
    monkeypatch.setattr(placement, "_seconds_each", lambda job: gpu_seconds if job.gpu else 1)


def without_card(monkeypatch):
    monkeypatch.setattr(selection, "open_gpu", lambda: __import__("an_absent_module"))


def spoil(device, monkeypatch):
    products = device.products
    monkeypatch.setattr(device, "products", lambda *arrays: products(*arrays) * 0.99)


def test_auto_leaves_a_short_run_to_the_cpu(pretend):
    assert "Device: cpu (the run is too short" in str(run("voxel", "auto"))
    assert not pretend.launched


def test_auto_times_both_devices(pretend, monkeypatch):
    # Only the GPU's work moves this clock.
    clock = SimpleNamespace(perf_counter=lambda: len(pretend.put_shapes))
    monkeypatch.setattr(placement, "time", clock)
    assert "Device: cpu (it was timed as faster than pretend gpu)." in str(MANY("auto"))
    assert pretend.launched


def test_auto_takes_a_faster_card(pretend, monkeypatch):
    timed_as(monkeypatch, 0.9)
    assert MANY("auto").options["device"] == pretend.name
    assert MANY("auto", n_resamples=4200, workers=2).options["device"] == "cpu"


@pytest.mark.parametrize(("first", "later"), [(0.5, 2), (2, 0.5)])
def test_shards_follow_the_first_ones_timing(pretend, monkeypatch, tmp_path, first, later):
    for shard, seconds in (("1/2", first), ("2/2", later)):
        timed_as(monkeypatch, seconds)
        pretend.free_bytes += 1  # No two shards find the same.
        with pytest.raises(ShardFinished):
            MANY("auto", checkpoint=tmp_path, shard=shard)
    pretend.launched.clear()
    merged = MANY("auto", checkpoint=tmp_path)
    assert merged.options["device"] == (pretend.name if first < 1 else "cpu")
    assert not pretend.launched
    assert_agree(merged, MANY("cpu"))


def test_shards_that_time_at_once_still_agree(pretend, monkeypatch, tmp_path):
    def overtaken(job):
        (tmp_path / "device.txt").write_text("cuda")
        return 2 if job.gpu else 1

    monkeypatch.setattr(placement, "_seconds_each", overtaken)
    assert MANY("auto", checkpoint=tmp_path).options["device"] == pretend.name


def test_a_checkpoint_from_a_gpu_says_so_where_there_is_none(pretend, monkeypatch, tmp_path):
    run("voxel", "cuda", checkpoint=tmp_path)
    without_card(monkeypatch)
    with pytest.raises(fb.InputError, match="was begun on a GPU"):
        run("voxel", "auto", checkpoint=tmp_path)


@pytest.mark.parametrize("later", [{"shard": "2/3"}, {}])
def test_later_shards_and_resumed_runs_are_checked(pretend, monkeypatch, tmp_path, later):
    with pytest.raises(ShardFinished):
        run("voxel", "cuda", checkpoint=tmp_path, shard="1/3")
    spoil(pretend, monkeypatch)
    with pytest.raises(fb.DeviceError, match="from shuffle 49"):
        run("voxel", "cuda", checkpoint=tmp_path, **later)
    assert len(list(tmp_path.rglob("*.npz"))) == 1


def sums(device, factor, block):
    return {"sum": device.fetch(device.put(block.draws * factor)).sum(axis=1)}


def job_of(task):
    return Job("sums", task, Draws(SignFlips(20), 30, 0), 10)


def test_each_worker_of_an_executor_checks_its_card(pretend):
    job = checked(job_of(partial(sums, pretend, 2)), pretend, [partial(sums, CPU, 1)], 1e-4)
    block = Block(10, 20, job.draws.between(10, 20))
    job.task(block)
    with pytest.raises(fb.DeviceError):
        pickle.loads(pickle.dumps(job.task))(block)


def test_the_host_prepares_a_block_while_the_card_has_another(pretend):
    started, working, seen = threading.Semaphore(0), [], []

    def task(block):
        started.release()
        pretend.put(block.draws)
        working.append(block.start)
        if not seen:
            seen.append(all(started.acquire(timeout=20) for _ in range(3)))
        return {"with": np.array([len(working) - 1 + 0 * working.pop()])}

    job = checked(job_of(task), pretend, [lambda block: {"with": np.zeros(1)}], 1e-4)
    assert run_job(replace(job, identity=1), RunOptions.of())["with"].tolist() == [0, 0, 0]
    assert seen == [True]


def test_a_model_keeps_nothing_on_the_card(pretend):
    kind = type(pretend.zeros(1, pretend.xp.int8))
    model = fb.fit(np.random.default_rng(0).normal(size=(12, 321)))
    fb.permute(model, n_resamples=60, device="cuda")
    gc.collect()
    assert not [each for each in gc.get_objects() if type(each) is kind and 321 in each.shape]
