"""Both poolers against the plain composition of the steps, written out in NumPy."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power
from skimage import data
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpatchcode import (
    CGSparseCoder,
    OMPEncoder,
    PatchChopper,
    PooledPatchFeatures,
    RandomPatchDictionary,
    SoftThresholdEncoder,
)
from skpatchcode._features.fused import FusedPooler
from skpatchcode._features.toom_cook import make_scheme
from tests.common import DTYPES, bells, dense, photographs

POOLINGS = ["sum", "mean", "max"]
WINDOWS = ["box", "gaussian"]


def chop(step, image):
    chopper = PatchChopper(step.patch_size, stride=step.stride, remove_mean=False)
    return chopper.transform([image.astype(float)]).to_map(0)


def normalise(patches, floor):
    centred = patches - patches.mean(axis=1, keepdims=True)
    return centred / np.sqrt(patches.var(axis=1, ddof=1, keepdims=True) + floor)


def reference(step, image, split_sign=False):
    layout = chop(step, image)
    patches = layout.reshape(-1, layout.shape[2])
    if step.normalize:
        patches = normalise(patches, step.variance_floor_)
    if step.whiten:
        patches = (patches - step.mean_) @ step.whitening_
    codes = dense(step.encoder_.transform(patches))
    if split_sign:
        codes = np.maximum(np.hstack([codes, -codes]), 0)
    codes = codes.reshape(*layout.shape[:2], -1)
    cells = (cut_gaussian if step.window == "gaussian" else cut_boxes)(step, codes)
    pooled = np.concatenate(
        [getattr(cell, step.pooling)(axis=(0, 1)) for cell in cells]
    )
    return np.sign(pooled) * np.abs(pooled) ** step.power


def cut_boxes(step, codes):
    rows, columns = np.broadcast_to(step.grid, 2)
    for band in np.array_split(codes, rows):
        yield from np.array_split(band, columns, axis=1)


def cut_gaussian(step, codes):
    for down, across in product(
        *map(bells, codes.shape, np.broadcast_to(step.grid, 2))
    ):
        weights = np.outer(down[down > 0], across[across > 0])[..., None]
        scale = weights.mean() if step.pooling == "mean" else 1
        yield codes[down > 0][:, across > 0] * weights / scale


def assert_matches(step, images, split_sign=False):
    actual = step.fit_transform(images)
    expected = np.array([reference(step, image, split_sign) for image in images])
    if step.mirror:
        expected += [reference(step, image[:, ::-1], split_sign) for image in images]
    assert expected.any()
    tolerance = 2e-5 if actual.dtype == np.float32 else 1e-9
    assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


def test_whitening_is_zca_of_the_normalised_patches():
    images = photographs(colour=True)
    step = PooledPatchFeatures(n_components=5).fit([i.astype(float) for i in images])
    patches = np.vstack([chop(step, image).reshape(-1, 108) for image in images])
    patches = normalise(patches, step.variance_floor_)
    expected = fractional_matrix_power(np.cov(patches.T) + 0.1 * np.eye(108), -0.5)
    assert_allclose(step.mean_, patches.mean(axis=0), atol=1e-12)
    assert_allclose(step.whitening_, expected, atol=1e-9)
    whitened = (patches - step.mean_) @ expected
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    assert_allclose((step.encoder_.components_ @ whitened.T).max(axis=1), 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("pooling", POOLINGS)
def test_the_fused_path_equals_the_plain_steps(pooling, colour, dtype):
    step = PooledPatchFeatures(
        n_components=70, pooling=pooling, max_patches=2000, random_state=0
    )
    assert_matches(step, [image.astype(dtype) for image in photographs(colour)])
    assert isinstance(step._fused, FusedPooler)


@pytest.mark.parametrize("seed", range(60))
def test_any_geometry_equals_the_plain_steps(seed):
    rng = np.random.default_rng(seed)
    size, grid = rng.integers((1, 2), 10), rng.integers(1, 5, 2)
    stride = rng.choice([1, 1, 1, 2, 5], 2)
    least = size + stride * (grid - 1)
    channels = [(), (1,), (3,), (5,)][rng.integers(4)]
    shapes = (least + rng.integers(0, 9, (3, 2)) * [[0], [1], [1]]).repeat([1, 2, 1], 0)
    images = [rng.random((*shape, *channels), DTYPES[seed % 2]) for shape in shapes]
    normalize, whiten, split_sign, fused = map(bool, rng.integers(2, size=4))
    atoms = rng.normal(size=(rng.integers(5, 140), size.prod() * sum(channels or [1])))
    encoder = SoftThresholdEncoder(atoms, alpha=0.05, split_sign=split_sign)
    step = PooledPatchFeatures(
        encoder if fused or seed % 3 else make_pipeline(FunctionTransformer(), encoder),
        patch_size=tuple(size),
        stride=tuple(stride),
        grid=tuple(grid),
        normalize=normalize,
        whiten=whiten,
        pooling=rng.choice(POOLINGS),
        window=rng.choice(WINDOWS),
        power=rng.choice([1, 1, 2] if seed % 2 == 0 else [0.5, 0.8]),
        mirror=seed % 5 == 0,
    )
    assert_matches(step, images)


@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("encoder", [None, PCA(3)])
@pytest.mark.parametrize("window", WINDOWS)
def test_an_image_in_tiles_equals_the_plain_steps(window, encoder, pooling):
    step = PooledPatchFeatures(
        encoder,
        n_components=None if encoder else 10,
        grid=(3, 5),
        window=window,
        mirror=window == "gaussian",
        pooling=pooling,
        max_patches=1000,
        random_state=0,
    )
    assert_matches(step, data.astronaut()[None, :111, :215])


ENCODERS = [
    OMPEncoder(RandomPatchDictionary(30), n_nonzero_coefs=3),
    OMPEncoder(np.eye(36)[:5], n_nonzero_coefs=5),
    CGSparseCoder(RandomPatchDictionary(30), l1_penalty=1.0, sparse_output=False),
    make_pipeline(RandomPatchDictionary(30), OMPEncoder(n_nonzero_coefs=2)),
    RandomPatchDictionary(30),
    make_pipeline(PCA(8), KMeans(4, n_init=1)),
    FunctionTransformer(lambda patches: -1 - patches**2),
]


@pytest.mark.parametrize("split_sign", [False, True])
@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("window", WINDOWS)
def test_any_encoder_equals_the_plain_steps(window, encoder, pooling, split_sign):
    step = PooledPatchFeatures(
        encoder,
        stride=4,
        grid=4,
        window=window,
        power=1 if window == "box" else 0.7,
        pooling=pooling,
        split_sign=split_sign,
        random_state=0,
    )
    assert_matches(step, [image / 255 for image in photographs()[:3]], split_sign)


def test_a_threshold_is_fused_behind_a_dictionary_step_and_when_frozen():
    images = photographs()[:2]
    encoder = make_pipeline(RandomPatchDictionary(9), SoftThresholdEncoder())
    first = PooledPatchFeatures(encoder, split_sign=True, random_state=0)
    assert_matches(first, images)
    assert first.transform(images)[:, 9:18].any()
    second = PooledPatchFeatures(FrozenEstimator(first.encoder_), random_state=1)
    assert_matches(second, images)
    assert {type(first._fused), type(second._fused)} == {FusedPooler}


@pytest.mark.parametrize("height", range(2, 8))
def test_toom_cook_gives_a_correlation_from_a_product_per_point(height):
    rng = np.random.default_rng(0)
    for n_points in range(height + 1, 9):
        scheme = make_scheme(height, n_points)
        strip, weights = rng.normal(size=n_points), rng.normal(size=height)
        products = (scheme.filters @ weights) * (scheme.pixels @ strip)
        assert_allclose(scheme.responses @ products, np.correlate(strip, weights))


@pytest.mark.parametrize("place", [(0, 0), (13, 20)])
def test_an_outlier_changes_only_the_patches_that_hold_it(place):
    images = np.array([image[:32, :32] for image in photographs(True)], np.float32)
    step = PooledPatchFeatures(n_components=20, max_patches=2000, random_state=0)
    step.fit(images)
    images[1, *place] = 1e12
    expected = np.array([reference(step, image) for image in images])
    assert_allclose(step.transform(images), expected, atol=2e-5 * expected.max())
