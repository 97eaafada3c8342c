"""The exact minimum of ‖Ds − x‖² + λ‖s‖₁, by conjugate steps inside an orthant.

The code is always the minimum over its active atoms, with their signs fixed. The atom
that most violates optimality enters along the direction that is conjugate to all the
active ones, so an exact line search reaches the next minimum in one step. An active
atom that reaches zero on the way leaves, and the step goes on without it. If the
entering atom depends on the active ones, the direction has no curvature and the same
rule swaps one out.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._kernels.jit import aligned_empty, inline, kernel, read_only
from ..._kernels.lanes import load, magnitude, padded, store, width
from ..._kernels.products import (
    BLOCK,
    combine,
    correlate,
    correlate_one,
    dot,
    empty_products,
)
from ..atoms import Atoms
from ..codes import Codes, append_row, empty_codes, fill_rows, squared_error
from .argmax import challenge, no_leaders, winner
from .least_distance import minimise_stably

_EPS = np.finfo(np.float64).eps
# In place of a row's steps: this precision cannot find its minimum.
_TOO_HARD = -1
# The next three are empirical margins; the ill-conditioned tests exercise them.
# λ/2 must be this many times a correlation's rounding error, or the dtype is unfit.
_CLEARANCE = 500
# Steps per feature after which the search is taken to cycle.
_MAX_STEPS = 64
# Drift is undone first, unless the worst violation is this many times as large.
_DRIFT_MARGIN = 16
# Gram rows read side by side: x86 prefetchers follow about this many streams.
_STREAMS = 8


class _Scratch(NamedTuple):
    active: np.ndarray
    weights: np.ndarray
    signs: np.ndarray
    inverse: np.ndarray  # Of the active atoms' Gram block, and zero outside it.
    overlaps: np.ndarray  # A vector to multiply by the inverse,
    direction: np.ndarray  # and the result.
    column: np.ndarray
    correlations: np.ndarray  # Of every atom with the residual: -1/2 the gradient.
    narrow_weights: np.ndarray  # The weights in the rows' dtype.
    error: np.ndarray
    products: np.ndarray


def minimise(
    rows: np.ndarray, atoms: Atoms, penalty: float, tol: float, max_iter: int
) -> tuple[Codes, np.ndarray]:
    """Return the codes and the steps per row: ``max_iter + 1`` if unfinished.

    A row that is too hard for float32 goes on to float64, and from there to a solver
    that is slow but needs no Gram matrix.
    """
    codes, steps = _attempt(rows, atoms, penalty, tol, max_iter)
    hard = (steps == _TOO_HARD).nonzero()[0]
    if len(hard) and rows.dtype == np.float32:
        doubles = read_only(rows[hard], np.float64)
        better, steps[hard] = _attempt(doubles, atoms.double, penalty, tol, max_iter)
        codes, hard = fill_rows(codes, hard, better), np.flatnonzero(steps == _TOO_HARD)
    if len(hard):
        unit, eps = atoms.double.unit, float(np.finfo(rows.dtype).eps)
        dense = [
            minimise_stably(rows[i].astype(float), unit, penalty, eps) for i in hard
        ]
        found = csr_array(dense * atoms.inverse_norms)
        codes = fill_rows(codes, hard, Codes(found.data, found.indices, found.indptr))
        steps[hard] = 1
    return codes, steps


def _attempt(
    rows: np.ndarray, atoms: Atoms, penalty: float, tol: float, max_iter: int
) -> tuple[Codes, np.ndarray]:
    rank = min(atoms.unit.shape)
    size = padded(rank + 1, np.float64)
    scratch = _Scratch(
        np.empty(size, np.int32),
        np.empty(size),
        np.empty(size),
        # One more cache line per row spreads a column over the cache's sets.
        aligned_empty((size, size + 8), np.float64),
        np.empty(size),
        aligned_empty((size,), np.float64),
        aligned_empty((size,), np.float64),
        empty_products(atoms.panels, 1)[0],
        np.empty(size, rows.dtype),
        np.empty(rows.shape[1]),
        empty_products(atoms.panels),
    )
    codes, steps = (
        empty_codes(len(rows), rank, rows.dtype),
        np.empty(len(rows), np.int64),
    )
    tables = atoms.unit, atoms.panels, atoms.gram, atoms.inverse_norms
    _minimise_rows(rows, *tables, penalty / 2, tol, max_iter, scratch, codes, steps)
    return codes, steps


@kernel
def _minimise_rows(
    rows: np.ndarray,
    unit: np.ndarray,
    panels: np.ndarray,
    gram: np.ndarray,
    inverse_norms: np.ndarray,
    bound: float,
    tol: float,
    max_iter: int,
    scratch: _Scratch,
    codes: Codes,
    steps: np.ndarray,
) -> None:
    for i in range(len(rows)):
        if i % BLOCK == 0:
            correlate(rows[i : i + BLOCK], panels, scratch.products)
        products = scratch.products[i % BLOCK]
        count, steps[i] = _minimise_row(
            rows[i], products, unit, panels, gram, bound, tol, max_iter, scratch
        )
        append_row(codes, i, scratch.active[:count], scratch.weights, inverse_norms)


@inline
def _minimise_row(
    row: np.ndarray,
    products: np.ndarray,
    unit: np.ndarray,
    panels: np.ndarray,
    gram: np.ndarray,
    bound: float,
    tol: float,
    max_iter: int,
    scratch: _Scratch,
) -> tuple[int, int]:
    """Return the number of active atoms and of steps.

    At the minimum no atom's correlation with the residual exceeds ``bound``, and those
    of the active atoms equal it. Correlations come from the Gram matrix; where its
    rounding is too coarse to decide, the last steps are careful, and take them from
    the residual.
    """
    eps, norm = np.finfo(row.dtype).eps, math.sqrt(dot(row, row))
    most_noise = bound / _CLEARANCE if bound else 2 * _CLEARANCE * eps * norm
    count, careful, last_drift, residual = 0, False, np.inf, norm
    for step in range(_MAX_STEPS * len(row)):
        if careful:
            atom, residual = _steepest_by_residual(row, unit, panels, count, scratch)
        else:
            atom = _steepest_by_gram(products, gram, count, scratch)
        violation = abs(scratch.correlations[atom]) - bound
        drift, size = _measure_drift(bound, count, scratch)
        gram_noise = 2 * eps * (norm + size)
        noise = 2 * (eps * residual + _EPS * (norm + size)) if careful else gram_noise
        slack = max(tol * bound, noise)
        if not gram_noise <= most_noise:
            break

        if violation <= slack and drift <= slack:
            if careful or bound == 0 or noise <= tol * bound:
                return count, step
            careful, last_drift = True, np.inf
        elif step == max_iter:
            return count, max_iter + 1
        elif drift > slack and violation < _DRIFT_MARGIN * drift:
            if drift > last_drift / 2:  # The inverse has lost its accuracy.
                break
            before, count = count, _refine(count, scratch)
            last_drift = drift if count == before else np.inf
        else:
            count, entered = _admit(atom, violation, count, unit, gram, scratch)
            if not entered:
                break
            last_drift = np.inf
    return 0, _TOO_HARD


@inline
def _measure_drift(bound: float, count: int, scratch: _Scratch) -> tuple[float, float]:
    """Return how far rounding has moved the active atoms off ``bound``, and ‖s‖₁.

    Each atom's own share goes to ``overlaps``.
    """
    drift = size = 0.0
    for j in range(count):
        slope = scratch.correlations[scratch.active[j]] - bound * scratch.signs[j]
        scratch.overlaps[j] = slope
        drift = drift if drift > abs(slope) else abs(slope)
        size += abs(scratch.weights[j])
    return drift, size


@inline
def _steepest_by_gram(
    products: np.ndarray, gram: np.ndarray, count: int, scratch: _Scratch
) -> int:
    """Update the correlations, and return the atom with the largest."""
    active, weights = scratch.active, scratch.narrow_weights
    for j in range(count):
        weights[j] = scratch.weights[j]
    source, leaders = products, no_leaders(products)
    for first in range(0, max(count, 1), _STREAMS):
        for at in range(0, len(products), width(products)):
            correlations = load(source, at)
            for j in range(first, min(first + _STREAMS, count)):
                correlations -= load(gram, (active[j], at)) * weights[j]
            store(scratch.correlations, at, correlations)
            if first + _STREAMS >= count:
                leaders = challenge(leaders, magnitude(correlations), at)
        source = scratch.correlations
    return winner(leaders, products)


@inline
def _steepest_by_residual(
    row: np.ndarray, unit: np.ndarray, panels: np.ndarray, count: int, scratch: _Scratch
) -> tuple[int, float]:
    """Do the same without cancellation, and also return the residual's norm."""
    error, correlations = scratch.error, scratch.correlations
    energy = squared_error(row, unit, scratch.active[:count], scratch.weights, error)
    for f in range(len(error)):
        error[f] = -error[f]
    correlate_one(error, panels, correlations)
    leaders = no_leaders(correlations)
    for at in range(0, len(correlations), width(correlations)):
        leaders = challenge(leaders, magnitude(load(correlations, at)), at)
    return winner(leaders, correlations), math.sqrt(energy)


