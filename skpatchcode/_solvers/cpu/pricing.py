"""How the L1 solver finds the atom to enter: the one that most violates the bound.

A pass over all the atoms is slow, so it picks a few candidates that serve for several
steps, as in the simplex method's multiple pricing. Passes may run in float32. Atoms
within rounding error of the bound are then checked against the residual, in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline
from ..._kernels.lanes import (
    Vector,
    bits,
    fill,
    lane_numbers,
    load,
    load_short,
    load_wide,
    lowest_bit,
    magnitude,
    short_width,
    store,
    where,
    wide_width,
    width,
)
from ..._kernels.products import dot
from .active_set import ActiveSet
from .argmax import finish_argmax, start_argmax, update_argmax

# Gram rows read side by side: few enough for the CPU to prefetch them.
_STREAMS = 8


class LassoProblem(NamedTuple):
    """The cost, and when to stop."""

    bound: float  # Half of the L1 penalty.
    l2_penalty: float
    positive: bool
    tol: float
    max_iter: int
    eps: float  # Of the dtype that the codes will have.


class LassoScratch(NamedTuple):
    """Working memory, mostly in the dtype of the Gram matrix."""

    cast_rows: np.ndarray  # A block of rows, in the tables' dtype.
    products: np.ndarray  # Their inner products with the atoms.
    correlations: np.ndarray  # Of every atom with the residual; 0 for the active ones.
    cast_weights: np.ndarray
    candidates: np.ndarray
    candidate_products: np.ndarray
    candidate_correlations: np.ndarray
    is_open: np.ndarray  # 1 for the candidates that may still enter, else 0.
    error: np.ndarray


@inline
def strength(correlation: float, positive: bool) -> float:
    """Return the value that is compared with the bound."""
    return correlation if positive else abs(correlation)


@inline
def _strengths(correlations: Vector, positive: bool) -> Vector:
    return correlations if positive else magnitude(correlations)


@inline
def measure_known(row: np.ndarray) -> tuple[float, int]:
    """Return the norm and the number of the values that are not missing."""
    energy, count = 0.0, 0
    for value in row:
        if not math.isnan(value):
            energy, count = energy + value * value, count + 1
    return math.sqrt(energy), count


@inline
def find_residual(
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
def correlate_by_gram(
    products: np.ndarray,
    gram: np.ndarray,
    active: ActiveSet,
    count: int,
    scratch: LassoScratch,
) -> None:
    """Find every atom's correlation with the residual."""
    source, weights = products, scratch.cast_weights
    for j in range(count):
        weights[j] = active.weights[j]
    for first in range(0, max(count, 1), _STREAMS):
        for at in range(0, len(products), wide_width(products)):
            correlations = load_wide(source, at)
            for j in range(first, min(first + _STREAMS, count)):
                slot = np.uintp(j)
                overlaps = load_wide(gram, (active.atoms[slot], at))
                correlations -= overlaps * weights[slot]
            store(scratch.correlations, at, correlations)
        source = scratch.correlations


@inline
def measure_drift(
    unit: np.ndarray,
    problem: LassoProblem,
    exact: bool,
    active: ActiveSet,
    count: int,
    scratch: LassoScratch,
) -> float:
    """Return how far rounding has moved the active atoms off the bound.

    Each atom's own drift goes to ``overlaps``, and its correlation is cleared.
    """
    drift = 0.0
    for j in range(count):
        atom, sign, weight = active.atoms[j], active.signs[j], active.weights[j]
        slope = dot(unit[atom], scratch.error) if exact else scratch.correlations[atom]
        slope -= problem.bound * sign + problem.l2_penalty * weight
        active.overlaps[j], scratch.correlations[atom] = slope, 0
        drift = drift if drift > abs(slope) else abs(slope)
    return drift


