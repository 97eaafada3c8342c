"""What holds for all the encoders."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skpatchcode import (
    CGSparseCoder,
    OMPEncoder,
    PatchChopper,
    RandomPatchDictionary,
    SoftThresholdEncoder,
)
from skpatchcode.metrics import compression_ratio
from tests.common import (
    ImageStepChecks,
    assert_same,
    assert_unchanged,
    patch_problem,
    photographs,
    snapshot,
)

ENCODERS = [OMPEncoder, CGSparseCoder, SoftThresholdEncoder]
every_encoder = pytest.mark.parametrize("Encoder", ENCODERS)


@pytest.mark.filterwarnings("ignore:Only .* usable patches")
@parametrize_with_checks([kind() for kind in [*ENCODERS, RandomPatchDictionary]])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


class TestOnPatches(ImageStepChecks):
    @pytest.fixture(params=[*ENCODERS, "budget"])
    def step(self, request):
        if request.param == "budget":
            return OMPEncoder(compression_ratio=0.05, random_state=0)
        return request.param(random_state=0)

    def prepare(self, images):
        return PatchChopper().transform(images)


@every_encoder
def test_default_sparsity_is_a_tenth(Encoder):
    rows, atoms = patch_problem()
    assert Encoder(atoms).fit_transform(rows).nnz / len(rows) == pytest.approx(
        6, rel=0.02
    )
    assert Encoder(np.eye(3)).fit_transform([[3, 2, 1]]).nnz == 1


@pytest.mark.parametrize("Encoder", ENCODERS[1:])
@pytest.mark.parametrize("stride", [2, 8])
def test_target_ratio_is_met_on_the_training_data(Encoder, stride):
    patches = PatchChopper(stride=stride).transform(photographs())
    codes = Encoder(patch_problem()[1], target_ratio=0.07).fit_transform(patches)
    assert compression_ratio(codes) == pytest.approx(0.07, rel=0.02)


@pytest.mark.parametrize("Encoder", ENCODERS[1:])
def test_unreachable_target_ratio_is_an_error(Encoder):
    rows, atoms = patch_problem(50, 4)
    with pytest.raises(ValueError, match="cannot be reached"):
        Encoder(atoms, target_ratio=0.5).fit(rows)


@every_encoder
def test_memory_order_threads_and_dense_output_change_nothing(Encoder):
    rows, atoms = patch_problem()
    encoder = Encoder(atoms).fit(rows)
    rows = np.tile(rows, (30, 1)).astype(np.float32)
    expected = encoder.set_params(n_jobs=1).transform(rows)
    assert (expected.dtype, expected.indices.dtype) == (np.float32, np.int32)
    assert expected.has_canonical_format
    assert_same(expected[-300:], expected[:300])
    encoder.set_params(n_jobs=3)
    for view in (np.asfortranarray(rows), np.repeat(rows, 2, axis=1)[:, ::2]):
        assert_same(encoder.transform(view), expected)
    codes = encoder.set_params(sparse_output=False).transform(rows)
    assert_array_equal(codes, expected.toarray(), strict=True)
    assert_same(encoder.inverse_transform(codes), encoder.inverse_transform(expected))


@pytest.mark.parametrize("Encoder", ENCODERS[:2])
def test_inverse_is_codes_times_components(Encoder):
    rows, atoms = patch_problem()
    encoder = Encoder(atoms * np.arange(len(atoms))[:, None])
    codes = encoder.fit_transform(rows)
    assert_allclose(
        encoder.inverse_transform(codes), codes @ encoder.components_, atol=1e-12
    )


def test_clone_keeps_the_dictionary():
    encoder = clone(OMPEncoder(np.eye(2))).set_params(dictionary=np.eye(2)[::-1])
    assert_array_equal(encoder.fit_transform([[3, 0]]).toarray(), [[0, 3]])


def test_pickles_hold_no_gram_matrix():
    rows, atoms = patch_problem()
    assert len(pickle.dumps(OMPEncoder(atoms).fit(rows))) < 2.1 * atoms.nbytes


def test_atoms_from_scikit_learn_estimators():
    rows, _ = patch_problem()
    assert OMPEncoder(KMeans(7), random_state=0).fit(rows).components_.shape == (7, 64)
    pca = PCA(5).fit(rows[:50])
    frozen = clone(OMPEncoder(FrozenEstimator(pca))).fit(rows)
    assert_array_equal(frozen.components_, pca.components_)
    for refit in (clone, lambda encoder: encoder.fit(rows)):
        with pytest.warns(UserWarning, match="fitted PCA.*FrozenEstimator"):
            refit(OMPEncoder(pca))


def test_atoms_from_the_step_before():
    patches, atoms = PatchChopper().transform(photographs()), patch_problem()[1]
    step = RandomPatchDictionary(20, random_state=0)
    encoder = make_pipeline(step, OMPEncoder()).fit(patches)[-1]
    assert_array_equal(encoder.components_, step.components_)
    handed = step.transform(patches)[1:3, ...]
    assert_same(encoder.transform(handed), encoder.transform(patches[1:3]))
    other = RandomPatchDictionary(20, random_state=1)
    with pytest.raises(ValueError, match="other atoms"):
        encoder.transform(other.fit_transform(patches))
    with pytest.raises(ValueError, match="two dictionaries"):
        make_pipeline(step, OMPEncoder(atoms)).fit(patches)


def test_pandas_output_applies_to_matrices_only():
    frame = pd.DataFrame(patch_problem()[0][:40, :4], range(5, 45), list("abcd"))
    steps = RandomPatchDictionary(3), OMPEncoder(sparse_output=False)
    joined = make_pipeline(OMPEncoder(steps[0], sparse_output=False))
    codes = joined.set_output(transform="pandas").fit_transform(frame)
    assert list(codes) == ["ompencoder0", "ompencoder1", "ompencoder2"]
    assert codes.index.equals(frame.index)
    with sklearn.config_context(transform_output="pandas"):
        assert (
            make_pipeline(PatchChopper(), *steps).fit_transform(photographs()).is_coded
        )


@pytest.mark.skipif(
    "sparse_interface" not in sklearn.get_config(), reason="no such setting"
)
def test_bare_output_follows_the_sparse_interface():
    for name, kind in [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]:
        with sklearn.config_context(sparse_interface=name):
            assert type(OMPEncoder().fit_transform(np.eye(3))) is kind


def test_verbose_shows_progress(capsys):
    OMPEncoder(verbose=True).fit_transform(np.eye(3))
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (OMPEncoder(np.eye(4)), r"shape \(4, 4\).*3 features"),
        (OMPEncoder(np.full((2, 3), np.nan)), "dictionary contains NaN"),
        (OMPEncoder(np.ones((20_000, 3))), "at most 16,384"),
        (OMPEncoder(n_nonzero_coefs=0), "n_nonzero_coefs"),
        (OMPEncoder(n_nonzero_coefs=2.5), "n_nonzero_coefs"),
        (OMPEncoder(max_residual=np.nan), "max_residual"),
        (OMPEncoder(max_relative_residual=2), "max_relative_residual"),
        (OMPEncoder(selection="best"), "'correlation', 'residual'"),
        (OMPEncoder(n_jobs=0), "n_jobs"),
        (CGSparseCoder(l1_penalty=1, target_ratio=0.1), "conflict"),
        (CGSparseCoder(dumping_factor=1), "dumping_factor"),
        (SoftThresholdEncoder(alpha=-1), "alpha"),
        (SoftThresholdEncoder(alpha=1, target_ratio=0.1), "conflict"),
    ],
)
def test_bad_parameters(encoder, message):
    with pytest.raises(ValueError, match=message):
        encoder.fit(np.eye(3))


@every_encoder
@pytest.mark.parametrize(
    ("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "beyond")]
)
def test_bad_values_name_their_row(Encoder, value, name):
    rows, atoms = patch_problem()
    bad = np.tile(rows, (40, 1))
    bad[11_000, 5] = value
    with pytest.raises(ValueError, match=f"{name}.*row 11000"):
        Encoder(atoms).fit(rows).transform(bad)


@every_encoder
def test_codes_that_do_not_fit_are_refused(Encoder):
    patches = PatchChopper().transform(photographs())
    encoder = Encoder(patch_problem()[1]).fit(patches)
    codes = encoder.transform(patches)
    with pytest.raises(ValueError, match="149 columns"):
        encoder.inverse_transform(replace(codes, data=codes.data[:, 1:]))
    with pytest.raises(ValueError, match="hold pixels"):
        encoder.inverse_transform(patches)
    with pytest.raises(ValueError, match="hold codes"):
        encoder.transform(codes)
    for field, value in [("indices", 10**6), ("indices", -1), ("indptr", 10**6)]:
        broken = codes.data.copy()
        getattr(broken, field)[3] = value
        with pytest.raises(ValueError, match="not a sound sparse matrix"):
            encoder.inverse_transform(replace(codes, data=broken))


@every_encoder
def test_one_outlier_spoils_neither_the_atoms_nor_the_calibration(Encoder):
    rows = np.random.default_rng(0).normal(size=(1000, 20))
    rows[0] *= 1e9
    assert len(Encoder(random_state=0).fit(rows).components_) == 256
    atoms = np.random.default_rng(1).normal(size=(50, 20))
    assert Encoder(atoms).fit_transform(rows).nnz == pytest.approx(2000, rel=0.02)


def test_a_ratio_inside_a_jump_is_an_error():
    bits = np.random.default_rng(0).integers(2, size=(100, 20))
    with pytest.raises(ValueError, match="cannot be reached"):
        SoftThresholdEncoder(np.eye(20), target_ratio=0.1).fit(bits)


@pytest.mark.parametrize(
    ("Encoder", "name"),
    [(CGSparseCoder, "l1_penalty"), (SoftThresholdEncoder, "alpha")],
)
def test_a_level_set_after_fit_takes_effect(Encoder, name):
    rows, atoms = patch_problem()
    expected = Encoder(atoms, **{name: 0.3}).fit_transform(rows)
    assert_same(
        Encoder(atoms).fit(rows).set_params(**{name: 0.3}).transform(rows), expected
    )


def test_stale_tables_are_never_used():
    rows, atoms = patch_problem()
    encoder = OMPEncoder(atoms, sparse_output=False).fit(rows)
    encoder.components_ = atoms[:10]
    assert_same(encoder.transform(rows), OMPEncoder(atoms[:10]).fit_transform(rows))
    with pytest.raises(ValueError, match="7 features"):
        encoder.fit(rows[:, :7])
    with pytest.raises(NotFittedError):
        encoder.transform(rows[:, :7])


def test_other_patch_shapes_and_masked_values_are_refused():
    encoder = OMPEncoder().fit(PatchChopper().transform(photographs()))
    with pytest.raises(ValueError, match=r"\(8, 8\); got \(4, 16\)"):
        encoder.transform(PatchChopper((4, 16)).transform(photographs()))
    masked = np.ma.masked_equal(np.eye(64), 1)
    for step, X in [(encoder, masked), (PatchChopper(), [masked])]:
        with pytest.raises(ValueError, match="masked"):
            step.transform(X)


def test_feature_names_pass_through_a_dictionary():
    model = make_pipeline(PatchChopper(), RandomPatchDictionary(2), OMPEncoder())
    model.fit(photographs())
    assert list(model.get_feature_names_out()) == ["ompencoder0", "ompencoder1"]


def test_the_mutation_check_sees_private_state():
    rows, atoms = patch_problem()
    encoder = OMPEncoder(atoms).fit(rows)
    before = snapshot(encoder)
    encoder.transform(rows.astype(np.float32))
    assert_unchanged(encoder, before)
    encoder._atoms[rows.dtype].inverse_norms.base[0] += 1
    with pytest.raises(AssertionError):
        assert_unchanged(encoder, before)


@every_encoder
def test_atoms_are_assigned_and_never_edited(Encoder):
    rows, atoms = patch_problem()
    expected = Encoder(atoms[50:100]).fit(rows)
    fitted = pickle.loads(pickle.dumps(expected))
    with pytest.raises(ValueError, match="read-only"):
        fitted.components_[:] = atoms[:50]
    fitted.components_ = given = atoms[50:100][::-1].copy()
    given[:] = 0
    rebuilt = [
        each.inverse_transform(each.transform(rows)) for each in (fitted, expected)
    ]
    assert_allclose(*rebuilt, atol=1e-6)


@every_encoder
def test_codes_of_another_fit_are_refused(Encoder):
    patches = PatchChopper(4).transform(photographs())
    fitted = Encoder(RandomPatchDictionary(20), random_state=0).fit(patches)
    codes = pickle.loads(pickle.dumps(fitted.transform(patches)))[[3, 1]]
    assert len(clone(fitted).fit(patches).inverse_transform(codes)) == 2
    with pytest.raises(ValueError, match="other atoms"):
        fitted.set_params(random_state=1).fit(patches).inverse_transform(codes)


def test_codes_of_another_threshold_or_decoder_are_refused():
    patches, atoms = PatchChopper().transform(photographs()), patch_problem()[1]
    threshold = SoftThresholdEncoder(atoms, alpha=20).fit(patches)
    with pytest.raises(ValueError, match=r"another fit.*this step's is .*alpha=20"):
        threshold.inverse_transform(CGSparseCoder(atoms).fit_transform(patches))
    codes = threshold.transform(patches)
    with pytest.raises(ValueError, match=r"alpha=20.*alpha=5"):
        threshold.set_params(alpha=5).inverse_transform(codes)