@inline
def _admit(
    atom: int,
    violation: float,
    count: int,
    unit: np.ndarray,
    gram: np.ndarray,
    scratch: _Scratch,
) -> tuple[int, bool]:
    """Step to the minimum with one more atom; return the count and if it entered."""
    sign, weight = math.copysign(1.0, scratch.correlations[atom]), 0.0
    overlaps, direction = scratch.overlaps, scratch.direction
    for j in range(count):
        overlaps[j] = gram[scratch.active[j], atom]
    _precondition(count, scratch)
    curvature = gram[atom, atom] - dot(overlaps[:count], direction)
    while True:
        independent = count < min(unit.shape) and curvature > 64 * _EPS
        reach = violation / curvature if independent else np.inf
        length, leaving = _advance(-sign, reach, count, scratch)
        if length == np.inf:
            return count, False
        weight += sign * length
        if leaving < 0:
            break
        violation -= length * max(curvature, 0.0)
        curvature += direction[leaving] ** 2 / scratch.inverse[leaving, leaving]
        count = _drop(leaving, count, scratch)

    scratch.active[count], scratch.weights[count] = atom, weight
    scratch.signs[count], direction[count] = sign, -1
    for at in range(0, len(direction), width(direction)):
        store(scratch.inverse, (count, at), 0)
    _add_outer(direction, 1 / curvature, count + 1, scratch.inverse)
    return count + 1, True


