from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import fft
from skimage import data
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import skpatchcode as spc
from skpatchcode import DCTDictionary, make_codec
from skpatchcode.metrics import bits_per_pixel, evaluate_codec, snr
from tests.common import ImageStepChecks, dense, photographs


def dct_codec(**options):
    options = {"compression_ratio": 0.1, "selection": "residual"} | options
    return spc.make_codec(dictionary=spc.DCTDictionary(), **options)


class TestAsAnImageStep(ImageStepChecks):
    @pytest.fixture
    def step(self):
        return spc.CodeQuantizer()

    def prepare(self, images):
        return dct_codec().fit_transform(images)


@parametrize_with_checks([spc.CodeQuantizer(), spc.CodeQuantizer(0.1)])
def test_as_a_transformer_of_matrices(estimator, check):
    check(estimator)


@pytest.mark.parametrize("sparse_output", [True, False])
def test_a_given_step_rounds_to_its_nearest_multiples(sparse_output):
    codes = dct_codec(sparse_output=sparse_output).fit_transform(photographs(True))
    rounded = spc.CodeQuantizer(24).fit_transform(codes)
    assert type(rounded.data) is type(codes.data)
    assert_array_equal(dense(rounded.data), np.round(dense(codes.data) / 24) * 24)
    weights = 8 * fft.dct(codes.means.astype(float), norm="ortho")
    assert_allclose(
        8 * fft.dct(rounded.means, norm="ortho"), np.round(weights / 24) * 24, atol=0.01
    )


@pytest.mark.parametrize("scale", [2.0**-8, 2.0**8, 2.0**-200])
def test_the_default_step_follows_the_units(scale):
    images = [image / 1 for image in photographs()]
    codes, scaled = (
        dct_codec(quantize=True).fit_transform([factor * image for image in images])
        for factor in (1, scale)
    )
    assert_allclose(dense(scaled.data), scale * dense(codes.data))
    assert bits_per_pixel(scaled) == pytest.approx(bits_per_pixel(codes), rel=0.02)


@pytest.mark.parametrize("length", [1e-3, 1, 1e3])
@pytest.mark.parametrize("encoder", ["omp", "cg", "threshold"])
def test_the_default_step_costs_little_for_any_encoder_and_atoms(encoder, length):
    images = photographs()
    atoms = spc.RandomPatchDictionary(100, random_state=0)
    atoms = length * atoms.fit(spc.PatchChopper().transform([data.coins()])).components_
    floats, rounded = (
        evaluate_codec(
            spc.make_codec(encoder, dictionary=atoms, quantize=each).fit(images), images
        )
        for each in (False, True)
    )
    assert rounded.snr > floats.snr - 1
    assert rounded.bits_per_pixel < floats.bits_per_pixel / 2


def test_flat_images_and_images_without_codes_keep_their_means():
    flat = [np.full((16, 16), value, np.uint16) for value in (0, 7, 40_001)]
    codec = dct_codec(quantize=True).fit(flat)
    assert_allclose(codec.inverse_transform(codec.transform(flat)), flat, atol=0.49)
    codec.set_params(ompencoder__compression_ratio=1e-9)
    codes = codec.transform(photographs())
    assert codes.data.nnz == 0
    assert snr(codec[0].transform(photographs()).means, codes.means) > 25


def test_one_extreme_pixel_leaves_the_steps_alone():
    image = data.camera()[:256, 128:384].astype(float)
    spoilt = image.copy()
    spoilt[3, 3] = 1e9
    steps = dct_codec(quantize=True).fit_transform([image, spoilt]).step_sizes
    assert_allclose(steps[1], steps[0], rtol=0.05)


def test_rounded_codes_can_be_vectorized():
    images = np.array([image[:32, :32] for image in photographs()])
    codec = dct_codec(quantize=True)
    whole = make_pipeline(codec, spc.PatchVectorizer()).fit(images)
    expected = codec.inverse_transform(codec.transform(images))
    assert_array_equal(whole.inverse_transform(whole.transform(images)), expected)


def test_edited_codes_count_as_floats():
    codes = dct_codec(quantize=True).fit_transform(photographs())
    plain = bits_per_pixel(replace(codes, step_sizes=None))
    assert bits_per_pixel(codes) < plain / 3
    assert bits_per_pixel(replace(codes, data=codes.data * 1.01)) == plain
    assert bits_per_pixel(replace(codes, means=codes.means + 0.01)) == plain


def test_codes_are_smaller_than_a_jpeg_of_less_quality():
    image, file = data.coffee(), BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=50, optimize=True)
    codec = dct_codec(compression_ratio=0.035, quantize=True).fit([image])
    report = evaluate_codec(codec, [image])
    assert report.bits_per_pixel < 8 * file.tell() / (400 * 600)
    assert report.snr > snr(image, np.asarray(Image.open(file))) + 0.8


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_budget_on_orthogonal_atoms_keeps_what_the_pursuit_would(dtype):
    rng = np.random.default_rng(0)
    atoms = np.linalg.qr(rng.normal(size=(144, 144)))[0] * rng.uniform(1, 9, (144, 1))
    images = [image.astype(dtype) for image in photographs()]
    images += [np.ones((12, 12), dtype), np.tile(images[0][:12, :12], (3, 3))]
    short, pursued = (
        spc.make_codec(
            chopper=spc.PatchChopper(12),
            dictionary=atoms,
            compression_ratio=0.1,
            n_nonzero_coefs=most,
        ).fit_transform(images)
        for most in (None, 143)
    )
    assert_allclose(dense(short[:7].data), dense(pursued[:7].data), atol=1e-2)
    assert short[7].data.nnz == pursued[7].data.nnz == 129


class CountedLearner(BaseEstimator):
    n_fits = 0

    def __init__(self, n_components=20):
        self.n_components = n_components

    def fit(self, X):
        CountedLearner.n_fits += 1
        self.components_ = X[: self.n_components]
        return self


def test_with_memory_a_search_learns_once_per_fold_and_learner(tmp_path):
    grid = {
        "ompencoder__n_nonzero_coefs": [1, 2, 3],
        "ompencoder__dictionary__n_components": [10, 20],
    }
    found = []
    for memory in (None, tmp_path):
        CountedLearner.n_fits = 0
        codec = spc.make_codec(dictionary=CountedLearner(), memory=memory)
        search = GridSearchCV(codec, grid, scoring=spc.CODEC_SCORERS, refit=False, cv=2)
        scores = search.fit(photographs()).cv_results_["mean_test_snr"]
        found.append((scores.tolist(), CountedLearner.n_fits))
    assert found[0][0] == found[1][0]
    assert (found[0][1], found[1][1]) == (12, 4)


@pytest.mark.parametrize("tones", [(7, 248), ((200, 30, 90), (200, 30, 90))])
def test_a_picture_that_is_all_means_comes_back_whole(tones):
    image = np.array([[tones[0]] * 32] * 16 + [[tones[1]] * 32] * 16, np.uint8)
    codec = make_codec(dictionary=DCTDictionary(None), quantize=True)
    rebuilt = codec.inverse_transform(codec.fit_transform([image]))[0]
    assert np.abs(rebuilt - image).max() < 0.5
