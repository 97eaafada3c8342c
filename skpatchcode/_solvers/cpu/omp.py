"""Orthogonal matching pursuit (Marcos, section 3.3.2): which atom to take, and when.

A row knows what its next atom would gain before it takes it. So rows that share a
budget are pursued side by side, and each atom goes to the row that gains most.
"""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline, kernel, read_only
from ..._kernels.products import BLOCK, correlate, dot, empty_products
from ..atoms import Atoms
from ..codes import Codes, append_row, empty_codes, fill_rows, squared_error
from . import gram_schmidt as gs
from .gram_schmidt import Basis

#: In units of the dtype's epsilon: an atom with less of its squared norm outside the
#: span of the chosen atoms depends on them (see `_try_atom`),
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
_NEEDS_DOUBLE = np.inf

# How far a row has got. `scale` is its table's unit: a power of two near its norm, so
# that no square overflows.
_PROGRESS = np.dtype(
    [(name, "u4") for name in ("count", "passed_over")]
    + [(name, "f8") for name in ("energy", "residual", "goal", "scale", "least_pivot")]
)


class Rules(NamedTuple):
    """How every row chooses atoms, and the limits at the first of which it stops."""

    max_atoms: int
    max_residual: float
    max_relative_residual: float
    by_residual: bool


class Budgets(NamedTuple):
    """Further limits, each for a group of consecutive rows."""

    sizes: np.ndarray  # The rows in each group.
    max_atoms: np.ndarray  # What they may take between them,
    min_gains: np.ndarray  # and the least drop in energy that is worth an atom.

    def select(self, groups: np.ndarray | slice) -> "Budgets":
        """Return the limits of some of the groups."""
        return Budgets(*(array[groups] for array in self))


class Pursuit(NamedTuple):
    """The codes of some rows, and what each step achieved."""

    codes: Codes
    gains: np.ndarray  # Laid out like the codes: a row's least gain up to each step.
    next_gain: np.ndarray  # Per row, the gain that its budget refused, or else 0.


class _Solver(NamedTuple):
    unit: np.ndarray
    gram: np.ndarray
    rules: Rules
    dependent: float  # The least squared norm that an atom must have left,
    negligible: float  # and the least share of the row's energy that it must gain.
    weights: np.ndarray
    error: np.ndarray


@cache
def tolerances(dtype: np.dtype, stored: np.dtype) -> tuple[float, float]:
    """Return ``dependent`` and ``negligible``, for rows and codes stored coarsely."""
    eps, coarse = float(np.finfo(dtype).eps), float(np.finfo(stored).eps)
    return max(DEPENDENT * eps, (DEPENDENT * coarse) ** 2), (NOISE * coarse) ** 2


def pursue(
    rows: np.ndarray, atoms: Atoms, rules: Rules, budgets: Budgets | None
) -> Pursuit:
    """Code rows greedily; in float64, the groups that float32 cannot settle."""
    if budgets is None:
        ones = np.ones(len(rows), np.int64)
        budgets = Budgets(ones, ones * rules.max_atoms, np.zeros(len(rows)))
    out = _attempt(rows, atoms, rules, budgets, rows.dtype)
    hard = (out.next_gain == _NEEDS_DOUBLE).nonzero()[0]
    if not len(hard):
        return out
    budgets = budgets.select(np.isin(np.cumsum(budgets.sizes) - 1, hard))
    doubles = read_only(rows[hard], np.float64)
    better = _attempt(doubles, atoms.double, rules, budgets, rows.dtype)
    out.next_gain[hard] = better.next_gain
    old, new = (part.codes._replace(data=part.gains) for part in (out, better))
    gains = fill_rows(old, hard, new).data
    return Pursuit(fill_rows(out.codes, hard, better.codes), gains, out.next_gain)


def _attempt(
    rows: np.ndarray, atoms: Atoms, rules: Rules, budgets: Budgets, stored: np.dtype
) -> Pursuit:
    size, depth = int(budgets.sizes.max()), rules.max_atoms
    limits = tolerances(rows.dtype, stored)
    spare = np.empty(depth), np.empty(rows.shape[1])
    solver = _Solver(atoms.unit, atoms.gram, rules, *limits, *spare)
    codes = empty_codes(len(rows), depth, rows.dtype)
    out = Pursuit(codes, np.empty(len(codes.data)), np.empty(len(rows)))
    bases, gains = gs.empty_bases(size, depth, atoms.gram), np.empty((size, depth))
    room = empty_products(atoms.panels), bases, np.empty(size, _PROGRESS), gains
    _pursue_rows(rows, atoms.panels, atoms.inverse_norms, budgets, solver, room, out)
    return out