@inline
def _refine(count: int, scratch: _Scratch) -> int:
    """Undo the drift from rounding, whose gradient is in ``overlaps``."""
    _precondition(count, scratch)
    _, leaving = _advance(1.0, 1.0, count, scratch)
    return count if leaving < 0 else _drop(leaving, count, scratch)


@inline
def _precondition(count: int, scratch: _Scratch) -> None:
    """Multiply ``overlaps`` by the inverse, giving ``direction``."""
    overlaps, direction = scratch.overlaps[:count], scratch.direction
    for at in range(0, count + 1, width(direction)):
        store(direction, at, combine(overlaps, scratch.inverse, at))


@inline
def _advance(sign: float, reach: float, count: int, scratch: _Scratch) -> tuple:
    """Move along ``sign * direction`` up to ``reach``, or until a weight is zero.

    Return the distance, and the position of that weight or -1.
    """
    weights, direction, leaving = scratch.weights, scratch.direction, -1
    for j in range(count):
        approach = -sign * direction[j] * scratch.signs[j]
        if approach * reach > abs(weights[j]):
            reach, leaving = abs(weights[j]) / approach, j
    if reach < np.inf:
        for j in range(count):
            weights[j] += sign * reach * direction[j]
    return reach, leaving


@inline
def _drop(j: int, count: int, scratch: _Scratch) -> int:
    """Take the ``j``-th active atom out of the inverse and of the direction."""
    inverse, column, direction = scratch.inverse, scratch.column, scratch.direction
    pivot, last = inverse[j, j], count - 1
    share = direction[j] / pivot
    for at in range(0, count, width(column)):
        store(column, at, load(inverse, (j, at)))
        store(direction, at, load(direction, at) - load(column, at) * share)
    _add_outer(column, -1 / pivot, count, inverse)

    for at in range(0, count, width(column)):
        store(inverse, (j, at), load(inverse, (last, at)))
    for m in range(count):
        inverse[m, j] = inverse[m, last]
        inverse[m, last] = 0
    scratch.active[j], scratch.signs[j] = scratch.active[last], scratch.signs[last]
    scratch.weights[j], direction[j] = scratch.weights[last], direction[last]
    direction[last] = 0
    return last


@inline
def _add_outer(
    vector: np.ndarray, factor: float, count: int, matrix: np.ndarray
) -> None:
    """Add ``factor * outer(vector, vector)`` to the matrix's leading block."""
    for at in range(0, count, width(vector)):
        run = load(vector, at) * factor
        for m in range(count):
            store(matrix, (m, at), load(matrix, (m, at)) + run * vector[m])
