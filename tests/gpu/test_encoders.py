import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skpatchcode import CGSparseCoder, OMPEncoder, PatchChopper, SoftThresholdEncoder
from tests.common import DTYPES, assert_same, dense, patch_problem

pytestmark = pytest.mark.usefixtures("torch")

ROWS, ATOMS = patch_problem(5, 70)


@pytest.fixture(params=["omp", "threshold"])
def encoder(request):
    if request.param == "omp":
        return OMPEncoder(ATOMS, n_nonzero_coefs=2, device="cuda")
    return SoftThresholdEncoder(ATOMS, alpha=0.02, split_sign=True, device="cuda")


def on_cpu(encoder):
    return clone(encoder).set_params(device="cpu")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("split_sign", [False, True])
@pytest.mark.parametrize(("n_features", "n_atoms"), [(1, 1), (27, 130), (75, 300)])
def test_threshold_matches_its_formula(dtype, split_sign, n_features, n_atoms, many):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(n_atoms, n_features))
    rows = rng.normal(size=(11 * many, n_features)).astype(dtype)
    rows[3] = 0
    encoder = SoftThresholdEncoder(
        atoms, alpha=0.5, split_sign=split_sign, device="cuda"
    )
    codes = encoder.fit_transform(rows)
    responses = rows @ atoms.T / np.linalg.norm(atoms, axis=1)
    responses = np.hstack([responses, -responses][: 1 + split_sign])
    tolerance = 40 * np.finfo(dtype).eps
    assert_allclose(codes.toarray(), np.maximum(responses - 0.5, 0), atol=tolerance)
    assert codes.has_canonical_format
    assert codes.data.all()


def test_threshold_is_calibrated_as_on_the_cpu(tensor):
    encoder = SoftThresholdEncoder(ATOMS, target_ratio=0.1, device="cuda")
    expected = on_cpu(encoder).fit(ROWS).alpha_
    assert encoder.fit(tensor(ROWS)).alpha_ == pytest.approx(expected)


@pytest.mark.parametrize("sparse_output", [True, False])
def test_arrays_give_the_same_types_as_on_the_cpu(encoder, sparse_output):
    encoder.set_params(sparse_output=sparse_output)
    for rows in (np.asfortranarray(ROWS), (ROWS * 99 + 99).astype(np.uint8)):
        codes, expected = (
            encoder.fit_transform(rows),
            on_cpu(encoder).fit_transform(rows),
        )
        assert (type(codes), codes.dtype) == (type(expected), expected.dtype)
        assert_same(codes, expected, 1e-3)


def test_patches_give_patches_even_if_there_are_none(encoder):
    image = ROWS[:2].reshape(8, 16)
    for patches in (
        PatchChopper().transform([image]),
        PatchChopper(method="contrast").transform([np.ones((16, 16))]),
    ):
        expected = on_cpu(encoder).fit(ROWS).transform(patches)
        assert_same(encoder.fit(ROWS).transform(patches), expected, 1e-12)


@pytest.mark.parametrize("sparse_output", [True, False])
def test_tensors_stay_on_their_device(encoder, sparse_output, torch, tensor):
    encoder = on_cpu(encoder).set_params(sparse_output=sparse_output)
    expected, rows = encoder.fit_transform(ROWS), tensor(ROWS.T).T.requires_grad_()
    codes = encoder.fit_transform(rows)
    assert codes.layout == (torch.sparse_csr if sparse_output else torch.strided)
    assert_allclose(codes.to_dense().cpu(), dense(expected), atol=1e-12)
    rebuilt = encoder.inverse_transform(codes)
    assert_allclose(rebuilt.cpu(), encoder.inverse_transform(expected), atol=1e-8)
    assert codes.device == rebuilt.device == rows.device


def test_an_encoder_without_a_gpu_kernel_takes_tensors_too(tensor):
    codes = CGSparseCoder(np.eye(3), l1_penalty=2).fit_transform(
        tensor([[3, -1, 0.25]])
    )
    assert codes.device == tensor(0).device
    assert_allclose(codes.to_dense().cpu(), [[2, 0, 0]])


