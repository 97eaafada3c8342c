"""Denoise each group of patches by a ridge regression on its own members.

This is the second step of Herbreteau and Kervrann, *Towards a Unified View of
Unsupervised Non-Local Methods for Image Denoising: the NL-Ridge Approach*. With a
group's centred patches of n values as the rows of Y, and those of a pilot estimate as
the rows of X, the noise in Y is taken to be nσ²(XXᵀ + nσ²I)⁻¹Y.
"""

from typing import NamedTuple

import numpy as np

from .._kernels.jit import aligned_empty, inline, kernel
from .._kernels.lanes import (
    fill,
    lane_numbers,
    load,
    load_line,
    padded,
    store,
    where,
    width,
)
from .._kernels.products import TILE, tile_products

#: Patches are read and written in pieces of this many values of one line.
PIECE = 8
# The pivots that the inversion eliminates at once, by a matrix product.
_PIVOTS = PIECE
# This share of its trace goes on the diagonal, so that float32 can invert any matrix.
_LOADING = 1e-6


class RidgeScratch(NamedTuple):
    """Room for one group's matrices, each enlarged to whole tiles and vectors."""

    rows: np.ndarray
    columns: np.ndarray
    matrix: np.ndarray
    noise: np.ndarray
    factors: np.ndarray
    pivots: np.ndarray


def make_scratch(count: int, length: int) -> RidgeScratch:
    """Return room for a group of so many patches of this length."""
    shapes = [(count, length), (length, count), (count, count), (count, length)]
    arrays = []
    for n_rows, n_columns in [*shapes, (count, _PIVOTS), (_PIVOTS, count)]:
        shape = n_rows + TILE - n_rows % TILE, padded(n_columns, np.float32)
        arrays.append(aligned_empty(shape, np.float32))
        arrays[-1][:] = 0
    return RidgeScratch(*arrays)


@kernel
def add_noise_estimates(
    noisy: np.ndarray,
    pilot: np.ndarray,
    pieces: np.ndarray,
    members: np.ndarray,
    variance: float,
    sums: np.ndarray,
    weights: np.ndarray,
    scratch: RidgeScratch,
) -> None:
    """Add each member's weighted noise to ``sums``, and its weight at its corner.

    All four images are flat. Each row of ``pieces`` has a piece's distance from the
    patch's corner in the image, and where it starts and stops in the flattened patch.
    """
    rows, columns, matrix, noise, factors, pivots = scratch
    count, length = members.shape[1], pieces[-1, 2]
    ridge, flat_rows, flat_noise = length * variance, rows.ravel(), noise.ravel()
    for group in members:
        _gather_centred(pilot, pieces, group, rows, flat_rows)
        _transpose(rows[:count], columns[:length])
        _multiply(rows[:count], columns[:length], matrix)
        diagonal = ridge
        for i in range(count):
            diagonal += _LOADING * matrix[i, i]
        for i in range(count):
            matrix[i, i] += diagonal
        _invert(matrix, count, factors, pivots)

        _gather_centred(noisy, pieces, group, rows, flat_rows)
        _multiply(matrix[:count], rows[:count], noise)
        for i in range(count):
            weight = _weight(matrix[i, :count], i, ridge, ridge / diagonal / count)
            weights[group[i]] += weight
            for k in range(len(pieces)):
                place, start = group[i] + pieces[k, 0], pieces[k, 1]
                own = load_line(flat_noise, i * noise.shape[1] + start)
                own = where(lane_numbers(own) < pieces[k, 2] - start, own, 0)
                store(sums, place, load_line(sums, place) + own * (weight * ridge))


@inline
def _gather_centred(
    image: np.ndarray,
    pieces: np.ndarray,
    group: np.ndarray,
    rows: np.ndarray,
    flat_rows: np.ndarray,
) -> None:
    for i in range(len(group)):
        for k in range(len(pieces)):  # The next piece overwrites a short one's surplus.
            piece = load_line(image, group[i] + pieces[k, 0])
            store(flat_rows, i * rows.shape[1] + pieces[k, 1], piece)
    for at in range(0, rows.shape[1], width(rows)):
        mean = load(rows, (0, at))
        for i in range(1, len(group)):
            mean += load(rows, (i, at))
        mean = mean / len(group)
        for i in range(len(group)):
            store(rows, (i, at), load(rows, (i, at)) - mean)


@inline
def _transpose(rows: np.ndarray, columns: np.ndarray) -> None:
    for f in range(len(columns)):
        for i in range(len(rows)):
            columns[np.uintp(f), np.uintp(i)] = rows[np.uintp(i), np.uintp(f)]


@inline
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write ``left[:, :len(right)] @ right`` to ``out``, whose spare rows get junk."""
    for at in range(0, right.shape[1], width(out)):
        for i in range(0, len(left), TILE):
            products = tile_products(left, i, right[:, at:])
            for k in range(TILE):
                store(out, (i + k, at), products[k])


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
        _eliminate(pivots[:size], first, factors[0])
        for i in range(count):
            store(factors, (i, 0), 0 - load_line(matrix, (i, first)))
            store(matrix, (i, first), fill(load_line(matrix, (i, first)), 0))
        _add_product(factors[:count], pivots[:size], matrix)
        for p in range(size):
            for at in range(0, matrix.shape[1], width(matrix)):
                store(matrix, (first + p, at), load(pivots, (p, at)))


@inline
def _eliminate(rows: np.ndarray, first: int, factors: np.ndarray) -> None:
    """Make Gauss–Jordan steps among rows whose diagonal begins at column ``first``."""
    for p in range(len(rows)):
        scale = np.float32(1) / rows[p, first + p]
        for i in range(len(rows)):
            factors[i] = rows[i, first + p]
        for at in range(0, rows.shape[1], width(rows)):
            is_pivot = lane_numbers(rows) == first + p - at
            own = where(is_pivot, 1, load(rows, (p, at))) * scale
            for i in range(len(rows)):
                rest = where(is_pivot, 0, load(rows, (i, at)))
                store(rows, (i, at), rest - own * factors[i])
            store(rows, (p, at), own)


@inline
def _weight(inverse: np.ndarray, own: int, ridge: float, share: float) -> float:
    """Return one over the share of the noise's variance that stays in a member."""
    factor, offset = np.float32(ridge), np.float32(share)
    energy = np.float32(1) + np.float32(2) * (offset - factor * inverse[own])
    for i in range(len(inverse)):
        energy += (offset - factor * inverse[i]) ** 2
    return np.float32(1) / energy
