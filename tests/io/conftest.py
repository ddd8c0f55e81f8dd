import nibabel as nib
import numpy as np
import pytest


@pytest.fixture
def write_maps(tmp_path):
    """Write a small noisy map for each name, with its level added, and give the paths."""

    def write(levels, folder=tmp_path):
        rng, paths = np.random.default_rng(0), []
        for name, level in levels.items():
            paths.append(folder / name)
            paths[-1].parent.mkdir(parents=True, exist_ok=True)
            values = rng.normal(level, 0.3, (4, 4, 3)).astype(np.float32)
            nib.Nifti1Image(values, np.eye(4)).to_filename(paths[-1])
        return paths

    return write
