import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import orthogonal_mp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import check_estimator

from skpatchcode import (
    CGSparseCoder,
    DCTDictionary,
    KSVDDictionary,
    OMPEncoder,
    PatchChopper,
    PooledPatchFeatures,
    SoftThresholdEncoder,
)
from tests.common import DTYPES, assert_same, patch_problem, photographs


def planted(n_rows, seed=0):
    """Return noisy sums of 3 atoms out of 50, and the atoms: Aharon et al.'s test."""
    rng = np.random.default_rng(seed)
    atoms = normalize(rng.normal(size=(50, 20)))
    chosen = rng.random((n_rows, 50)).argsort(axis=1)[:, :3]
    rows = np.einsum("ik,ikf->if", rng.normal(size=(n_rows, 3)), atoms[chosen])
    return rows + rng.normal(0, 0.02, rows.shape), atoms


def count_recovered(atoms, learned):
    return (np.abs(atoms @ learned.T).max(axis=1) > 0.99).sum()


def error(rows, atoms):
    encoder = OMPEncoder(atoms, n_nonzero_coefs=4)
    return np.mean((encoder.inverse_transform(encoder.fit_transform(rows)) - rows) ** 2)


def test_an_iteration_is_approximate_ksvd():
    rows, start = planted(600)[0], planted(1, seed=1)[1]
    atoms, codes = start.copy(), orthogonal_mp(start.T, rows.T, n_nonzero_coefs=3).T
    for j in range(len(atoms)):
        users = codes[:, j] != 0
        lacking = (
            rows[users] - codes[users] @ atoms + np.outer(codes[users, j], atoms[j])
        )
        atoms[j] = normalize([codes[users, j] @ lacking])
        codes[users, j] = lacking @ atoms[j]

    ksvd = KSVDDictionary(
        50, n_nonzero_coefs=3, selection="correlation", max_iter=1, init=start
    ).fit(rows)
    assert_allclose(ksvd.components_, atoms, atol=1e-5)
    assert_allclose(ksvd.error_, [np.sqrt(np.mean((rows - codes @ atoms) ** 2))], 1e-5)


def test_one_non_zero_is_the_training_of_coates_and_ng():
    rows = planted(1000)[0]
    atoms = normalize(rows[:50] + rows[50:100])
    ksvd = KSVDDictionary(50, n_nonzero_coefs=1, max_iter=3, init=atoms).fit(rows)
    for _ in range(3):
        products = rows @ atoms.T
        is_best = np.abs(products) == np.abs(products).max(axis=1, keepdims=True)
        atoms = normalize((products * is_best).T @ rows)
    assert_allclose(ksvd.components_, atoms, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_recovers_a_planted_dictionary(seed):
    rows, atoms = planted(10_000, seed)
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, random_state=seed).fit(rows)
    assert count_recovered(atoms, ksvd.components_) >= 47
    assert ksvd.n_iter_ == len(ksvd.error_) < ksvd.max_iter
    assert ksvd.error_[-1] < ksvd.error_[0] / 2


def test_a_weak_atom_is_swapped_for_one_that_is_missing():
    rows, atoms = planted(3000)
    start = normalize(
        np.vstack([atoms[0] + atoms[1], atoms[2] + 0.3 * atoms[3], atoms[2:]])
    )
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, init=start, random_state=0)
    assert count_recovered(atoms, ksvd.fit(rows).components_) == 50


def test_each_pass_draws_a_bounded_sample_without_flat_rows():
    rows, atoms = planted(20_000)
    rows = np.vstack([np.zeros((200_000, 20)), rows])
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, max_samples=4000, random_state=0)
    assert ksvd.fit(rows).n_samples_seen_ == 4000 * ksvd.n_iter_
    assert count_recovered(atoms, ksvd.components_) >= 45
    default = KSVDDictionary(4, n_nonzero_coefs=1, max_iter=1).fit(rows + 1)
    assert default.n_samples_seen_ == 32_768


