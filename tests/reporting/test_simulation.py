import nibabel as nib
import numpy as np
import pytest

from fwerbayes import InputError
from fwerbayes.simulation import simulate_study


def test_noise_has_unit_variance_and_the_smoothness_asked_for():
    study = simulate_study(40, resolution=4, fwhm=12, effect=0)
    assert study.data.dtype == np.float32
    assert not study.effects.any()
    assert study.data.var() == pytest.approx(1, abs=0.03)
    volumes, mask = study.stacked().get_fdata(), study.space.mask
    for axis in range(3):
        both = mask & np.roll(mask, 1, axis)
        correlation = np.mean(volumes[both] * np.roll(volumes, 1, axis)[both]) / study.data.var()
        assert correlation == pytest.approx(2 ** (-2 * (4 / 12) ** 2), abs=0.01)


def test_a_subject_is_its_own_noise_plus_the_truth(tmp_path):
    null = simulate_study(3, resolution=4, effect=0, workers=1)
    study = simulate_study(9, resolution=4, effect=2, workers=2)
    np.testing.assert_array_equal(study.data[:3], null.data + study.effects)
    truth = study.truth.get_fdata()
    assert truth.max() == pytest.approx(2, rel=0.02)
    assert truth.min() < -1
    assert np.mean(study.effects == 0) > 0.9
    study.images[8].to_filename(tmp_path / "last.nii")
    saved = nib.load(tmp_path / "last.nii").get_fdata()
    np.testing.assert_array_equal(saved[study.mask.get_fdata() > 0], study.data[8])


@pytest.mark.parametrize("bad", [{"fwhm": -1}, {"effect": np.nan}, {"resolution": 0.5}])
def test_bad_options_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulate_study(5, **bad)
