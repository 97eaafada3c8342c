"""The exact minimum of ‖Ds − x‖² + λ‖s‖₁ + λ₂‖s‖², by an active-set method.

At the minimum, no atom's correlation with the residual exceeds λ/2, the *bound*. Atoms
that violate it enter one by one (see ``active_set``). A pass over all the atoms is
dear, so each picks a few candidates that serve for several steps: the simplex method's
multiple pricing. The passes run in float32, whatever the rows' dtype; the atoms that
they leave in doubt are then checked against the residual, in float64.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._kernels.jit import aligned_empty, inline, kernel, read_only
from ..._kernels.lanes import (
    Vector,
    bits,
    fill,
    lane_numbers,
    load,
    load_wide,
    lowest_bit,
    magnitude,
    padded,
    store,
    where,
    wide_width,
    width,
)
from ..._kernels.products import BLOCK, correlate, correlate_one, dot, empty_products
from ..atoms import Atoms
from ..codes import Codes, append_row, empty_codes, fill_rows
from .active_set import ActiveSet, admit, empty_set, refine
from .argmax import challenge, no_leaders, winner
from .least_distance import minimise_stably

_EPS = np.finfo(np.float64).eps
# In place of a row's steps: it needs finer tables, or room for more active atoms.
_TOO_HARD, _NO_ROOM = -1, -2
# The candidates of a pass, and the share of its worst violation at which they are used
# up. On patches, these take the steps of single pricing in a fifth of its passes.
_N_CANDIDATES, _USED_UP = 32, 0.3
# Gram rows read side by side: few enough for the CPU to prefetch them.
_STREAMS = 8
# The next three are empirical margins; the ill-conditioned tests exercise them.
# The bound must be this many times float64's rounding error in a correlation.
_CLEARANCE = 500
# Rounds per place in the active set, after which the search is taken to cycle.
_MAX_ROUNDS = 64
# Drift is undone first, unless the worst violation is this many times as large.
_DRIFT_MARGIN = 16


class Problem(NamedTuple):
    """The cost, and when to stop."""

    bound: float
    l2_penalty: float
    positive: bool
    tol: float
    max_iter: int
    eps: float  # Of the dtype that the codes will have.


class _Tables(NamedTuple):
    unit: np.ndarray  # In float64; the other two may be in float32.
    panels: np.ndarray
    gram: np.ndarray


class _Scratch(NamedTuple):
    narrow: np.ndarray  # A block of rows, in the tables' dtype,
    products: np.ndarray  # and their inner products with the atoms.
    correlations: np.ndarray  # Of every atom with the residual; 0 for the active ones.
    narrow_weights: np.ndarray
    candidates: np.ndarray
    candidate_products: np.ndarray
    candidate_correlations: np.ndarray
    is_open: np.ndarray  # 1 for the candidates that may still enter, else 0.
    error: np.ndarray


def minimise(
    rows: np.ndarray, atoms: Atoms, problem: Problem
) -> tuple[Codes, np.ndarray]:
    """Return the codes and the steps per row: ``max_iter + 1`` if unfinished.

    NaN is a missing value.
    """
    n_atoms, n_features = atoms.source.shape
    capacity = min(n_atoms, n_features * (2 if problem.l2_penalty else 1))
    coarse = atoms.single if problem.bound else atoms.double
    doubles = read_only(rows, np.float64)
    codes, steps = _solve(doubles, atoms, coarse, problem, capacity)
    data, indices = (part[: codes.indptr[-1]] for part in codes[:2])
    return Codes(data.astype(rows.dtype, copy=False), indices, codes.indptr), steps


def _solve(
    rows: np.ndarray, atoms: Atoms, coarse: Atoms, problem: Problem, capacity: int
) -> tuple[Codes, np.ndarray]:
    """Code rows with the tables of ``coarse``, then deal with those that failed.

    A row that is too hard for float32 goes on to float64, and from there to a solver
    that is slow but needs no Gram matrix.
    """
    tables = _Tables(atoms.double.unit, coarse.panels, coarse.gram)
    dtype, n_candidates = coarse.dtype, padded(_N_CANDIDATES, coarse.dtype)
    products = empty_products(tables.panels, BLOCK + 1)
    scratch = _Scratch(
        np.empty((BLOCK, rows.shape[1]), dtype),
        products[1:],
        products[0],
        np.empty(capacity, dtype),
        np.empty(n_candidates, np.uint32),
        *aligned_empty((3, n_candidates), dtype),
        np.empty(rows.shape[1]),
    )
    active = empty_set(capacity, n_candidates, dtype)
    codes = empty_codes(len(rows), capacity, np.float64)
    steps = np.empty(len(rows), np.int64)
    _minimise_rows(
        rows, tables, atoms.inverse_norms, problem, active, scratch, codes, steps
    )

    for failure in (_NO_ROOM, _TOO_HARD) if steps.min() < 0 else ():
        if not len(failed := np.flatnonzero(steps == failure)):
            continue
        part = read_only(rows[failed])
        if failure == _NO_ROOM:
            more = min(4 * capacity, len(tables.unit))
            found, steps[failed] = _solve(part, atoms, coarse, problem, more)
        elif dtype == np.float32:
            found, steps[failed] = _solve(part, atoms, atoms.double, problem, capacity)
        else:
            cost = problem.bound, problem.l2_penalty, problem.positive, problem.eps
            dense = [minimise_stably(row, tables.unit, *cost) for row in part]
            stable = csr_array(dense * atoms.inverse_norms)
            found, steps[failed] = Codes(stable.data, stable.indices, stable.indptr), 1
        codes = fill_rows(codes, failed, found)
    return codes, steps


@kernel
def _minimise_rows(
    rows: np.ndarray,
    tables: _Tables,
    inverse_norms: np.ndarray,
    problem: Problem,
    active: ActiveSet,
    scratch: _Scratch,
    codes: Codes,
    steps: np.ndarray,
) -> None:
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        for i in range(len(block)):
            for f in range(block.shape[1]):
                scratch.narrow[i, f] = block[i, f]
        correlate(scratch.narrow[: len(block)], tables.panels, scratch.products)
        for i in range(len(block)):
            count, steps[start + i] = _minimise_row(
                block[i], scratch.products[i], tables, problem, active, scratch
            )
            chosen = active.atoms[:count]
            append_row(codes, start + i, chosen, active.weights, inverse_norms)


@inline
def _minimise_row(
    row: np.ndarray,
    products: np.ndarray,
    tables: _Tables,
    problem: Problem,
    active: ActiveSet,
    scratch: _Scratch,
) -> tuple[int, int]:
    """Return the number of active atoms and of steps.

    Once the Gram matrix finds no violation, the last rounds are careful: they check
    the residual. It knows nothing of missing values, so with any, all rounds are.
    """
    (unit, panels, gram), bound, positive = tables, problem.bound, problem.positive
    eps = np.finfo(products.dtype).eps
    norm, rank, is_narrow = math.sqrt(dot(row, row)), len(row), products.itemsize == 4
    has_gaps = math.isnan(norm)
    if has_gaps:
        norm, rank = _measure_known(row)
    if norm <= bound:
        return 0, 0
    if is_narrow and not 1e-25 < norm < 1e32:  # Well within float32's range.
        return 0, _TOO_HARD
    rank = len(unit) if problem.l2_penalty else min(rank, len(unit))
    tolerance = problem.tol * bound if bound else 2 * problem.eps * norm
    # Rounding errors grow with ‖x‖ + ‖s‖₁, the size, and add up along the row.
    doubt_per_size = 2 * eps * (8 + math.sqrt(len(row)))
    max_size = bound / (2 * doubt_per_size if is_narrow else 2 * eps * _CLEARANCE)
    max_size = max_size if bound else _CLEARANCE * norm

    count = steps = np.int64(0)  # For a literal, Numba would compile each helper twice.
    careful, last_drift, moved = has_gaps, np.inf, np.inf
    for _ in range(_MAX_ROUNDS * max(len(row), len(active.atoms))):
        size = norm
        for j in range(count):
            size += abs(active.weights[j])
        if not size <= max_size:
            break
        doubt = doubt_per_size * size
        if careful:
            _find_residual(row, unit, active, count, scratch.error)
        if moved > doubt / 2:
            moved = 0.0
            if has_gaps:
                correlate_one(scratch.error, panels, scratch.correlations)
            else:
                _correlate_by_gram(products, gram, active, count, scratch)
        drift = _measure_drift(unit, problem, careful, active, count, scratch)
        if careful:
            best, correlation = _check_doubtful(unit, problem, doubt, scratch)
        else:
            best, correlation = _pick_candidates(positive, scratch)
        violation = _strength(correlation, positive) - bound

        noise = 2 * (_EPS if careful else eps) * size
        slack = max(tolerance, noise)
        # The drift that leaves the codes their dtype's digits; one refinement gets it.
        precise = min(tolerance, _CLEARANCE * problem.eps * size)
        is_first = careful and last_drift == np.inf
        most_drift = max(precise, noise) if is_first else slack
        if violation <= slack and drift <= most_drift:
            if careful or not is_narrow or noise <= precise:
                return count, steps
            careful, last_drift = True, np.inf
        elif drift > most_drift and violation < _DRIFT_MARGIN * max(drift, slack):
            if drift > last_drift / 2:  # The inverse has lost its accuracy.
                break
            count, distance = refine(active, count)
            last_drift = drift if distance < np.inf else np.inf
            moved += distance if careful else np.inf
        elif steps == problem.max_iter:
            return count, steps + 1
        else:
            if not careful:
                _tabulate(products, gram, active, count, scratch)
            floor, entered = max(slack, _USED_UP * violation), True
            while violation > floor and steps < problem.max_iter:
                if count == len(active.atoms) < rank:
                    return 0, _NO_ROOM
                if careful:
                    atom, energy = (
                        best,
                        _overlap_known(row, best, unit, active, count, scratch),
                    )
                else:
                    atom, energy = _overlap_candidate(
                        best, gram, active, count, scratch
                    )
                sign, energy = (
                    math.copysign(1.0, correlation),
                    energy + problem.l2_penalty,
                )
                count, entered = admit(
                    active, count, atom, sign, violation, energy, rank
                )
                steps += 1
                if careful or not entered:
                    break
                _gather(gram[atom], scratch.candidates, active.table[count - 1])
                best, correlation = _price_candidates(positive, active, count, scratch)
                violation = _strength(correlation, positive) - bound
            if not entered:
                break
            last_drift = moved = np.inf
    return 0, _TOO_HARD


@inline
def _strength(correlation: float, positive: bool) -> float:
    return correlation if positive else abs(correlation)


@inline
def _strengths(correlations: Vector, positive: bool) -> Vector:
    return correlations if positive else magnitude(correlations)


@inline
def _measure_known(row: np.ndarray) -> tuple[float, int]:
    """Return the norm and the number of the values that are not missing."""
    energy, count = 0.0, 0
    for value in row:
        if not math.isnan(value):
            energy, count = energy + value * value, count + 1
    return math.sqrt(energy), count


@inline
def _find_residual(
    row: np.ndarray, unit: np.ndarray, active: ActiveSet, count: int, out: np.ndarray
) -> None:
    """Write the residual, with zero for the missing values."""
    for f in range(len(row)):
        out[f] = row[f]
    for j in range(count):
        atom, weight = unit[active.atoms[j]], active.weights[j]
        for f in range(len(row)):
            out[f] -= weight * atom[f]
    for f in range(len(row)):
        out[f] = 0.0 if math.isnan(row[f]) else out[f]


@inline
def _correlate_by_gram(
    products: np.ndarray,
    gram: np.ndarray,
    active: ActiveSet,
    count: int,
    scratch: _Scratch,
) -> None:
    source, weights = products, scratch.narrow_weights
    for j in range(count):
        weights[j] = active.weights[j]
    for first in range(0, max(count, 1), _STREAMS):
        for at in range(0, len(products), wide_width(products)):
            correlations = load_wide(source, at)
            for j in range(first, min(first + _STREAMS, count)):
                slot = np.uintp(j)
                correlations -= (
                    load_wide(gram, (active.atoms[slot], at)) * weights[slot]
                )
            store(scratch.correlations, at, correlations)
        source = scratch.correlations


@inline
def _measure_drift(
    unit: np.ndarray,
    problem: Problem,
    careful: bool,
    active: ActiveSet,
    count: int,
    scratch: _Scratch,
) -> float:
    """Return how far rounding has moved the active atoms off the bound.

    Each atom's own drift goes to ``overlaps``, and its correlation is cleared.
    """
    drift = 0.0
    for j in range(count):
        atom = active.atoms[j]
        slope = (
            dot(unit[atom], scratch.error) if careful else scratch.correlations[atom]
        )
        slope -= (
            problem.bound * active.signs[j] + problem.l2_penalty * active.weights[j]
        )
        active.overlaps[j], scratch.correlations[atom] = slope, 0
        drift = drift if drift > abs(slope) else abs(slope)
    return drift


@inline
def _check_doubtful(
    unit: np.ndarray, problem: Problem, doubt: float, scratch: _Scratch
) -> tuple[int, float]:
    """Return the strongest atom that may be over the bound, and its correlation."""
    correlations, positive = scratch.correlations, problem.positive
    best, exact, least = 0, 0.0, max(problem.bound - doubt, 0.0)
    for at in range(0, len(correlations), width(correlations)):
        doubtful = bits(_strengths(load(correlations, at), positive) > least)
        while doubtful:
            atom = at + lowest_bit(doubtful)
            doubtful &= doubtful - 1
            if _strength(correlations[atom], positive) > least:
                correlation = dot(unit[atom], scratch.error)
                if _strength(correlation, positive) > abs(exact):
                    best, exact = atom, correlation
                    least = max(least, abs(exact) - doubt)
    return best, exact


@inline
def _overlap_known(
    row: np.ndarray,
    atom: int,
    unit: np.ndarray,
    active: ActiveSet,
    count: int,
    scratch: _Scratch,
) -> float:
    """Write an atom's overlaps, and return its energy, on the row's known values."""
    known = scratch.error
    for f in range(len(row)):
        known[f] = 0.0 if math.isnan(row[f]) else unit[atom, f]
    for j in range(count):
        active.overlaps[j] = dot(unit[active.atoms[j]], known)
    return dot(known, known)


@inline
def _pick_candidates(positive: bool, scratch: _Scratch) -> tuple[int, float]:
    """Take the strongest of every so many atoms as a candidate.

    Return the position of the strongest of these, and its correlation.
    """
    correlations, candidates = scratch.correlations, scratch.candidates
    numbers, overall = scratch.candidate_correlations, no_leaders(correlations)
    for first in range(0, len(candidates), width(correlations)):
        leaders = no_leaders(correlations)
        for at in range(first, len(correlations), len(candidates)):
            leaders = challenge(
                leaders, _strengths(load(correlations, at), positive), at
            )
        best, best_at = leaders
        store(numbers, first, best_at + lane_numbers(correlations))
        store(scratch.is_open, first, where(best > 0, fill(correlations, 1), 0))
        overall = challenge(overall, best, first)
    for c in range(len(candidates)):
        candidates[c] = np.int32(numbers[c])
    slot = winner(overall, correlations)
    return slot, correlations[candidates[slot]]


@inline
def _tabulate(
    products: np.ndarray,
    gram: np.ndarray,
    active: ActiveSet,
    count: int,
    scratch: _Scratch,
) -> None:
    """Copy the candidates' inner products with the row and with the active atoms."""
    _gather(products, scratch.candidates, scratch.candidate_products)
    for j in range(count):
        _gather(gram[active.atoms[j]], scratch.candidates, active.table[j])


