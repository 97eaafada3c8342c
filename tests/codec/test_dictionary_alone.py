"""A dictionary step gives codes to all but an encoder, which takes its atoms."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from skpatchcode import (
    CGSparseCoder,
    DCTDictionary,
    KSVDDictionary,
    OMPEncoder,
    PatchChopper,
    Patches,
    PatchVectorizer,
    RandomPatchDictionary,
    SoftThresholdEncoder,
    SparseDenoiser,
)
from skpatchcode._steps.dictionaries.base import Dictionary
from skpatchcode.metrics import compression_ratio, snr_scorer
from tests.common import assert_same, photographs

X, Y = (part[:400] for part in load_digits(return_X_y=True))
FRAME = pd.DataFrame(X, np.arange(400)[::-1], [f"pixel{i}" for i in range(64)])


@pytest.fixture(
    params=[
        KSVDDictionary(20, max_iter=2, random_state=0),
        RandomPatchDictionary(20, random_state=0),
        DCTDictionary(64),  # As many atoms as features: widths cannot tell codes.
    ],
    ids=lambda step: type(step).__name__,
)
def step(request):
    return clone(request.param)


def omp(step):
    return OMPEncoder(step.components_, selection="residual", sparse_output=False)


def test_a_classifier_gets_codes(step):
    model = make_pipeline(step, RidgeClassifier()).fit(X, Y)
    expected = RidgeClassifier().fit(omp(step).fit_transform(X), Y)
    assert_allclose(model[-1].coef_, expected.coef_)
    assert model.score(X, Y) > 0.8


def test_the_result_works_as_an_array(step):
    codes, expected = step.fit_transform(X), omp(step).fit_transform(X)
    assert (codes.shape, codes.dtype, len(codes)) == (expected.shape, float, 400)
    assert_array_equal(codes[3:9], expected[3:9])
    assert_array_equal(codes[:, 2], expected[:, 2])
    assert_array_equal(codes[codes > 0], expected[expected > 0])
    assert_array_equal(codes @ step.components_, expected @ step.components_)
    assert_array_equal(pd.DataFrame(codes), expected)
    codes *= 2
    assert_array_equal(codes, 2 * expected)
    assert_array_equal(pickle.loads(pickle.dumps(step.transform(X))), expected)


@pytest.mark.parametrize("last", ["passthrough", StandardScaler(), "encoder"])
def test_inverse_transform(step, last):
    last = OMPEncoder(selection="residual") if last == "encoder" else last
    model = make_pipeline(step, last).fit(X)
    rebuilt = model.inverse_transform(model.transform(X))
    assert type(rebuilt) is np.ndarray
    assert_allclose(rebuilt, omp(step).fit_transform(X) @ step.components_, atol=1e-9)


def test_pandas_output(step):
    codes = step.set_output(transform="pandas").fit_transform(FRAME)
    names = [f"{type(step).__name__.lower()}{i}" for i in range(step.n_components)]
    assert isinstance(codes, pd.DataFrame)
    assert list(codes) == list(step.get_feature_names_out()) == names
    for other in (make_pipeline(step, StandardScaler()), make_union(step)):
        frame = other.set_output(transform="pandas").fit_transform(FRAME)
        assert frame.index.equals(FRAME.index)
        assert list(frame) == list(other.get_feature_names_out())
        assert frame.shape == codes.shape


def test_patches_give_coded_patches(step):
    images = np.array([image[:32, :32] for image in photographs()])
    alone = make_pipeline(PatchChopper(), step).fit(images)
    codec = make_pipeline(PatchChopper(), omp(step).set_params(sparse_output=True))
    codes = alone.transform(images)
    assert isinstance(codes, Patches)
    assert_same(codes, codec.fit_transform(images))
    assert compression_ratio(codes) == codes.data.nnz / images.size
    assert snr_scorer(alone, images) == snr_scorer(codec, images)
    assert_same(
        *(
            make_pipeline(c, PatchVectorizer()).fit_transform(images)
            for c in (alone, codec)
        )
    )


def test_dask_gives_lazy_codes(step):
    da = pytest.importorskip("dask.array")
    codes = step.fit_transform(da.from_array(X, 150))
    assert isinstance(codes, da.Array)
    assert_array_equal(codes.compute(), omp(step).fit_transform(X))
    assert_allclose(
        step.inverse_transform(codes).compute(),
        codes.compute() @ step.components_,
        atol=1e-9,
    )


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_before_an_encoder_nothing_is_coded(step, output, monkeypatch, tmp_path):
    monkeypatch.delattr(Dictionary, "_encode")
    encoder = SoftThresholdEncoder(alpha=1, sparse_output=False)
    model = make_pipeline(step, encoder, "passthrough", memory=str(tmp_path))
    with config_context(transform_output=output):
        for _ in range(2):
            codes = model.fit_transform(FRAME)
    expected = clone(encoder).set_params(dictionary=model[0].components_)
    assert_array_equal(codes, expected.fit_transform(X))
    assert len(model[:2].get_feature_names_out()) == step.n_components


def test_codes_are_those_of_the_moment_of_the_call(step):
    rows = X.copy()
    expected = np.asarray(step.fit_transform(rows))
    first, second = step.transform(rows), step.transform(rows)
    step.set_params(n_components=5).fit(X)
    assert_array_equal(first, expected)
    rows[0] = 0
    with pytest.raises(ValueError, match="overwritten"):
        np.asarray(second)


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (OMPEncoder(DCTDictionary(2**21)), X),
        (CGSparseCoder(DCTDictionary(2**17)), X),
        (OMPEncoder(MiniBatchKMeans(2**15)), X),
        (KSVDDictionary(init=DCTDictionary(2**17)), X),
        (make_pipeline(DCTDictionary(2**21), OMPEncoder()), X),
        (SparseDenoiser(DCTDictionary(2**17), sigma=1), [X]),
    ],
)
def test_too_many_atoms_are_refused_before_they_are_made(estimator, data):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"at most 16,384|Lower n_components"):
            estimator.fit(data)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()
