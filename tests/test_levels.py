import pickle
import re

import numpy as np
import pytest
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.transform import rescale
from sklearn.base import clone

from skpatchcode import (
    CGSparseCoder,
    DCTDictionary,
    L1Dictionary,
    PatchChopper,
    SoftThresholdEncoder,
    SparseDenoiser,
    StackedPatchFeatures,
    make_codec,
)
from skpatchcode._core.extremes import value_range
from skpatchcode._core.levels import data_range, white_level
from skpatchcode.io import load_codes, save_codes
from skpatchcode.plotting import to_picture

CAM = data.camera()
HOT = np.random.default_rng(0).random(CAM.shape) < 0.003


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
        (CAM / 200 - 0.1, 1, 1.275),
        (spoilt(CAM / 255, 2.5), 1, 1),
        (spoilt(CAM[::64, ::64] / 255, 1e9), 1, np.ptp(CAM[::64, ::64]) / 255),
        (spoilt(CAM / 255, np.nan), 1, 1),
        (spoilt(CAM / 255, -np.inf), 1, 1),
        (CAM / 150, 1, 1.7),
        (np.where(CAM > 250, 2.5, CAM / 255), 1, 2.5),
        (CAM * 1.6, 255, 408),
        (CAM // 50 * 1.0, 255, 5),
        (CAM / 2550, 1, 0.1),
        (CAM / 10, 255, 25.5),
        (CAM * 2.0, 511, 510),
        (CAM * 4.0, 1023, 1020),
        (CAM - 128.0, 255, 255),
        (CAM - 1000.0, 1, 255),
        (spoilt(CAM * np.uint16(16), 65535), 4095, 4080),
        (CAM * np.uint16(257), 65535, 65535),
        (CAM * 270.0, 65535, 68850),
        (np.zeros((9, 9)), 1, 1),
        (np.full((9, 9), np.nan), 1, 1),
        (spoilt(np.full((9, 9), 0.5), 1e9), 1, 0.5),
        (dots(200), 255, 200),
        (np.where(np.arange(512) < 30, -9999, CAM / 255), 1, 1),
        (
            np.where(np.arange(512) < 300, -3.4e38, CAM / 255),
            1,
            np.ptp(CAM[:, 300:]) / 255,
        ),
        (np.where(HOT, 65535, CAM * np.uint16(4)), 1023, 1020),
        (np.select([HOT, CAM < 9], [-9999, -32768], CAM * 1.0), 255, 246),
        (
            np.pad(data.clock()[:100, :100] * 1.0, 14),
            255,
            data.clock()[:100, :100].max(),
        ),
        (np.arange(100).reshape(10, 10) % 6 * np.where(np.eye(10), 51, 1), 255, 255),
        (data.shepp_logan_phantom(), 1, 1),
    ],
)
def test_white_and_the_range(image, white, width):
    for images in ([image], image[None]):
        assert white_level(images) == white
        assert data_range(images) == pytest.approx(width)


def test_without_outliers_the_range_is_that_of_all_the_values():
    images = [np.random.default_rng(0).normal(size=(n, 400)) for n in (3, 500)]
    assert value_range(images) == (min(map(np.min, images)), max(map(np.max, images)))


def test_a_small_bright_object_is_not_extreme():
    image = np.random.default_rng(0).normal(100, 3, (128, 128))
    image[60:70, 60:70] += 1000
    assert value_range([image]) == (image.min(), image.max())


@pytest.mark.parametrize(
    ("step", "level"),
    [
        (SoftThresholdEncoder(DCTDictionary(None)), "alpha_"),
        (CGSparseCoder(DCTDictionary(None)), "l1_penalty_"),
        (L1Dictionary(32, max_iter=1, init=DCTDictionary(32)), "l1_penalty_"),
    ],
)
def test_many_hot_pixels_set_no_threshold(step, level):
    def chosen(image):
        return getattr(clone(step).fit(PatchChopper().transform([image])), level)

    assert chosen(np.where(HOT, 65535.0, CAM)) == pytest.approx(chosen(CAM), rel=0.1)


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


def test_the_peak_is_the_clean_range_also_near_a_usual_scale():
    clean = data.coins()[100:164, 100:164] * 1.0
    noisy = clean + np.random.default_rng(0).normal(0, 10, clean.shape)
    for gain in (1 / 255, 1.7 / 255, 1, 16):
        denoiser = SparseDenoiser(DCTDictionary(), sigma=10 * gain)
        (result,) = denoiser.fit_transform([noisy * gain])
        expected = peak_signal_noise_ratio(
            clean, result / gain, data_range=np.ptp(clean)
        )
        assert denoiser.score([noisy * gain], [clean * gain]) == pytest.approx(expected)


