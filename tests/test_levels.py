import numpy as np
import pytest
from skimage import data

from skpatchcode import DCTDictionary, SparseDenoiser
from skpatchcode._core.levels import data_range, value_range, white_level
from skpatchcode.plotting import to_picture

CAM = data.camera()


def spoilt(image, value):
    image = image.copy()
    image.flat[0] = value  # Every sample holds the first pixel.
    return image


def dots(value):
    image = np.zeros((600, 600))
    image[300:302, 300:302] = value
    return image


@pytest.mark.parametrize(
    ("image", "white", "width"),
    [
        (CAM // 200, 255, 255),
        (CAM > 99, 1, 1),
        (CAM / 255, 1, 1),
        (np.linspace(0, 1, 64, dtype=np.float16).reshape(8, 8), 1, 1),
        (CAM / 200 - 0.1, 1, 1),
        (spoilt(CAM / 255, 2.5), 1, 1),
        (spoilt(CAM[::64, ::64] / 255, 1e9), 1, 1),
        (spoilt(CAM / 255, np.nan), 1, 1),
        (spoilt(CAM / 255, -np.inf), 1, 1),
        (CAM / 2550, 1, 0.1),
        (CAM / 10, 255, 25.5),
        (CAM * 4.0, 1023, 1020),
        (CAM - 128.0, 255, 255),
        (CAM - 1000.0, 1, 255),
        (spoilt(CAM * np.uint16(16), 65535), 4095, 4080),
        (CAM * np.uint16(257), 65535, 65535),
        (CAM * 270.0, 65535, 65535),
        (np.zeros((9, 9)), 1, 1),
        (np.full((9, 9), np.nan), 1, 1),
        (spoilt(np.full((9, 9), 0.5), 1e9), 1, 1),
        (dots(200), 255, 255),
    ],
)
def test_white_and_the_range(image, white, width):
    for images in ([image], image[None]):
        assert white_level(images) == white
        assert data_range(images) == pytest.approx(width)


def test_without_outliers_the_range_is_that_of_all_the_values():
    images = [np.random.default_rng(0).normal(size=(n, 400)) for n in (3, 500)]
    assert value_range(images) == (min(map(np.min, images)), max(map(np.max, images)))


def test_one_pixel_does_not_darken_a_picture():
    assert np.array_equal(to_picture(spoilt(CAM / 255, 1e6))[1:], CAM[1:])


@pytest.mark.parametrize(("gain", "offset"), [(4, 0), (3 / 255, 0), (16, -2000)])
def test_the_denoisers_score_does_not_depend_on_the_units(gain, offset):
    clean = CAM[::4, ::4]
    noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)

    def score(noisy, clean, sigma):
        denoiser = SparseDenoiser(DCTDictionary(), sigma=sigma).fit([noisy])
        return denoiser.score([noisy], [clean])

    scaled = (float(gain) * image + offset for image in (noisy, clean))
    assert score(*scaled, 20 * gain) == pytest.approx(score(noisy, clean, 20), abs=0.2)
