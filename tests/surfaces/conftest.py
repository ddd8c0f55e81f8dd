import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, ScalarAxis
from scipy.spatial import ConvexHull


class Brain:
    """Two irregular spheres and a few voxels, and their files."""

    n = 300
    affine = np.diag([2.0, 2.0, 2.0, 1.0])

    def __init__(self, folder):
        self.folder, self.meshes, self.paths = folder, {}, {}
        for seed, side in enumerate(("CortexLeft", "CortexRight")):
            points = np.random.default_rng(seed).normal(size=(self.n, 3))
            points = (30 * points / np.linalg.norm(points, axis=1)[:, None]).astype(np.float32)
            self.meshes[side] = points, ConvexHull(points).simplices.astype(np.int32)
            arrays = [
                nib.gifti.GiftiDataArray(array, intent, meta={"AnatomicalStructurePrimary": side})
                for array, intent in zip(self.meshes[side], ("pointset", "triangle"), strict=True)
            ]
            self.paths[side] = folder / f"{side}.surf.gii"
            nib.GiftiImage(darrays=arrays).to_filename(self.paths[side])
        self.left, self.right = self.paths.values()
        block = np.zeros((6, 6, 6), bool)
        block[1:4, 1:4, 1:4] = True
        self.axis = (
            BrainModelAxis.from_mask(self.meshes["CortexLeft"][0][:, 0] < 20, "cortex_left")
            + BrainModelAxis.from_mask(self.meshes["CortexRight"][0][:, 0] > -20, "cortex_right")
            + BrainModelAxis.from_mask(block, "thalamus_left", self.affine)
        )

    def smooth(self, count, side="CortexLeft", seed=0):
        rng, points = np.random.default_rng(seed), self.meshes[side][0]
        waves = np.cos(points @ rng.normal(0, 0.1, (3, 40)) + rng.uniform(0, 7, 40))
        return (rng.normal(size=(count, 40)) @ waves.T / 4).astype(np.float32)

    @staticmethod
    def gifti(maps, side="CortexLeft"):
        arrays = [nib.gifti.GiftiDataArray(row.astype(np.float32)) for row in np.atleast_2d(maps)]
        meta = nib.gifti.GiftiMetaData(AnatomicalStructurePrimary=side)
        return nib.GiftiImage(darrays=arrays, meta=meta)

    def cifti(self, maps, axis=None):
        names = ScalarAxis([str(i) for i in range(len(maps))])
        return nib.Cifti2Image(maps.astype(np.float32), (names, axis or self.axis))


@pytest.fixture(scope="session")
def brain(tmp_path_factory):
    return Brain(tmp_path_factory.mktemp("brain"))
