"""The exact minimum of ‖Ds − x‖² + λ‖s‖₁ + λ₂‖s‖², by an active-set method.

At the minimum, no atom's correlation with the residual exceeds λ/2, the *bound*. Atoms
that violate it are found by ``pricing``, and enter ``active_set`` one by one. The Gram
matrix is float32 whatever the rows' dtype, unless that proves too coarse.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._kernels.jit import aligned_empty, inline, kernel, read_only
from ..._kernels.lanes import SHORT_BYTES, padded
from ..._kernels.products import (
    BLOCK,
    correlate,
    correlate_one,
    dot,
    empty_products,
    is_within_float32,
    rounding_error,
)
from ..atoms import Atoms
from ..codes import Codes, append_row, empty_codes, replace_rows
from .active_set import ActiveSet, admit, empty_set, refine
from .least_distance import minimise_stably
from .pricing import (
    LassoProblem,
    LassoScratch,
    correlate_by_gram,
    find_residual,
    gather,
    measure_drift,
    measure_known,
    overlap_candidate,
    overlap_known,
    pick_candidates,
    price_candidates,
    recheck_near_bound,
    strength,
    tabulate,
)

_EPS = np.finfo(np.float64).eps
# A row that fails has one of these in place of its number of steps.
_IMPRECISE, _SET_FULL = -1, -2
# A pass picks 16 candidates. A new pass is made once their worst violation has fallen
# to 0.3 of what it was. Both numbers were chosen by timing on patches.
_N_CANDIDATES, _REPRICE_SHARE = 16, 0.3
# The next three are empirical margins; the ill-conditioned tests exercise them.
# The bound must be this many times float64's rounding error in a correlation.
_MARGIN = 500
# After this many rounds per possible active atom, the search is taken to be cycling.
_MAX_ROUNDS = 64
# Rounding drift is corrected first, unless the worst violation is this much larger.
_DRIFT_MARGIN = 16


class _Tables(NamedTuple):
    unit: np.ndarray  # In float64; the other two may be in float32.
    panels: np.ndarray
    gram: np.ndarray


def minimise(
    rows: np.ndarray, atoms: Atoms, problem: LassoProblem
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
    rows: np.ndarray, atoms: Atoms, coarse: Atoms, problem: LassoProblem, capacity: int
) -> tuple[Codes, np.ndarray]:
    """Code rows with the tables of ``coarse``, then deal with those that failed.

    A row for which float32 is too imprecise goes on to float64, and then to a solver
    that is slow but needs no Gram matrix.
    """
    tables = _Tables(atoms.double.unit, coarse.panels, coarse.gram)
    dtype = coarse.dtype
    n_candidates = padded(_N_CANDIDATES, dtype, SHORT_BYTES)
    products = empty_products(tables.panels, BLOCK + 1)
    per_candidate = aligned_empty((3, n_candidates), dtype)
    scratch = LassoScratch(
        np.empty((BLOCK, rows.shape[1]), dtype),
        products[1:],
        products[0],
        np.empty(capacity, dtype),
        np.empty(n_candidates, np.uint32),
        per_candidate[0],
        per_candidate[1],
        per_candidate[2],
        np.empty(rows.shape[1]),
    )
    active = empty_set(capacity, n_candidates, dtype)
    codes = empty_codes(len(rows), capacity, np.float64)
    steps = np.empty(len(rows), np.int64)
    inverse_norms = atoms.inverse_norms
    _minimise_rows(rows, tables, inverse_norms, problem, active, scratch, codes, steps)

    for failure in (_SET_FULL, _IMPRECISE) if steps.min() < 0 else ():
        if not len(failed := np.flatnonzero(steps == failure)):
            continue
        part = read_only(rows[failed])
        if failure == _SET_FULL:
            more = min(4 * capacity, len(tables.unit))
            found, steps[failed] = _solve(part, atoms, coarse, problem, more)
        elif dtype == np.float32:
            found, steps[failed] = _solve(part, atoms, atoms.double, problem, capacity)
        else:
            cost = problem.bound, problem.l2_penalty, problem.positive, problem.eps
            dense = [minimise_stably(row, tables.unit, *cost) for row in part]
            stable = csr_array(dense * inverse_norms)
            found, steps[failed] = Codes(stable.data, stable.indices, stable.indptr), 1
        codes = replace_rows(codes, failed, found)
    return codes, steps


@kernel
def _minimise_rows(
    rows: np.ndarray,
    tables: _Tables,
    inverse_norms: np.ndarray,
    problem: LassoProblem,
    active: ActiveSet,
    scratch: LassoScratch,
    codes: Codes,
    steps: np.ndarray,
) -> None:
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        for i in range(len(block)):
            for f in range(block.shape[1]):
                scratch.cast_rows[i, f] = block[i, f]
        correlate(scratch.cast_rows[: len(block)], tables.panels, scratch.products)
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
    problem: LassoProblem,
    active: ActiveSet,
    scratch: LassoScratch,
) -> tuple[int, int]:
    """Return the number of active atoms and of steps.

    Once the Gram matrix shows no violation, the last rounds are ``exact``: they work
    from the residual, in float64. With missing values, all rounds are exact, since the
    Gram matrix of whole atoms does not apply.
    """
    (unit, panels, gram), bound, positive = tables, problem.bound, problem.positive
    eps = np.finfo(products.dtype).eps
    norm, rank = math.sqrt(dot(row, row)), len(row)
    has_missing, is_single = math.isnan(norm), products.itemsize == 4
    if has_missing:
        norm, rank = measure_known(row)
    if norm <= bound:
        return 0, 0
    if is_single and not is_within_float32(norm):
        return 0, _IMPRECISE
    rank = len(unit) if problem.l2_penalty else min(rank, len(unit))
    is_penalised = bound > 0 or problem.l2_penalty > 0
    tolerance = problem.tol * bound if is_penalised else 2 * problem.eps * norm
    # Rounding errors grow in proportion to `size`, which is ‖x‖ + ‖s‖₁.
    error_per_size = rounding_error(len(row), eps)
    max_size = bound / (2 * error_per_size if is_single else 2 * eps * _MARGIN)
    max_size = max_size if bound else _MARGIN * norm

    count = steps = int(np.int64(0))  # A literal would compile each helper twice.
    exact, last_drift, moved = has_missing, np.inf, np.inf
    for _ in range(_MAX_ROUNDS * max(len(row), len(active.atoms))):
        size = norm
        for j in range(count):
            size += abs(active.weights[j])
        if not size <= max_size:
            break
        max_error = error_per_size * size
        if exact:
            find_residual(row, unit, active, count, scratch.error)
        if moved > max_error / 2:  # How far the residual has moved since the last pass.
            moved = 0.0
            if has_missing:
                correlate_one(scratch.error, panels, scratch.correlations)
            else:
                correlate_by_gram(products, gram, active, count, scratch)
        drift = measure_drift(unit, problem, exact, active, count, scratch)
        if exact:
            best, correlation = recheck_near_bound(unit, problem, max_error, scratch)
        else:
            best, correlation = pick_candidates(positive, scratch)
        violation = strength(correlation, positive) - bound

        noise = 2 * (_EPS if exact else eps) * size
        slack = max(tolerance, noise)
        # With no more drift than this, the codes are as precise as their dtype.
        precise = min(tolerance, _MARGIN * problem.eps * size)
        is_first = exact and last_drift == np.inf
        most_drift = max(precise, noise) if is_first else slack
        if violation <= slack and drift <= most_drift:
            if exact or not is_single or noise <= precise:
                return count, steps
            exact, last_drift = True, np.inf
        elif drift > most_drift and violation < _DRIFT_MARGIN * max(drift, slack):
            if drift > last_drift / 2:  # The inverse has lost its accuracy.
                break
            count, distance = refine(active, count)
            last_drift = drift if distance < np.inf else np.inf
            moved += distance if exact else np.inf
        elif steps == problem.max_iter:
            return count, steps + 1
        else:
            if not exact:
                tabulate(products, gram, active, count, scratch)
            floor, entered = max(slack, _REPRICE_SHARE * violation), True
            while violation > floor and steps < problem.max_iter:
                if count == len(active.atoms) < rank:
                    return 0, _SET_FULL
                atom, sign = best, math.copysign(1.0, correlation)
                if exact:
                    energy = overlap_known(row, atom, unit, active, count, scratch)
                else:
                    atom = overlap_candidate(best, active, count, scratch)
                    energy = gram[atom, atom]
                energy += problem.l2_penalty
                count, entered = admit(
                    active, count, atom, sign, violation, energy, rank
                )
                steps += 1
                if exact or not entered:
                    break
                gather(gram[atom], scratch.candidates, active.table[count - 1])
                best, correlation = price_candidates(positive, active, count, scratch)
                violation = strength(correlation, positive) - bound
            if not entered:
                break
            last_drift = moved = np.inf
    return 0, _IMPRECISE
