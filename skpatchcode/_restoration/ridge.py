"""Denoise each group of patches by a ridge regression on its own members.

This is the second step of Herbreteau and Kervrann, *Towards a Unified View of
Unsupervised Non-Local Methods for Image Denoising: the NL-Ridge Approach*. With a
group's centred patches of n values as the rows of Y, and those of a pilot estimate as
the rows of X, the noise in Y is taken to be nσ²(XXᵀ + nσ²I)⁻¹Y.
"""

import numpy as np

from .._kernels.jit import inline, kernel
from .._kernels.lanes import load, store, width
from .._kernels.products import TILE, tile_products

# The pivots that the inversion eliminates at once, by a matrix product.
_PIVOTS = 8
# This share of its trace goes on the diagonal, so that float32 can invert any matrix.
_LOADING = 1e-6


@kernel
def add_noise_estimates(
    noisy: np.ndarray,
    pilot: np.ndarray,
    steps: np.ndarray,
    members: np.ndarray,
    variance: float,
    sums: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add each member's weighted noise to ``sums``, and its weight to ``weights``.

    All four images are flat, and a patch is ``image[member + steps]``.
    """
    count, length, ridge = members.shape[1], len(steps), len(steps) * variance
    rows, columns = _room(count, length, noisy), _room(length, count, noisy)
    matrix, noise = _room(count, count, noisy), _room(count, length, noisy)
    factors, pivots = _room(count, _PIVOTS, noisy), _room(_PIVOTS, count, noisy)
    for group in members:
        _gather_centred(pilot, steps, group, rows)
        for i in range(count):
            for f in range(length):
                columns[f, i] = rows[i, f]
        _clear(matrix)
        _add_product(rows[:count], columns[:length], matrix)
        diagonal = ridge
        for i in range(count):
            diagonal += _LOADING * matrix[i, i]
        for i in range(count):
            matrix[i, i] += diagonal
        _invert(matrix, count, factors, pivots)

        _gather_centred(noisy, steps, group, rows)
        _clear(noise)
        _add_product(matrix[:count], rows[:count], noise)
        for i in range(count):
            weight = _weight(matrix[i, :count], i, ridge, ridge / diagonal / count)
            factor = np.float32(weight * ridge)
            own_sums, own_weights = sums[group[i] :], weights[group[i] :]
            for f in range(length):
                own_sums[steps[f]] += factor * noise[i, f]
                own_weights[steps[f]] += weight


@kernel
def _room(n_rows: int, n_columns: int, like: np.ndarray) -> np.ndarray:
    """Return a matrix of zeros, enlarged to whole tiles and runs."""
    shape = n_rows + -n_rows % TILE, n_columns + -n_columns % width(like)
    return np.zeros(shape, np.float32)


@inline
def _clear(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for at in range(0, matrix.shape[1], width(matrix)):
            store(matrix, (i, at), 0)


@inline
def _gather_centred(
    image: np.ndarray, steps: np.ndarray, group: np.ndarray, rows: np.ndarray
) -> None:
    for i in range(len(group)):
        patch = image[group[i] :]
        for f in range(len(steps)):
            rows[i, f] = patch[steps[f]]
    for at in range(0, rows.shape[1], width(rows)):
        mean = load(rows, (0, at))
        for i in range(1, len(group)):
            mean += load(rows, (i, at))
        mean = mean / len(group)
        for i in range(len(group)):
            store(rows, (i, at), load(rows, (i, at)) - mean)


@inline
def _add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Add ``left[:, :len(right)] @ right`` to ``out``, whose spare rows get junk."""
    for at in range(0, right.shape[1], width(out)):
        for i in range(0, len(left), TILE):
            products = tile_products(left, i, right[:, at:])
            for k in range(TILE):
                store(out, (i + k, at), load(out, (i + k, at)) + products[k])


@inline
def _invert(
    matrix: np.ndarray, count: int, factors: np.ndarray, pivots: np.ndarray
) -> None:
    """Invert a positive definite matrix in place, by block Gauss–Jordan elimination."""
    for first in range(0, count, _PIVOTS):
        size = min(_PIVOTS, count - first)
        for p in range(size):
            for at in range(0, matrix.shape[1], width(matrix)):
                store(pivots, (p, at), load(matrix, (first + p, at)))
        _eliminate(pivots[:size], first)
        for i in range(count):
            for p in range(size):
                factors[i, p], matrix[i, first + p] = -matrix[i, first + p], 0
        _add_product(factors[:count], pivots[:size], matrix)
        for p in range(size):
            for at in range(0, matrix.shape[1], width(matrix)):
                store(matrix, (first + p, at), load(pivots, (p, at)))


@inline
def _eliminate(rows: np.ndarray, first: int) -> None:
    """Make Gauss–Jordan steps among rows whose diagonal begins at column ``first``."""
    for p in range(len(rows)):
        scale = np.float32(1) / rows[p, first + p]
        for at in range(0, rows.shape[1], width(rows)):
            store(rows, (p, at), load(rows, (p, at)) * scale)
        for i in range(len(rows)):
            if i != p:
                factor = rows[i, first + p]
                for at in range(0, rows.shape[1], width(rows)):
                    rest = load(rows, (i, at)) - load(rows, (p, at)) * factor
                    store(rows, (i, at), rest)
                rows[i, first + p] = -factor * scale
        rows[p, first + p] = scale


@inline
def _weight(inverse: np.ndarray, own: int, ridge: float, share: float) -> float:
    """Return one over the share of the noise's variance that stays in a member."""
    factor, offset = np.float32(ridge), np.float32(share)
    energy = np.float32(1) + np.float32(2) * (offset - factor * inverse[own])
    for i in range(len(inverse)):
        energy += (offset - factor * inverse[i]) ** 2
    return np.float32(1) / energy
