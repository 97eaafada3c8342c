import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR

from skpatchcode.interest import (
    EvidenceBackground,
    HMCBackground,
    InterestPointDetector,
    MLPBackground,
    PCABackground,
    RBFBackground,
    ScanlineBackground,
    SVRBackground,
)
from skpatchcode.interest._resize import enlarge, shrink
from skpatchcode.interest._svr import spline_kernel

BAYESIAN = [EvidenceBackground(n_iter=20), HMCBackground(n_samples=8, n_steps=10)]
MODELS = [
    PCABackground(),
    RBFBackground(),
    MLPBackground(),
    SVRBackground(),
    ScanlineBackground(LinearRegression(), resolution=4),
    *BAYESIAN,
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda m: type(m).__name__)


@each(MODELS)
def test_learns_the_trend_in_any_units(model, photo):
    background = model.transform([photo])[0]
    assert background.dtype == np.float32
    assert (photo - background).var() < 0.6 * photo.var()
    assert_allclose(model.transform([photo / 255])[0] * 255, background, atol=1e-3)
    assert_allclose(model.transform([photo - 1e3])[0] + 1e3, background, atol=1e-3)


@each(MODELS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (2, 3), (500, 7)])
def test_any_size_gives_a_fit_no_worse_than_the_range(model, shape):
    image = np.random.default_rng(0).random(shape)
    background = model.transform([image])[0]
    assert background.shape == shape
    assert np.abs(background - image).max() <= np.ptp(image) + 1e-12


@each(MODELS)
@pytest.mark.parametrize("selection", ["peaks", "regions"])
def test_flat_images_have_no_points(model, selection):
    images = [np.zeros((16, 16)), np.full((47, 61), 0.1), np.full((40, 33), 7, "u1")]
    points = InterestPointDetector(model, selection=selection).transform(images)
    assert [p.shape for p in points] == [(0, 2)] * 3


@each(MODELS)
def test_channels_are_learnt_apart(model, photo):
    planes = [photo[:40, 100:150], photo[60:100, 100:150]]
    assert_array_equal(
        model.transform([np.dstack(planes)])[0], np.dstack(model.transform(planes))
    )


