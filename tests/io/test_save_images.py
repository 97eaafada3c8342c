import os
from pathlib import Path

import numpy as np
import pytest

from skpatchcode.io import load_dataset, load_images, save_images


@pytest.mark.parametrize("name", ["folder", "a.TIF", "a.npy", "a.npz", "a.MAT"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize(
    "shape",
    [(1, 9, 16), (3, 5, 7), (2, 5, 3), (2, 5, 7, 3), (2, 3, 7, 3), (2, 6, 7, 5)],
)
def test_round_trip(tmp_path, noise, name, dtype, shape):
    images = noise(*shape, dtype=dtype)
    save_images(tmp_path / name, list(images))
    np.testing.assert_array_equal(load_images(tmp_path / name), images, strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(("shape", "white"), [((1, 5, 7), True), ((1, 5, 7, 3), 255)])
def test_one_bit_images(tmp_path, noise, name, shape, white):
    save_images(tmp_path / name, images := noise(*shape, dtype=bool))
    np.testing.assert_array_equal(load_images(tmp_path / name), images * white)


@pytest.mark.parametrize("name", ["folder", "a.tif", "a.mat"])
def test_mixed_sizes(tmp_path, noise, name):
    images = [noise(5, 9), noise(6, 7)]
    save_images(tmp_path / name, images)
    for loaded, image in zip(load_images(tmp_path / name), images, strict=True):
        np.testing.assert_array_equal(loaded, image, strict=True)


@pytest.mark.parametrize(
    ("name", "values", "dtype", "expected"),
    [
        ("a.png", [-3, 0.6, 254.4, 300], np.uint8, [0, 1, 254, 255]),
        ("a.png", [-3, 0.6, 254.4, 7e4], np.uint16, [0, 1, 254, 65535]),
        ("a.png", [-3, 0.6, 254.4, 300], None, [0, 1, 254, 255]),
        ("a.png", [-0.1, 0.2, 1, 1.1], None, [0, 13107, 65535, 65535]),
        ("a.bmp", [0, 257, 13107, 65535], np.uint16, [0, 1, 51, 255]),
        ("a.npy", [-3, 0.6, 254.4, 300], np.uint8, [-3, 0.6, 254.4, 300]),
    ],
)
def test_floats_are_rounded_and_clipped(tmp_path, name, values, dtype, expected):
    save_images(tmp_path / name, [np.reshape(values, (2, 2))], dtype=dtype)
    assert load_images(tmp_path / name)[0].ravel().tolist() == expected


def test_names_stay_distinct_and_inside_the_folder(tmp_path, noise):
    expected = {
        "a.jpg": "a.jpg.png",
        "a.png": "a.png",
        "scan 1.5mm": "scan 1.5mm.png",
        "scan 1.7mm": "scan 1.7mm.png",
        "photo.jpg": "photo.png",
        "page.TIFF": "page.TIFF",
        "../up.png": "up.png",
        "up.png": "up-2.png",
        "/root/b.1.png": "root/b.1.png",
        "..": "image.png",
    }
    images = noise(len(expected), 5, 5)
    written = save_images(tmp_path / "out", images, names=list(expected))
    assert written == [tmp_path / "out" / name for name in expected.values()]
    for path, image in zip(written, images, strict=True):
        np.testing.assert_array_equal(load_images(path)[0], image)


def test_a_repeated_name_is_one_pictures_pages_or_a_label(tmp_path, noise):
    images = noise(4, 5, 5)
    written = save_images(tmp_path, images, names=["a.tif", "a.tif", "cat", "cat"])
    assert [path.name for path in written] == ["a.tif", "cat.png", "cat-2.png"]
    np.testing.assert_array_equal(load_images(tmp_path / "a.tif"), images[:2])


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.png", "one grey or RGB image"), ("a.npy", "mixed sizes"), ("a.doc", r"\.tif")],
)
def test_a_format_that_cannot_hold_the_images(tmp_path, noise, name, message):
    with pytest.raises(ValueError, match=message):
        save_images(tmp_path / name, [noise(5, 5), noise(6, 6)])
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.png").write_text("old")
    with pytest.raises(ValueError, match="NaN"):
        save_images(path, [np.full((5, 5), np.nan)])
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_replacing_keeps_permissions_and_links(tmp_path, noise):
    (path := tmp_path / "a.png").touch(0o600)
    (link := tmp_path / "link.png").symlink_to(path)
    save_images(link, images := noise(1, 5, 5))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(load_dataset(path).images, images)


def test_a_dark_image_shares_the_scale_of_its_set(tmp_path):
    images = np.full((2, 5, 5), [[[1.0]], [[200.0]]])
    save_images(tmp_path, images, folder_format="png")
    np.testing.assert_array_equal(load_images(tmp_path), images)


@pytest.mark.parametrize("image", [np.float32([[-1, 1]]), np.int16([[-1000, 3000]])])
def test_signed_images_are_not_clipped_unasked(tmp_path, image):
    with pytest.raises(ValueError, match="no negative ones"):
        save_images(tmp_path / "a.png", [image])


def test_a_mat_file_past_its_formats_limit_is_refused(tmp_path):
    with pytest.raises(ValueError, match="the limit is 2 GiB"):
        save_images(tmp_path / "a.mat", np.broadcast_to(0.0, (600, 1000, 1000)))


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "bmp", "webp", "tif", "npy", "npz", "mat"]
)
@pytest.mark.parametrize("share", [0.5, 0.999])
def test_a_short_write_is_an_error(tmp_path, noise, suffix, share):
    resource = pytest.importorskip("resource")
    save_images(path := tmp_path / f"a.{suffix}", images := noise(1, 200, 200))
    whole, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(whole)), limits[1]))
    try:
        with pytest.raises(OSError, match=path.name):
            save_images(path, images)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == whole
    assert list(tmp_path.iterdir()) == [path]


def test_a_drive_without_modes_is_written(tmp_path, noise, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError(1, "Operation not permitted")

    (path := tmp_path / "a.png").touch(0o600)
    monkeypatch.setattr(os, "chmod", refuse)
    save_images(path, images := noise(1, 5, 5))
    np.testing.assert_array_equal(load_images(path), images)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_write_protected_file_is_refused(tmp_path, noise, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").touch(0o444)
    with pytest.raises(PermissionError, match=r"write-protected: 'a\.png'"):
        save_images("a.png", noise(1, 5, 5))
    assert Path("a.png").read_bytes() == b""


@pytest.mark.parametrize("name", ["a.png", "a.bmp"])
@pytest.mark.parametrize(
    ("dtype", "outlier"),
    [(np.float16, 0), (float, 2.5), (np.float32, 1e9), (float, -9)],
)
def test_floats_from_0_to_1_stay_the_picture(tmp_path, name, dtype, outlier):
    image = np.linspace(0, 1, 4096).reshape(64, 64).astype(dtype)
    image[0, 0] = outlier
    save_images(tmp_path / name, [image])
    (loaded,) = load_images(tmp_path / name)
    shades = loaded / np.iinfo(loaded.dtype).max
    np.testing.assert_allclose(shades, image.clip(0, 1), atol=0.002)
