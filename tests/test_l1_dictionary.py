import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import sparse_encode
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import check_estimator

from skpatchcode import CGSparseCoder, L1Dictionary, PatchChopper
from skpatchcode.io import load_codes, save_codes
from tests.common import DTYPES, assert_same, photographs


def planted(n_rows, positive=False):
    """Return noisy sums of about 3 atoms out of 20, and the atoms."""
    rng = np.random.default_rng(0)
    atoms, codes = rng.normal(size=(20, 30)), rng.normal(size=(n_rows, 20))
    if positive:
        atoms, codes = np.maximum(atoms, 0), np.abs(codes)
    atoms = normalize(atoms)
    return rng.normal(codes * (rng.random(codes.shape) < 0.15) @ atoms, 0.01), atoms


def count_recovered(atoms, learner):
    return (np.abs(atoms @ learner.components_.T).max(axis=1) > 0.99).sum()


def test_a_step_is_the_dictionary_update_of_mairal_et_al():
    rows, atoms = (
        planted(200)[0],
        normalize(np.random.default_rng(1).normal(size=(20, 30))),
    )
    learner = L1Dictionary(20, l1_penalty=0.1, init=atoms, max_iter=1).fit(rows)
    codes = sparse_encode(rows, atoms, algorithm="lasso_lars", alpha=0.05)
    A, B = codes.T @ codes, codes.T @ rows
    for j in range(len(atoms)):
        atoms[j] = normalize([atoms[j] + (B[j] - A[j] @ atoms) / A[j, j]])
    assert_allclose(learner.components_, atoms, atol=1e-4)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("share", [0, 0.3])
def test_recovers_planted_atoms(positive, share):
    rows, atoms = planted(3000, positive)
    rows[np.random.default_rng(1).random(rows.shape) < share] = np.nan
    signs = {"positive_code": positive, "positive_dict": positive}
    learner = L1Dictionary(
        20, l1_penalty=0.2, missing="ignore", random_state=0, **signs
    )
    codes = learner.fit_transform(rows)
    assert count_recovered(atoms, learner) >= 18
    assert learner.n_iter_ < learner.max_iter
    assert (codes.min() >= 0) == (learner.components_.min() >= 0) == positive
    coder = CGSparseCoder(
        learner.components_, l1_penalty=0.2, positive=positive, missing="ignore"
    )
    assert_array_equal(codes, coder.fit_transform(rows).toarray())


def test_partial_fit_keeps_its_penalty_and_learns():
    rows, atoms = planted(20_000)
    learner = L1Dictionary(20, random_state=0).partial_fit(rows[:100])
    penalty = learner.l1_penalty_
    for batch in np.split(rows, 200):
        learner.partial_fit(batch)
    assert learner.l1_penalty_ == penalty
    assert count_recovered(atoms, learner) >= 18


def test_positive_atoms_from_negative_and_scarce_rows():
    learner = L1Dictionary(8, positive_dict=True, random_state=0).fit(-np.eye(3))
    assert learner.components_.min() >= 0
    assert_allclose(np.linalg.norm(learner.components_, axis=1), 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_default_penalty_follows_the_units(dtype):
    rows, learner = (
        planted(500)[0].astype(dtype),
        L1Dictionary(20, max_iter=2, random_state=0),
    )
    scaled = clone(learner).fit(rows * 2**40)
    assert scaled.components_.dtype == dtype
    assert_allclose(scaled.components_, learner.fit(rows).components_, atol=1e-3)
    assert scaled.l1_penalty_ == pytest.approx(learner.l1_penalty_ * 2**40)


def test_another_scale_is_refused():
    model = make_pipeline(PatchChopper(4), L1Dictionary(8, max_iter=1)).fit(
        photographs()
    )
    with pytest.raises(ValueError, match="fitted on magnitudes from 0 to 255,"):
        model.transform([image / 255 for image in photographs()])


def test_it_is_stored_with_codes_and_learns_on(tmp_path):
    learner = L1Dictionary(20, max_iter=2, random_state=0)
    codec = make_pipeline(PatchChopper(4), learner, CGSparseCoder())
    save_codes(tmp_path / "a.spc", codec.fit_transform(photographs()), codec)
    loaded = load_codes(tmp_path / "a.spc")[1]
    assert_same(loaded.transform(photographs()), codec.transform(photographs()))
    patches = codec[0].transform(photographs())
    assert_array_equal(
        *(each[1].partial_fit(patches).components_ for each in (loaded, codec))
    )


@pytest.mark.parametrize("name", ["l1_penalty", "positive_code", "positive_dict"])
def test_bad_parameters(name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        L1Dictionary(**{name: -1}).fit(np.eye(3))


@pytest.mark.parametrize("missing", ["raise", "ignore"])
def test_scikit_learn_checks(missing):
    check_estimator(L1Dictionary(4, max_iter=2, missing=missing), on_skip=None)
