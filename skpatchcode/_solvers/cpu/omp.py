"""Orthogonal matching pursuit (Marcos, section 3.3.2), on correlations alone.

Each chosen atom is orthogonalised against the earlier ones, and the inner products of
the result with every atom are kept. A step is then one pass over the atoms, which
updates their correlations with the residual and finds the next atom as it goes.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.jit import aligned_empty, inline, kernel, read_only
from ..._kernels.lanes import load, magnitude, store, where, width
from ..._kernels.products import BLOCK, correlate, dot, empty_products
from ..atoms import Atoms
from ..codes import Codes, append_row, empty_codes, fill_rows, squared_error
from .argmax import challenge, no_leaders, winner

#: In units of the dtype's epsilon: an atom with less of its squared norm outside the
#: span of the chosen atoms depends on them (see `_is_independent`),
DEPENDENT = 128
#: a correlation below this share of the row's norm is rounding error,
NOISE = 4
#: and the running residual energy is good to this share of the row's energy.
DRIFT = 32
#: A row ends once this many dependent atoms have been passed over.
MAX_PASSED_OVER = 16
#: With less of an atom's squared norm left than this, float32 loses too many digits.
SMALL_PIVOT = 1e-3
# In place of a row's next gain: it must be coded in float64.
_NEEDS_DOUBLE = -1.0

# What `_Scratch.table` holds for each atom.
_CORRELATION = 0  # Its inner product with the residual.
_REMAINING = 1  # Its squared norm outside the span of the chosen atoms.
_OVERLAPS = 2  # From here on, its inner product with each orthogonalised atom.


class Limits(NamedTuple):
    """When a row's pursuit stops: at whichever limit comes first."""

    max_atoms: Any  # One number, or an int32 per row.
    min_gain: Any  # Likewise in float64: the least drop in energy worth an atom.
    max_residual: float
    max_relative_residual: float

    def select(self, rows: Any) -> "Limits":
        """Return the limits of some of the rows."""
        if np.ndim(self.max_atoms) == 0:
            return self
        return self._replace(
            max_atoms=self.max_atoms[rows], min_gain=self.min_gain[rows]
        )


class Pursuit(NamedTuple):
    """The codes of some rows, and what each step achieved."""

    codes: Codes
    gains: np.ndarray  # Each row's drops in energy in order, laid out like the codes.
    next_gain: np.ndarray  # Per row, the gain that `min_gain` refused, or else 0.


class _Scratch(NamedTuple):
    table: np.ndarray  # (panel, entry, lane), so that a pass reads memory in order.
    active: np.ndarray  # The chosen atoms.
    lower: np.ndarray  # With `inverse_pivots`, the LDL' factors of their Gram block.
    inverse_pivots: np.ndarray
    projections: np.ndarray  # The row's coefficients on the orthogonalised atoms,
    weights: np.ndarray  # and on the atoms themselves.
    error: np.ndarray
    products: np.ndarray
    dependent: float  # The least squared norm that an atom must have left,
    negligible: float  # and the least share of the row's energy that it must gain.


@cache
def tolerances(dtype: np.dtype, stored: np.dtype) -> tuple[float, float]:
    """Return ``dependent`` and ``negligible``, for rows and codes stored coarsely."""
    eps, coarse = float(np.finfo(dtype).eps), float(np.finfo(stored).eps)
    return max(DEPENDENT * eps, (DEPENDENT * coarse) ** 2), (NOISE * coarse) ** 2


def pursue(
    rows: np.ndarray, atoms: Atoms, limits: Limits, by_residual: bool
) -> Pursuit:
    """Code rows greedily, choosing atoms by correlation or by the residual left."""
    limits = Limits(
        np.full(len(rows), limits.max_atoms, np.int32),
        np.full(len(rows), limits.min_gain),
        *limits[2:],
    )
    out = _attempt(rows, atoms, limits, by_residual, rows.dtype)
    hard = (out.next_gain == _NEEDS_DOUBLE).nonzero()[0]
    if not len(hard):
        return out
    doubles = read_only(rows[hard], np.float64)
    better = _attempt(
        doubles, atoms.double, limits.select(hard), by_residual, rows.dtype
    )
    out.next_gain[hard] = better.next_gain
    old, new = (part.codes._replace(data=part.gains) for part in (out, better))
    gains = fill_rows(old, hard, new).data
    return Pursuit(fill_rows(out.codes, hard, better.codes), gains, out.next_gain)