@inline
def recheck_near_bound(
    unit: np.ndarray, problem: LassoProblem, max_error: float, scratch: LassoScratch
) -> tuple[int, float]:
    """Return the strongest atom that may be over the bound, and its correlation."""
    correlations, positive = scratch.correlations, problem.positive
    best, top, least = 0, 0.0, max(problem.bound - max_error, 0.0)
    for at in range(0, len(correlations), width(correlations)):
        near_bound = bits(_strengths(load(correlations, at), positive) > least)
        while near_bound:
            atom = at + lowest_bit(near_bound)
            near_bound &= near_bound - 1
            if strength(correlations[atom], positive) > least:
                correlation = dot(unit[atom], scratch.error)
                if strength(correlation, positive) > abs(top):
                    best, top = atom, correlation
                    least = max(least, abs(top) - max_error)
    return best, top


@inline
def overlap_known(
    row: np.ndarray,
    atom: int,
    unit: np.ndarray,
    active: ActiveSet,
    count: int,
    scratch: LassoScratch,
) -> float:
    """Write an atom's overlaps, and return its energy, on the row's known values."""
    known = scratch.error
    for f in range(len(row)):
        known[f] = 0.0 if math.isnan(row[f]) else unit[atom, f]
    for j in range(count):
        active.overlaps[j] = dot(unit[active.atoms[j]], known)
    return dot(known, known)


@inline
def pick_candidates(positive: bool, scratch: LassoScratch) -> tuple[int, float]:
    """Split the atoms into interleaved sets; the strongest of each is a candidate.

    Return the position of the strongest of these, and its correlation.
    """
    correlations, candidates = scratch.correlations, scratch.candidates
    numbers = scratch.candidate_correlations
    overall = blank = start_argmax(load_short(correlations, 0))
    for first in range(0, len(candidates), short_width(correlations)):
        maxima = blank
        for at in range(first, len(correlations), len(candidates)):
            scores = _strengths(load_short(correlations, at), positive)
            maxima = update_argmax(maxima, scores, at)
        best, best_at = maxima
        store(numbers, first, best_at + lane_numbers(best))
        store(scratch.is_open, first, where(best > 0, fill(best, 1), 0))
        overall = update_argmax(overall, best, first)
    for c in range(len(candidates)):
        candidates[c] = np.int32(numbers[c])
    slot = finish_argmax(overall)
    return slot, correlations[candidates[slot]]


@inline
def tabulate(
    products: np.ndarray,
    gram: np.ndarray,
    active: ActiveSet,
    count: int,
    scratch: LassoScratch,
) -> None:
    """Copy the candidates' inner products with the row and with the active atoms."""
    gather(products, scratch.candidates, scratch.candidate_products)
    for j in range(count):
        gather(gram[active.atoms[j]], scratch.candidates, active.table[j])


@inline
def overlap_candidate(
    slot: int, active: ActiveSet, count: int, scratch: LassoScratch
) -> int:
    """Mark a candidate as used, write its overlaps, and return its atom."""
    atom, scratch.is_open[slot] = int(np.int64(scratch.candidates[slot])), 0
    for j in range(count):
        active.overlaps[j] = active.table[j, np.uintp(slot)]
    return atom


@inline
def gather(values: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """Write ``values[indices]``."""
    for c in range(len(indices)):
        out[c] = values[indices[c]]


@inline
def price_candidates(
    positive: bool, active: ActiveSet, count: int, scratch: LassoScratch
) -> tuple[int, float]:
    """Return the position of the strongest open candidate, and its correlation."""
    table, weights = active.table, scratch.cast_weights
    for j in range(count):
        weights[j] = active.weights[j]
    maxima = start_argmax(load_short(scratch.is_open, 0))
    for at in range(0, table.shape[1], short_width(table)):
        correlations = load_short(scratch.candidate_products, at)
        for j in range(count):
            correlations -= load_short(table, (j, at)) * weights[j]
        correlations *= load_short(scratch.is_open, at)
        store(scratch.candidate_correlations, at, correlations)
        maxima = update_argmax(maxima, _strengths(correlations, positive), at)
    slot = finish_argmax(maxima)
    return slot, scratch.candidate_correlations[slot]
