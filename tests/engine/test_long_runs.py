"""However an analysis is run, stopped or shared out, its result is that of a plain run."""

import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import nibabel as nib
import numpy as np
import pytest

import fwerbayes as fb
import phylo
from fwerbayes.cli import main
from fwerbayes.resampling import Draws, Job, RunOptions, Streams, permutation_test, run
from fwerbayes.resampling.checkpoint import Checkpoint

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks the test process")

RNG = np.random.default_rng(0)
IMAGE = nib.Nifti1Image(RNG.normal(0.3, 1, (6, 5, 4, 14)).astype(np.float32), np.eye(4))
DESIGN = np.c_[np.ones(14), RNG.normal(size=14)]
SEQUENCES = {f"t{i}": "".join(RNG.choice(list("ACGT"), 60)) for i in range(7)}


def as_bytes(result):
    return {name: array.values.tobytes() for name, array in result.dataset.data_vars.items()}


def permute(**options):
    model = fb.fit(IMAGE, DESIGN, {"mean": [1, 0], "slope": [0, 1]})
    statistics = "voxel", "cluster", "tfce", "uncorrected"
    shape = {"statistics": statistics, "cluster_p": 0.05, "family": "contrast"}
    return as_bytes(fb.permute(model, n_resamples=2100, **shape, **options))


def posterior(**options):
    return as_bytes(fb.posterior(fb.fit(IMAGE), n_resamples=300, **options))


def ptp(**options):
    result = phylo.ptp_test(phylo.read_alignment(SEQUENCES), n_resamples=200, **options)
    return result.pvalue, result.null_distribution.tobytes()


def user_test(**options):
    result = permutation_test(DESIGN.T.tolist(), lambda x, y: y.mean(), n_resamples=400, **options)
    return result.pvalue, result.null_distribution.tobytes()


@cache
def plain(analysis):
    return analysis(workers=1)


every_analysis = pytest.mark.parametrize("analysis", [permute, posterior, ptp, user_test])


def interrupted(work, sent):
    """The exit status of a process that gets a signal while it writes its third block."""

    def child():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        write, count = np.savez, iter(range(10**6))

        def write_half(file, **arrays):
            if next(count) == 2:
                file.write(b"PK")
                file.flush()
                os.kill(os.getpid(), sent)
            write(file, **arrays)

        np.savez = write_half
        work()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode


def saved(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.npz")}


@needs_fork
@every_analysis
def test_a_killed_run_resumes(analysis, tmp_path):
    expected = plain(analysis)
    assert interrupted(lambda: analysis(checkpoint=tmp_path), signal.SIGKILL) == -signal.SIGKILL
    before = saved(tmp_path)
    assert len(before) == 2
    assert analysis(checkpoint=tmp_path, workers=3) == expected
    assert saved(tmp_path).items() > before.items()
    with pytest.raises(fb.InputError, match="another analysis"):
        analysis(checkpoint=tmp_path, rng=1)


@every_analysis
def test_four_shards_leave_nothing_for_the_last_run(analysis, tmp_path, monkeypatch):
    for number in 3, 1, 4, 2:
        with pytest.raises(fb.ShardFinished):
            analysis(checkpoint=tmp_path, shard=f"{number}/4", workers=number)
    if analysis is not posterior:  # It has a short last stage, which needs the shards' results.
        monkeypatch.delattr(Checkpoint, "save")
    assert analysis(checkpoint=tmp_path) == plain(analysis)


@needs_fork
@every_analysis
def test_a_process_pool(analysis):
    expected = plain(analysis)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        assert analysis(executor=pool) == expected


@pytest.mark.parametrize(
    "other",
    [
        lambda: fb.fit(IMAGE.slicer[..., ::-1]),
        lambda: fb.fit(IMAGE, DESIGN, [1, 0]),
        lambda: fb.fit(IMAGE, DESIGN, [0, 1]),
        lambda: fb.fit(IMAGE, blocks=np.arange(14) // 2),
    ],
)
def test_a_checkpoint_of_another_model_is_refused(other, tmp_path):
    fb.permute(fb.fit(IMAGE), n_resamples=50, checkpoint=tmp_path)
    with pytest.raises(fb.InputError, match="another analysis"):
        fb.permute(other(), n_resamples=50, checkpoint=tmp_path)


@pytest.fixture
def command(tmp_path):
    """Runs `fwerbayes permute`; and what it should save."""
    IMAGE.to_filename(tmp_path / "all.nii")
    shared = ["permute", tmp_path / "all.nii", "-o", tmp_path / "out", "-n", 2100]
    expected = as_bytes(fb.permute(fb.fit(IMAGE), n_resamples=2100, workers=1))
    return lambda *arguments: main([*map(str, [*shared, *arguments])]), expected


def exit_status(command, *arguments):
    with pytest.raises(SystemExit) as stopped:
        command(*arguments)
    return stopped.value.code


@needs_fork
def test_the_command_stops_on_ctrl_c_and_goes_on_in_shards(command, tmp_path):
    (command, expected), checkpoint = command, ("--checkpoint", tmp_path / "saved")
    assert interrupted(lambda: command(*checkpoint), signal.SIGINT) == 130
    assert [path.suffix for path in (tmp_path / "saved").glob("*/*/*")] == [".npz", ".npz"]
    assert exit_status(command, *checkpoint, "--shard", "2/2") == 0
    assert not (tmp_path / "out").exists()
    assert exit_status(command, *checkpoint) == 0
    assert as_bytes(fb.load(tmp_path / "out")) == expected


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.Client(n_workers=2, set_as_default=False, **local) as connected:
        yield connected


@pytest.mark.parametrize("analysis", [permute, ptp, user_test])
def test_a_dask_cluster(client, analysis):
    assert analysis(executor=client) == plain(analysis)


def test_the_command_reaches_a_dask_scheduler(client, command, tmp_path):
    assert exit_status(command[0], "--scheduler", client.scheduler.address) == 0
    assert as_bytes(fb.load(tmp_path / "out")) == command[1]


def test_each_dask_worker_gets_the_data_once(client):
    class Stamped:
        """Each unpickled copy has a stamp of its own."""

        def __init__(self):
            self.stamp = 0

        def __setstate__(self, state):
            self.stamp = int.from_bytes(os.urandom(7))

        def __call__(self, block):
            time.sleep(0.02)  # Or one worker may finish all the blocks before the other starts.
            return {"who": np.array([[os.getpid(), self.stamp]])}

    found = run(Job("who", Stamped(), Draws(Streams(), 60, 0), 1), RunOptions.of(executor=client))
    assert len(np.unique(found["who"], axis=0)) == len(np.unique(found["who"][:, 0])) == 2
