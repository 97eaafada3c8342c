import numpy as np
import pytest
from PIL import Image

from skpatchcode.io import load_dataset, load_images


def write(path, level=0, shape=(5, 7), dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full(shape, level, dtype)).save(path)


def test_natural_order_past_hidden_and_other_files(tmp_path):
    for level, name in enumerate(["img.png", "img1.TIF", "IMG2.png", "img10.bmp"]):
        write(tmp_path / name, level)
    for name in ["._img1.png", ".DS_Store", "Thumbs.db", "notes.txt"]:
        (tmp_path / name).write_text("not an image")
    write(tmp_path / ".thumbnails" / "img.png", 99)
    assert load_images(tmp_path)[:, 0, 0].tolist() == [0, 1, 2, 3]


def test_mixed_depths_are_floats_and_mixed_channels_colour(tmp_path):
    write(tmp_path / "1.png", 51, (5, 7, 3))
    write(tmp_path / "2.png", 13107, dtype=np.uint16)
    write(tmp_path / "3.png", True, dtype=bool)
    images = load_images(tmp_path)
    assert (images.shape, images.dtype) == ((3, 5, 7, 3), np.float32)
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), [0.2, 0.2, 1], rtol=1e-6)


@pytest.mark.parametrize("shapes", [[(5, 7), (7, 5)], [(5, 3), (5, 3)]])
def test_what_cannot_be_a_stack_is_a_list(tmp_path, shapes):
    for i, shape in enumerate(shapes):
        write(tmp_path / f"{i}.png", shape=shape)
    images = load_images(tmp_path)
    assert isinstance(images, list)
    assert [image.shape for image in images] == shapes


def test_subfolders_are_labels(tmp_path):
    names = ["s2/1.png", "s2/side/1.png", "s10/é 1.png"]
    for level, name in enumerate([*names, ".cache/1.png"]):
        write(tmp_path / name, level)
    (tmp_path / "s2" / "circle").symlink_to(tmp_path)
    images, target, filenames = load_dataset(tmp_path)
    assert images[:, 0, 0].tolist() == [0, 1, 2]
    assert target.tolist() == ["s2", "s2", "s10"]
    assert filenames == names
    np.testing.assert_array_equal(load_images(tmp_path), images)


def test_images_without_a_label_are_not_dropped_silently(tmp_path):
    write(tmp_path / "loose.png")
    assert load_dataset(tmp_path).target is None
    write(tmp_path / "cats" / "1.png")
    with pytest.raises(ValueError, match=r"loose\.png"):
        load_dataset(tmp_path)


def test_nothing_to_read(tmp_path):
    with pytest.raises(ValueError, match="no image files"):
        load_images(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent\.mat"):
        load_images(tmp_path / "absent.mat")


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_depths_without_a_common_scale_are_refused(tmp_path, dtype):
    write(tmp_path / "1.png", 200)
    write(tmp_path / "2.tif", 200, dtype=dtype)
    with pytest.raises(ValueError, match=r"2\.tif holds .* up to 200"):
        load_images(tmp_path)


def test_a_wrapping_folder_is_not_the_only_label(tmp_path):
    write(tmp_path / "pets" / "cat" / "1.png")
    write(tmp_path / "pets" / "dog" / "1.png")
    assert load_dataset(tmp_path).target.tolist() == ["cat", "dog"]


def test_a_cover_does_not_hide_the_subfolders(tmp_path):
    names = ["cats/1.png", "cover.png", "dogs/1.png"]
    for name in names:
        write(tmp_path / name)
    assert load_dataset(tmp_path, False).filenames == names
