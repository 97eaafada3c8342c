"""Sparse codes: how kernels write them, join them and multiply them out."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._kernels.jit import inline, kernel
from .._kernels.products import dot

# A growing array is at most this far ahead of its contents: 16 MiB of float64.
_MAX_SPARE_ENTRIES = 2**21


class Codes(NamedTuple):
    """The arrays of a CSR matrix, in SciPy's order."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def empty_codes(n_rows: int, row_capacity: int, dtype: DTypeLike) -> Codes:
    """Allocate a block's codes. Only the part that is written costs memory."""
    size = n_rows * row_capacity
    return Codes(
        np.empty(size, dtype), np.empty(size, np.int32), np.zeros(n_rows + 1, np.int32)
    )


def join(blocks: Iterable[Codes], n_rows: int, dtype: DTypeLike) -> Codes:
    """Stack blocks as they arrive, growing in place so the codes never exist twice."""
    data, indices, indptr = empty_codes(n_rows, 0, dtype)
    row = start = 0
    for block in blocks:
        count, end_row = int(block.indptr[-1]), row + len(block.indptr) - 1
        if end_row - row == n_rows and block.indptr.dtype == np.int32:  # The only one.
            data, indices = block.data[:count].copy(), block.indices[:count].copy()
            indptr, start = block.indptr, count
            continue
        end = start + count
        if end > np.iinfo(indptr.dtype).max:
            indptr, indices = indptr.astype(np.int64), indices.astype(np.int64)
        if not start:  # Unlike `resize`, this touches no page, and asks for huge ones.
            forecast = min(end * n_rows // max(end_row, 1), 2**28)
            data, indices = np.empty(forecast, dtype), np.empty(forecast, indices.dtype)
        if end > len(data):
            capacity = min(end * n_rows // end_row, end + _MAX_SPARE_ENTRIES)
            data.resize(capacity, refcheck=False)
            indices.resize(capacity, refcheck=False)
        data[start:end], indices[start:end] = block.data[:count], block.indices[:count]
        indptr[row : end_row + 1] = block.indptr + indptr.dtype.type(start)
        row, start = end_row, end
    data.resize(start, refcheck=False)
    indices.resize(start, refcheck=False)
    return Codes(data, indices, indptr)


def replace_rows(codes: Codes, rows: np.ndarray, new: Codes) -> Codes:
    """Return the codes with some rows, given in order, replaced by those of ``new``."""
    size = int(codes.indptr[-1]) + int(new.indptr[-1])
    kind = np.promote_types(np.int32, np.min_scalar_type(-size))
    indptr = np.zeros(len(codes.indptr), kind)
    out = Codes(np.empty(size, codes.data.dtype), np.empty(size, np.int32), indptr)
    _replace_rows(codes, rows, new, out)
    return out


@kernel
def _replace_rows(codes: Codes, rows: np.ndarray, new: Codes, out: Codes) -> None:
    row = 0
    for i in range(len(rows)):
        _copy_rows(codes, row, rows[i], out, row)
        _copy_rows(new, i, i + 1, out, rows[i])
        row = rows[i] + 1
    _copy_rows(codes, row, len(codes.indptr) - 1, out, row)


@inline
def _copy_rows(codes: Codes, start: int, stop: int, out: Codes, to: int) -> None:
    shift = out.indptr[to] - codes.indptr[start]
    for at in range(codes.indptr[start], codes.indptr[stop]):
        old, new = np.uintp(at), np.uintp(at + shift)
        out.data[new], out.indices[new] = codes.data[old], codes.indices[old]
    for row in range(start + 1, stop + 1):
        out.indptr[row - start + to] = codes.indptr[row] + shift


@inline
def append_row(
    codes: Codes, row: int, active: np.ndarray, weights: np.ndarray, factors: np.ndarray
) -> None:
    """Write the weights of distinct active atoms, times their factors, in order."""
    start = codes.indptr[row]
    for j in range(len(active)):
        rank = np.int32(0)
        for i in range(len(active)):
            rank = np.int32(rank + (active[i] < active[j]))
        codes.indices[start + rank] = active[j]
        codes.data[start + rank] = weights[j] * factors[active[j]]
    codes.indptr[row + 1] = start + len(active)


@inline
def add_atoms(
    out: np.ndarray, atoms: np.ndarray, active: np.ndarray, weights: np.ndarray
) -> None:
    """Add ``weights @ atoms[active]`` to ``out``."""
    for j in range(len(active)):
        atom, weight = atoms[active[j]], weights[j]
        for f in range(len(out)):
            out[f] += weight * atom[f]


@inline
def squared_error(
    row: np.ndarray,
    atoms: np.ndarray,
    active: np.ndarray,
    weights: np.ndarray,
    error: np.ndarray,
) -> float:
    """Write ``weights @ atoms[active] - row`` to ``error``; return its energy."""
    for f in range(len(row)):
        error[f] = -row[f]
    add_atoms(error, atoms, active, weights)
    return dot(error, error)


@kernel
def multiply(codes: Codes, atoms: np.ndarray, out: np.ndarray) -> None:
    """Write ``codes @ atoms`` to ``out``, in under half of SciPy's time."""
    for i in range(len(out)):
        own = slice(codes.indptr[i], codes.indptr[i + 1])
        out[i] = 0
        add_atoms(out[i], atoms, codes.indices[own], codes.data[own])


@kernel
def to_residuals(
    rows: np.ndarray, codes: Codes, atoms: np.ndarray, max_norm: float
) -> None:
    """Turn rows into ``rows - codes @ atoms``, each shrunk to at most ``max_norm``."""
    for i in range(len(rows)):
        row, own = rows[i], slice(codes.indptr[i], codes.indptr[i + 1])
        for f in range(len(row)):
            row[f] = -row[f]
        add_atoms(row, atoms, codes.indices[own], codes.data[own])
        energy = np.float32(0)
        for f in range(len(row)):
            energy += row[f] * row[f]
        is_too_long = energy > max_norm**2
        factor = np.float32(-max_norm / math.sqrt(energy) if is_too_long else -1)
        for f in range(len(row)):
            row[f] *= factor
