"""The noise that people have, and pictures that have none."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data
from sklearn.datasets import load_digits

from skpatchcode import DCTDictionary, NoiseModel, SparseDenoiser
from skpatchcode._restoration.noise import NoiseWhitener

GREY = data.camera()[60:188, 160:288].astype(float)
COLOUR = data.astronaut()[30:126, 130:226].astype(float)


def white(clean, sigma=15):
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def counts(clean):
    return np.random.default_rng(0).poisson(clean)


def denoise(image, **options):
    return SparseDenoiser(DCTDictionary(), stride=2, **options).fit_transform([image])[
        0
    ]


def error(estimate, clean):
    """The mean squared error in dB."""
    return 10 * np.log10(np.mean(np.square(estimate - clean, dtype=float)) + 1e-30)


def noise_in(image):
    return SparseDenoiser().estimate_noise([image])[0]


def demosaic(image):
    mask = np.zeros(image.shape)
    mask[::2, ::2, 0] = mask[1::2, 1::2, 2] = mask[::2, 1::2, 1] = mask[
        1::2, ::2, 1
    ] = 1
    kernel = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    between = ndimage.convolve(image * mask, kernel) / ndimage.convolve(mask, kernel)
    return np.where(mask, image, between)


def jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=50)
    return np.asarray(Image.open(file))


def enlarge(image):
    return ndimage.zoom(image[:64, :64], 2, order=1, mode="reflect", grid_mode=True)


@pytest.mark.parametrize(
    ("noisy", "clean"),
    [
        (demosaic(white(COLOUR)), demosaic(COLOUR)),
        (jpeg(white(GREY)), GREY),
        (enlarge(white(GREY)), enlarge(GREY)),
    ],
    ids=["demosaiced", "jpeg", "enlarged"],
)
def test_correlated_noise_goes_as_with_the_best_sigma(noisy, clean):
    best = min(error(denoise(noisy, sigma=sigma), clean) for sigma in (14, 18))
    assert error(denoise(noisy), clean) < best + 0.5 < error(noisy, clean) - 3


@pytest.mark.parametrize(
    ("peak", "gain", "offset", "read"), [(4, 1, 0, 0), (60, 1, 0, 0), (90, 12, 800, 30)]
)
def test_photon_noise_goes_as_with_the_true_anscombe_transform(
    peak, gain, offset, read
):
    mean = GREY * peak / 255
    noisy = white(counts(mean) * gain + offset, read).round().astype(np.uint16)
    clean, extra = mean * gain + offset, (read / gain) ** 2
    root = 2 * np.sqrt(np.maximum((noisy - float(offset)) / gain + 3 / 8 + extra, 0))
    oracle = (denoise(root, sigma=1) ** 2 / 4 - 1 / 8 - extra) * gain + offset
    denoiser = SparseDenoiser(DCTDictionary(), stride=2)
    (result,) = denoiser.fit_transform([noisy])
    assert error(result, clean) < error(oracle, clean) + 0.2
    assert result.mean() - offset == pytest.approx(noisy.mean() - offset, rel=0.02)
    model = pickle.loads(pickle.dumps(denoiser)).noise_model_
    assert model.gain == pytest.approx([gain], rel=0.15)
    expected = gain**2 * peak / 2 + read**2
    assert model.variance(offset + gain * peak / 2) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("clean", [GREY, COLOUR, data.gravel()[:128, :128]])
def test_white_noise_is_taken_for_white(clean):
    model = noise_in(white(clean, 20))
    assert_allclose(model.sigma, 20, rtol=0.05)
    assert (model.spectrum, model.correlation, model.gain.any()) == (None, None, False)


@pytest.mark.parametrize("shape", [(2, 50, 50), (1, 40, 40), (3, 900)])
def test_thin_images_and_volumes_are_measured(shape):
    denoiser = SparseDenoiser(patch_size=(1,) * len(shape))
    assert denoiser.estimate_sigma([white(np.zeros(shape))]) == pytest.approx(15, 0.05)


@pytest.mark.parametrize("tilt", [0, 0.3])
def test_a_clean_scale_bar_does_not_hide_the_noise(tilt):
    bar = np.add.outer(tilt * np.arange(30), np.linspace(0, 240, 128)).round()
    assert noise_in(np.vstack([white(GREY), bar])).sigma == pytest.approx(15, rel=0.05)


@pytest.mark.parametrize("rounded", [np.round, np.asarray])
def test_a_gradient_alpha_channel_is_left_alone(rounded):
    alpha = rounded(1.9 * np.hypot(*np.indices(COLOUR.shape[:2])))
    result = denoise(np.dstack([white(COLOUR), alpha]))
    assert_array_equal(result[..., 3], alpha)
    assert error(result[..., :3], COLOUR) < error(denoise(white(COLOUR)), COLOUR) + 0.2


def test_grey_stored_as_colour_is_denoised_as_grey():
    result = denoise(np.dstack([white(GREY)] * 3))
    assert error(result[..., 1], GREY) < error(denoise(white(GREY)), GREY) + 0.3


def drawing():
    picture = Image.new("L", (200, 120), 255)
    pen = ImageDraw.Draw(picture)
    pen.multiline_text((2, 2), "Sparse codes of small patches 0123\n" * 8, 0)
    pen.ellipse((20, 20, 150, 100), outline=90, width=2)
    return np.asarray(picture)


def dithered(mode):
    picture = Image.fromarray(COLOUR.astype(np.uint8))
    if mode == "ordered":
        return (np.tile([[0.1, 0.6], [0.9, 0.4]], (64, 64)) < GREY / 255) * 255
    if mode == "adaptive":
        return np.asarray(picture.quantize(palette=picture.quantize(16)).convert("RGB"))
    picture = picture.convert(mode)
    return np.asarray(picture.convert("L" if mode == "1" else "RGB"))


@pytest.mark.parametrize(
    "images",
    [
        [drawing()],
        load_digits().images[:200],
        *([dithered(mode)] for mode in ("1", "P", "ordered", "adaptive")),
    ],
)
def test_drawings_and_dithering_come_back_exactly(images):
    assert_array_equal(SparseDenoiser(DCTDictionary()).fit_transform(images), images)


@pytest.mark.parametrize("name", ["grass", "gravel", "brick", "page", "coffee"])
def test_texture_is_not_taken_for_noise(name):
    assert noise_in(getattr(data, name)()).mean_sigma < 2


@pytest.mark.parametrize("gain", [0.0, 0.5, 20.0])
def test_whitening_is_undone(gain):
    random = np.random.default_rng(0)
    model = NoiseModel(
        *np.array([[3.0, 5.0], [40.0, 60.0], [gain, 0.0]]),
        np.multiply.outer(np.outer(*[np.linspace(2, 0.1, 8)] * 2), np.ones(2)),
        np.array([[1, 0.7], [0.7, 1]]),
    )
    pixels = random.uniform(-50, 300, (20, 30, 2))
    whitener = NoiseWhitener(model, [0, 1])
    other = pixels + random.normal(0, 3, pixels.shape)
    result = whitener.apply(lambda _: whitener.whiten(other), pixels)
    # The unbiased inverse adds up to about a quarter of a count.
    assert_allclose(result, other, atol=0.28 * gain + 0.01)
