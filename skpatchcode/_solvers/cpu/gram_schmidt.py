"""Least squares on a growing set of atoms, from their inner products alone.

Each chosen atom is orthogonalised against the earlier ones, and the inner products of
the result with every atom are kept in a table. Adding an atom is then one pass over the
table, which updates all correlations with the residual and finds the next atom too.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.jit import aligned_empty, inline
from ..._kernels.lanes import (
    WIDE_BYTES,
    Vector,
    fill,
    load,
    load_wide,
    magnitude,
    parts,
    prefetch,
    store,
    where,
    wide_width,
    width,
)
from ..._kernels.products import rounding_error
from .argmax import finish_argmax, start_argmax, update_argmax

#: The table's entries for each atom are its inner product with the residual, its
#: squared norm outside the span of the chosen atoms, and then its inner product with
#: each orthogonalised atom.
CORRELATION, REMAINING, OVERLAPS = 0, 1, 2
# The panels of a Gram row that are fetched ahead; a large Gram matrix is not in cache.
_N_PREFETCHED = 6
# With this many chosen atoms, a table of 1,024 float32 atoms outgrows a 32 KiB cache.
_ALTERNATE_FROM = 6


class Basis(NamedTuple):
    """The atoms that a row has chosen. In a group, the arrays have an axis of rows."""

    table: np.ndarray  # (panel, entry, lane), so that a pass reads memory in order.
    active: np.ndarray  # The chosen atoms.
    lower: np.ndarray  # With `inverse_pivots`, the LDL' factors of their Gram block.
    inverse_pivots: np.ndarray
    projections: np.ndarray  # The row's coefficients on the orthogonalised atoms.
    # The last two fields are shared by all rows of a group.
    multipliers: np.ndarray  # A copy of a row of `lower`, in the table's dtype.
    error_bound: float  # Of the table's inner products; zero unless it screens.


def empty_bases(n_rows: int, depth: int, panels: np.ndarray, dtype: np.dtype) -> Basis:
    """Allocate the bases of ``n_rows`` rows that choose up to ``depth`` atoms each."""
    (n_panels, n_features, n_lanes), coarse = panels.shape, panels.dtype
    lanes, eps = WIDE_BYTES // coarse.itemsize, float(np.finfo(coarse).eps)
    # An odd number of entries spreads the panels over the cache's sets.
    shape = n_rows, n_panels * n_lanes // lanes, (OVERLAPS + depth) | 1, lanes
    return Basis(
        aligned_empty(shape, coarse),
        np.empty((n_rows, depth), np.uint32),
        np.empty((n_rows, depth, depth), dtype),
        np.empty((n_rows, depth), dtype),
        np.empty((n_rows, depth), dtype),
        np.empty(depth, coarse),
        0.0 if coarse == dtype else rounding_error(n_features, eps),
    )


@inline
def basis_of(bases: Basis, i: int) -> Basis:
    """Return the basis of the ``i``-th row of a group."""
    table, active, lower, inverse_pivots, projections, multipliers, bound = bases
    own = table[i], active[i], lower[i], inverse_pivots[i], projections[i]
    return Basis(*own, multipliers, bound)


@inline
def first_atom(
    basis: Basis, products: np.ndarray, factor: float, positive: bool | None
) -> int:
    """Fill the table for a new row, and return the most correlated atom."""
    table, maxima, at = basis.table, start_argmax(products), fill(products, 0)
    for p in range(len(table)):
        for lane in range(0, wide_width(table), width(table)):
            correlations = load(products, p * wide_width(table) + lane) * factor
            store(table, (p, CORRELATION, lane), correlations)
            store(table, (p, REMAINING, lane), 1)
            maxima = update_argmax(maxima, _strength(correlations, positive), at)
            at += width(table)
    return finish_argmax(maxima)


@inline
def orthogonalise(
    basis: Basis, j: int, atom: int, square: float
) -> tuple[float, float]:
    """Add the ``j``-th atom to the LDL' factors; return its correlation and pivot."""
    panel, lane = locate(atom, basis.table)
    return factor_in(basis, j, atom, square, basis.table[panel, :, lane])


@inline
def factor_in(
    basis: Basis, j: int, atom: int, square: float, entries: np.ndarray
) -> tuple[float, float]:
    """Do as ``orthogonalise`` does, given the atom's entries of the table."""
    remaining, is_chosen = square, False
    for m in range(j):
        is_chosen |= basis.active[m] == atom
        basis.lower[j, m] = entries[OVERLAPS + m] * basis.inverse_pivots[m]
        remaining -= entries[OVERLAPS + m] * basis.lower[j, m]
    basis.active[j] = atom
    basis.inverse_pivots[j] = np.float32(1) / remaining
    basis.projections[j] = entries[CORRELATION] / remaining
    return entries[CORRELATION], 0.0 if is_chosen else remaining


@inline
def rule_out(basis: Basis, j: int) -> None:
    """Make ``next_atom`` skip the ``j``-th atom, and not project it out."""
    panel, lane = locate(basis.active[j], basis.table)
    basis.table[panel, CORRELATION, lane] = basis.table[panel, REMAINING, lane] = 0
    basis.inverse_pivots[j] = basis.projections[j] = 0