@inline
def _overlap_candidate(
    slot: int, gram: np.ndarray, active: ActiveSet, count: int, scratch: _Scratch
) -> tuple[int, float]:
    """Close a candidate and write its overlaps; return its number and its energy."""
    atom, scratch.is_open[slot] = np.int64(scratch.candidates[slot]), 0
    for j in range(count):
        active.overlaps[j] = active.table[j, np.uintp(slot)]
    return atom, gram[atom, atom]


@inline
def _gather(values: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    for c in range(len(indices)):
        out[c] = values[indices[c]]


@inline
def _price_candidates(
    positive: bool, active: ActiveSet, count: int, scratch: _Scratch
) -> tuple[int, float]:
    """Return the position of the strongest open candidate, and its correlation."""
    table, weights = active.table, scratch.narrow_weights
    for j in range(count):
        weights[j] = active.weights[j]
    leaders = no_leaders(table)
    for at in range(0, table.shape[1], width(table)):
        correlations = load(scratch.candidate_products, at)
        for j in range(count):
            correlations -= load(table, (j, at)) * weights[j]
        correlations *= load(scratch.is_open, at)
        store(scratch.candidate_correlations, at, correlations)
        leaders = challenge(leaders, _strengths(correlations, positive), at)
    slot = winner(leaders, table)
    return slot, scratch.candidate_correlations[slot]
