"""StackedPatchFeatures against its recipe in plain NumPy, and as an estimator."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpatchcode import RowsToImages, StackedPatchFeatures
from skpatchcode._features.fused import FusedPooler
from tests.common import DTYPES, ImageStepChecks, bells, photographs


@pytest.fixture(autouse=True)
def _few_patches(monkeypatch):
    monkeypatch.setattr("skpatchcode._features.learning.N_PATCHES", 2000)


def small(n_components=(6, 10), patch_size=(3, 2), **options):
    return StackedPatchFeatures(n_components, patch_size, random_state=0, **options)


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def average(codes, grid):
    down, across = (bells(*pair, 0.5) for pair in zip(codes.shape, grid, strict=False))
    sums = np.einsum("ry,cx,yxk->rck", down, across, codes, optimize=True)
    return sums / np.outer(down.sum(axis=1), across.sum(axis=1))[..., None]


def layer_codes(step, i, image):
    shape = (*step.patch_shapes_[i][:2], image.shape[2])
    patches = sliding_window_view(image, shape)
    patches = patches.reshape(*patches.shape[:2], -1)
    variances = patches.var(axis=2, ddof=1, keepdims=True) + step.variance_floors_[i]
    patches = (patches - patches.mean(axis=2, keepdims=True)) / np.sqrt(variances)
    atoms = step.components_[i].astype(float)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    responses = (patches - step.means_[i]) @ step.whitenings_[i] @ atoms.T
    return np.maximum(np.dstack([responses, -responses]) - (0.1 if i else 0.5), 0)


def reference(step, image):
    """Return an image's features, and each layer's map before it is projected."""
    image, features, maps = np.atleast_3d(image).astype(float), [], []
    for i in range(len(step.components_)):
        codes = layer_codes(step, i, image) ** 2
        if i < len(step.projections_):
            grid = [max(round(n / 2.5), min(n, 6)) for n in codes.shape[:2]]
            maps.append(codes := average(codes, grid))
            image = (np.sqrt(codes) - step.map_means_[i]) @ step.projections_[i].T
        features.append(average(codes, (2, 2) if i else (3, 3)).ravel())
    return np.sqrt(np.concatenate(features)), maps


def assert_matches(step, images):
    actual = step.fit_transform(images)
    expected = np.array([reference(step, image)[0] for image in images])
    assert expected[:, -1].any()
    tolerance = 1e-4 if actual.dtype == np.float32 else 1e-9
    assert_allclose(actual**2, expected**2, atol=tolerance * expected.max() ** 2)


class TestStacked(ImageStepChecks):
    @pytest.fixture
    def step(self):
        return small(mirror=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("colour", [False, True])
def test_the_fused_path_equals_the_plain_steps(colour, dtype):
    assert_matches(small((50, 70)), [i.astype(dtype) for i in photographs(colour)])


@pytest.mark.parametrize("seed", range(12))
def test_any_layers_equal_the_plain_steps_whole_or_in_tiles(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(FusedPooler, "max_patches", [10_000, 900][seed % 2])
    sizes = rng.integers((1, 2), 4, (1 + seed % 3, 2))
    least = (sizes - 1).sum(axis=0) + 1
    shapes = least, least + rng.integers(9, size=2), rng.integers(60, 110, 2)
    images = [data.astronaut()[150 : 150 + h, 200 : 200 + w] / 255 for h, w in shapes]
    assert_matches(small(rng.integers(2, 9, len(sizes)), sizes), images)


def test_maps_are_projected_on_their_principal_components():
    images = [image / 255 for image in photographs(colour=True)]
    step = small((50, 4)).fit(images)
    maps = [reference(step, image)[1][0].reshape(-1, 100) for image in images]
    roots = np.sqrt(np.vstack(maps))
    assert_allclose(step.map_means_[0], roots.mean(axis=0), atol=1e-7)
    variances = np.linalg.eigvalsh(np.cov(roots.T))[:-49:-1]
    projected = np.cov(step.projections_[0] @ roots.T)
    assert_allclose(projected, np.diag(variances), atol=1e-7)


@pytest.mark.parametrize("shape", [(3, 20, 31, 3), (1, 130, 150)])
def test_the_mirror_adds_the_features_of_the_flipped_image(shape):
    images, step = noise(*shape), small()
    expected = step.fit_transform(images) + step.transform(images[:, :, ::-1])
    assert_allclose(small(mirror=True).fit_transform(images), expected, 1e-6)


def test_digits_are_classified_through_a_search():
    X, y = load_digits(return_X_y=True)
    model = make_pipeline(
        RowsToImages(), small(), StandardScaler(), RidgeClassifier(99)
    )
    grid = {"stackedpatchfeatures__n_components": [(1, 1), (20, 60)]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X[:600], y[:600])
    assert search.best_index_ == 1
    assert search.score(X[1000:], y[1000:]) > 0.95


def test_pandas_output_names_every_layer():
    step = small((2, 3, 4), (3, 2, 2)).set_output(transform="pandas")
    frame = step.fit_transform(photographs())
    assert frame.shape == (6, 18 * 2 + 8 * 3 + 8 * 4)
    assert frame.columns[[35, 36, -1]].tolist() == [
        "layer0_cell2_2_code1_neg",
        "layer1_cell0_0_code0_pos",
        "layer2_cell1_1_code3_neg",
    ]


def test_either_scale_can_be_fitted_and_the_other_is_refused():
    images, step = photographs(), small()
    expected = step.fit_transform(images)
    units = [image / 255 for image in images]
    assert_allclose(step.fit_transform(units), expected, atol=0.02)
    with pytest.raises(ValueError, match=r"0 to 1,.*0 to 255"):
        step.transform(images)


def test_every_form_of_a_stack_gives_equal_features():
    images = noise(40, 32, 30, 3)
    expected = small(n_jobs=1).fit_transform(images)
    for form in (list(images), np.asfortranarray(images)):
        assert_array_equal(small(n_jobs=3).fit_transform(form), expected)


def test_atoms_are_never_stale():
    images, step = noise(2, 12, 12), small()
    before = step.fit_transform(images)
    with pytest.raises(ValueError, match="read-only"):
        step.components_[1][:] = 0
    step.components_ = [step.components_[0], step.components_[1][::-1]]
    last = np.s_[:, -10:]
    assert_allclose(step.transform(images)[last], before[last][:, ::-1], 1e-5)


def test_constant_images_give_finite_features():
    flat, step = np.full((2, 12, 12), 7, np.uint8), small()
    assert np.isfinite(step.fit_transform(flat)).all()
    assert np.isfinite(step.transform(noise(2, 12, 12))).all()
    assert np.isfinite(step.fit(noise(2, 12, 12)).transform(flat)).all()


def test_no_map_of_a_large_image_is_whole():
    step, image = small((16, 2), n_jobs=1), noise(1, 1000, 1000)
    step.fit_transform(noise(1, 32, 32))  # Compile.
    tracemalloc.start()
    try:
        step.transform(image)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 400 * 400 * 32 * 4 / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 400}, "one entry per layer"),
        ({"n_components": (4, 4, 4)}, r"\(4, 4, 4\) and patch_size=\(3, 2\) must be"),
        ({"n_components": (), "patch_size": ()}, "one entry per layer"),
        ({"n_components": (4, 0)}, "Each of n_components must be"),
        ({"n_components": (5000, 4)}, "the others 4,096"),
        ({"n_components": (4, 10**6)}, "n_components.*too large"),
        ({"patch_size": (3, 1.5)}, "Each of patch_size must be"),
        ({"patch_size": (3, 14)}, "can be whitened"),
        ({"patch_size": (9, (2, 5))}, "Image 0 is 12×12.*at least 10×13"),
        ({"mirror": "yes"}, "mirror must be True or False"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        StackedPatchFeatures(**options).fit(noise(2, 12, 12))


def test_bad_images_are_refused():
    images, step = noise(3, 12, 12).astype(float), small()
    with pytest.raises(NotFittedError):
        step.transform(images)
    with pytest.raises(ValueError, match=r"Image 1 is 3×12.*at least 4×4"):
        step.fit(images).transform([images[0], images[1, :3]])
    with pytest.raises(ValueError, match=r"\(3, 3, 3\), but fit saw \(3, 3\)"):
        step.transform(noise(3, 12, 12, 3))
    images[2, 0, 0] = np.nan
    for method in (step.transform, step.fit):
        with pytest.raises(ValueError, match=r"NaN.*image 2"):
            method(images)