@inline
def next_atom(
    basis: Basis,
    j: int,
    gram_row: np.ndarray,
    by_residual: bool,
    dependent: float,
    positive: bool | None,
) -> int:
    """Project the ``j``-th atom out of the table, and return the best atom left."""
    # Once the table outgrows the cache, passes alternate in direction, so that each
    # starts on what the last one left there. Each direction is compiled separately.
    if j < _ALTERNATE_FROM or j % 2:
        return _sweep(basis, j, gram_row, by_residual, dependent, positive, 1)
    return _sweep(basis, j, gram_row, by_residual, dependent, positive, -1)


@inline
def _sweep(
    basis: Basis,
    j: int,
    gram_row: np.ndarray,
    by_residual: bool,
    dependent: float,
    positive: bool | None,
    step: int,
) -> int:
    table, lower = basis.table, basis.multipliers
    # A backward pass lets new scores win ties. Starting above 0 keeps the padding out.
    maxima = fill(table, np.finfo(table.dtype).tiny), fill(table, 0)
    projection, inverse_pivot = basis.projections[j], basis.inverse_pivots[j]
    # Subtract a little more, so that REMAINING stays a lower bound despite rounding.
    inverse_pivot *= 1 + basis.error_bound * inverse_pivot
    for m in range(j):
        lower[m] = basis.lower[j, m]
    wide, n_parts = wide_width(table), wide_width(table) // width(table)
    at = fill(table, _nth(0, len(table) * n_parts, step) * width(table))
    for n in range(min(_N_PREFETCHED, len(table))):
        prefetch(gram_row, _nth(n, len(table), step) * wide)
    for n in range(len(table)):
        p = _nth(n, len(table), step)
        if n + _N_PREFETCHED < len(table):
            prefetch(gram_row, (p + _N_PREFETCHED * step) * wide)
        sums = load_wide(gram_row, p * wide)
        for m in range(j):
            sums -= load_wide(table, (p, OVERLAPS + m, 0)) * lower[m]
        store(table, (p, OVERLAPS + j, 0), sums)
        overlaps = parts(sums)
        if by_residual:  # A branch inside the loop would be slower.
            for i in range(n_parts):
                k = _nth(i, n_parts, step)
                squares = overlaps[k] * overlaps[k]
                left = _subtract(table, (p, REMAINING, k), squares, inverse_pivot)
                new = _subtract(table, (p, CORRELATION, k), overlaps[k], projection)
                if positive is not None:
                    new = where(new > 0, new, 0)
                gains = where(left > dependent, new * new / left, 0)
                maxima = update_argmax(maxima, gains, at, step < 0)
                at += step * width(table)
        else:
            for i in range(n_parts):
                k = _nth(i, n_parts, step)
                new = _subtract(table, (p, CORRELATION, k), overlaps[k], projection)
                maxima = update_argmax(maxima, _strength(new, positive), at, step < 0)
                at += step * width(table)
    return finish_argmax(maxima)


@inline
def _nth(n: int, count: int, step: int) -> int:
    """Return the ``n``-th index below ``count``, going up or down."""
    return n if step > 0 else count - 1 - n


@inline
def _strength(correlations: Vector, positive: bool | None) -> Vector:
    return magnitude(correlations) if positive is None else correlations


@inline
def _subtract(table: np.ndarray, index: tuple, vector: Vector, factor: float) -> Vector:
    """Subtract ``vector * factor`` from the table's vector (panel, entry, number)."""
    at = index[0], index[1], index[2] * width(table)
    result = load(table, at) - vector * factor
    store(table, at, result)
    return result


@inline
def back_substitute(
    basis: Basis, projections: np.ndarray, scale: float, weights: np.ndarray
) -> None:
    """Turn coefficients of the orthogonalised atoms into weights of the atoms."""
    for j in range(len(projections)):
        weights[j] = projections[j] * scale
    for j in range(len(projections) - 1, 0, -1):
        weight = weights[j]
        for m in range(j):
            weights[m] -= basis.lower[j, m] * weight


@inline
def most_correlated(basis: Basis, atoms: np.ndarray) -> int:
    """Return which of some atoms has the highest positive correlation, or -1."""
    best, highest = -1, 0.0
    for t in range(len(atoms)):
        panel, lane = locate(atoms[t], basis.table)
        if basis.table[panel, CORRELATION, lane] > highest:
            best, highest = t, basis.table[panel, CORRELATION, lane]
    return best


@inline
def spanned_energy(basis: Basis, count: int) -> float:
    """Return the energy of the row's projection on its first atoms."""
    energy = 0.0
    for j in range(count):
        energy += np.float64(basis.projections[j]) ** 2 / basis.inverse_pivots[j]
    return energy


@inline
def locate(atom: int, table: np.ndarray) -> tuple[np.uintp, np.uintp]:
    """Return an atom's panel and lane."""
    lanes = np.uintp(wide_width(table))
    return np.uintp(atom) // lanes, np.uintp(atom) % lanes
