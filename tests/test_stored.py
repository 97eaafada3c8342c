"""The pickles and files of codes that commit c0ebcfe wrote give the same output."""

from pathlib import Path

import joblib
import numpy as np
import pytest
from skimage import data
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline, make_union

import skpatchcode
from skpatchcode import interest
from skpatchcode.io import load_codes, load_old_pickle
from tests.common import assert_same

# The dumps hold pipelines, which scikit-learn warns of in any other version.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)
FOLDER = Path(__file__).parent / "io" / "data" / "c0ebcfe"
NAMES = [
    *("chopper", "contrast chopper", "laplacian", "rows", "quantizer", "vectorizer"),
    *("per patch", "dct", "random", "ksvd", "l1", "omp", "cg", "threshold"),
    *("patches, ksvd, omp", "patches, dct, omp", "patches, square dct, omp"),
    *("patches, l1, cg", "patches, random, threshold", "patches, frozen, omp"),
    *("patches, ksvd, vectorizer", "patches, pca", "patches, points"),
    *("quantized codec", "matrix, square dct, omp", "matrix, ksvd, omp"),
    *("matrix, l1, cg", "matrix, ksvd, classifier"),
    *("pooled", "pooled colour", "pooled omp", "stacked", "stacked colour"),
    *("denoiser, given noise", "denoiser, estimated noise", "denoiser, photons"),
    *("inpainter", "detector", "RBF", "PCA", "SVR", "MLP", "Evidence", "HMC"),
    "Scanline",
]
NEED_UPGRADE = [
    *("patches, ksvd, vectorizer", "matrix, square dct, omp"),
    *("matrix, ksvd, omp", "matrix, l1, cg"),
]
with np.load(FOLDER / "decoded.npz") as file:
    DECODED = dict(file)


@pytest.fixture(scope="module")
def stored():
    path = FOLDER / "estimators.joblib"
    upgraded = load_old_pickle(path)
    return joblib.load(path) | {name: upgraded[name] for name in NEED_UPGRADE}


@pytest.mark.parametrize("name", NEED_UPGRADE)
def test_a_pipeline_that_needs_the_upgrade_gives_an_error_without_it(name):
    pipeline, X, codes, _ = joblib.load(FOLDER / "estimators.joblib")[name]
    with pytest.raises(ValueError, match="load_old_pickle"):
        pipeline.transform(X)
    if name.startswith("matrix"):
        with pytest.raises(ValueError, match="load_old_pickle"):
            pipeline.inverse_transform(codes)


def test_the_upgrade_leaves_other_pipelines_as_they_are(stored):
    for name, (estimator, *_) in load_old_pickle(FOLDER / "estimators.joblib").items():
        assert repr(estimator) == repr(stored[name][0])


def test_stored_results_of_a_dictionary_step_become_plain_codes():
    results = load_old_pickle(FOLDER / "lazy_codes.joblib")
    assert len(results) == 7
    for *_, result, expected in results.values():
        assert type(result) is type(expected)
        assert_same(result, expected, 1e-7)


def test_every_public_estimator_has_a_pickle(stored):
    public = [getattr(p, name) for p in (skpatchcode, interest) for name in p.__all__]
    kinds = {k for k in public if isinstance(k, type) and issubclass(k, BaseEstimator)}
    assert kinds - {type(case[0]) for case in stored.values()} == set()
    assert sorted(stored) == sorted(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_pickled_estimator_gives_the_same_output(stored, name):
    estimator, X, output, rebuilt = stored[name]
    # Some compute in float32, and the networks' training amplifies rounding.
    words = "colour", "stacked", "denoiser", "inpainter", "MLP", "Evidence", "HMC"
    is_bytes = getattr(X, "dtype", None) == np.uint8
    tolerance = 1e-3 if is_bytes or any(word in name for word in words) else 1e-7
    method = "decision_function" if is_classifier(estimator) else "transform"
    result = getattr(estimator, method)(X)
    if name in ("denoiser, estimated noise", "denoiser, photons"):
        # Each image's noise is estimated in transform, so by today's method.
        assert np.std(result - output) < 0.1 * np.std(X - output)
    else:
        assert_same(result, output, tolerance)
    if rebuilt is not None:
        assert_same(estimator.inverse_transform(output), rebuilt, tolerance)
    assert repr(clone(estimator)) == repr(estimator)


@pytest.mark.parametrize("name", ["cg", "threshold", "l1", "patches, l1, cg"])
def test_a_pickled_level_still_refuses_another_scale(stored, name):
    estimator, X = stored[name][:2]
    with pytest.raises(ValueError, match="fitted"):
        estimator.transform(X / 255)


def test_a_pickled_noise_model_keeps_its_gain(stored):
    model = stored["denoiser, photons"][0].noise_model_
    np.testing.assert_allclose(model.variance([[50], [150]]), [[50], [150]], rtol=0.2)


@pytest.mark.parametrize("name", DECODED)
def test_a_file_of_codes_decodes_to_the_same_values(name):
    atoms = np.load(FOLDER / "omitted_atoms.npy") if name == "omitted" else None
    codes, pipeline = load_codes(FOLDER / f"{name}.spc", dictionary=atoms)
    decoded = pipeline.inverse_transform(codes)
    np.testing.assert_allclose(decoded, DECODED[name], atol=1e-3)


def test_nested_pipelines_are_upgraded(tmp_path):
    pair, X, codes, _ = joblib.load(FOLDER / "estimators.joblib")["matrix, ksvd, omp"]
    nested = [
        make_pipeline(pair[:1], "passthrough", pair[1:]),
        make_pipeline(make_union(pair)),
        make_pipeline(FrozenEstimator(pair)),
    ]
    joblib.dump(nested, tmp_path / "old")
    for pipeline in load_old_pickle(tmp_path / "old"):
        assert_same(pipeline.transform(X), codes, 1e-7)


def test_a_file_without_an_encoder_still_encodes():
    codes, pipeline = load_codes(FOLDER / "no_encoder.spc")
    again = pipeline.transform(data.camera()[100:148, 200:224].reshape(2, 24, 24) / 1.0)
    assert_same(again, codes, 1e-7)
