"""The soft threshold on the GPU."""

import numpy as np
import torch
import triton
import triton.language as tl

from ..codes import Codes
from . import memory, sparse
from .atoms import GpuAtoms
from .launch import launch
from .products import correlate

# A program scans 8 rows of products, 128 atoms at a time.
_ROWS, _COLUMNS = 8, 128


def threshold(
    rows: np.ndarray | torch.Tensor, atoms: GpuAtoms, alpha: float, split_sign: bool
) -> Codes:
    """Code an array as arrays, or a tensor as tensors, like ``cpu.threshold``."""
    on_gpu = memory.upload(rows, atoms.device)
    level = on_gpu.new_full((1,), min(alpha, torch.finfo(on_gpu.dtype).max))
    with memory.using(atoms.device):
        room = memory.spare_bytes(atoms.device)
        row_bytes = 3 * atoms.width * level.itemsize  # Products, codes and indices.
        parts = [
            _threshold_batch(on_gpu[batch], atoms, level, 1 + split_sign)
            for batch in memory.batches(len(rows), row_bytes, room)
        ]
        return Codes(*memory.like(rows, *sparse.join(parts)))


def _threshold_batch(
    rows: torch.Tensor, atoms: GpuAtoms, level: torch.Tensor, n_signs: int
) -> sparse.GpuCodes:
    products = correlate(rows, atoms.columns)
    counts = rows.new_empty(len(rows), dtype=torch.int32)
    n_programs = triton.cdiv(len(rows), _ROWS)
    sizes = len(rows), atoms.count, atoms.width, n_signs, _ROWS, _COLUMNS
    launch(_scan, n_programs, products, level, counts, None, None, None, *sizes)
    codes = sparse.empty_codes(counts, rows.dtype)
    launch(_scan, n_programs, products, level, None, *codes, *sizes)
    return codes


@triton.jit(do_not_specialize=["n_rows", "n_atoms"])
def _scan(
    products: tl.tensor,
    level: tl.tensor,
    counts: tl.tensor,
    data: tl.tensor,
    indices: tl.tensor,
    indptr: tl.tensor,
    n_rows: int,
    n_atoms: int,
    width: int,
    SIGNS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Count each row's entries above the level or, without ``counts``, write them."""
    i = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    alpha = tl.load(level)
    end = tl.zeros((ROWS, 1), tl.int32)
    if counts is None:
        end += tl.load(indptr + i, i < n_rows, 0)
    for half in tl.static_range(SIGNS):
        for start in range(0, width, COLUMNS):
            atoms = start + tl.arange(0, COLUMNS)[None, :]
            inside = (i < n_rows) & (atoms < width)
            sign = 1 - 2 * half
            responses = tl.load(products + i * width + atoms, inside, 0) * sign
            passed = responses > alpha
            if counts is None:
                at = end + tl.cumsum(passed.to(tl.int32), 1) - 1
                tl.store(data + at, responses - alpha, passed)
                tl.store(indices + at, half * n_atoms + atoms, passed)
            end += tl.sum(passed.to(tl.int32), 1, keep_dims=True)
    if counts is not None:
        tl.store(counts + i, end, i < n_rows)
