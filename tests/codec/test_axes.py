"""Signals and volumes, windows and missing values, from the chopper to saved codes."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, ndimage, signal
from skimage.measure import block_reduce
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

import skpatchcode as spc
from skpatchcode.io import load_codes, save_codes
from skpatchcode.metrics import evaluate_codec, snr, snr_scorer, snrl
from skpatchcode.plotting import PatchPositionDisplay
from tests.common import assert_same, photographs

SIZES = [(16,), (4, 6), (4, 2, 3)]


@pytest.fixture(params=SIZES, ids=str)
def size(request):
    return request.param


@pytest.fixture(params=[(), (2,)], ids=["plain", "channels"])
def images(request, size):
    """Return four smooth signals, images or volumes of mixed sizes."""
    rng = np.random.default_rng(0)
    shapes = 3 * np.array(size) + rng.integers(0, 9, (4, len(size)))
    noises = (rng.normal(size=(*shape, *request.param)) for shape in shapes)
    return [ndimage.gaussian_filter(noise, 1.5) + 1 for noise in noises]


def area(corner, size):
    return tuple(map(slice, corner, corner + size))


@pytest.mark.parametrize("params", [{}, {"stride": 1}, {"stride": 2, "window": "hann"}])
def test_chopping_equals_slicing_and_stitches_exactly(images, size, params):
    chopper = spc.PatchChopper(size, remove_mean=False, **params)
    images = [image.astype(np.float32) for image in images]
    for X in (images, np.stack([images[0], -images[0]])):
        patches = chopper.transform(X)
        expected = [X[1][area(at, size)].ravel() for at in patches[1].positions]
        assert_array_equal(patches[1].data, expected)
        assert_array_equal(patches.to_map(1)[(-1,) * len(size)], expected[-1])
        assert_same(chopper.inverse_transform(patches), X)


def test_hann_weights_the_overlaps(images, size):
    chopper = spc.PatchChopper(size, stride=2, window="hann")
    patches = chopper.transform(images[:1])
    rows = np.random.default_rng(0).normal(size=patches.data.shape)
    waves = (signal.windows.hann(2 * side + 1)[1::2] for side in size)
    window = reduce(np.multiply.outer, waves)[..., None]
    sums, weights = np.zeros((2, *patches.image_shapes[0], patches.n_channels))
    for row, mean, corner in zip(rows, patches.means, patches.positions, strict=True):
        sums[area(corner, size)] += window * (row.reshape(*size, -1) + mean)
        weights[area(corner, size)] += window
    stitched = chopper.inverse_transform(replace(patches, data=rows))[0]
    assert_allclose(stitched.ravel(), (sums / weights).ravel())


def test_gaps_are_filled_to_match_the_cell_means(images, size):
    image = images[0][area(np.zeros(len(size), int), 3 * np.array(size))]
    chopper = spc.PatchChopper(size, stride=2 * size[0])
    rebuilt = chopper.inverse_transform(chopper.transform([image]))[0]
    cell = (*size, 1)[: image.ndim]
    assert_allclose(block_reduce(rebuilt, cell), block_reduce(image, cell))
    assert_allclose(rebuilt.flat[0], image.flat[0])


def test_the_laplacian_and_snrl_follow_the_axes(images, size):
    def laplace(x):
        return ndimage.laplace(x, axes=range(len(size)))

    step = spc.LaplacianPreprocessor(n_axes=len(size))
    filtered = step.transform(images)
    assert_same(filtered, [x / 4 - laplace(x) for x in images], 1e-12)
    assert_same(step.inverse_transform(filtered), images, 1e-12)
    a, b = images[0], images[0] ** 2
    expected = snr(laplace(a).ravel(), laplace(b).ravel())
    assert snrl(a, b, n_axes=len(size)) == pytest.approx(expected)


def test_axes_are_taken_from_input_that_has_one_reading():
    rng = np.random.default_rng(0)
    cases = [([(9,), (12,)], 1), ([(5, 6, 7), (5, 6, 8)], 3), ([(5, 6, 7, 2)], 3)]
    for shapes, n_axes in [*cases, ([(5, 6, 7), (8, 6, 7)], 2)]:
        a, b = ([rng.random(shape) for shape in shapes] for _ in range(2))
        assert snrl(a, b) == snrl(a, b, n_axes=n_axes)
        step = spc.LaplacianPreprocessor().fit(a)
        assert_same(step.inverse_transform(step.transform(a)[:1]), a[:1], 1e-12)
        assert step.n_axes_ == n_axes


def test_the_dct_follows_the_axes(images, size):
    patches = spc.PatchChopper(size).transform(images)
    basis = spc.DCTDictionary(None).fit(patches).components_
    spectrum = fft.dctn(patches.data[0].reshape(*size, -1), norm="ortho")
    expected = np.moveaxis(spectrum, -1, 0).ravel()
    assert_allclose(basis @ patches.data[0], expected, atol=1e-12)
    atoms = spc.DCTDictionary(100).fit(patches).components_
    assert (len(atoms), np.linalg.matrix_rank(atoms)) == (100, len(basis))
    for axis, side in enumerate(size):  # Each atom is a product of 1-D waves.
        unfolded = np.moveaxis(atoms.reshape(100, *size, -1), axis + 1, 1)
        assert (np.linalg.matrix_rank(unfolded.reshape(100, side, -1)) == 1).all()


def test_a_search_and_saved_codes(images, size, tmp_path):
    codec = spc.make_codec(
        laplacian=True, chopper=spc.PatchChopper(size), dictionary=spc.DCTDictionary(64)
    )
    grid = {"ompencoder__n_nonzero_coefs": [1, 8]}
    search = GridSearchCV(codec, grid, scoring=spc.CODEC_SCORERS, refit="snrl", cv=2)
    assert search.fit(images).best_index_ == 1
    report = evaluate_codec(search, images)
    assert report.snrl == snrl(images, report.rebuilt, n_axes=len(size)) > 3
    save_codes(tmp_path / "a.spc", report.codes, search.best_estimator_)
    codes, loaded = load_codes(tmp_path / "a.spc")
    assert_same(loaded.inverse_transform(codes), report.rebuilt)


def test_an_encoder_is_scored_on_patches(images, size):
    codec = spc.make_codec(
        chopper=spc.PatchChopper(size), dictionary=spc.DCTDictionary()
    )
    expected = snr_scorer(codec.fit(images), images)
    assert snr_scorer(codec[1], codec[0].transform(images)) == pytest.approx(expected)


def test_the_vectorizer_inverts(images, size):
    steps = make_pipeline(spc.PatchChopper(size), spc.PatchVectorizer())
    stack = np.stack([images[0], -images[0]])
    assert_allclose(steps.inverse_transform(steps.fit_transform(stack)), stack)


@pytest.mark.parametrize("stride", [None, 1, 17])
def test_missing_values_stay_out_of_the_means(images, size, stride):
    image = images[0].copy()
    image[np.random.default_rng(0).random(image.shape) < 0.2] = np.nan
    image[area(np.zeros(len(size), int), size)] = np.nan
    chopper = spc.PatchChopper(size, stride=stride, missing="ignore")
    assert get_tags(chopper).input_tags.allow_nan
    patches = chopper.transform([image])
    last = area(patches.positions[-1], size)
    known = np.nanmean(image[last], axis=tuple(range(len(size))))
    assert_allclose(patches.means[-1], known)
    assert np.isin(patches.means[0], patches.means[1:]).all()
    assert_allclose(chopper.inverse_transform(patches)[0][last], image[last])
    with pytest.raises(ValueError, match="infinity"):
        chopper.transform([np.nan_to_num(image, nan=np.inf)])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"patch_size": (4, 4, 4), "method": "contrast"}, "for 2-D images"),
        ({"missing": "ignore", "method": "contrast"}, "cannot measure"),
        ({"patch_size": (2, 2, 2, 2)}, "tuple of 1, 2 or 3"),
        ({"patch_size": (4,), "stride": (1, 1)}, "stride must"),
        ({"window": "box"}, "window must"),
        ({"missing": None}, "missing must"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        spc.PatchChopper(**params).fit(photographs())


def test_plots_refuse_volumes():
    chopper, volume = spc.PatchChopper((4, 4, 4)), np.ones((8, 8, 8))
    with pytest.raises(ValueError, match="Only 2-D"):
        PatchPositionDisplay.from_estimator(chopper, volume)