SCALES = {1: lambda x: x / 255, 255: lambda x: x, 65535: lambda x: x * np.uint16(257)}
PICTURES = {
    "grey": (CAM[::2, ::2], data.coins()[:96, :128]),
    "colour": (data.astronaut()[::4, ::4], data.chelsea()[100:132, 200:232]),
    "continuous": (rescale(CAM, 0.3) * 255, rescale(data.coins(), 0.3) * 255),
}


def codec_for(image, encoder="threshold", **options):
    return make_codec(encoder, random_state=0, **options).fit([image])


@pytest.mark.parametrize("kind", PICTURES)
@pytest.mark.parametrize("laplacian", [False, True])
@pytest.mark.parametrize("was", SCALES)
def test_the_other_scale_is_refused_and_a_dark_image_is_not(kind, laplacian, was):
    train, test = PICTURES[kind]
    codec = codec_for(SCALES[was](train), laplacian=laplacian)
    for now in SCALES.keys() - {was}:
        with pytest.raises(ValueError, match="fitted on magnitudes"):
            codec.transform([SCALES[now](test)])
    dark = [(test // k).astype(np.uint8) for k in (1, 8, 50, 100, 255)]
    dark += [test * gain for gain in (0, 1e-6, 0.02, 0.1, 1.5)]
    dark += [np.full(test.shape, 0.7), test[:8, :8]]
    for image in dark:
        assert len(codec.transform([SCALES[was](image)])) == 1


@pytest.mark.parametrize("unit", [1e-4, 1 / 255, 1, 37])
def test_the_error_gives_the_two_ranges_that_were_measured(unit):
    image = CAM[::4, ::4] * float(unit)
    rows = np.random.default_rng(0).normal(0, unit, (100, 16))
    steps = [
        (codec_for(image), image[None]),
        (StackedPatchFeatures((4, 4), random_state=0).fit([image]), image[None]),
        (L1Dictionary(4, max_iter=1, random_state=0).fit(rows), rows),
    ]
    for step, X in steps:
        with pytest.raises(ValueError, match="fitted on magnitudes") as error:
            step.transform(10 * X)
        numbers = [float(x) for x in re.findall(r"0 to (\S+)[,.] ", str(error.value))]
        assert numbers == pytest.approx(np.abs(X).max() * np.array([1, 10]), rel=0.02)


def test_a_matrix_on_the_other_scale_is_refused_and_faint_rows_are_not():
    train, test = (PatchChopper().transform([x]).data for x in PICTURES["grey"])
    for a, b in [(1, 255), (255, 1)]:
        encoder = SoftThresholdEncoder(random_state=0).fit(train / a)
        with pytest.raises(ValueError, match="scale"):
            encoder.transform(test / b)
    rows = PatchChopper().transform([PICTURES["continuous"][0]]).data
    encoder.fit(rows)
    faint = rows[np.argsort(rows.std(axis=1))[:60]]
    for part in [faint, faint / 100, *faint[:, None]]:
        assert encoder.transform(part).nnz == 0


def test_true_16_bit_data_is_refused_by_an_8_bit_fit_but_may_be_dark():
    train, test = PICTURES["continuous"]
    with pytest.raises(ValueError, match=r"0 to 255, .* 0 to 5\d{4}\."):
        codec_for(CAM).transform([np.uint16(test * 257)])
    assert len(codec_for(np.uint16(train * 257)).transform([np.uint16(test)])) == 1


def test_one_hot_pixel_is_not_another_scale():
    clean = CAM[:128, 128:256] / 255
    for train, test in [(clean, spoilt(clean, 1e9)), (spoilt(clean, 1e9), clean)]:
        assert len(codec_for(train).transform([test])) == 1


@pytest.mark.parametrize(
    ("encoder", "level"), [("threshold", "alpha"), ("cg", "l1_penalty")]
)
def test_the_check_is_stored_and_yields_to_a_given_level(encoder, level, tmp_path):
    image = CAM[::8, ::8]
    codec = codec_for(image, encoder)
    save_codes(tmp_path / "a.spc", codec.transform([image]), codec)
    for copy in (pickle.loads(pickle.dumps(codec)), load_codes(tmp_path / "a.spc")[1]):
        with pytest.raises(ValueError, match=r"0 to 255, .* 0 to 1\."):
            copy.transform([image / 255])
    codec[-1].set_params(**{level: 0.1})
    assert codec.transform([image / 255]).data.nnz
    assert codec_for(image, encoder, **{level: 0.1}).transform([image / 255]).data.nnz
    assert codec_for(image, "omp").transform([image / 255]).data.nnz