def test_missing_values_are_left_out():
    rows, atoms = planted(5000)
    rows[np.random.default_rng(0).random(rows.shape) < 0.2] = rows[0] = np.nan
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, random_state=0)
    with pytest.raises(ValueError, match="NaN"):
        ksvd.fit(rows)
    codes = ksvd.set_params(missing="ignore").fit_transform(rows)
    assert count_recovered(atoms, ksvd.components_) >= 44
    assert not codes[0].any()


def test_partial_fit_recovers_it_from_batches_smaller_than_the_dictionary():
    rows, atoms = planted(16_000)
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, random_state=0)
    for batch in np.split(rows, 400):
        ksvd.partial_fit(batch)
    assert count_recovered(atoms, ksvd.components_) >= 46
    assert ksvd.n_iter_ == 400


def test_partial_fit_continues_without_touching_earlier_results():
    rows, atoms = planted(10_000)
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, init=atoms).fit(rows)
    before, copy = ksvd.components_, pickle.loads(pickle.dumps(ksvd))
    ksvd.partial_fit(np.random.default_rng(1).normal(0, 0.4, (20, 20)))
    assert_array_equal(before, copy.components_)
    assert not np.array_equal(before, ksvd.components_)
    assert count_recovered(atoms, ksvd.components_) == 50


def test_partial_fit_resumes_from_the_public_attributes():
    rows, atoms = planted(2000)
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, init=atoms, max_iter=1).fit(rows)
    loaded = clone(ksvd).set_params(init=None)
    saved = "components_", "error_", "n_iter_", "n_features_in_"
    vars(loaded).update({name: getattr(ksvd, name) for name in saved})
    assert count_recovered(atoms, loaded.partial_fit(rows).components_) == 50
    assert loaded.n_iter_ == 2


def test_learning_beats_its_start_on_unseen_patches():
    rows, start = patch_problem(4000)
    ksvd = KSVDDictionary(150, n_nonzero_coefs=4, init=start, random_state=0)
    learned = ksvd.fit(rows[:3000]).components_
    assert error(rows[3000:], learned) < 0.85 * error(rows[3000:], start)


def test_unused_duplicate_and_zero_atoms_are_replaced():
    rows = np.repeat(np.eye(6)[:4], 10, axis=0) * np.linspace(1, 2, 40)[:, None]
    start = np.array([np.eye(6)[0], -3 * np.eye(6)[0], np.eye(6)[5], np.zeros(6)])
    ksvd = KSVDDictionary(4, n_nonzero_coefs=1, init=start, random_state=0).fit(rows)
    assert count_recovered(np.eye(6)[:4], ksvd.components_) == 4
    assert ksvd.error_[-1] < 1e-6


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("scale", [2.0**-80, 2.0**80])
def test_units_do_not_matter(dtype, scale):
    rows = planted(500)[0].astype(dtype)
    plain = KSVDDictionary(30, max_residual=0.5, max_iter=3, random_state=0)
    scaled = clone(plain).set_params(max_residual=0.5 * scale).fit(rows * scale)
    assert scaled.components_.dtype == dtype
    assert_allclose(scaled.components_, plain.fit(rows).components_, atol=1e-4)
    assert_allclose(scaled.error_ / scale, plain.error_, rtol=1e-4)


def test_threads_memory_order_and_pandas_output_change_nothing():
    rows = patch_problem(4000)[0]
    ksvd = KSVDDictionary(max_iter=1, batch_size=4000, n_jobs=1, random_state=0)
    other = clone(ksvd).set_params(n_nonzero_coefs=6, n_jobs=2)
    with config_context(transform_output="pandas"):
        other.fit(np.asfortranarray(rows))
    assert_array_equal(other.components_, ksvd.fit(rows).components_)


@pytest.mark.parametrize("extreme", [1e4, 1e90])
def test_one_outlier_takes_no_atom(extreme):
    rows, atoms = planted(5000)
    rows[7, 3] = extreme
    ksvd = KSVDDictionary(50, n_nonzero_coefs=3, init=atoms, random_state=0).fit(rows)
    assert count_recovered(atoms, ksvd.components_) == 50
    assert ksvd.error_[-1] < 0.05


def test_fewer_rows_than_atoms():
    rows = planted(5)[0]
    ksvd = KSVDDictionary(40, random_state=0).fit(rows)
    assert_allclose(np.linalg.norm(ksvd.components_, axis=1), np.ones(40))
    assert count_recovered(normalize(rows), ksvd.components_) == 5


