"""Stored models: those of release 0.1 open, and today's name nothing private."""

import pickle
import re
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import skpatchcode
from skpatchcode import interest
from skpatchcode.io import load_old_pickle
from tests.common import assert_same

# The dumps hold pipelines, which scikit-learn warns of in any later version.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)
DUMP = Path(__file__).parent / "io" / "data" / "old_pickles.joblib"
NAMES = [
    *(
        "omp",
        "budget",
        "ksvd",
        "cg",
        "threshold",
        "vectors",
        "frozen",
        "rows",
        "search",
    ),
    *("pooled", "pooled omp", "pooled pca", "denoiser", "default denoiser", "detector"),
    *("RBF", "PCA", "SVR", "MLP", "Evidence", "HMC", "Scanline"),
]


@pytest.fixture(scope="module")
def old():
    return load_old_pickle(DUMP)


def private_names(value):
    """List the private modules of this package that a pickle of the value names."""
    return re.findall(rb"skpatchcode(?:\.\w+)*\._\w+", pickle.dumps(value))


def test_the_dump_is_covered_and_leaves_no_module_behind(old):
    assert sorted(old) == sorted(NAMES)
    assert "skpatchcode._patches" not in sys.modules


def test_an_old_default_denoiser_works_with_todays_method(old):
    denoiser, X, expected = old["default denoiser"][:3]
    assert denoiser.score(X, expected, data_range=255) > 40
    noisy = [X[0] + np.random.default_rng(0).normal(0, 25, X[0].shape)]
    assert denoiser.score(noisy, X[:1], data_range=255) > 25


@pytest.mark.parametrize("name", [name for name in NAMES if name != "default denoiser"])
def test_an_old_estimator_gives_its_old_output(old, name):
    estimator, X, expected = old[name][:3]
    # The denoiser computes in float32, and the networks' training amplifies rounding.
    coarse = "denoiser" in name or name in ("MLP", "Evidence", "HMC")
    assert_same(estimator.transform(X), expected, 1e-3 if coarse else 1e-7)
    assert repr(clone(estimator)) == repr(estimator)


@pytest.mark.parametrize("name", ["omp", "budget", "cg", "threshold"])
def test_old_codes_decode_and_can_be_selected(old, name):
    codec, _, codes, rebuilt = old[name]
    assert_same(codec.inverse_transform(codes), rebuilt, 1e-7)
    assert_same(codec.inverse_transform(codes[1:]), rebuilt[1:], 1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_dumped_again_it_needs_no_migration(old, name, tmp_path):
    estimator, X = old[name][:2]
    joblib.dump(estimator, tmp_path / "new")
    assert_same(joblib.load(tmp_path / "new").transform(X), estimator.transform(X))
    assert not private_names(old[name])


@pytest.mark.parametrize("package", [skpatchcode, interest])
def test_public_estimators_pickle_under_their_public_names(package):
    public = [getattr(package, name) for name in package.__all__]
    kinds = [k for k in public if isinstance(k, type) and issubclass(k, BaseEstimator)]
    assert kinds
    assert not private_names(kinds)
