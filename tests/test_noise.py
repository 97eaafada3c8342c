"""The noise that people have, and pictures that have none."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data
from skimage.transform import downscale_local_mean, rescale
from sklearn.datasets import load_digits

from skpatchcode import DCTDictionary, NoiseModel, SparseDenoiser
from skpatchcode._restoration.estimation import related_channels
from skpatchcode._restoration.spectra import sample_windows
from skpatchcode._restoration.whitening import NoiseWhitener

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
    change = random.normal(0, 3, pixels.shape)
    other = pixels + change - change.mean(axis=(0, 1))  # The total is always kept.
    result = whitener.apply(lambda _: whitener.whiten(other), pixels)
    # The unbiased inverse adds up to about a quarter of a count.
    assert_allclose(result, other, atol=0.28 * gain + 0.01)


def gain(noisy, clean, **options):
    """How many dB nearer to the clean image denoising brings the noisy one."""
    return error(noisy, clean) - error(denoise(noisy, **options), clean)


def blurred_noise(shape, sigma, width, axes=None):
    noise = ndimage.gaussian_filter(white(np.zeros(shape)), width, axes=axes)
    return noise * sigma / noise.std()


def camera_noise(shape):
    """Fine grain in brightness, and coarser blotches in colour."""
    grain = blurred_noise(shape[:2], 4, 0.7)[..., None]
    return grain + blurred_noise(shape, 2.5, 1.5, (0, 1))[::-1]


def test_a_cameras_noise_is_found():
    clean = rescale(COLOUR, 2, channel_axis=2)
    noisy = (clean + camera_noise(clean.shape)).round()
    model = noise_in(noisy)
    assert_allclose(model.sigma, np.std(noisy - clean), rtol=0.3)
    assert model.spectrum.shape == (8, 8, 3)
    assert model.spectrum[1, 1, 0] > 20 * model.spectrum[7, 7, 0]
    assert model.correlation[0, 1] > 0.5
    assert gain(noisy, clean) > 2


@pytest.mark.parametrize("width", [0.7, 1, 1.5])
@pytest.mark.parametrize("kind", ["points", "speckle"])
def test_dense_detail_is_kept(kind, width):
    field = np.random.default_rng(1).random((256, 256))
    marks = (
        field < 0.05 if kind == "points" else ndimage.gaussian_filter(field, 1) > 0.5
    )
    clean = ndimage.gaussian_filter(marks * 1.0, width)
    clean *= 255 / clean.max()
    assert gain(white(clean, 2), clean) >= 0


@pytest.mark.parametrize("factor", [2, 4, 8])
@pytest.mark.parametrize("name", ["gravel", "grass", "brick"])
def test_reduced_texture_is_kept(name, factor):
    image = getattr(data, name)() * 1.0
    for small in (rescale(image, 1 / factor), downscale_local_mean(image, factor)):
        assert np.std(denoise(small) - small) < 0.05 * small.std()


@pytest.mark.parametrize("hertz", [440, 3000, 6000, 12000, 19000, 23000])
def test_a_tone_is_kept(hertz):
    clean = np.sin(2 * np.pi * hertz / 48000 * np.arange(12000))
    assert gain(white(clean, 0.01), clean, patch_size=(64,)) >= 0


@pytest.mark.parametrize("shape", [(192, 192), (191, 189)])
def test_a_mosaic_gains_what_its_four_planes_do(shape):
    scene = data.astronaut()[20:, 120:] * [0.5, 1, 0.3] + 5
    rows, columns = np.indices(shape)
    clean = scene[rows, columns, rows % 2 + columns % 2]
    noisy, apart = counts(clean), np.empty(shape)
    for y, x in np.ndindex(2, 2):
        apart[y::2, x::2] = denoise(noisy[y::2, x::2])
    assert gain(noisy, clean) > max(3, error(noisy, clean) - error(apart, clean) - 0.2)


def test_unrelated_channels_gain_what_each_does_alone():
    scenes = data.camera(), data.moon(), data.coins(), data.cell()
    clean = np.dstack([x[100:228, 150:278] / 255 for x in scenes]) * [2000, 5, 200, 10]
    noisy = counts(clean)
    together = denoise(noisy)
    for c in range(4):
        alone = error(denoise(noisy[..., c]), clean[..., c])
        assert error(together[..., c], clean[..., c]) < alone + 0.3


def test_clipped_noise_is_removed():
    clean = data.astronaut()[300:428, 330:458]
    assert gain(white(clean, 20).round().clip(0, 255), clean) > 4


@pytest.mark.parametrize("mean", [0.1, 0.24, 1])
def test_faint_counts_keep_their_total(mean):
    clean = data.camera()[::2, ::2] * (mean / data.camera().mean())
    noisy = counts(clean)
    assert denoise(noisy).sum() == pytest.approx(noisy.sum(), rel=0.02)
    assert gain(noisy, clean) > 10


def test_speckle_goes_as_with_a_logarithm():
    random = np.random.default_rng(0)
    clean = np.kron(10 ** random.uniform(0, 2, (6, 6)), np.ones((32, 32)))
    noisy = clean * random.gamma(4, 1 / 4, clean.shape)
    # The logarithm of such noise has a mean of -0.130 and a deviation of 0.533.
    oracle = np.exp(denoise(np.log(noisy), sigma=0.533) + 0.130)
    assert error(denoise(noisy), clean) < error(oracle, clean) + 3
    assert noise_in(noisy).curvature == pytest.approx(1 / 4, rel=0.25)


@pytest.mark.parametrize("width", [0.7, 1, 2])
@pytest.mark.parametrize("size", [(64,), (8, 8), (4, 4, 4)])
def test_noise_that_is_blurred_along_one_axis_is_removed(size, width):
    clean = {
        1: 200 * np.sin(np.arange(20000) / 90) ** 5,
        2: GREY,
        3: 200 * ndimage.gaussian_filter(1.0 * (np.indices((48,) * 3).sum(0) > 70), 1),
    }[len(size)]
    noisy = clean + blurred_noise(clean.shape, 15, width, -1)
    assert gain(noisy, clean, patch_size=size) > 4


@pytest.mark.parametrize("sigma", [None, 15])
@pytest.mark.parametrize("clean", [GREY, COLOUR])
def test_missing_pixels_stay_missing_and_cost_little(clean, sigma):
    noisy = white(clean)
    missing = np.random.default_rng(1).random(clean.shape) < 0.005
    missing[:20, :30] = True
    denoiser = SparseDenoiser(sigma=sigma, max_patches=5000, random_state=0)
    whole, holed = (
        denoiser.fit_transform([x])[0]
        for x in (noisy, np.where(missing, np.nan, noisy))
    )
    assert_array_equal(np.isnan(holed), missing)
    assert denoiser.sigma_ == pytest.approx(15, rel=0.06)
    known = clean[~missing]
    assert error(holed[~missing], known) < error(whole[~missing], known) + 0.15


@pytest.mark.parametrize("sigma", [None, 15])
def test_an_image_that_is_all_missing_comes_back(sigma):
    images = np.full((1, 20, 20), np.nan)
    assert_array_equal(SparseDenoiser(sigma=sigma).fit_transform(images), images)


def test_colour_noise_does_not_split_a_photograph_into_unrelated_channels():
    stripes = np.random.default_rng(0).uniform(40, 120, (1, 12, 3))
    clean = np.kron(stripes, np.ones((192, 16, 1)))
    noisy = clean + blurred_noise(clean.shape, 5, 0.8, (0, 1))
    assert len(related_channels(sample_windows(noisy))) == 1


@pytest.mark.parametrize("spoil", [jpeg, enlarge])
def test_strong_correlated_noise_is_found_on_a_picture_of_little_contrast(spoil):
    clean = GREY / 2.5 + 80
    assert gain(spoil(white(clean)), clean if spoil is jpeg else spoil(clean)) > 4


def test_heavy_noise_from_demosaicing_is_found_at_any_contrast():
    clean = COLOUR / 8 + 100
    # A camera interpolates the differences between colours, and keeps fine brightness.
    grain = blurred_noise(clean.shape[:2], 10, 0.55)[..., None]
    assert gain(clean + grain + blurred_noise(clean.shape, 20, 1.0, (0, 1)), clean) > 6


@pytest.mark.parametrize(
    "hertz", [220 * np.arange(1, 104), np.arange(700, 23000, 1130), [2061, 5523, 18449]]
)
def test_many_tones_are_kept(hertz):
    waves = np.sin(2 * np.pi / 48000 * np.outer(hertz, np.arange(6000)))
    clean = (1 / np.arange(1, len(waves) + 1) if hertz[0] == 220 else 1) * waves.T
    assert gain(white(clean.sum(1), 0.002), clean.sum(1), patch_size=(64,)) >= 0


def test_a_mosaic_of_a_nearly_grey_scene_is_denoised():
    rows, columns = np.indices((256, 256))
    clean = data.astronaut()[rows, columns + 100, rows % 2 + columns % 2]
    assert gain(counts(clean) * 1.0, clean) > 4


def test_an_empty_channel_does_not_stop_the_others():
    noisy = white(COLOUR)
    noisy[..., 1] = np.nan
    result = denoise(noisy)
    assert np.isnan(result[..., 1]).all()
    assert (
        error(result[..., 0], COLOUR[..., 0]) < error(noisy[..., 0], COLOUR[..., 0]) - 5
    )
