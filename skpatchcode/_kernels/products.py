"""Inner products of rows with atoms: the first step of every encoder.

This is a matrix product, written here rather than left to BLAS so that it runs inside
the kernels on blocks that stay in cache, needs no process-wide thread limit, and gives
a row the same rounding whatever its neighbours are.
"""

import math

import numpy as np

from .jit import aligned_empty, inline, kernel, read_only
from .lanes import WIDE_BYTES, Vector, fill, lane_count, load, padded, store, width

#: Rows whose sums are kept in registers together.
TILE = 6
#: Rows that a kernel correlates at once.
BLOCK = 4 * TILE


def pack(atoms: np.ndarray, wide: bool = False) -> np.ndarray:
    """Lay atoms out as (panel, feature, lane): one atom per lane, then zero atoms.

    The zero atoms fill up the last panel or, if ``wide``, the last wide vector.
    """
    n_atoms, n_features = atoms.shape
    lanes = lane_count(atoms.dtype)
    count = padded(n_atoms, atoms.dtype, WIDE_BYTES if wide else lanes * atoms.itemsize)
    whole = np.pad(atoms, ((0, count - n_atoms), (0, 0)))
    panels = aligned_empty((len(whole) // lanes, n_features, lanes), atoms.dtype)
    panels[:] = whole.reshape(-1, lanes, n_features).transpose(0, 2, 1)
    return read_only(panels)


def empty_products(panels: np.ndarray, n_rows: int = BLOCK) -> np.ndarray:
    """Allocate the products of some rows with every packed atom."""
    return aligned_empty((n_rows, panels.shape[0] * panels.shape[2]), panels.dtype)


@inline
def tile_products(rows: np.ndarray, first: int, panel: np.ndarray) -> tuple:
    """Return the products of ``TILE`` rows with a panel; the last row pads the tile."""
    last = len(rows) - 1
    x0, x1, x2 = rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)]
    x3, x4 = rows[min(first + 3, last)], rows[min(first + 4, last)]
    x5 = rows[min(first + 5, last)]
    s0 = s1 = s2 = s3 = s4 = s5 = fill(panel, 0)
    for f in range(len(panel)):
        atoms = load(panel, (f, 0))
        s0 += atoms * x0[f]
        s1 += atoms * x1[f]
        s2 += atoms * x2[f]
        s3 += atoms * x3[f]
        s4 += atoms * x4[f]
        s5 += atoms * x5[f]
    return s0, s1, s2, s3, s4, s5


@inline
def correlate(rows: np.ndarray, panels: np.ndarray, products: np.ndarray) -> None:
    """Write ``rows @ atoms.T`` to the top of ``products``."""
    last = len(rows) - 1
    for p in range(len(panels)):
        at = p * width(panels)
        for i in range(0, len(rows), TILE):
            s0, s1, s2, s3, s4, s5 = tile_products(rows, i, panels[p])
            store(products, (i, at), s0)
            store(products, (min(i + 1, last), at), s1)
            store(products, (min(i + 2, last), at), s2)
            store(products, (min(i + 3, last), at), s3)
            store(products, (min(i + 4, last), at), s4)
            store(products, (min(i + 5, last), at), s5)


@kernel
def correlate_all(rows: np.ndarray, panels: np.ndarray, products: np.ndarray) -> None:
    """Write ``rows @ atoms.T`` to ``products``, for any number of rows."""
    for start in range(0, len(rows), 4 * BLOCK):
        correlate(rows[start : start + 4 * BLOCK], panels, products[start:])


@inline
def rounding_error(n_features: int, eps: float) -> float:
    """Return a bound on the error in the product of two unit vectors.

    The terms' errors add up like a random walk. The bound is about thirty standard
    deviations of that sum.
    """
    return 2 * eps * (8 + math.sqrt(n_features))


@inline
def is_within_float32(norm: float) -> bool:
    """Tell whether a row's products are well within the range of float32."""
    return 1e-25 < norm < 1e32


@inline
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Return an inner product, summed in double precision."""
    result = 0.0
    for f in range(len(a)):
        result += np.float64(a[f]) * np.float64(b[f])
    return result


@inline
def combine(weights: np.ndarray, matrix: np.ndarray, at: int) -> Vector:
    """Return the vector of ``weights @ matrix[:len(weights)]`` that starts ``at``."""
    sums = fill(matrix, 0)
    for i in range(len(weights)):
        sums += load(matrix, (i, at)) * weights[i]
    return sums


@inline
def correlate_one(row: np.ndarray, panels: np.ndarray, products: np.ndarray) -> None:
    """Write ``atoms @ row`` to ``products``."""
    for p in range(len(panels)):
        store(products, p * width(panels), combine(row, panels[p], 0))