def _attempt(
    rows: np.ndarray, atoms: Atoms, limits: Limits, by_residual: bool, stored: np.dtype
) -> Pursuit:
    n_panels, n_features, lanes = atoms.panels.shape
    depth, dtype = int(limits.max_atoms.max()), rows.dtype
    scratch = _Scratch(
        # An odd number of entries spreads the panels over the cache's sets.
        aligned_empty((n_panels, (_OVERLAPS + depth) | 1, lanes), dtype),
        np.empty(depth, np.int32),
        np.empty((depth, depth), dtype),
        np.empty(depth, dtype),
        np.empty(depth, dtype),
        np.empty(depth),
        np.empty(n_features),
        empty_products(atoms.panels),
        *tolerances(dtype, stored),
    )
    codes = empty_codes(len(rows), depth, dtype)
    out = Pursuit(codes, np.empty(len(codes.data)), np.zeros(len(rows)))
    tables = atoms.unit, atoms.panels, atoms.gram, atoms.inverse_norms
    _pursue_rows(rows, *tables, limits, by_residual, scratch, out)
    return out


@kernel
def _pursue_rows(
    rows: np.ndarray,
    unit: np.ndarray,
    panels: np.ndarray,
    gram: np.ndarray,
    inverse_norms: np.ndarray,
    limits: Limits,
    by_residual: bool,
    scratch: _Scratch,
    out: Pursuit,
) -> None:
    for i in range(len(rows)):
        if i % BLOCK == 0:
            correlate(rows[i : i + BLOCK], panels, scratch.products)
        count = _pursue_row(rows[i], i, unit, gram, limits, by_residual, scratch, out)
        append_row(out.codes, i, scratch.active[:count], scratch.weights, inverse_norms)


