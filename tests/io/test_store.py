import errno
import gc
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fwerbayes as fb
from fwerbayes.cli import main
from fwerbayes.errors import InputError
from fwerbayes.fitting import storage
from fwerbayes.io import bands, store
from fwerbayes.io.images import ImageFile
from tests import naive

N = 22
TABLE = pd.DataFrame({"participant_id": [f"sub-{i}" for i in range(N)], "group": [*"ab" * 11]})
TABLE["age"], TABLE["score"] = np.random.default_rng(0).normal(size=(2, N))
TABLE.loc[[3, 17], "score"] = np.nan


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    monkeypatch.setattr(bands, "_FEWEST_MEMBERS", 5)
    monkeypatch.setattr(bands, "_MOST_MEMBERS", 5)


def volumes():
    """With a background, two subjects that lack a part, a NaN, and a constant voxel."""
    values = np.zeros((10, 9, 8, N), np.float32)
    values[1:-1, 1:-1, 1:-1] = naive.smooth_noise(N, (8, 7, 6))
    values[2:5, 2:5, 2:5, ::2] += 2
    values[:3, ..., 3] = values[:, :2, :, 12] = 0
    values[6, 6, 5, 9], values[7, 3, 3] = np.nan, 4
    return values


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"sub-{i}.nii.gz" for i in range(N)]
    for path, volume in zip(paths, np.moveaxis(volumes(), -1, 0), strict=True):
        naive.image(volume).to_filename(path)
    return paths


def fit(data, formula="group + age", **keywords):
    contrasts = None if "each" in keywords else "group"
    return fb.fit(data, formula, contrasts, table=TABLE, missing="drop", **keywords)


def assert_same(found, expected):
    assert found.study.left_out == expected.study.left_out
    np.testing.assert_array_equal(found.study.space.mask, expected.study.space.mask)
    np.testing.assert_array_equal(found.residuals, expected.residuals)


def test_a_store_gives_the_results_of_a_run_in_memory(files, tmp_path):
    stored, held = fit(files, store=tmp_path / "store"), fit(files)
    assert store.is_stored(stored.residuals) and not store.is_stored(held.residuals)
    assert_same(stored, held)
    region = np.indices((10, 9, 8))[0] < 7
    for method in (
        lambda model: fb.permute(model, n_resamples=50),
        lambda model: fb.permute(model, n_resamples=50, statistics="cluster", roi=region),
        lambda model: fb.posterior(model, n_resamples=20),
        fb.correct,
    ):
        assert method(stored).dataset.equals(method(held).dataset)
    assert f"streamed from the store {tmp_path / 'store'}" in str(fb.correct(stored))


@pytest.fixture
def reads(monkeypatch):
    """The files whose values are read."""
    names, read = [], ImageFile.volumes

    def noted(file, *arguments):
        names.append(file.name)
        return read(file, *arguments)

    monkeypatch.setattr(ImageFile, "volumes", noted)
    return names


@pytest.mark.parametrize(
    "keywords", [{"formula": "group + score"}, {"each": ["score"]}, {"variance_groups": "group"}]
)
def test_another_analysis_uses_the_store_without_reading(files, tmp_path, reads, keywords):
    fit(files, store=tmp_path / "store")
    reads.clear()
    stored = fit(files, store=tmp_path / "store", **keywords)
    assert not reads
    assert_same(stored, held := fit(files, **keywords))
    found, expected = (fb.permute(m, n_resamples=20, statistics="voxel") for m in (stored, held))
    assert found.dataset.equals(expected.dataset)


@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_one_4d_file_and_zeros_that_are_data(tmp_path, dtype):
    values = np.abs(np.nan_to_num(volumes()) * 100).astype(dtype)
    values[5, 5, 5, 5:10] = 0  # A whole band lacks the voxel.
    naive.image(values).to_filename(path := tmp_path / "all.nii.gz")
    for zeros in ("auto", "data"):
        assert_same(fit(path, zeros=zeros, store=tmp_path / zeros), fit(path, zeros=zeros))


def test_scaled_integers_give_the_same_fit_in_any_order(tmp_path):
    paths = [tmp_path / f"sub-{i}.nii" for i in range(N)]
    for path, volume in zip(paths, np.moveaxis(np.nan_to_num(volumes()), -1, 0), strict=True):
        naive.image(volume).to_filename(path, dtype=np.uint8)
    stored = fit(paths, store=tmp_path / "store")
    assert_same(stored, fit(paths))
    np.testing.assert_allclose(fit(paths[::-1]).estimate(0).effect, stored.estimate(0).effect)


