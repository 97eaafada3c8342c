"""A dictionary step gives codes for a matrix, and hands atoms on in Patches."""

import pickle
import tracemalloc
from dataclasses import replace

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
    CodeQuantizer,
    DCTDictionary,
    KSVDDictionary,
    OMPEncoder,
    PatchChopper,
    PatchVectorizer,
    PerPatch,
    RandomPatchDictionary,
    SoftThresholdEncoder,
    SparseDenoiser,
)
from skpatchcode._steps.dictionaries.base import Dictionary
from skpatchcode.io import save_codes
from skpatchcode.metrics import (
    bits_per_pixel,
    code_rank,
    compression_ratio,
    evaluate_codec,
    snr_scorer,
    storage_ratio,
)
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


@pytest.mark.parametrize("last", ["passthrough", StandardScaler()])
def test_inverse_transform(step, last):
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


IMAGES = np.array([image[:32, :32] for image in photographs()])


def test_patches_take_the_atoms_to_an_encoder(step, monkeypatch):
    monkeypatch.delattr(Dictionary, "get_coder")  # The step codes nothing.
    patches = PatchChopper().transform(IMAGES)
    handed = step.fit_transform(patches)
    assert_array_equal(handed.atoms, step.components_)
    assert_same(replace(handed, atoms=None), patches)
    expected = OMPEncoder(step.components_).fit_transform(patches)
    assert_same(OMPEncoder().fit_transform(handed[1:]), expected[1:])


@pytest.mark.parametrize(
    "use",
    [
        lambda codec, _: PatchVectorizer().fit(codec.transform(IMAGES)),
        lambda codec, _: CodeQuantizer().transform(codec.transform(IMAGES)),
        lambda codec, _: PerPatch(StandardScaler()).fit(codec.transform(IMAGES)),
        lambda codec, _: codec[-1].transform(codec.transform(IMAGES)),
        lambda codec, _: compression_ratio(codec.transform(IMAGES)),
        lambda codec, _: storage_ratio(codec.transform(IMAGES)),
        lambda codec, _: bits_per_pixel(codec.transform(IMAGES)),
        lambda codec, _: code_rank(codec.transform(IMAGES)),
        lambda codec, _: codec.inverse_transform(codec.transform(IMAGES)),
        lambda codec, _: codec.transform(IMAGES).to_map(0),
        lambda codec, _: snr_scorer(codec, IMAGES),
        lambda codec, _: evaluate_codec(codec, IMAGES),
        lambda codec, path: save_codes(path / "a.spc", codec.transform(IMAGES), codec),
    ],
)
def test_what_needs_codes_asks_for_an_encoder(use, tmp_path):
    codec = make_pipeline(PatchChopper(), DCTDictionary()).fit(IMAGES)
    with pytest.raises(ValueError, match="Add an encoder"):
        use(codec, tmp_path)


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


@pytest.mark.parametrize(
    "form", ["default", "pandas", "dask", "cached", "cached pandas"]
)
def test_an_encoder_never_codes_the_codes(step, form, tmp_path):
    rows = pytest.importorskip("dask.array").from_array(X) if form == "dask" else FRAME
    encoder = SoftThresholdEncoder(alpha=1, sparse_output=False)
    memory = str(tmp_path) if "cached" in form else None
    model = make_pipeline(step, "passthrough", encoder, memory=memory)
    with config_context(transform_output="pandas" if "pandas" in form else "default"):
        for _ in range(2):  # The second time, any cache is warm.
            with pytest.raises(ValueError, match="dictionary="):
                model.fit(rows)


def test_decoding_does_not_depend_on_where_an_array_came_from():
    step = DCTDictionary(64).fit(X)
    encoder = OMPEncoder(DCTDictionary(64), n_nonzero_coefs=64).fit(X)
    rebuilt = encoder.inverse_transform(encoder.transform(X))
    assert type(rebuilt) is np.ndarray
    assert_allclose(rebuilt, X, atol=1e-8)
    codes = step.transform(X)
    assert_same(step.inverse_transform(np.array(codes)), step.inverse_transform(codes))
    # Fitted apart and then joined, the two steps would code and decode twice.
    joined = make_pipeline(step, OMPEncoder(random_state=0).fit(X))
    for method, given in [("transform", X), ("inverse_transform", np.eye(256))]:
        with pytest.raises(ValueError, match="dictionary="):
            getattr(joined, method)(given)


def test_inside_our_own_steps_a_dictionary_may_precede_an_encoder(step):
    patches = PatchChopper().transform(IMAGES)
    inner = PerPatch(make_pipeline(make_pipeline(step), "passthrough", OMPEncoder()))
    inner.fit(patches)
    plain = OMPEncoder(clone(step)).fit(patches)
    codes = inner.transform(patches), plain.transform(patches)
    assert_same(codes[0], codes[1])
    assert_same(inner.inverse_transform(codes[0]), plain.inverse_transform(codes[1]))


def test_codes_are_edited_like_any_array(step):
    rows, index = X.copy(), np.arange(50)
    expected = omp(step.fit(X)).fit_transform(X)
    codes = step.transform(rows)
    first, threes = codes[index], codes[Y == 3]
    rows *= -1
    np.random.default_rng(0).shuffle(index)
    codes -= 1
    assert_array_equal(codes, expected - 1)
    assert_array_equal(first, expected[:50])
    assert_array_equal(threes, expected[Y == 3])


def test_codes_are_edited_like_any_frame(step):
    frame = step.set_output(transform="pandas").fit_transform(FRAME)
    frame.columns = [f"own{i}" for i in range(frame.shape[1])]
    assert frame.to_csv().startswith(",own0,own1,")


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
