import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fwerbayes import InputError, ShardFinished
from fwerbayes.resampling import Draws, Job, RunOptions, SignFlips, run, run_all

DATA = np.random.default_rng(0).normal(size=(30, 50)).astype(np.float32)


class Products:
    def __init__(self, data=DATA):
        self.data, self.started = data, []

    def __getstate__(self):
        return {"data": self.data}

    def __call__(self, block):
        self.started.append(block.start)
        time.sleep(0.002 * (block.start % 3))  # Blocks finish out of order.
        values = block.draws @ self.data
        return {"largest": values.max(axis=1), "total": values.sum(axis=0)}


def job(seed=0, **changes):
    plain = Job("products", Products(), Draws(SignFlips(30), 205, seed), 10, summed=("total",))
    return replace(plain, **changes)


def assert_same(found, expected):
    assert {n: a.tobytes() for n, a in found.items()} == {
        n: a.tobytes() for n, a in expected.items()
    }


PLAIN = run(job(), RunOptions.of(workers=1))


def test_results_follow_the_draws_whatever_the_workers():
    values = job().draws.between(0, 205) @ DATA
    np.testing.assert_allclose(PLAIN["largest"], values.max(axis=1), rtol=1e-5)
    np.testing.assert_allclose(PLAIN["total"], values.sum(axis=0), atol=1e-3)
    assert_same(run(job(), RunOptions.of(workers=5)), PLAIN)


@pytest.mark.parametrize("workers", [1, 4])
def test_a_job_ends_at_the_first_check_that_passes(workers):
    early = job(until=lambda arrays: len(arrays["largest"]) > 50, check_every=40)
    found = run(early, RunOptions.of(workers=workers))
    np.testing.assert_array_equal(found["largest"], PLAIN["largest"][:80])


def test_only_missing_and_damaged_blocks_are_computed_again(tmp_path):
    options = RunOptions.of(checkpoint=tmp_path, workers=2)
    assert_same(run(job(), options), PLAIN)
    gone, empty, cut, flipped = sorted(tmp_path.rglob("*.npz"))[:4]
    gone.unlink()
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:300])
    damaged = bytearray(flipped.read_bytes())
    damaged[200] ^= 1
    flipped.write_bytes(damaged)
    resumed = job()
    assert_same(run(resumed, options), PLAIN)
    assert sorted(resumed.task.started) == [0, 10, 20, 30]


@pytest.mark.parametrize("n_shards", [4, 30])
def test_shards_share_the_work_of_every_job(tmp_path, n_shards):
    jobs = [job(name="a > b"), job(name="a < b", task=Products(-DATA))]
    for number in range(1, n_shards + 1):
        with pytest.raises(ShardFinished, match=f"{number}/{n_shards}"):
            run_all(jobs, RunOptions.of(checkpoint=tmp_path, shard=(number, n_shards)))
    assert_same(run_all(jobs, RunOptions.of(checkpoint=tmp_path))[0], PLAIN)
    for each in jobs:
        assert sorted(each.task.started) == list(range(0, 205, 10))


@pytest.mark.parametrize("changed", ["data", "seed", "block", "version"])
def test_a_checkpoint_of_another_analysis_is_refused_and_kept(tmp_path, monkeypatch, changed):
    run(job(), RunOptions.of(checkpoint=tmp_path))
    before = sorted(tmp_path.rglob("*"))
    if changed == "version":
        monkeypatch.setattr("fwerbayes.resampling.checkpoint.__version__", "0.0.0")
    others = {"data": job(task=Products(DATA + 1)), "seed": job(1), "block": job(block_size=5)}
    with pytest.raises(InputError, match="another analysis"):
        run(others.get(changed, job()), RunOptions.of(checkpoint=tmp_path))
    assert sorted(tmp_path.rglob("*")) == before


def test_an_unwritable_checkpoint_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    unstarted = job()
    with pytest.raises(InputError, match="Cannot write the checkpoint"):
        run(unstarted, RunOptions.of(checkpoint=tmp_path / "file"))
    assert not unstarted.task.started


def test_a_failure_stops_the_other_blocks_and_restores_blas():
    def fail_or_spin(block):
        if block.start == 0:
            raise ZeroDivisionError
        while True:
            block.stop_if_cancelled()
            time.sleep(0.001)

    threads, before = threading.active_count(), threadpool_info()
    with pytest.raises(ZeroDivisionError):
        run(job(task=fail_or_spin), RunOptions.of(workers=3))
    assert (threading.active_count(), threadpool_info()) == (threads, before)


def test_progress_goes_to_stderr_on_request(capsys):
    run(job(), RunOptions.of())
    assert capsys.readouterr() == ("", "")
    run(job(), RunOptions.of(progress=True))
    assert "products" in capsys.readouterr().err