def test_a_stopped_read_goes_on_and_an_unread_file_may_be_mended(files, tmp_path, reads):
    sound = files[13].read_bytes()
    files[13].write_bytes(sound[:-200])
    with pytest.raises(InputError, match="sub-13"):
        fit(files, store=tmp_path / "store")
    files[13].write_bytes(sound)
    with (tmp_path / "store" / store.BANDS).open("ab") as file:
        file.write(b"half a band, as a kill would leave it")
    reads.clear()
    stored = fit(files, store=tmp_path / "store")
    assert sorted(reads) == sorted(map(str, files[10:]))
    assert_same(stored, fit(files))


def test_processes_that_share_a_store_read_each_file_once(files, tmp_path, reads):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: fit(files, store=tmp_path / "store"), range(2))
    assert len(reads) == N
    assert_same(first, second)


@pytest.mark.parametrize("step", ["fsync", "posix_fallocate"])
def test_a_full_disk_is_refused_and_loses_nothing(files, tmp_path, monkeypatch, reads, step):
    calls = iter(range(N))

    def full(*_):
        if next(calls) >= 2 or step != "fsync":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, step, full)
        with pytest.raises(InputError, match=f"store {tmp_path}/store: No space left"):
            fit(files, store=tmp_path / "store")
    assert {path.name for path in (tmp_path / "store").iterdir()} == {store.BANDS, store.MANIFEST}
    reads.clear()
    stored = fit(files, store=tmp_path / "store")
    assert len(reads) == (12 if step == "fsync" else 0)
    assert_same(stored, fit(files))


def test_too_little_room_is_refused_before_most_is_read(files, tmp_path, monkeypatch, reads):
    usage = shutil.disk_usage(tmp_path)._replace(free=30_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match="GB are needed, and 3e-05 are free"):
        fit(files, store=tmp_path / "store")
    assert len(reads) <= 10


def test_a_store_of_other_data_is_refused_and_left_as_it_was(files, tmp_path):
    folder = tmp_path / "store"
    fit(files, store=folder)
    gc.collect()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert len(before) == 2  # The fit went with its model.
    with pytest.raises(InputError, match=r"other data: its observation 1 is from .*sub-0.*sub-1"):
        fit(files[1:], store=folder)
    with pytest.raises(InputError, match="another mask"):
        fit(files, store=folder, mask=np.indices((10, 9, 8))[0] < 7)
    with pytest.raises(InputError, match="another setting of zeros"):
        fit(files, store=folder, zeros="data")
    naive.image(volumes()[..., 4] * 2).to_filename(files[4])
    with pytest.raises(InputError, match=r"sub-4\.nii\.gz has changed"):
        fit(files, store=folder)
    with pytest.raises(InputError, match="holds other files"):
        fit(files, store=tmp_path)
    with pytest.raises(InputError, match="does not go with min_coverage"):
        fit(files, store=folder, min_coverage=0.8)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}
    os.truncate(folder / store.BANDS, 1000)
    with pytest.raises(InputError, match="is damaged"):
        fit(files, store=folder)


def test_only_the_fits_of_dead_processes_are_cleared(files, tmp_path):
    model = fit(files, store=(folder := tmp_path / "store"))
    (living,) = folder.glob("*.f32")
    shutil.copy(living, living.with_stem(living.stem + "dead"))
    store.Store(folder)
    assert list(folder.glob("*.f32")) == [living] and model.residuals.any()


def test_workers_are_sent_the_path_and_not_the_data(tmp_path):
    data = np.random.default_rng(0).normal(size=(200, 1000))
    model = fb.fit(data, store=tmp_path / "store")
    shuffling = model.shuffles([0])
    (fitted,), draws = model.shuffled([0], shuffling), shuffling.scheme.sample(0, 0, 3)
    sent = pickle.dumps(fitted)
    assert len(sent) < model.residuals.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(sent).maps(draws), fitted.maps(draws))
    (tmp_path / "store").rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="cannot open the store"):
        pickle.loads(sent).maps(draws)


def test_data_that_would_not_fit_get_a_store_that_goes_with_them(files, monkeypatch):
    held = fit(files, "group + score")
    monkeypatch.setattr(storage, "_LEAST_VALUES", 1)
    assert fit(files).study.store is None
    monkeypatch.setattr(storage, "available_memory", lambda: storage._BYTES_BESIDES + 30_000)
    model = fit(files, "group + score")
    assert_same(model, held)
    folder = model.study.store.folder
    assert "would not fit in memory" in str(model) and folder.is_dir()
    del model
    gc.collect()
    assert not folder.exists()


def test_the_command_line_takes_a_store(files, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(f"correct {tmp_path}/sub-*.gz --store {tmp_path}/store -o {tmp_path}/out".split())
    assert (tmp_path / "store" / store.BANDS).stat().st_size > 4 * N * 200
