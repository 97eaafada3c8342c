from functools import partial

import numpy as np
import pytest
import tifffile
from scipy.io import savemat

import skpatchcode as spc
from skpatchcode.cli import main
from skpatchcode.io import load_dataset, load_images, save_codes, save_images

assert_same = partial(np.testing.assert_array_equal, strict=True)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "folder"])
@pytest.mark.parametrize("shape", [(1, 3, 6, 7), (2, 5, 6, 7), (2, 5, 6, 7, 3)])
def test_volumes_round_trip(tmp_path, noise, name, shape):
    save_images(tmp_path / name, volumes := noise(*shape), n_axes=3)
    assert_same(load_images(tmp_path / name, n_axes=3), volumes)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat"])
@pytest.mark.parametrize("shape", [(1, 64), (3, 64), (3, 64, 2)])
def test_signals_round_trip(tmp_path, noise, name, shape):
    save_images(tmp_path / name, signals := noise(*shape, dtype=float), n_axes=1)
    assert_same(load_images(tmp_path / name, n_axes=1), signals)


def test_signals_as_matlab_keeps_them(tmp_path, noise):
    path, signals = tmp_path / "a.mat", [noise(9), noise(12)]
    save_images(path, signals, n_axes=1)
    for loaded, signal in zip(load_images(path, n_axes=1), signals, strict=True):
        assert_same(loaded, signal)
    savemat(path, {"x": signals[0][:, None], "rate": 8000})
    assert_same(load_images(path, n_axes=1), signals[0][None])
    savemat(path, {"x": (columns := noise(9, 2)), "y": [4, 5]})
    loaded, labels, _ = load_dataset(path, n_axes=1, sample_axis=1)
    assert_same(loaded, columns.T)
    assert labels.tolist() == [4, 5]


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
def test_a_hyperstack_gives_a_volume_per_time(tmp_path, noise, kind):
    array = noise(3, 5, 2, 6, 7)
    tifffile.imwrite(tmp_path / "a.tif", array, metadata={"axes": "TZCYX"}, **kind)
    assert_same(load_images(tmp_path, n_axes=3), np.moveaxis(array, 2, -1))


def test_each_folder_of_slices_is_a_volume(tmp_path, noise):
    volumes = noise(2, 11, 6, 7)
    for name, volume in zip(["ill", "well"], volumes, strict=True):
        save_images(tmp_path / name, volume)
    loaded, labels, _ = load_dataset(tmp_path, n_axes=3)
    assert_same(loaded, volumes)
    assert labels.tolist() == ["ill", "well"]


@pytest.mark.parametrize(("name", "n_axes"), [("a.tif", 3), ("a.png", 3), ("a", 1)])
def test_a_format_that_cannot_hold_them(tmp_path, noise, name, n_axes):
    with pytest.raises(ValueError, match=r"Write \.npy"):
        save_images(tmp_path / name, noise(2, *[5] * n_axes), n_axes=n_axes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("size", "name"), [((8,), "a.npy"), ((2, 2, 2), "a.tif")])
def test_decode(tmp_path, noise, size, name):
    samples, chopper = noise(1, *[16] * len(size)), spc.PatchChopper(size)
    codec = spc.make_codec(chopper=chopper, dictionary=np.eye(8), n_nonzero_coefs=8)
    save_codes(tmp_path / "a.spc", codec.fit_transform(samples), codec)
    assert main(["decode", f"{tmp_path}/a.spc", "-o", f"{tmp_path}/{name}"]) == 0
    loaded = load_images(tmp_path / name, n_axes=len(size))
    np.testing.assert_allclose(loaded, samples, atol=1e-3)
