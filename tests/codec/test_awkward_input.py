"""Input that could give a wrong answer with no error."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import skpatchcode as spc
from skpatchcode._tiling.contrast import contrast_map
from skpatchcode.interest import InterestPointDetector
from skpatchcode.metrics import evaluate_codec, snr, snrl
from tests.common import assert_same, photographs

NOISE = np.random.default_rng(0).random((12, 16, 16))


def test_patches_split_like_arrays():
    labels = np.arange(12) % 2
    images = NOISE + 5 * labels[:, None, None]
    patches = spc.PatchChopper().transform(images)
    train, _, chosen, _ = train_test_split(patches, np.arange(12), random_state=0)
    assert_same(train, spc.PatchChopper().transform(images[chosen]))
    model = make_pipeline(
        spc.OMPEncoder(np.eye(64)), spc.PatchVectorizer(), RidgeClassifier()
    )
    assert cross_val_score(model, patches, labels, cv=2).min() == 1
    grid = {"ompencoder__n_nonzero_coefs": [1, 2]}
    assert GridSearchCV(model, grid, cv=2).fit(patches, labels).best_score_ == 1


@pytest.mark.parametrize("between", ["passthrough", spc.LaplacianPreprocessor()])
def test_a_union_keeps_the_rows_of_a_shuffled_frame(between):
    frame = pd.DataFrame(NOISE.reshape(12, -1)).sample(frac=1, random_state=0)
    pooled = spc.PooledPatchFeatures(n_components=3, random_state=0)
    union = make_union(make_pipeline(spc.RowsToImages(), between, pooled), PCA(2))
    expected = union.fit_transform(frame)
    result = union.set_output(transform="pandas").fit_transform(frame)
    assert_array_equal(result.index, frame.index)
    assert_allclose(result, expected)


def test_a_codec_names_its_columns():
    codec = make_pipeline(
        spc.RowsToImages(),
        spc.make_codec(laplacian=True, dictionary=np.eye(64)),
        spc.PatchVectorizer(),
    ).set_output(transform="pandas")
    matrix = codec.fit_transform(NOISE.reshape(12, -1))
    names = codec.get_feature_names_out()
    assert len(set(names)) == matrix.shape[1]
    assert list(names[[65, -1]]) == ["patch1_code1", "patch3_mean0"]


@pytest.mark.parametrize("shape", [(64, 64, 30), (29, 29, 40), (61, 34, 10), (9, 9, 9)])
def test_a_cube_is_refused_where_its_reading_matters(shape):
    cube = np.random.default_rng(0).random(shape)
    assert snr(cube, cube**2) == pytest.approx(snr([cube], [cube**2]))
    with pytest.raises(ValueError, match=r"list\(images\) or \[image\]"):
        snrl(cube, cube**2)
    with pytest.raises(ValueError, match="ambiguous"):
        snr(cube, cube**2, per_image=True)
    assert snrl(list(cube), cube) == np.inf
    # A codec has its samples on the first axis.
    report = evaluate_codec(spc.make_codec(dictionary=np.eye(64)).fit(cube), cube)
    assert report.snrl == pytest.approx(snrl(list(cube), list(report.rebuilt)))


@pytest.mark.parametrize("n_channels", [1, 2, 3, 4])
def test_few_channels_are_never_read_as_narrow_images(n_channels):
    image = np.random.default_rng(0).random((20, 30, n_channels))
    assert snrl(image, image**2) == snrl([image], [image**2])
    for step in (InterestPointDetector(), spc.LaplacianPreprocessor()):
        with pytest.raises(ValueError, match=r"\[image\].*list\(images\)"):
            step.transform(image)


@pytest.mark.parametrize("metric", [snr, snrl])
@pytest.mark.parametrize("scale", [1e200, 1e-200, np.float32(3e38)])
def test_ratios_do_not_overflow(metric, scale):
    a = NOISE.astype(type(scale))
    assert metric(a * scale, -a * scale) == pytest.approx(metric(a, -a))
    mixed = metric([a[0] * scale, a[0]], [a[1] * scale, a[1]], per_image=True)
    assert_allclose(mixed, metric(a[0], a[1]), rtol=1e-5)
    with pytest.raises(ValueError, match="Image 1 contains NaN"):
        metric([a[0], a[0]], [a[0], a[0] * np.nan])


@pytest.mark.parametrize(
    ("dtype", "value"), [("u2", 65535), ("f4", 1e9), ("f4", -1e9), ("f8", 1e30)]
)
def test_an_outlier_moves_no_distant_patch(dtype, value):
    image = data.camera()[100:300, 150:350].astype(dtype)
    spoiled = image.copy()
    spoiled[30, 40] = value
    patches = spc.PatchChopper(method="contrast").transform([image, spoiled])
    before, after = (
        {tuple(at) for at in own.positions if np.abs(at - [30, 40]).max() > 30}
        for own in patches
    )
    assert len(before) > 300
    assert len(before ^ after) <= 4
    assert_array_equal(patches[1].positions[0], [26, 36])


def test_contrast_shows_no_seams_between_tiles():
    image = np.tile(data.camera()[::2], (3, 2)) / 1
    expected = sum(
        s**2 * abs(ndimage.laplace(ndimage.gaussian_filter(image, s))) for s in (1, 4)
    )
    assert_allclose(contrast_map(image, (1, 4)), expected, atol=1e-9)


@pytest.mark.parametrize("sampling", ["uniform", "contrast"])
@pytest.mark.parametrize("stride", [1, 8])
def test_an_outlier_does_not_take_over_the_atoms(sampling, stride):
    image = data.camera()[150:214, 200:264] / 1
    image[30, 40] = 1e12
    patches = spc.PatchChopper(stride=stride).transform([image])
    step = spc.RandomPatchDictionary(40, sampling=sampling, random_state=0)
    atoms = step.fit(patches).components_
    assert (atoms.max(axis=1) < 0.99).sum() > 34


@pytest.mark.parametrize(
    "later", ["passthrough", spc.OMPEncoder(np.eye(8)), spc.PerPatch(StandardScaler())]
)
def test_rows_of_another_fit_are_refused(later):
    codec = make_pipeline(spc.PatchChopper(), spc.PerPatch(PCA(8)), later)
    codes = codec.fit_transform(photographs()[:3])
    stored, copy = pickle.loads(pickle.dumps((codes, codec)))
    expected = codec.inverse_transform(codes)[1:]
    assert_same(copy.inverse_transform(stored[1:]), expected, 1e-3)
    with pytest.raises(ValueError, match="another fit"):
        codec.fit(photographs()[3:]).inverse_transform(codes)


def test_a_vectorizer_refuses_the_codes_of_another_fit():
    ours, theirs = (
        spc.make_codec(dictionary=sign * np.eye(64)).fit_transform(NOISE)
        for sign in (1, -1)
    )
    vectorizer = spc.PatchVectorizer().fit(ours)
    assert vectorizer.inverse_transform(vectorizer.transform(ours)).mark == ours.mark
    with pytest.raises(ValueError, match="another fit"):
        vectorizer.transform(theirs)


def test_too_many_patches_are_refused_before_memory_is_spent():
    images = np.broadcast_to(np.uint8(0), (300, 512, 512))
    tracemalloc.start()
    with pytest.raises(ValueError, match="Raise stride"):
        spc.PatchChopper(stride=1).transform(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
