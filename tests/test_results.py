"""What ``transform`` returns is a plain value, which nothing can change afterwards."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from skimage import data
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

import skpatchcode as spc
from skpatchcode import interest
from tests.common import assert_same

PLAIN = {np.ndarray, sparse.csr_array, sparse.csr_matrix, pd.DataFrame, pd.Series}
PLAIN |= {list, spc.Patches}
IMAGES, ROWS = ("stack", "list"), ("matrix", "frame", "patches")
SMALL = {"resolution": 8}
CASES = [
    (spc.RowsToImages(), ("matrix", "frame")),
    (spc.LaplacianPreprocessor(), IMAGES),
    (spc.PatchChopper(4), IMAGES),
    (spc.PatchChopper(16, remove_mean=False), IMAGES),
    (spc.PatchChopper(4, method="contrast"), IMAGES),
    (spc.PerPatch(FunctionTransformer()), ("patches", "coded patches")),
    (spc.DCTDictionary(16), ROWS),
    (spc.RandomPatchDictionary(8), ROWS),
    (spc.KSVDDictionary(8, max_iter=1), ROWS),
    (spc.L1Dictionary(8, max_iter=1), ROWS),
    (spc.OMPEncoder(), ROWS),
    (spc.CGSparseCoder(), ROWS),
    (spc.SoftThresholdEncoder(), ROWS),
    (spc.CodeQuantizer(), ("matrix", "frame", "codes", "coded patches")),
    (spc.PatchVectorizer(), ("patches", "coded patches")),
    (spc.PatchVectorizer(sparse_output=False), ("patches",)),
    (spc.PooledPatchFeatures(n_components=4), IMAGES),
    (spc.StackedPatchFeatures((4, 4)), IMAGES),
    (spc.SparseDenoiser(patch_size=4), IMAGES),
    (spc.SparseDenoiser(patch_size=4, sigma=0), IMAGES),
    (spc.SparseInpainter(patch_size=4), IMAGES),
    (spc.InterestPointDetector(), IMAGES),
    (interest.PCABackground(), IMAGES),
    (interest.RBFBackground(**SMALL), IMAGES),
    (interest.SVRBackground(**SMALL), IMAGES),
    (interest.MLPBackground(3, n_iter=5, **SMALL), IMAGES),
    (interest.EvidenceBackground(3, n_iter=5, **SMALL), IMAGES),
    (interest.HMCBackground(3, n_samples=3, **SMALL), IMAGES),
    (interest.ScanlineBackground(Ridge(), **SMALL), IMAGES),
]


def make_input(form, random):
    corners = random.integers(100, 300, (3, 2))
    stack = np.array([data.camera()[y : y + 16, x : x + 16] for y, x in corners], float)
    patches = spc.PatchChopper(4).transform(stack)
    codes = spc.OMPEncoder(spc.DCTDictionary(16)).fit_transform(patches)
    return {
        "stack": stack,
        "list": list(stack),
        "matrix": patches.data,
        "frame": pd.DataFrame(patches.data, copy=False),
        "patches": patches,
        "codes": codes.data,
        "coded patches": codes,
    }[form]


def overwrite(value, random):
    """Fill every array that an object holds with other numbers, in place."""
    if isinstance(value, pd.DataFrame):
        value.iloc[:] = random.normal(size=value.shape)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        if value.flags.owndata:
            value.flags.writeable = True
        if value.flags.writeable:
            value[...] = random.integers(1, 3, value.shape)
    elif isinstance(value, list | tuple):
        for part in value:
            overwrite(part, random)
    elif isinstance(value, BaseEstimator | spc.Patches) or sparse.issparse(value):
        overwrite(list(vars(value).values()), random)


def test_every_public_transformer_is_covered():
    public = [getattr(p, name) for p in (spc, interest) for name in p.__all__]
    kinds = {k for k in public if isinstance(k, type) and hasattr(k, "transform")}
    assert kinds == {type(step) for step, _ in CASES}


@pytest.mark.parametrize(
    ("step", "form"),
    [(step, form) for step, forms in CASES for form in forms],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
@pytest.mark.parametrize("seed", range(2))
def test_the_result_is_plain_and_fixed_at_the_call(step, form, seed):
    random, step = np.random.default_rng(seed), clone(step)
    X, params = make_input(form, random), step.get_params()
    if "random_state" in params:
        step.set_params(random_state=seed)
    if form == "frame":
        step.set_output(transform="pandas")
        step.set_params(**dict.fromkeys(params.keys() & {"sparse_output"}, False))
    result = step.fit(X).transform(X)  # It is not read until all else has changed.
    expected = deepcopy(step).transform(deepcopy(X))
    overwrite([X, step], random)
    assert type(result) in PLAIN
    if type(result) is pd.Series:
        result, expected = list(result), list(expected)
    if type(result) is list:
        assert {type(item) for item in result} == {np.ndarray}
    assert_same(result, expected)


def test_a_dask_result_keeps_the_atoms_of_the_call():
    da = pytest.importorskip("dask.array")
    X = make_input("matrix", random := np.random.default_rng(0))
    step = spc.KSVDDictionary(8, max_iter=1, random_state=0).fit(X)
    expected, lazy = step.transform(X), step.transform(da.from_array(X, 16))
    overwrite(step, random)
    assert_same(lazy.compute(), expected)