def test_resizing_matches_pillow_away_from_the_border(photo):
    small = shrink(photo.astype(float), (30, 41))
    picture = Image.fromarray(photo.astype(np.float32))
    expected = np.array(picture.resize((41, 30), Image.Resampling.BILINEAR))
    assert_allclose(small[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1e-3)
    large = Image.fromarray(expected).resize((200, 150), Image.Resampling.BICUBIC)
    inner = np.s_[10:-10, 10:-10]
    assert_allclose(enlarge(expected, (150, 200))[inner], np.array(large)[inner], 1e-4)


@pytest.mark.parametrize("shape", [(12, 12), (70, 9)])
def test_rows_and_columns_are_averaged(shape):
    def lines_fitted(image):
        x = np.arange(len(image))
        return np.vander(x, 2) @ np.polyfit(x, image, 1)

    image = np.random.default_rng(0).random(shape)
    model = ScanlineBackground(LinearRegression(), resolution=shape)
    expected = (lines_fitted(image) + lines_fitted(image.T).T) / 2
    assert_allclose(model.transform([image])[0], expected)


def test_pca_matches_scikit_learn(photo):
    image = photo[:, :200].astype(float)
    pca = PCA(5, svd_solver="full")
    expected = pca.inverse_transform(pca.fit_transform(image))
    assert_allclose(PCABackground().transform([image])[0], expected, atol=1e-3)


def test_rbf_is_least_squares_on_gaussians(photo):
    centers = np.linspace(0, 1, 10)[:, None]
    gaussians = FunctionTransformer(lambda x: rbf_kernel(x, centers, gamma=9**2 / 2))
    reference = ScanlineBackground(make_pipeline(gaussians, LinearRegression()))
    assert_allclose(
        RBFBackground().transform([photo]), reference.transform([photo]), atol=1e-3
    )


def test_rbf_bridges_missing_pixels(photo):
    full = RBFBackground().transform([photo])[0]
    image = photo.astype(float)
    image[np.random.default_rng(0).random(image.shape) < 0.5] = np.nan
    assert (RBFBackground().transform([image])[0] - full).std() < 2
    image[:60] = image[:, 100:180] = np.nan
    background = RBFBackground().transform([image])[0]
    assert -20 < background.min() < background.max() < 275
    assert (background - full)[100:, :60].std() < 3


def test_spline_kernel_is_an_integral_of_hinges():
    x, knots = np.linspace(0, 1, 7), (np.arange(4000) + 0.5) / 4000
    hinges = np.maximum(x[:, None] - knots, 0)
    assert_allclose(spline_kernel(x), 1 + np.outer(x, x) + hinges @ hinges.T / 4000)


@pytest.mark.parametrize(("C", "epsilon"), [(1000, 0), (1000, 0.02), (10, 0)])
def test_svr_matches_scikit_learn(scanlines, C, epsilon):
    lines = scanlines[::4]
    gram = spline_kernel(np.linspace(0, 1, 30))
    reference = SVR(kernel="precomputed", C=C, epsilon=epsilon, tol=1e-6)
    expected = np.array([reference.fit(gram, line).predict(gram) for line in lines])
    fits = SVRBackground(C, epsilon=epsilon)._fit_lines(lines)[0]
    # The bias is not always unique, and LIBSVM holds its kernel in float32.
    difference = fits - expected
    assert np.ptp(difference, axis=1).max() < 3e-3
    losses = [(np.abs(f - lines) - epsilon).clip(0).mean() for f in (fits, expected)]
    assert losses[0] == pytest.approx(losses[1], abs=2e-4)


def test_svr_interpolates_when_errors_are_dear(scanlines):
    assert_allclose(SVRBackground(1e9)._fit_lines(scanlines)[0], scanlines, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*L-BFGS-B solver")  # From scikit-learn 1.6.
def test_mlp_fits_closer_than_scikit_learn(scanlines):
    lines, x = scanlines[::6], np.linspace(-1, 1, 30)[:, None]
    reference = MLPRegressor(
        hidden_layer_sizes=(10,), activation="tanh", solver="lbfgs", max_iter=50
    ).set_params(random_state=0)
    with pytest.warns(ConvergenceWarning):
        expected = [reference.fit(x, line).predict(x) for line in lines]
    fits = MLPBackground()._fit_lines(lines)[0]
    assert np.linalg.norm(fits - lines) < np.linalg.norm(expected - lines)


@each(BAYESIAN)
def test_deviation_is_in_the_units_of_the_image(model, photo):
    means, deviations = model.predict(photo[None], return_std=True)
    assert_array_equal(means, model.transform(photo[None]))
    assert_array_equal(means, model.predict(photo[None]))
    assert 0 < deviations.min() < deviations.max() < 255
    scaled = model.predict(photo[None] / 255, return_std=True)[1]
    assert_allclose(255 * scaled, deviations, rtol=1e-5)


@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_evidence_recovers_the_noise_level(noise):
    wave = np.sin(np.linspace(0, 4, 30))
    image = np.add.outer(wave, wave) / 4
    image += np.random.default_rng(0).normal(0, noise, image.shape)
    deviation = EvidenceBackground().predict([image], return_std=True)[1][0]
    assert np.median(deviation) == pytest.approx(noise, rel=0.3)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs POSIX timers.")
@each([MLPBackground(n_iter=10**5), HMCBackground(n_samples=10**5)])
def test_ctrl_c_is_a_keyboard_interrupt(model, photo):
    MLPBackground(n_iter=1).transform([photo])
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(10):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            with pytest.raises(KeyboardInterrupt):
                model.transform([photo] * 100)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_the_seed_decides_the_samples(photo):
    first, again, other = (
        clone(BAYESIAN[1]).set_params(random_state=seed).transform([photo])[0]
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert np.abs(first - other).max() > 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PCABackground(0), "n_components must be an integer of at least 1"),
        (RBFBackground(resolution=(30, 0)), "resolution must be an integer"),
        (SVRBackground(resolution=10_000), "resolution must be at most 256"),
        (SVRBackground(0), "C must be a number"),
        (MLPBackground(10_000), "n_hidden must be at most 100"),
        (EvidenceBackground(n_loops=0), "n_loops must be"),
        (HMCBackground(beta=0), "beta must be"),
        (ScanlineBackground(PCA()), "regressor must be an estimator with a predict"),
    ],
)
def test_bad_parameters_are_refused(model, message, photo):
    for method in (model.fit, model.transform):
        with pytest.raises((TypeError, ValueError), match=message):
            method([photo])
