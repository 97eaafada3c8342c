"""Extreme pixels must not change what any step or metric does far away from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import skpatchcode as spc
from skpatchcode import interest, metrics, plotting
from skpatchcode._restoration.psnr import mean_psnr
from skpatchcode._tiling.contrast import contrast_map
from tests.common import dense

IMAGE = data.camera()[60:316:2, 150:406:2]
OTHER = data.coins()[:128, :128]
# The pixel falls in the top-left corner, and this is the quarter opposite.
FAR = np.s_[64:, 64:]
EXTREMES = [(np.uint16, 65535), (np.float32, 1e9), (np.float64, -1e8)]


@pytest.fixture(params=EXTREMES, ids=lambda pair: f"{pair[1]:g}")
def pair(request):
    """A photograph, and a copy with one extreme pixel."""
    dtype, value = request.param
    clean, spoilt = IMAGE.astype(dtype), IMAGE.astype(dtype)
    spoilt[*np.random.default_rng(int(abs(value))).integers(4, 20, 2)] = value
    return clean, spoilt


def each(name, **cases):
    return pytest.mark.parametrize(name, cases.values(), ids=list(cases))


def rms(difference):
    return np.sqrt(np.mean(np.square(difference, dtype=float)))


def far_points(points):
    return {(row, column) for row, column in points.tolist() if min(row, column) >= 64}


def assert_same_places(actual, expected):
    actual, expected = far_points(actual), far_points(expected)
    assert len(actual & expected) >= 0.8 * len(actual | expected) > 0


def with_atoms(dictionary):
    return spc.make_codec(dictionary=dictionary, random_state=0)


@each(
    "codec",
    omp=spc.make_codec(random_state=0),
    budget=spc.make_codec(compression_ratio=0.1, random_state=0),
    quantized=spc.make_codec(compression_ratio=0.1, quantize=True, random_state=0),
    cg=spc.make_codec("cg", dictionary=spc.RandomPatchDictionary(64), random_state=0),
    threshold=spc.make_codec("threshold", random_state=0),
    laplacian=spc.make_codec(laplacian=True, random_state=0),
    contrast=spc.make_codec(
        chopper=spc.PatchChopper(method="contrast"), random_state=0
    ),
    dct=make_pipeline(*with_atoms(spc.DCTDictionary()), spc.PatchVectorizer()),
    ksvd=with_atoms(spc.KSVDDictionary(64, max_iter=3)),
    l1=with_atoms(spc.L1Dictionary(64, max_iter=3)),
)
@pytest.mark.parametrize("stage", ["fit", "transform"])
def test_codecs(codec, pair, stage):
    def error(image):
        train, test = (image, OTHER) if stage == "fit" else (OTHER, image)
        fitted = clone(codec).fit([train])
        return rms((fitted.inverse_transform(fitted.transform([test]))[0] - test)[FAR])

    assert error(pair[1]) == pytest.approx(error(pair[0]), rel=0.15)


@each(
    "denoiser",
    given=spc.SparseDenoiser(spc.DCTDictionary(), sigma=20),
    estimated=spc.SparseDenoiser(spc.DCTDictionary()),
    learnt=spc.SparseDenoiser(sigma=20, max_patches=2000, random_state=0),
)
def test_denoisers(denoiser, pair):
    noise = np.random.default_rng(0).normal(100, 20, IMAGE.shape)

    def error(image):
        noisy = np.minimum(image + noise, max(image.max(), 1000)).astype(image.dtype)
        return rms((clone(denoiser).fit_transform([noisy])[0] - 100 - IMAGE)[FAR])

    assert error(pair[1]) == pytest.approx(error(pair[0]), rel=0.05)


@each(
    "step",
    default=spc.PooledPatchFeatures(n_components=16, random_state=0),
    raw=spc.PooledPatchFeatures(n_components=16, normalize=False, random_state=0),
    stacked=spc.StackedPatchFeatures((8, 8), random_state=0),
)
@pytest.mark.parametrize("stage", ["fit", "transform"])
def test_features(step, pair, stage):
    def last_columns(image):
        train, test = (image, OTHER) if stage == "fit" else (OTHER, image)
        row = dense(clone(step).fit([train]).transform([test]))[0]
        return row[-len(row) // 4 :]

    expected, actual = map(last_columns, pair)
    assert rms(actual - expected) < 0.1 * rms(expected)


@each(
    "model",
    pca=interest.PCABackground(),
    rbf=interest.RBFBackground(),
    mlp=interest.MLPBackground(),
    svr=interest.SVRBackground(),
    evidence=interest.EvidenceBackground(n_loops=1, n_iter=20),
    hmc=interest.HMCBackground(n_samples=8, n_steps=10),
    regressor=interest.ScanlineBackground(LinearRegression(), resolution=4),
)
def test_backgrounds(model, pair):
    expected, actual = model.transform(list(pair))
    assert_allclose(actual[FAR], expected[FAR], atol=0.5)


@each(
    "find",
    peaks=lambda x: spc.InterestPointDetector().transform([x])[0],
    regions=lambda x: spc.InterestPointDetector(selection="regions").transform([x])[0],
    contrast=lambda x: spc.PatchChopper(method="contrast").transform([x]).positions,
)
def test_points(find, pair):
    assert_same_places(find(pair[1]), find(pair[0]))


@each(
    "function",
    laplacian=lambda x: spc.LaplacianPreprocessor().transform([x])[0][FAR],
    picture=lambda x: plotting.to_picture(x)[FAR],
    template=lambda x: interest.locate_template(x, IMAGE[80:96, 70:90]).position,
    snr=lambda x: metrics.snr([x, OTHER], [x + 0.5, OTHER // 2], per_image=True)[1],
    snrl=lambda x: metrics.snrl([x, OTHER], [x + 0.5, OTHER // 2], per_image=True)[1],
    peak=lambda x: mean_psnr([x, OTHER], [x + np.float64(1), OTHER + 2.0], None),
)
def test_exact_results(function, pair):
    assert_allclose(function(pair[1]), function(pair[0]), rtol=1e-6)


def with_fill(image):
    """Return a copy whose first ten columns hold a fill value, which is 8% of it."""
    return np.where(np.arange(image.shape[1]) < 10, np.float32(-9999), image)


@each(
    "result",
    contrast=lambda x: contrast_map(x, (1.0, 2.0))[FAR],
    background=lambda x: interest.RBFBackground().transform([x])[0][FAR],
    features=lambda x: spc.PooledPatchFeatures(n_components=8).fit([x]).variance_floor_,
    picture=lambda x: plotting.to_picture(x)[FAR] * 1.0,
    inpainter=lambda x: spc.SparseInpainter().fit_transform(
        [np.where(OTHER % 2, np.nan, x)]
    )[0][FAR],
)
def test_a_border_of_fill_sets_no_level(result):
    image = IMAGE / np.float32(255)
    expected = result(image)
    assert rms(result(with_fill(image)) - expected) < 0.1 * rms(expected)


@each("learner", ksvd=spc.KSVDDictionary, l1=spc.L1Dictionary)
def test_a_border_of_fill_takes_few_atoms(learner):
    def error(train):
        codec = spc.make_codec(dictionary=learner(64, max_iter=3), random_state=0)
        codec.fit([train])
        return rms(codec.inverse_transform(codec.transform([image]))[0] - image)

    image = IMAGE / np.float32(255)
    assert error(with_fill(image)) < 1.15 * error(image)
