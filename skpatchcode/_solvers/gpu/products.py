"""Inner products of rows with atoms and with themselves.

``torch.mm`` would follow the process's TF32 and autocast settings, and round a row
differently from one batch size to the next.
"""

import numpy as np
import torch
import triton
import triton.language as tl

from .launch import launch

# A program computes a tile of 64 rows by 64 atoms, reading 32 features at a time.
_ROWS, _ATOMS, _FEATURES = 64, 64, 32


def upload_columns(matrix: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy a matrix to the device, padded with zeros to whole tiles of columns."""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % _ATOMS)))
    return torch.from_numpy(padded).contiguous().to(device)


def correlate(rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Return ``rows @ columns`` at the full precision of their dtype."""
    n_features, width = columns.shape
    out = rows.new_empty((len(rows), width))
    n_tiles = triton.cdiv(len(rows), _ROWS) * (width // _ATOMS)
    sizes = len(rows), n_features, width, _ROWS, _ATOMS, _FEATURES
    launch(_correlate, n_tiles, rows, columns, out, *sizes, num_stages=2)
    return out


def row_energies(rows: torch.Tensor) -> torch.Tensor:
    """Return the squared norm of each row, in float64."""
    out = rows.new_empty(len(rows), dtype=torch.float64)
    launch(_row_energies, triton.cdiv(len(rows), 32), rows, out, *rows.shape, 32, 32)
    return out


@triton.jit(do_not_specialize=["n_rows"])
def _correlate(
    rows: tl.tensor,
    columns: tl.tensor,
    out: tl.tensor,
    n_rows: int,
    n_features: int,
    width: int,
    ROWS: tl.constexpr,
    ATOMS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    tile, across = tl.program_id(0), width // ATOMS
    i = (tile // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    atoms = tile % across * ATOMS + tl.arange(0, ATOMS)[None, :]
    total = tl.zeros((ROWS, ATOMS), out.dtype.element_ty)
    for start in range(0, n_features, FEATURES):
        f = start + tl.arange(0, FEATURES)
        inside = f < n_features
        left = tl.load(rows + i * n_features + f, (i < n_rows) & inside[None, :], 0)
        right = tl.load(
            columns + f[:, None].to(tl.int64) * width + atoms, inside[:, None], 0
        )
        total = tl.dot(left, right, total, "ieee", out_dtype=total.dtype)
    tl.store(out + i * width + atoms, total, i < n_rows)


@triton.jit(do_not_specialize=["n_rows"])
def _row_energies(
    rows: tl.tensor,
    out: tl.tensor,
    n_rows: int,
    n_features: int,
    ROWS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    squares = tl.zeros((ROWS, FEATURES), tl.float64)
    for start in range(0, n_features, FEATURES):
        f = start + tl.arange(0, FEATURES)[None, :]
        inside = (i[:, None] < n_rows) & (f < n_features)
        values = tl.load(rows + i[:, None] * n_features + f, inside, 0).to(tl.float64)
        squares += values * values
    tl.store(out + i, tl.sum(squares, 1), i < n_rows)