def test_a_batch_without_patches_changes_nothing():
    chopper = PatchChopper(method="contrast")
    ksvd = KSVDDictionary(8, random_state=0).fit(chopper.transform(photographs()))
    before = ksvd.components_.copy()
    ksvd.partial_fit(chopper.transform([np.ones((16, 16))]))
    assert_array_equal(ksvd.components_, before)


def test_starts_from_the_dct_of_the_patches_shape():
    patches = PatchChopper((4, 6)).transform(photographs())
    start = DCTDictionary(48).fit(patches).components_
    fitted = [
        KSVDDictionary(48, init=init, max_iter=1, random_state=0).fit(patches)
        for init in (start, DCTDictionary(48))
    ]
    assert_array_equal(fitted[0].components_, fitted[1].components_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components must be"),
        ({"n_components": 10**6}, "at most 16,384"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs must be"),
        ({"max_residual": -3}, "max_residual must be .* got -3"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"tol": 1}, "tol must be"),
        ({"max_samples": 0}, "max_samples must be"),
        ({"missing": "skip"}, "missing must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"selection": "best"}, "selection must be"),
        ({"device": "gpu"}, "device must be"),
        ({"init": np.eye(20)}, "Set n_components=20"),
        ({"init": np.eye(3)}, "input has 20 features"),
        ({"init": "dct"}, "init must be"),
    ],
)
def test_bad_parameters(options, message):
    ksvd = KSVDDictionary(**options)
    with pytest.raises(ValueError, match=message):
        ksvd.fit(planted(30)[0])
    assert not hasattr(ksvd, "components_")


@pytest.mark.parametrize("missing", ["raise", "ignore"])
def test_scikit_learn_checks(missing):
    check_estimator(KSVDDictionary(6, max_iter=2, missing=missing), on_skip=None)


@pytest.mark.parametrize(
    "dictionary", [DCTDictionary(48), KSVDDictionary(48, max_iter=2, random_state=0)]
)
@pytest.mark.parametrize("encoder", [OMPEncoder, CGSparseCoder, SoftThresholdEncoder])
class TestAsStepAndAsParameter:
    def test_in_a_codec(self, dictionary, encoder):
        images = photographs()
        step = make_pipeline(PatchChopper(4), clone(dictionary), encoder())
        parameter = make_pipeline(PatchChopper(4), encoder(dictionary))
        codes = step.fit_transform(images)
        assert codes.data.nnz > 0
        assert_same(codes, parameter.fit_transform(images))
        patches = step[0].transform(images).data
        errors = step[-1].inverse_transform(codes).data - patches
        assert np.linalg.norm(errors) < 0.8 * np.linalg.norm(patches)

    def test_in_pooled_features(self, dictionary, encoder):
        features = [
            PooledPatchFeatures(
                inner, patch_size=4, stride=2, max_patches=500, random_state=0
            ).fit_transform(photographs())
            for inner in (make_pipeline(dictionary, encoder()), encoder(dictionary))
        ]
        assert features[0].shape == (6, 4 * 48)
        assert features[0].std(axis=0).mean() > 0
        assert_allclose(*features, rtol=1e-3, atol=1e-2)


def test_missing_values_count_neither_as_samples_nor_in_the_error():
    rows = patch_problem()[0]
    padded = np.vstack([rows, np.full((30_000, 64), np.nan)])
    ksvd = KSVDDictionary(16, max_iter=3, missing="ignore", random_state=0)
    expected = clone(ksvd).fit(rows).error_[-1]
    for max_samples in (len(rows), len(padded)):
        ksvd.set_params(max_samples=max_samples, batch_size=max_samples).fit(padded)
        assert ksvd.error_[-1] == pytest.approx(expected, rel=0.2)


def test_an_encoder_that_ignores_nan_has_its_learner_do_so():
    rows = patch_problem()[0].copy()
    rows[::3, ::5] = np.nan
    encoder = OMPEncoder(KSVDDictionary(8, max_iter=1), missing="ignore").fit(rows)
    assert np.isfinite(encoder.components_).all()