@partial(kernel, allocates=False)
def _pursue_rows(
    rows: np.ndarray,
    panels: np.ndarray,
    inverse_norms: np.ndarray,
    budgets: Budgets,
    solver: _Solver,
    room: tuple[np.ndarray, Basis, np.ndarray, np.ndarray],
    out: Pursuit,
) -> None:
    products, bases, states, gains = room
    first = 0
    for group in range(len(budgets.sizes)):
        size, budget = budgets.sizes[group], budgets.max_atoms[group]
        own, offers = rows[first : first + size], out.next_gain[first : first + size]
        for r in range(size):
            at = (first + r) % BLOCK
            if at == 0:
                correlate(rows[first + r : first + r + BLOCK], panels, products)
            basis = gs.basis_of(bases, r)
            offers[r] = _start(own[r], products[at], basis, states[r], solver)

        while True:
            r, gain = _best_offer(offers)
            if not (budget and 0 < gain < np.inf and gain >= budgets.min_gains[group]):
                break
            budget -= 1
            gains[r, states[r]["count"]] = gain
            basis = gs.basis_of(bases, r)
            offers[r] = _take(gain, own[r], basis, states[r], solver)

        for r in range(size):
            basis, count, least = gs.basis_of(bases, r), states[r]["count"], np.inf
            if gain == _NEEDS_DOUBLE:
                count, offers[r] = 0, gain
            scale, weights = states[r]["scale"], solver.weights
            gs.back_substitute(basis, basis.projections[:count], scale, weights)
            active = basis.active[:count]
            append_row(out.codes, first + r, active, weights, inverse_norms)
            for j in range(count):
                least = min(least, gains[r, j])
                out.gains[out.codes.indptr[first + r] + j] = least
        first += size


@inline
def _best_offer(offers: np.ndarray) -> tuple[np.uintp, float]:
    best, most = 0, offers[0]
    for r in range(1, len(offers)):
        best, most = (r if offers[r] > most else best), max(offers[r], most)
    return np.uintp(best), most


@inline
def _start(
    row: np.ndarray, products: np.ndarray, basis: Basis, state: np.void, solver: _Solver
) -> float:
    """Begin a row's pursuit; return what its first atom would gain."""
    energy, rules = dot(row, row), solver.rules
    goal = max(rules.max_residual**2, rules.max_relative_residual**2 * energy)
    state["count"] = state["passed_over"] = 0
    state["energy"] = state["residual"] = energy
    state["goal"], state["least_pivot"] = goal, 1.0
    is_zero = math.sqrt(energy) < np.finfo(row.dtype).tiny
    if energy <= goal or is_zero or rules.max_atoms == 0:
        return 0.0
    state["scale"] = math.ldexp(1.0, math.frexp(energy)[1] // 2)
    atom = gs.first_atom(basis, products, 1 / state["scale"])
    return max(_try_atom(atom, row, basis, state, solver), 0.0)


@inline
def _take(
    gain: float, row: np.ndarray, basis: Basis, state: np.void, solver: _Solver
) -> float:
    """Take the atom on offer; return what the next one would gain, or 0 at the end."""
    j, goal, rules = state["count"], state["goal"], solver.rules
    state["count"] += 1
    state["residual"] -= gain
    if goal > 0:
        drift = DRIFT * np.finfo(row.dtype).eps * state["energy"]
        if abs(state["residual"] - goal) < drift:  # Too close to call.
            state["residual"] = _true_residual(row, basis, state, solver)
        if state["residual"] <= goal:
            return 0.0
    while state["count"] < rules.max_atoms and state["passed_over"] <= MAX_PASSED_OVER:
        gram_row = solver.gram[basis.active[j]]
        atom = gs.next_atom(basis, j, gram_row, rules.by_residual, solver.dependent)
        gain = _try_atom(atom, row, basis, state, solver)
        if gain >= 0:
            return gain
        j = state["count"]
        gs.rule_out(basis, j)
        state["passed_over"] += 1
    return 0.0


@inline
def _try_atom(
    atom: int, row: np.ndarray, basis: Basis, state: np.void, solver: _Solver
) -> float:
    """Return an atom's gain: 0 if it is too small, and -1 if the atom is dependent."""
    eps, energy, j = np.finfo(row.dtype).eps, state["energy"], state["count"]
    correlation, pivot = gs.orthogonalise(basis, j, atom, solver.gram[atom, atom])
    square = (correlation * state["scale"]) ** 2
    is_noise = not square > (NOISE * eps) ** 2 * energy
    if row.itemsize == 4 and (is_noise or pivot < SMALL_PIVOT):
        left = _true_residual(row, basis, state, solver)
        return 0.0 if left <= (DRIFT * eps) ** 2 * energy else _NEEDS_DOUBLE
    if is_noise:
        return 0.0
    # The pivot's rounding error grows with the coefficients that express the atom in
    # the earlier ones, which are worth computing only after a small pivot.
    growth, least_pivot = 1.0, min(pivot, state["least_pivot"])
    if least_pivot < SMALL_PIVOT and pivot > 0:
        gs.back_substitute(basis, basis.lower[j, :j], 1.0, solver.weights)
        growth = max(1.0, dot(solver.weights[:j], solver.weights))
    if not pivot > solver.dependent * growth:
        return -1.0
    state["least_pivot"] = least_pivot
    return square / pivot if square / pivot > solver.negligible * energy else 0.0


@inline
def _true_residual(
    row: np.ndarray, basis: Basis, state: np.void, solver: _Solver
) -> float:
    """Return the residual's energy from the row itself, free of accumulated error."""
    count, weights = state["count"], solver.weights
    gs.back_substitute(basis, basis.projections[:count], state["scale"], weights)
    return squared_error(row, solver.unit, basis.active[:count], weights, solver.error)
