import nibabel as nib
import numpy as np
import pytest
import xarray as xr
from nibabel.cifti2 import ParcelsAxis

import fwerbayes as fb
from fwerbayes import InputError
from fwerbayes.io import read_observations, read_values
from fwerbayes.io.surface_files import SurfaceReader
from fwerbayes.io.writing import write_map
from fwerbayes.spaces import SPACES, Surface


def matrix_of(observations):
    return observations.values(0, observations.space.n_elements)


def inputs(brain, kind):
    """Five maps in a format, the mesh that goes with them, and their numbers."""
    maps = brain.smooth(5)
    if kind == "gifti":
        return [brain.gifti(row) for row in maps], brain.left, maps
    if kind in ("overlay", "nifti_overlay"):
        shape = (brain.n, 1, 1, 5) if kind == "overlay" else (brain.n // 6, 1, 6, 5)
        image = nib.MGHImage if kind == "overlay" else nib.Nifti1Image
        return image(maps.T.reshape(shape, order="F"), np.eye(4)), brain.left, maps
    if kind == "hemispheres":
        from nilearn.surface import SurfaceImage

        meshes = {"left": brain.left, "right": brain.right}
        return SurfaceImage(meshes, {"left": maps.T, "right": -maps.T}), None, np.c_[maps, -maps]
    if kind == "parcels":
        axis = ParcelsAxis.from_brain_models(
            [(n, brain.axis[i : i + 9]) for i, n in enumerate("ab")]
        )
        return brain.cifti(maps[:, :2], axis), None, maps[:, :2]
    maps = np.random.default_rng(0).normal(size=(5, len(brain.axis))).astype(np.float32)
    return brain.cifti(maps), (brain.left, brain.right), maps


@pytest.mark.parametrize("kind", sorted(k for k, v in SPACES.items() if issubclass(v, Surface)))
def test_every_format_is_read_saved_and_given_back(brain, tmp_path, kind):
    data, mesh, maps = inputs(brain, kind)
    keep = np.arange(maps.shape[1]) % 7 != 0
    observations = read_observations(data, mesh=mesh, mask=keep)
    assert observations.space.kind == kind
    np.testing.assert_array_equal(matrix_of(observations), maps[:, keep])

    xr.Dataset(observations.space.geometry()).to_netcdf(tmp_path / "g.nc", engine="h5netcdf")
    saved = xr.load_dataset(tmp_path / "g.nc", engine="h5netcdf")
    space = SPACES[kind].from_geometry({name: array.values for name, array in saved.items()})
    image = space.image(maps[0, keep], background=1.0)
    assert isinstance(image, type(data[0] if kind == "gifti" else data)) or kind == "nifti_overlay"
    np.testing.assert_array_equal(
        SurfaceReader(space).maps(image, "image")[0], np.where(keep, maps[0], 1)
    )
    write_map(space, image, tmp_path / f"map{space.suffix}")
    if kind == "hemispheres":
        right = nib.load(tmp_path / "map_hemi-R.func.gii").agg_data()
        np.testing.assert_array_equal(right, np.where(keep, maps[0], 1)[brain.n :])
    else:
        np.testing.assert_array_equal(
            read_values(space, tmp_path / f"map{space.suffix}"), maps[0, keep]
        )
    assert (space.neighbours(6) is None) == (kind == "parcels")
    assert len(space.describe_clusters(np.array([0]), np.array([1.0]))["size"]) == 1


def test_every_kind_of_mesh_gives_the_same_space(brain, tmp_path):
    from nilearn.surface import InMemoryMesh

    points, triangles = brain.meshes["CortexLeft"]
    nib.freesurfer.write_geometry(tmp_path / "lh.white", points, triangles)
    expected = read_observations(brain.smooth(3), mesh=brain.left).space.neighbours(6)
    pair = points.tolist(), triangles.tolist()
    for mesh in tmp_path / "lh.white", nib.load(brain.left), pair, InMemoryMesh(points, triangles):
        found = read_observations(brain.gifti(brain.smooth(3)), mesh=mesh).space.neighbours(6)
        np.testing.assert_array_equal(found.offsets, expected.offsets)
        np.testing.assert_allclose(found.sizes, expected.sizes)


def test_meshes_find_their_hemisphere_by_label_key_or_order(brain):
    image = inputs(brain, "cifti")[0]
    left, right = brain.meshes.values()
    expected = read_observations(image, mesh=(left, right)).space.grayordinates.positions
    for mesh in (brain.right, brain.left), {"rh": right, "L": left}, [right, brain.left]:
        found = read_observations(image, mesh=mesh).space.grayordinates.positions
        np.testing.assert_array_equal(found, expected)


def test_given_areas_replace_the_meshs_own(brain):
    areas = np.arange(1.0, brain.n + 1)
    mesh = fb.spaces.read_mesh(brain.left, areas=brain.gifti(areas))
    space = read_observations(brain.smooth(3), mesh=mesh).space
    np.testing.assert_array_equal(space.neighbours(6).sizes, areas)


def test_a_freesurfer_label_is_a_mask(brain, tmp_path):
    (tmp_path / "lh.cortex.label").write_text("#!ascii label\n2\n3 0 0 0 0\n17 0 0 0 0\n")
    space = read_observations(brain.gifti(brain.smooth(3)), mask=tmp_path / "lh.cortex.label").space
    assert space.element_labels().tolist() == [3, 17]


def test_patches_of_zeros_are_gaps_but_a_lone_zero_is_data(brain):
    x = brain.meshes["CortexLeft"][0][:, 0]
    maps = brain.smooth(4)
    maps[:, x > 25], maps[1, x < -20], maps[2, np.argmin(np.abs(x))] = 0, 0, 0
    found = read_observations(brain.gifti(maps), mesh=brain.left)
    np.testing.assert_array_equal(found.space.mask, (x <= 25) & (x >= -20))
    assert found.left_out["not covered by every image"] == np.sum(x < -20)
    assert set(found.space.coverage_image().agg_data()[x < -20]) == {3}
    for image, zeros in (brain.gifti(maps), "data"), (brain.gifti(maps != 0), "auto"):
        space = read_observations(image, mesh=brain.left, zeros=zeros).space
        np.testing.assert_array_equal(space.mask, x <= 25)


def test_bad_input_is_named(brain, tmp_path):
    maps, cifti = brain.smooth(3), inputs(brain, "cifti")[0]
    points, triangles = brain.meshes["CortexLeft"]
    brain.gifti(maps[0]).to_filename(tmp_path / "a.func.gii")
    (tmp_path / "cut.func.gii").write_bytes((tmp_path / "a.func.gii").read_bytes()[:900])
    fan = np.c_[np.zeros(200, int), np.arange(1, 201), np.arange(2, 202)]
    other = brain.cifti(np.ones((1, len(brain.axis))), brain.axis[::-1])
    cases = [
        (brain.gifti(maps), brain.right, "CortexRight.surf.gii is a mesh of CortexRight"),
        ([brain.gifti(maps), brain.gifti(maps, "CortexRight")], None, "same hemisphere"),
        ([brain.gifti(maps), brain.gifti(maps[:, :9])], None, "position 2 has 9 values"),
        (brain.gifti(maps[:, :9]), brain.left, "300 vertices"),
        (brain.gifti(maps), tmp_path / "a.func.gii", "a.func.gii holds no vertices"),
        (brain.gifti(maps), tmp_path / "lh.none", "no file"),
        (brain.gifti(maps), (points, triangles + 1), "vertices that it lacks"),
        (brain.gifti(maps), (points, fan), "limit is 128"),
        (brain.left, None, "give it as the mesh"),
        (tmp_path / "cut.func.gii", None, "cut.func.gii"),
        ([tmp_path / "a.func.gii"] * 2, None, "given twice"),
        (cifti, brain.left, "2 surface"),
        (cifti, (brain.left, brain.left), "need one of CortexRight"),
        (cifti, {"right": brain.left, "left": brain.right}, "same hemisphere"),
        ([cifti, other], None, "other grayordinates"),
        ([cifti, brain.gifti(maps)], None, "not in the data's format"),
        (nib.Nifti1Image(np.ones((5, 6, 10, 3)), np.eye(4)), brain.left, "needs no mesh"),
    ]
    for data, mesh, message in cases:
        with pytest.raises(InputError, match=message):
            read_observations(data, mesh=mesh)


def test_real_files(reference):
    folder = reference / "neuro" / "formats"
    gifti = read_observations(folder / "task.func.gii")
    assert (gifti.count, gifti.space.n_elements) == (10, 602)
    path = folder / "Conte69.MyelinAndCorrThickness.6k_fs_LR.dscalar.nii"
    cifti = read_observations(path)
    np.testing.assert_array_equal(matrix_of(cifti), nib.load(path).get_fdata())
    assert cifti.space.image(np.ones(10846)).header.get_axis(1) == nib.load(path).header.get_axis(1)


def test_every_cifti_file_of_a_list_is_checked(brain, tmp_path):
    maps = np.random.default_rng(0).normal(size=(5, len(brain.axis))).astype(np.float32)
    paths = [tmp_path / f"sub-{number}.dscalar.nii" for number in range(4)]
    for path, rows in zip(paths, np.split(maps, [1, 2, 4]), strict=True):
        brain.cifti(rows).to_filename(path)
    np.testing.assert_array_equal(matrix_of(read_observations(paths)), maps)
    paths[3].write_bytes(paths[3].read_bytes()[:-9])
    with pytest.raises(InputError, match=r"sub-3\.dscalar"):
        read_observations(paths)
    brain.cifti(maps[:1], brain.axis[::-1]).to_filename(paths[3])
    with pytest.raises(InputError, match=r"sub-3\.dscalar\.nii lists other"):
        read_observations(paths)
