"""What the commands do with files, from Python."""

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from skpatchcode.cli import main
from skpatchcode.io import (
    CodedFiles,
    StackWriter,
    find_images,
    read_stacks,
    save_images,
    write_stacks,
)
from skpatchcode.metrics import RunningSNR, psnr, snr, snrl


def test_a_processed_file_keeps_its_depth_alpha_and_pixel_size(tmp_path, noise):
    Image.fromarray(rgba := noise(5, 7, 4)).save(tmp_path / "a.png", dpi=(300, 300))
    (stack,) = read_stacks(str(tmp_path / "a.png"))
    write_stacks(str(tmp_path / "b.png"), [stack.with_images(254.8 - stack.images)])
    with Image.open(tmp_path / "b.png") as picture:
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.1)
        expected = np.dstack([~rgba[..., :3], rgba[..., 3]])
        np.testing.assert_array_equal(picture, expected, strict=True)


def test_python_decodes_a_folder_as_the_command_does(tmp_path, noise, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_images("in", [noise(16, 16), noise(16, 24, dtype="u2")], names=["a", "b/c"])
    assert main(["encode", "in", "-o", "a.spc"]) == 0
    assert main(["decode", "a.spc", "-o", "command"]) == 0
    files, writer = CodedFiles("a.spc"), StackWriter("python")
    for name in files.names:
        writer.add(name, files.read(name))
    for path, expected in zip(
        writer.close(), find_images("command").values(), strict=True
    ):
        assert path.read_bytes() == expected.read_bytes()


def test_the_snr_of_batches_is_that_of_the_whole(noise):
    images, estimates = noise(2, 5, 6, 7, dtype=float)
    running = RunningSNR()
    for batch in slice(2), slice(2, 5):
        running.update(images[batch], estimates[batch])
    sets = list(images), list(estimates)
    assert (running.snr, running.snrl) == pytest.approx((snr(*sets), snrl(*sets)))
    assert running.error == pytest.approx(np.linalg.norm(images - estimates))
    assert running.n_images == 5


def test_psnr_agrees_with_scikit_image_on_the_known_pixels(noise):
    image, estimate = noise(2, 6, 7)
    expected = peak_signal_noise_ratio(image[1:], estimate[1:])
    assert psnr(image[1:], estimate[1:], peak=255) == pytest.approx(expected)
    holed = np.vstack([np.full(7, np.nan), image[1:]])
    assert psnr(holed, estimate, peak=255) == pytest.approx(expected)
