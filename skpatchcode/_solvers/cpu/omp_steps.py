"""One row's steps in orthogonal matching pursuit: what an atom gains, and when to stop.

``masks`` is None without missing values, ``screen`` is None if the table has the rows'
dtype, and ``positive`` is None or True. Numba compiles each case separately, so an
option costs nothing when it is off.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline
from ..._kernels.products import dot
from ..codes import squared_error
from . import gram_schmidt as gs
from .gram_schmidt import Basis
from .masks import RowMasks, write_gram_row
from .screening import Screen, rescore

# The next three are margins for rounding error, in units of the dtype's epsilon.
#: An atom's pivot is its squared norm outside the span of the chosen atoms. With a
#: smaller pivot than this, it counts as linearly dependent on them.
DEPENDENT = 128
#: A correlation below this share of the row's norm counts as zero.
NOISE = 4
#: The running residual energy is accurate to this share of the row's energy.
DRIFT = 32
#: A row ends once this many dependent atoms have been skipped.
MAX_SKIPPED = 16
#: Dividing by a smaller pivot than this costs three of float32's seven digits.
SMALL_PIVOT = 1e-3
#: This gain signals that the row must be coded with a float64 table.
NEEDS_DOUBLE = np.inf

#: The progress of a row. `place` is its index in its group. Its table is divided by
#: `scale`, a power of two near its norm, so that no square overflows.
STATE = np.dtype(
    [(name, "u4") for name in ("place", "count", "max_atoms", "n_skipped")]
    + [(name, "f8") for name in ("energy", "residual", "goal", "scale", "least_pivot")]
)


class Rules(NamedTuple):
    """How rows choose atoms, and their limits. A row stops at the first it reaches."""

    max_atoms: int
    max_residual: float
    max_relative_residual: float
    by_residual: bool
    positive: bool
    ignores_missing: bool


class Solver(NamedTuple):
    """The dictionary, limits and working arrays that all rows share."""

    unit: np.ndarray
    gram: np.ndarray
    rules: Rules
    dependent: float  # The smallest pivot that an atom may have.
    negligible: float  # The least share of the row's energy that an atom must gain.
    weights: np.ndarray
    error: np.ndarray


class Row(NamedTuple):
    """A row that is being pursued."""

    values: np.ndarray  # With zero for those that are missing.
    state: np.void
    basis: Basis


@inline
def start(row: Row, r: int, rules: Rules, masks: RowMasks | None) -> bool:
    """Begin the pursuit of a group's ``r``-th row; tell whether it needs any atom."""
    state, energy = row.state, dot(row.values, row.values)
    goal = max(rules.max_residual**2, rules.max_relative_residual**2 * energy)
    state["place"], state["count"], state["n_skipped"] = r, 0, 0
    state["energy"] = state["residual"] = energy
    state["goal"], state["least_pivot"] = goal, 1.0
    state["scale"] = math.ldexp(1.0, math.frexp(energy)[1] // 2)
    state["max_atoms"] = rules.max_atoms
    if masks is not None:
        state["max_atoms"] = min(rules.max_atoms, masks.n_known[r])
    is_zero = math.sqrt(energy) < np.finfo(row.values.dtype).tiny
    return energy > goal and state["max_atoms"] > 0 and not is_zero


@inline
def take(
    gain: float, row: Row, solver: Solver, masks: RowMasks | None, screen: Screen | None
) -> float:
    """Accept the atom last tried; return the gain of the next one, or 0 at the end."""
    state, j = row.state, row.state["count"]
    state["count"] += 1
    state["residual"] -= gain
    if meets_goal(row, solver, masks) or state["count"] == state["max_atoms"]:
        return 0.0
    while True:
        atom = next_atom(j, row, solver, masks, None)
        gain = try_atom(atom, row, solver, masks, screen, None)
        if gain >= 0:
            return gain
        j = state["count"]


@inline
def next_atom(
    j: int, row: Row, solver: Solver, masks: RowMasks | None, positive: bool | None
) -> int:
    """Project the ``j``-th atom out, and return the best atom left."""
    atom, by_residual = row.basis.active[j], solver.rules.by_residual
    gram_row = solver.gram[atom]
    if masks is not None:
        write_gram_row(masks, row.state["place"], j, atom, solver.unit, solver.gram)
        gram_row = masks.gram_row
    return gs.next_atom(row.basis, j, gram_row, by_residual, solver.dependent, positive)


@inline
def try_atom(
    atom: int,
    row: Row,
    solver: Solver,
    masks: RowMasks | None,
    screen: Screen | None,
    positive: bool | None,
) -> float:
    """Return an atom's gain: 0 if the row is finished, and -1 if it is skipped."""
    state, basis, weights = row.state, row.basis, solver.weights
    eps, energy, j = np.finfo(row.values.dtype).eps, state["energy"], state["count"]
    if screen is None:
        correlation, pivot = gs.orthogonalise(basis, j, atom, solver.gram[atom, atom])
    else:
        correlation, pivot = rescore(basis, j, atom, row.values, state["scale"], screen)
    if positive is not None:
        correlation = max(correlation, 0)
    square = (correlation * state["scale"]) ** 2
    is_noise = not square > (NOISE * eps) ** 2 * energy
    if basis.table.itemsize == 4 and (is_noise or pivot < SMALL_PIVOT):
        left = _true_residual(row, solver, masks)
        return 0.0 if left <= (DRIFT * eps) ** 2 * energy else NEEDS_DOUBLE
    if is_noise:
        return 0.0
    # The pivot's rounding error grows with the coefficients that express the atom in
    # the earlier ones, which are worth computing only after a small pivot.
    growth, least_pivot = 1.0, min(pivot, state["least_pivot"])
    if least_pivot < SMALL_PIVOT and pivot > 0:
        gs.back_substitute(basis, basis.lower[j, :j], 1.0, weights)
        growth = max(1.0, dot(weights[:j], weights))
    if not pivot > solver.dependent * growth:
        gs.rule_out(basis, j)
        state["n_skipped"] += 1
        return -1.0 if state["n_skipped"] <= MAX_SKIPPED else 0.0
    state["least_pivot"] = least_pivot
    return square / pivot if square / pivot > solver.negligible * energy else 0.0


@inline
def meets_goal(row: Row, solver: Solver, masks: RowMasks | None) -> bool:
    """Tell whether the residual is within its limit, if there is one."""
    state, eps = row.state, np.finfo(row.values.dtype).eps
    if state["goal"] == 0:
        return False
    if abs(state["residual"] - state["goal"]) < DRIFT * eps * state["energy"]:
        # The running value is within its rounding error of the limit.
        state["residual"] = _true_residual(row, solver, masks)
    return state["residual"] <= state["goal"]


@inline
def write_weights(row: Row, masks: RowMasks | None, weights: np.ndarray) -> None:
    """Write the least-squares weights of the unit atoms that the row has taken."""
    state, basis = row.state, row.basis
    projections = basis.projections[: state["count"]]
    gs.back_substitute(basis, projections, state["scale"], weights)
    if masks is not None:
        for j in range(len(projections)):
            weights[j] *= masks.factors[state["place"], basis.active[j]]


@inline
def _true_residual(row: Row, solver: Solver, masks: RowMasks | None) -> float:
    """Return the residual's energy from the row itself, free of accumulated error."""
    active, weights, error = row.basis.active, solver.weights, solver.error
    write_weights(row, masks, weights)
    count, r = row.state["count"], row.state["place"]
    energy = squared_error(row.values, solver.unit, active[:count], weights, error)
    if masks is not None:
        energy = 0.0
        for t in range(masks.n_known[r]):
            energy += error[masks.features[r, t]] ** 2
    return energy
