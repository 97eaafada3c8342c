"""The step of non-negative OMP: add an atom, and refit by non-negative least squares.

The refit is Lawson and Hanson's (Solving Least Squares Problems, chapter 23). It may
drop atoms, so a step goes on adding until the row has one more than it had.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline
from . import gram_schmidt as gs
from .masks import RowMasks
from .omp_steps import (
    NEEDS_DOUBLE,
    Row,
    Solver,
    meets_goal,
    next_atom,
    try_atom,
    write_weights,
)


class Refits(NamedTuple):
    """Working arrays. From ``products`` on, they have an entry per row of a group."""

    feasible: np.ndarray  # Non-negative weights, moved toward the least-squares fit.
    dropped: np.ndarray  # The atoms that the present refit may take back.
    products: np.ndarray
    # The accepted code. Finding the next gain may already have changed the row's basis.
    active: np.ndarray
    weights: np.ndarray


def empty_refits(group_size: int, depth: int, gram: np.ndarray) -> Refits:
    """Allocate the working arrays for a group of rows."""
    return Refits(
        np.empty(depth),
        np.empty(depth, np.uint32),
        np.empty((group_size, gram.shape[1]), gram.dtype),
        np.empty((group_size, depth), np.uint32),
        np.empty((group_size, depth)),
    )


@inline
def take_positive(
    gain: float, row: Row, solver: Solver, masks: RowMasks | None, refits: Refits
) -> float:
    """Accept the atom last tried; return the gain of the next step, or 0 at the end."""
    state, dropped, n_dropped = row.state, refits.dropped, 0
    j, count, residual = state["count"], state["count"] + 1, state["residual"] - gain
    state["count"], state["residual"] = count, residual
    _save_code(row, masks, refits)
    if count == state["max_atoms"]:
        return 0.0
    _solve(row, refits.feasible)
    positive = solver.rules.positive
    for _ in range(10 * len(row.values)):  # Only rounding could make it cycle.
        atom = next_atom(j, row, solver, masks, positive)
        t = gs.most_correlated(row.basis, dropped[:n_dropped])
        if t >= 0:
            atom, n_dropped = dropped[t], n_dropped - 1
            dropped[t] = dropped[n_dropped]
        elif meets_goal(row, solver, masks):
            break
        else:
            n_dropped = 0
        j, gain = state["count"], try_atom(atom, row, solver, masks, None, positive)
        if gain == NEEDS_DOUBLE:
            return gain
        if gain == 0 and t < 0:
            break
        if gain <= 0:
            gs.rule_out(row.basis, j)
            continue
        state["count"], refits.feasible[j] = j + 1, 0
        while True:
            leaving = _approach_fit(row, refits.feasible, solver.weights)
            if leaving < 0:
                break
            dropped[n_dropped] = row.basis.active[leaving]
            n_dropped += 1
            _drop(leaving, row, solver, masks, refits)
        if state["count"] > count:
            gain += max(residual - state["residual"], 0.0)
            state["count"], state["residual"] = count, residual
            return gain
        j = state["count"] - 1
        spanned = gs.spanned_energy(row.basis, state["count"]) * state["scale"] ** 2
        state["residual"] = state["energy"] - spanned
    _save_code(row, masks, refits)
    return 0.0


@inline
def _save_code(row: Row, masks: RowMasks | None, refits: Refits) -> None:
    r = row.state["place"]
    write_weights(row, masks, refits.weights[r])
    for j in range(row.state["count"]):
        refits.active[r, j] = row.basis.active[j]


@inline
def _solve(row: Row, weights: np.ndarray) -> None:
    projections = row.basis.projections[: row.state["count"]]
    gs.back_substitute(row.basis, projections, 1.0, weights)


@inline
def _approach_fit(row: Row, feasible: np.ndarray, fit: np.ndarray) -> np.int64:
    """Move the weights toward least squares; return the first to reach zero, or -1."""
    _solve(row, fit)
    share, leaving = 1.0, np.int64(-1)
    for j in range(row.state["count"]):
        if fit[j] <= 0:
            reach = feasible[j] / (feasible[j] - fit[j]) if feasible[j] > 0 else 0.0
            if reach <= share:
                share, leaving = reach, np.int64(j)
    for j in range(row.state["count"]):
        feasible[j] += share * (fit[j] - feasible[j])
    return leaving


@inline
def _drop(
    leaving: np.int64, row: Row, solver: Solver, masks: RowMasks | None, refits: Refits
) -> None:
    """Take an atom out, and orthogonalise the others afresh."""
    state, active, positive = row.state, row.basis.active, solver.rules.positive
    state["count"] -= 1
    for j in range(leaving, state["count"]):
        active[j], refits.feasible[j] = active[j + 1], refits.feasible[j + 1]
    products = refits.products[state["place"]]
    gs.first_atom(row.basis, products, 1 / state["scale"], positive)
    for j in range(state["count"]):
        if j:
            next_atom(j - 1, row, solver, masks, positive)
        gs.orthogonalise(row.basis, j, active[j], solver.gram[active[j], active[j]])