def test_atoms_are_drawn_from_a_tensor(tensor):
    expected = OMPEncoder(random_state=0).fit(ROWS).components_
    assert_array_equal(
        OMPEncoder(random_state=0).fit(tensor(ROWS)).components_, expected
    )


@pytest.mark.parametrize(
    ("given", "kept"),
    [("bfloat16", "float32"), ("uint8", "float32"), ("int64", "float64")],
)
def test_tensor_dtypes(given, kept, torch, tensor):
    rows = tensor([[3, 2, 1]]).to(getattr(torch, given))
    codes = OMPEncoder(np.eye(3), sparse_output=False).fit_transform(rows)
    assert (codes.dtype, codes.tolist()) == (getattr(torch, kept), [[3, 0, 0]])


def test_precision_ignores_the_settings_of_pytorch(encoder, torch, tensor):
    rows = tensor(ROWS).float()
    expected = encoder.set_params(sparse_output=False).fit_transform(rows)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(rows.device.type):
            assert torch.equal(encoder.transform(rows), expected)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_default_device_of_pytorch_changes_nothing(encoder, torch, tensor):
    expected, rows = encoder.fit_transform(ROWS), tensor(ROWS)
    # Without a GPU, "meta" shows up any tensor that is made on the default device.
    with torch.device("cuda" if rows.is_cuda else "meta"):
        from_array, from_tensor = map(clone(encoder).fit_transform, (ROWS, rows))
        rebuilt = encoder.inverse_transform(from_tensor)
    assert_same(from_array, expected)
    assert_same(from_tensor.to_dense().cpu().numpy(), expected)
    assert_allclose(rebuilt.cpu(), encoder.inverse_transform(expected))


@pytest.mark.parametrize("option", [{"positive": True}, {"missing": "ignore"}])
def test_options_without_a_gpu_kernel_are_refused(option, tensor):
    with pytest.raises(ValueError, match="CPU only"):
        OMPEncoder(ATOMS, device="cuda", **option).fit(ROWS)
    with pytest.raises(ValueError, match="CPU only"):
        OMPEncoder(ATOMS, **option).fit(ROWS).transform(tensor(ROWS))


def test_bad_tensors_are_refused(encoder, tensor):
    encoder.fit(ROWS)
    for value, message in [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "beyond")]:
        rows = tensor(ROWS)
        rows[3, 5] = value
        for method in (encoder.transform, clone(encoder).fit):
            with pytest.raises(ValueError, match=f"{message}.*row 3"):
                method(rows)
    for bad, message in [
        (ROWS[:, :9], "9 features"),
        (ROWS[0], "2D array"),
        (ROWS[:0], "0 sample"),
        (ROWS[None], "PatchChopper"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoder.transform(tensor(bad))
    with pytest.raises(TypeError, match="to_dense"):
        encoder.transform(tensor(ROWS).to_sparse())


def test_little_free_memory_changes_nothing(encoder, tensor, monkeypatch):
    expected = encoder.fit_transform(ROWS)
    monkeypatch.setattr(
        "skpatchcode._solvers.gpu.memory.spare_bytes", lambda device: 3000
    )
    assert_same(encoder.transform(ROWS), expected)
    assert_same(encoder.transform(tensor(ROWS)).to_dense().cpu().numpy(), expected)


def test_concurrent_calls(encoder):
    expected = encoder.fit_transform(ROWS)
    with ThreadPoolExecutor(3) as pool:
        for codes in pool.map(encoder.transform, [ROWS] * 3):
            assert_same(codes, expected)


def test_a_pickle_needs_neither_a_gpu_nor_pytorch(tensor):
    encoder = OMPEncoder(tensor(np.eye(3)), device="cuda")
    encoder.fit_transform(tensor([[3.0, 2, 1]]))
    pickled = pickle.dumps(encoder)
    assert b"torch" not in pickled
    codes = pickle.loads(pickled).set_params(device="cpu").transform([[3, 2, 1]])
    assert_array_equal(codes.toarray(), [[3, 0, 0]])


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(RuntimeError, match=r"'cuda:99' was not found.*device='cpu'"):
        OMPEncoder(device="cuda:99").fit(ROWS)
