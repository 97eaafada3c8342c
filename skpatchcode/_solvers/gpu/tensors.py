"""The user's CUDA tensors: how they are read, and what is given back."""

import warnings

import numpy as np
import torch
from scipy import sparse

from ..._core.values import MAX_MAGNITUDE, check_finite_rows, float_dtype
from ..codes import Codes

# PyTorch warns once that CSR is in beta, and once that it does not check indices.
with warnings.catch_warnings(action="ignore"):
    torch.sparse_csr_tensor([0, 1], [0], [1.0], (1, 1), device="cpu")


def shape_only(X: torch.Tensor) -> np.ndarray:
    """Return an array of this tensor's shape and dtype, for the usual checks."""
    if X.layout != torch.strided:
        raise TypeError("Expected dense rows; got a sparse tensor. Use X.to_dense().")
    return np.broadcast_to(to_host(X.new_zeros((), device="cpu")), X.shape)


def device_name(X: torch.Tensor) -> str:
    """Return the tensor's GPU, which is "cuda" also where Triton interprets."""
    return str(X.device) if X.is_cuda else "cuda"


def read_rows(X: torch.Tensor) -> torch.Tensor:
    """Return a matrix as finite, contiguous floats."""
    dtype = float_dtype(shape_only(X).dtype)
    rows = X.detach().to(getattr(torch, dtype.name)).contiguous()
    limit = MAX_MAGNITUDE[dtype]
    if not float(torch.stack(torch.aminmax(rows)).abs().max()) < limit:
        is_valid = (rows.double().abs() < limit).all(dim=1)
        row = int(is_valid.byte().argmin())
        check_finite_rows(to_host(rows[row : row + 1]), numbers=[row])
    return rows


def to_host(X: torch.Tensor) -> np.ndarray | sparse.csr_array:
    """Copy a tensor to a NumPy array or, if it is sparse, to a CSR array."""
    if X.layout == torch.strided:
        return (X.float() if X.dtype == torch.bfloat16 else X).numpy(force=True)
    X = X.detach().to_sparse_csr()
    parts = X.values(), X.col_indices(), X.crow_indices()
    return sparse.csr_array(tuple(map(to_host, parts)), shape=tuple(X.shape))


def to_device(array: np.ndarray | torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Return an array as a tensor on the device of another."""
    return torch.as_tensor(array, device=like.device)


def wrap_codes(
    codes: Codes, n_columns: int, like: torch.Tensor, dense: bool
) -> torch.Tensor:
    """Return ``Codes`` as a sparse CSR tensor, or as a dense one."""
    data, indices, indptr = (to_device(part, like) for part in codes)
    shape = len(indptr) - 1, n_columns
    if not dense:
        return torch.sparse_csr_tensor(
            indptr, indices, data, shape, device=like.device, check_invariants=False
        )
    out = data.new_zeros(shape)
    out[torch.repeat_interleave(indptr.diff(), output_size=len(data)), indices] = data
    return out
