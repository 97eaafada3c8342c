"""The minimum of the L1 cost over some atoms, as atoms enter and leave.

With the active atoms' signs fixed, the cost is quadratic. An atom enters along the
direction that is conjugate to all the active ones, so an exact line search reaches the
next minimum in one step. An active atom that reaches zero on the way leaves, and the
step goes on without it. If the entering atom depends on the active ones, the direction
has no curvature and the same rule swaps one out.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.jit import aligned_empty, inline
from ..._kernels.lanes import (
    WIDE_BYTES,
    bits,
    load,
    load_short,
    load_wide,
    lowest_bit,
    magnitude,
    padded,
    short_width,
    store,
    wide_width,
    width,
)
from ..._kernels.products import dot

# A curvature within some tens of rounding errors of zero counts as zero.
_MIN_CURVATURE = 64 * np.finfo(np.float64).eps


class ActiveSet(NamedTuple):
    """Arrays with an entry per active atom. Their number is passed as ``count``."""

    atoms: np.ndarray
    weights: np.ndarray
    signs: np.ndarray
    overlaps: np.ndarray  # A vector to be multiplied by the inverse.
    direction: np.ndarray  # The result of that product.
    column: np.ndarray
    inverse: np.ndarray  # Of the atoms' Gram block, and zero to the right of it.
    table: np.ndarray  # A row per atom for `pricing`, kept in the atoms' order.


def empty_set(capacity: int, table_width: int, dtype: np.dtype) -> ActiveSet:
    """Allocate a set of up to ``capacity`` atoms."""
    size = padded(capacity + 1, np.float64, WIDE_BYTES)
    # One more cache line per row spreads a column over the cache's sets.
    rows = aligned_empty((5 + capacity, size + 8), np.float64)
    table = aligned_empty((capacity, table_width), dtype)
    atoms = np.empty(capacity, np.uint32)
    return ActiveSet._make([atoms, *rows[:5, :size], rows[5:], table])


@inline
def admit(
    active: ActiveSet,
    count: int,
    atom: int,
    sign: float,
    violation: float,
    energy: float,
    rank: int,
) -> tuple[int, bool]:
    """Step to the minimum with one more atom; return the count and if it entered.

    ``overlaps`` holds its inner products with the active atoms, and ``energy`` that
    with itself. At most ``rank`` atoms are independent.
    """
    direction, weight, pending = active.direction, 0.0, 0.0
    _apply_inverse(active, count)
    curvature = energy - dot(active.overlaps[:count], direction)
    while True:
        has_minimum = count < rank and curvature > _MIN_CURVATURE
        limit = violation / curvature if has_minimum else np.inf
        length, leaving = _advance(active, count, -sign, limit)
        if length == np.inf:
            return count, False
        weight += sign * length
        if leaving < 0:
            break
        violation -= length * max(curvature, 0.0)
        if pending:
            _add_outer(active.inverse, count, active.column, pending)
        curvature += direction[leaving] ** 2 / active.inverse[leaving, leaving]
        count, pending = count - 1, _drop(active, count, leaving)

    active.atoms[count], active.weights[count] = atom, weight
    active.signs[count], direction[count] = sign, -1
    for at in range(0, len(direction), width(direction)):
        store(active.inverse, (count, at), 0)
    if pending:
        _add_outers(active, count + 1, 1 / curvature, pending)
    else:
        _add_outer(active.inverse, count + 1, direction, 1 / curvature)
    return count + 1, True


@inline
def refine(active: ActiveSet, count: int) -> tuple[int, float]:
    """Undo the drift from rounding, whose gradient is in ``overlaps``.

    Return the count, and at most how far the residual has moved.
    """
    _apply_inverse(active, count)
    distance = np.sqrt(abs(dot(active.overlaps[:count], active.direction)))
    _, leaving = _advance(active, count, 1.0, 1.0)
    if leaving < 0:
        return count, distance
    _add_outer(active.inverse, count - 1, active.column, _drop(active, count, leaving))
    return count - 1, np.inf


@inline
def _apply_inverse(active: ActiveSet, count: int) -> None:
    """Multiply ``overlaps`` by the inverse, giving ``direction``."""
    overlaps, inverse = active.overlaps, active.inverse
    if not count:
        store(active.direction, 0, 0)
        return
    for at in range(0, count + 1, wide_width(inverse)):
        sums = load_wide(inverse, (0, at)) * overlaps[0]
        for j in range(1, count):
            sums += load_wide(inverse, (j, at)) * overlaps[j]
        store(active.direction, at, sums)


@inline
def _advance(active: ActiveSet, count: int, sign: float, limit: float) -> tuple:
    """Move along ``sign * direction`` up to ``limit``, or until a weight is zero.

    Return the distance, and the position of that weight or -1.
    """
    weights, direction, leaving = active.weights, active.direction, np.int64(-1)
    for at in range(0, count, width(weights)):
        speeds = load(direction, at) * load(active.signs, at) * -sign
        crossing = bits(speeds * limit > magnitude(load(weights, at)))
        while crossing:
            j = at + lowest_bit(crossing)
            crossing &= crossing - 1
            distance = abs(weights[j] / direction[j])
            leaving = j if distance < limit else leaving
            limit = min(limit, distance)
    if limit < np.inf:
        for at in range(0, count, width(weights)):
            store(weights, at, load(weights, at) + load(direction, at) * (sign * limit))
    return limit, leaving


@inline
def _drop(active: ActiveSet, count: int, place: int) -> float:
    """Take the atom at ``place`` out, and move the last one to its place.

    The caller must then add the outer product of ``column``, times the result, to the
    inverse. It can do so together with its own update, at no extra cost.
    """
    inverse, column, direction = active.inverse, active.column, active.direction
    j, last = np.uintp(place), np.uintp(count - 1)
    pivot = inverse[j, j]
    share = direction[j] / pivot
    for at in range(0, count, width(column)):
        store(column, at, load(inverse, (j, at)))
        store(direction, at, load(direction, at) - load(column, at) * share)
        store(inverse, (j, at), load(inverse, (last, at)))
    for at in range(0, active.table.shape[1], short_width(active.table)):
        store(active.table, (j, at), load_short(active.table, (last, at)))
    for m in range(count):
        inverse[m, j] = inverse[m, last]
        inverse[m, last] = 0
    active.atoms[j], active.signs[j] = active.atoms[last], active.signs[last]
    active.weights[j], direction[j] = active.weights[last], direction[last]
    column[j] = column[last]
    direction[last] = column[last] = 0
    return -1 / pivot


@inline
def _add_outer(
    matrix: np.ndarray, count: int, vector: np.ndarray, factor: float
) -> None:
    """Add ``factor * outer(vector, vector)`` to the matrix's leading block."""
    for at in range(0, count, width(vector)):
        part = load(vector, at) * factor
        for m in range(count):
            store(matrix, (m, at), load(matrix, (m, at)) + part * vector[m])


@inline
def _add_outers(
    active: ActiveSet, count: int, of_direction: float, of_column: float
) -> None:
    """Add multiples of two outer products to the inverse, in one sweep."""
    inverse, direction, column = active.inverse, active.direction, active.column
    for at in range(0, count, width(column)):
        first, second = load(direction, at) * of_direction, load(column, at) * of_column
        for m in range(count):
            part = load(inverse, (m, at)) + first * direction[m] + second * column[m]
            store(inverse, (m, at), part)
