"""Pool codes that exist already, under windows down and across their map."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._kernels.jit import kernel, read_only
from .geometry import Windows, window_arrays


def pool_maps(
    maps: np.ndarray, windows: Sequence[sparse.csr_array], take_max: bool = False
) -> np.ndarray:
    """Turn (n, row, column, code) into (n, cell row, cell column, code)."""
    shape = len(maps), *(each.shape[0] for each in windows), maps.shape[3]
    pooled = np.full(shape, -np.inf if take_max else 0, maps.dtype)
    down, across = (tuple(window_arrays(each, maps.dtype)) for each in windows)
    _pool_maps(read_only(maps), down, across, take_max, pooled)
    return pooled


@kernel
def _pool_maps(
    maps: np.ndarray, rows: tuple, columns: tuple, take_max: bool, out: np.ndarray
) -> None:
    down, across = Windows(*rows), Windows(*columns)
    for i, row, column in np.ndindex(out.shape[:3]):
        cell = out[i, row, column]
        for y in range(down.indptr[row], down.indptr[row + 1]):
            for x in range(across.indptr[column], across.indptr[column + 1]):
                weight = down.weights[y] * across.weights[x]
                codes = maps[i, down.patches[y], across.patches[x]]
                for k in range(len(cell)):
                    value = weight * codes[k]
                    cell[k] = max(cell[k], value) if take_max else cell[k] + value


def pool_sparse(
    codes: sparse.csr_array, windows: Sequence[sparse.csr_array], take_max: bool
) -> np.ndarray:
    """Pool a sparse matrix with a row per patch. A negative maximum is given as 0."""
    pairs = sparse.kron(*windows, format="coo")  # Each patch, with each of its cells.
    (n_cells, n_patches), n_codes = pairs.shape, codes.shape[1]
    images = np.arange(codes.shape[0] // n_patches)[:, None]
    codes = codes[(images * n_patches + pairs.col).ravel()]
    counts = np.diff(codes.indptr)
    places = (images * n_cells + pairs.row).repeat(counts) * n_codes + codes.indices
    weights = np.tile(pairs.data.astype(codes.dtype), len(images)).repeat(counts)
    shape = len(images), *(each.shape[0] for each in windows), n_codes
    pooled = np.zeros(shape, codes.dtype)
    reduce = np.maximum if take_max else np.add
    reduce.at(pooled.reshape(-1), places, weights * codes.data)
    return pooled
