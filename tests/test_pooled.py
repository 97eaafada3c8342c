"""PooledPatchFeatures as an estimator: its interface, its defaults and its errors."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skpatchcode import (
    CGSparseCoder,
    DCTDictionary,
    OMPEncoder,
    PooledPatchFeatures,
    RandomPatchDictionary,
    RowsToImages,
    SoftThresholdEncoder,
)
from tests.common import ImageStepChecks, photographs


def small(encoder=None, **options):
    defaults = {"max_patches": 2000, "random_state": 0}
    if encoder is None:
        defaults["n_components"] = 20
    return PooledPatchFeatures(encoder, **defaults | options)


def omp():
    return OMPEncoder(RandomPatchDictionary(20), n_nonzero_coefs=2)


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


class TestFused(ImageStepChecks):
    @pytest.fixture
    def step(self):
        return small()


class TestStepwise(ImageStepChecks):
    @pytest.fixture
    def step(self):
        return small(omp(), split_sign=True, stride=2)


def test_defaults_are_the_published_recipe():
    features = PooledPatchFeatures(random_state=0).fit(noise(4, 32, 32, 3))
    assert features.variance_floor_ == pytest.approx(10)
    assert features.encoder_.alpha_ == 0.25
    assert_allclose(np.linalg.norm(features.encoder_.components_, axis=1), 1, 1e-5)
    assert features.transform(noise(1, 32, 32, 3)).shape == (1, 4 * 2 * 1600)


def test_the_default_dictionary_shrinks_to_the_patches_that_there_are():
    features = PooledPatchFeatures().fit(noise(2, 8, 8))
    assert len(features.encoder_.components_) == 18


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("scale", [1 / 255, 1e-20, 1e20])
def test_defaults_work_alike_at_any_pixel_scale(scale, normalize, whiten):
    images = [image.astype(np.float32) for image in photographs(colour=True)]
    step = small(normalize=normalize, whiten=whiten)
    expected = step.fit_transform(images) * (1 if normalize or whiten else scale)
    actual = step.fit_transform([image * scale for image in images])
    assert expected.any()
    assert_allclose(actual, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize("offset", [100, 100_000])
def test_brightness_does_not_matter(offset):
    images = [image.astype(np.float32) for image in photographs(colour=True)]
    brighter = [image + offset for image in images]
    step = small()
    expected = step.fit_transform(images)
    assert_allclose(step.transform(brighter), expected, atol=1e-4)
    assert_allclose(step.fit_transform(brighter), expected, atol=1e-4)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("levels", [(0, 0), (0.1, 0.1), (0.1, 200.7)])
def test_constant_images_give_finite_features(levels, normalize):
    flat = np.stack([np.full((12, 12, 3), level, np.float32) for level in levels])
    step = small(normalize=normalize)
    assert np.isfinite(step.fit_transform(flat)).all()
    assert np.isfinite(step.transform(noise(2, 12, 12, 3))).all()
    assert np.isfinite(step.fit(noise(2, 12, 12, 3)).transform(flat)).all()


def test_a_hot_pixel_does_not_set_the_scale():
    images = noise(10, 32, 32).astype(np.float32)
    images[0, 15, 15] = 1e6
    assert small().fit(images).variance_floor_ == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("normalize", [True, False])
def test_an_outlier_in_fit_leaves_the_features_of_other_images(normalize, whiten):
    images = np.array([image[:24, :24] for image in photographs()], np.float32)
    atoms = noise(20, 36) - 128.0
    encoder = SoftThresholdEncoder(atoms, alpha=0.25) if normalize or whiten else None
    step = small(encoder, normalize=normalize, whiten=whiten)
    expected = step.fit(images[:2]).transform(images[2:])
    images[0, 12, 12] = 1e9
    actual = step.fit(images[:2]).transform(images[2:])
    assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)


@pytest.mark.parametrize("encoder", [None, omp()])
def test_the_other_scale_is_refused_and_a_dark_image_is_not(encoder):
    images, step = photographs(), small(encoder)
    units = [image / 255 for image in images]
    with pytest.raises(ValueError, match=r"0 to 1,.*0 to 255"):
        step.fit(units).transform(images)
    with pytest.raises(ValueError, match=r"0 to 255,.*0 to 1\b"):
        step.fit(images).transform(units)
    assert np.isfinite(step.transform([images[0] // 128])).all()


def test_a_level_that_the_user_gave_is_obeyed_on_any_scale():
    encoder = SoftThresholdEncoder(np.eye(36), alpha=0.5)
    step = small(encoder, normalize=False, whiten=False).fit(photographs())
    assert step.transform([image / 255 for image in photographs()]).any()


def test_a_grid_with_too_many_features_is_refused_by_fit():
    with pytest.raises(ValueError, match=r"800,000,000 features.*Lower grid"):
        PooledPatchFeatures(grid=500, max_patches=2000).fit(noise(1, 512, 512))


def test_pandas_output_leaves_a_dask_array_lazy():
    images = pytest.importorskip("dask.array").from_array(noise(4, 12, 12), chunks=2)
    step = small().set_output(transform="pandas")
    lazy = step.fit_transform(images)
    assert type(lazy) is type(images)
    assert_array_equal(lazy.compute(), step.transform(images.compute()))


def test_a_union_keeps_the_index_of_a_shuffled_frame():
    frame = load_digits(as_frame=True).data.sample(30, random_state=0)
    pooled = make_pipeline(RowsToImages(), small())
    expected = pooled.fit_transform(frame)
    union = make_union(pooled, StandardScaler()).set_output(transform="pandas")
    both = union.fit_transform(frame)
    assert both.index.equals(frame.index)
    assert_array_equal(both.iloc[:, :-64], expected)


@pytest.mark.parametrize("encoder", [None, omp()])
def test_every_form_of_a_stack_gives_equal_features(encoder):
    images = noise(40, 32, 30, 3)
    step = small(encoder, n_jobs=1)
    expected = step.fit_transform(images)
    planar = np.moveaxis(np.moveaxis(images, 3, 1).copy(), 1, 3)
    for form in (list(images), np.asfortranarray(images), planar):
        assert_array_equal(step.set_params(n_jobs=3).fit_transform(form), expected)


def test_grey_images_may_have_a_channel_axis():
    images = noise(3, 12, 12)
    step = small().fit(images)
    assert_array_equal(step.transform(images[..., None]), step.transform(images))


@pytest.mark.parametrize("max_patches", [7, 60, 1000])
def test_fit_samples_distinct_whole_patches(max_patches):
    images = [np.arange(64.0).reshape(8, 8), 100 + np.arange(70.0).reshape(10, 7)]
    seen = []

    class Spy(FunctionTransformer):
        def fit(self, X, y=None):
            seen.extend(zip(map(tuple, X), y, strict=True))
            return self

    options = {"normalize": False, "whiten": False, "max_patches": max_patches}
    small(Spy(), patch_size=2, **options).fit(images, ["a", "b"])
    everything = {
        (tuple(image[y : y + 2, x : x + 2].ravel()), label)
        for image, label in zip(images, "ab", strict=True)
        for y, x in np.ndindex(image.shape[0] - 1, image.shape[1] - 1)
    }
    assert len(set(seen)) == len(seen) == min(max_patches, len(everything))
    assert set(seen) <= everything


def test_the_seed_reaches_nested_steps_and_spares_their_own():
    images = noise(3, 12, 12)

    def atoms(outer, inner):
        dictionary = RandomPatchDictionary(5, random_state=inner)
        step = small(make_pipeline(dictionary, OMPEncoder()), random_state=outer)
        assert step.fit(images).encoder[0].random_state == inner
        return step.encoder_[0]

    assert_array_equal(atoms(0, None).components_, atoms(0, None).components_)
    assert not np.array_equal(atoms(0, None).components_, atoms(1, None).components_)
    assert atoms(0, 7).dictionary.random_state == 7


def test_a_supervised_encoder_gets_labels():
    step = small(LinearDiscriminantAnalysis())
    assert step.fit_transform(photographs(), [0, 1, 2] * 2).shape == (6, 4 * 2)


def test_labels_stay_aligned_through_a_search():
    model = make_pipeline(small(omp(), split_sign=True), RidgeClassifier())
    grid = {"pooledpatchfeatures__encoder__n_nonzero_coefs": [1, 2]}
    search = GridSearchCV(model, grid, cv=3, error_score="raise")
    assert search.fit(photographs(), [0, 1] * 3).predict(photographs()).shape == (6,)


@pytest.mark.parametrize("name", ["alpha", "encoder__alpha"])
def test_the_default_threshold_can_be_searched(name):
    X, y = load_digits(return_X_y=True)
    model = make_pipeline(RowsToImages(), small(), RidgeClassifier())
    grid = {f"pooledpatchfeatures__{name}": [100, 0.5]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X[:100], y[:100])
    assert search.best_estimator_[1].encoder_.alpha_ == 0.5


def test_digits_are_classified_better_than_from_pixels():
    X, y = load_digits(return_X_y=True)

    def errors(*steps):
        model = make_pipeline(*steps, StandardScaler(), RidgeClassifier(100))
        return 1 - model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])

    assert errors(RowsToImages(), small(n_components=60)) < errors() / 2


@pytest.mark.parametrize(
    ("step", "last"),
    [
        (small(), "cell0_2_code19_neg"),
        (small(omp()), "cell0_2_code19"),
        (small(omp(), split_sign=True), "cell0_2_code19_neg"),
        (small(KMeans(3, n_init=1)), "cell0_2_code2"),
    ],
)
def test_pandas_output_has_the_feature_names(step, last):
    images = noise(3, 12, 12)
    expected = step.set_params(grid=(1, 3)).fit_transform(images)
    with config_context(transform_output="pandas"):
        by_config = step.fit_transform(images)
    for frame in (by_config, step.set_output(transform="pandas").transform(images)):
        assert isinstance(frame, pd.DataFrame)
        assert frame.columns.is_unique
        assert frame.columns[-1] == last
        assert_allclose(frame, expected, 1e-5)


def test_names_say_what_a_column_holds():
    image = np.zeros((4, 6))
    image[0, 5], image[3, 0] = -3, 2
    encoder = SoftThresholdEncoder([[1.0]], alpha=1)
    step = small(encoder, patch_size=1, normalize=False, whiten=False, split_sign=True)
    row = step.set_output(transform="pandas").fit_transform([image]).iloc[0]
    assert row[row != 0].to_dict() == {"cell0_1_code0_neg": 2, "cell1_0_code0_pos": 1}


def test_a_pickle_holds_no_patches():
    assert len(pickle.dumps(small().fit(noise(20, 32, 32)))) < 50_000


@pytest.mark.parametrize("encoder", [None, omp()])
@pytest.mark.parametrize("shape", [(12_000, 32, 32), (1, 3000, 4000), (1, 40, 300_000)])
def test_a_memory_map_is_never_copied_whole(tmp_path, shape, encoder):
    np.save(tmp_path / "images.npy", noise(*shape))
    images = np.load(tmp_path / "images.npy", mmap_mode="r")
    step = small(encoder, stride=6, n_jobs=1)
    step.fit_transform(noise(1, 32, 32))  # Compile.
    tracemalloc.start()
    try:
        features = step.fit_transform(images)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - features.nbytes < images.size * features.itemsize / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooling": "average"}, "pooling must be one of"),
        ({"window": "hann"}, "window must be one of"),
        ({"power": 0}, "power must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"encoder": OMPEncoder(), "alpha": 0.5}, "set only one"),
        ({"grid": 0}, "grid must be"),
        ({"grid": (2, 8)}, "7 patch positions.*Lower grid"),
        ({"stride": None}, "stride must be"),
        ({"patch_size": 13}, "Image 0 is 12×12, smaller than"),
        ({"patch_size": 100}, "can be whitened"),
        ({"whiten": "zca"}, "whiten must be True or False"),
        ({"max_patches": 0}, "max_patches must be"),
        ({"n_components": 0}, "n_components must be"),
        ({"encoder": OMPEncoder(), "n_components": 5}, "set only one"),
        ({"encoder": FunctionTransformer(np.ravel)}, "one row per patch"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        PooledPatchFeatures(**options).fit(noise(2, 12, 12))


def test_bad_calls_are_refused():
    images = noise(3, 12, 12)
    with pytest.raises(NotFittedError):
        small().transform(images)
    with pytest.raises(TypeError, match="n_components="):
        PooledPatchFeatures(400).fit(images)
    with pytest.raises(ValueError, match="RowsToImages"):
        small().fit(images.reshape(3, -1))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        small().fit(images, [0, 1])
    with pytest.raises(ValueError, match=r"\(6, 6, 3\), but fit saw \(6, 6\)"):
        small().fit(images).transform(noise(3, 12, 12, 3))
    with pytest.raises(ValueError, match="Lower max_patches"):
        small(max_patches=10**9).fit(np.broadcast_to(0, (10**6, 32, 32)))


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_the_image_that_is_not_finite_is_named(value, name):
    images = noise(40, 32, 32).astype(np.float32)
    step = small(max_patches=10**5).fit(images)
    images[37, 31, 31] = value
    for method in (step.transform, step.fit):
        with pytest.raises(ValueError, match=f"{name}.*image 37"):
            method(images)


@pytest.mark.parametrize("first", ["passthrough", FunctionTransformer()])
@pytest.mark.parametrize("wrap", [make_pipeline, FrozenEstimator])
def test_a_nested_or_frozen_threshold_splits_its_signs(wrap, first):
    images, atoms = noise(3, 12, 12), noise(5, 36) - 128.0
    encoder = SoftThresholdEncoder(atoms, alpha=0.25).fit(atoms)
    expected = small(encoder, split_sign=True).fit_transform(images)
    step = small(make_pipeline(first, wrap(encoder)), split_sign=True)
    assert_allclose(step.fit_transform(images), expected, atol=1e-4)
    assert expected.reshape(-1, 2, 5)[:, 1].any()
    assert len(step.get_feature_names_out()) == expected.shape[1]
    assert not encoder.split_sign


@pytest.mark.parametrize("shape", [(4, 9), (3, 3, 4)])
def test_a_dct_dictionary_is_told_the_shape_of_the_patches(shape):
    images = noise(2, 12, 12, *shape[2:])
    direct = DCTDictionary(40, patch_shape=shape).fit(np.zeros((1, 36), np.float32))
    step = small(OMPEncoder(DCTDictionary(40)), patch_size=shape[:2]).fit(images)
    assert_array_equal(step.encoder_.components_, direct.components_)
    step.set_params(encoder=make_pipeline(DCTDictionary(40), OMPEncoder()))
    assert_array_equal(step.fit(images).encoder_[-1].components_, direct.components_)


def test_labels_of_any_form_pass_by_an_encoder_that_ignores_them():
    features = small(omp()).fit_transform(noise(2, 12, 12), [[1], [1, 2]])
    assert features.shape == (2, 4 * 20)


def test_stopping_early_warns_once_per_call():
    coder = CGSparseCoder(RandomPatchDictionary(20), l1_penalty=0.01, max_iter=1)
    images = noise(50, 32, 32)  # Three batches.
    step = small(coder, n_jobs=2).fit(images)
    for _ in range(2):  # One step does for the 20 patches that are atoms.
        with pytest.warns(ConvergenceWarning, match="^36430 of 36450 ") as caught:
            step.transform(images)
        assert len(caught) == 1