@inline
def _pursue_row(
    row: np.ndarray,
    i: int,
    unit: np.ndarray,
    gram: np.ndarray,
    limits: Limits,
    by_residual: bool,
    scratch: _Scratch,
    out: Pursuit,
) -> int:
    """Leave row ``i``'s code in ``active`` and ``weights``; return its length."""
    eps = np.finfo(row.dtype).eps
    residual = energy = dot(row, row)
    goal = max(limits.max_residual**2, limits.max_relative_residual**2 * energy)
    negligible = math.sqrt(energy) < np.finfo(row.dtype).tiny
    if energy <= goal or negligible or limits.max_atoms[i] == 0:
        return 0
    # The table is in this unit, a power of two, so that its squares cannot overflow.
    scale = math.ldexp(1.0, math.frexp(energy)[1] // 2)
    atom = _first_atom(scratch.products[i % BLOCK], 1 / scale, scratch.table)

    count, passed_over, least_remaining = 0, 0, 1.0
    while True:
        correlation, remaining = _orthogonalise(atom, count, gram, scratch)
        square = (correlation * scale) ** 2
        is_noise = not square > (NOISE * eps) ** 2 * energy
        if row.itemsize == 4 and (is_noise or remaining < SMALL_PIVOT):
            if (
                _true_residual(row, unit, count, scale, scratch)
                <= (DRIFT * eps) ** 2 * energy
            ):
                break
            out.next_gain[i] = _NEEDS_DOUBLE
            return 0
        if is_noise:
            break
        if not _is_independent(remaining, least_remaining, count, scratch):
            passed_over += 1
            if passed_over > MAX_PASSED_OVER:
                break
            atom = _best_other_atom(atom, scratch)
            continue
        least_remaining = min(least_remaining, remaining)
        gain = square / remaining
        if gain <= scratch.negligible * energy:
            break
        if gain < limits.min_gain[i]:
            out.next_gain[i] = gain
            break
        out.gains[out.codes.indptr[i] + count] = gain
        count += 1
        residual -= gain
        if goal > 0:
            if abs(residual - goal) < DRIFT * eps * energy:  # Too close to call.
                residual = _true_residual(row, unit, count, scale, scratch)
            if residual <= goal:
                break
        if count == limits.max_atoms[i]:
            break
        atom = _next_atom(gram, count - 1, by_residual, scratch)
    _back_substitute(scratch.projections[:count], scale, scratch)
    return count


@inline
def _true_residual(
    row: np.ndarray, unit: np.ndarray, count: int, scale: float, scratch: _Scratch
) -> float:
    """Return the residual's energy from the row itself, free of accumulated error."""
    _back_substitute(scratch.projections[:count], scale, scratch)
    active = scratch.active[:count]
    return squared_error(row, unit, active, scratch.weights, scratch.error)


@inline
def _first_atom(products: np.ndarray, factor: float, table: np.ndarray) -> int:
    """Fill the table for a new row, and return the most correlated atom."""
    leaders = no_leaders(table)
    for p in range(len(table)):
        correlations = load(products, p * width(table)) * factor
        store(table, (p, _CORRELATION, 0), correlations)
        store(table, (p, _REMAINING, 0), 1)
        leaders = challenge(leaders, magnitude(correlations), p * width(table))
    return winner(leaders, table)


@inline
def _orthogonalise(
    atom: int, j: int, gram: np.ndarray, scratch: _Scratch
) -> tuple[float, float]:
    """Factor in the ``j``-th atom; return its correlation and remaining energy."""
    panel, lane = _locate(atom, gram)
    entries = scratch.table[panel, :, lane]
    remaining = gram[atom, atom]
    for m in range(j):
        if scratch.active[m] == atom:
            return entries[_CORRELATION], 0.0
        scratch.lower[j, m] = entries[_OVERLAPS + m] * scratch.inverse_pivots[m]
        remaining -= entries[_OVERLAPS + m] * scratch.lower[j, m]
    scratch.active[j] = atom
    scratch.inverse_pivots[j] = np.float32(1) / remaining
    scratch.projections[j] = entries[_CORRELATION] / remaining
    return entries[_CORRELATION], remaining


@inline
def _locate(atom: int, like: np.ndarray) -> tuple[Any, Any]:
    lanes = np.uintp(width(like))
    return np.uintp(atom) // lanes, np.uintp(atom) % lanes


@inline
def _is_independent(
    remaining: float, least_remaining: float, j: int, scratch: _Scratch
) -> bool:
    """Tell whether what remains of the ``j``-th atom stands clear of rounding error.

    That error grows with the coefficients that express the atom in the earlier ones,
    which are worth computing only after a small pivot.
    """
    growth = 1.0
    if min(remaining, least_remaining) < SMALL_PIVOT and remaining > 0:
        _back_substitute(scratch.lower[j, :j], 1.0, scratch)
        growth = max(1.0, dot(scratch.weights[:j], scratch.weights))
    return remaining > scratch.dependent * growth


@inline
def _best_other_atom(atom: int, scratch: _Scratch) -> int:
    """Rule an atom out, and return the best one left.

    The correlation rule leaves the remaining norms at 1, so this serves both rules.
    """
    table = scratch.table
    panel, lane = _locate(atom, table)
    table[panel, _REMAINING, lane] = 0
    leaders = no_leaders(table)
    for p in range(len(table)):
        correlations = load(table, (p, _CORRELATION, 0))
        remaining = load(table, (p, _REMAINING, 0))
        scores = _gains(correlations, remaining, scratch.dependent)
        leaders = challenge(leaders, scores, p * width(table))
    return winner(leaders, table)


@inline
def _gains(correlations: Any, remaining: Any, dependent: float) -> Any:
    return where(remaining > dependent, correlations * correlations / remaining, 0)


@inline
def _next_atom(gram: np.ndarray, j: int, by_residual: bool, scratch: _Scratch) -> int:
    """Project the ``j``-th atom out of the table, and return the best atom left."""
    table, lower, gram_row = scratch.table, scratch.lower[j], gram[scratch.active[j]]
    projection, inverse_pivot = scratch.projections[j], scratch.inverse_pivots[j]
    leaders = no_leaders(table)
    for p in range(len(table)):
        overlaps = load(gram_row, p * width(table))
        for m in range(j):
            overlaps -= load(table, (p, _OVERLAPS + m, 0)) * lower[m]
        store(table, (p, _OVERLAPS + j, 0), overlaps)
        correlations = load(table, (p, _CORRELATION, 0)) - overlaps * projection
        store(table, (p, _CORRELATION, 0), correlations)
        if by_residual:
            remaining = load(table, (p, _REMAINING, 0))
            remaining -= overlaps * overlaps * inverse_pivot
            store(table, (p, _REMAINING, 0), remaining)
            scores = _gains(correlations, remaining, scratch.dependent)
        else:
            scores = magnitude(correlations)
        leaders = challenge(leaders, scores, p * width(table))
    return winner(leaders, table)


@inline
def _back_substitute(projections: np.ndarray, scale: float, scratch: _Scratch) -> None:
    """Turn coefficients of the orthogonalised atoms into weights of the atoms."""
    weights = scratch.weights
    for j in range(len(projections)):
        weights[j] = projections[j] * scale
    for j in range(len(projections) - 1, 0, -1):
        weight = weights[j]
        for m in range(j):
            weights[m] -= scratch.lower[j, m] * weight
