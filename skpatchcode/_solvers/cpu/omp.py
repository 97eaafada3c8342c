"""Orthogonal matching pursuit (Marcos, section 3.3.2) on a block of rows.

An atom's *gain* is the drop in a row's squared error that it brings. It is known
before the atom is accepted. Rows that share a budget form a *group*, in which each
next atom goes to the row that gains most.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline, kernel, read_only
from ..._kernels.products import BLOCK, correlate, empty_products
from ..atoms import Atoms
from ..codes import Codes, append_row, empty_codes, replace_rows
from .gram_schmidt import OVERLAPS, Basis, basis_of, empty_bases, first_atom
from .masks import RowMasks, make_masks, mask_atoms
from .omp_positive import Refits, empty_refits, take_positive
from .omp_steps import (
    DEPENDENT,
    NEEDS_DOUBLE,
    NOISE,
    STATE,
    Row,
    Rules,
    Solver,
    start,
    take,
    try_atom,
    write_weights,
)
from .screening import Screen


class Budgets(NamedTuple):
    """Further limits, each for a group of consecutive rows."""

    sizes: np.ndarray  # The rows in each group.
    max_atoms: np.ndarray  # The atoms that a group may take in all.
    min_gains: np.ndarray  # The least gain for which it takes one.

    def select(self, groups: np.ndarray | slice) -> "Budgets":
        """Return the limits of some of the groups."""
        return Budgets(*(array[groups] for array in self))


class Pursuit(NamedTuple):
    """The codes of some rows, and what each step achieved."""

    codes: Codes
    gains: np.ndarray  # Laid out like the codes: a row's least gain up to each step.
    next_gain: np.ndarray  # Per row, the gain that its budget refused, or else 0.

    def revise(self, rows: np.ndarray, new: "Pursuit") -> "Pursuit":
        """Return this with some rows coded anew. ``next_gain`` changes in place."""
        self.next_gain[rows] = new.next_gain
        old, fresh = (part.codes._replace(data=part.gains) for part in (self, new))
        gains = replace_rows(old, rows, fresh).data
        return Pursuit(replace_rows(self.codes, rows, new.codes), gains, self.next_gain)


@cache
def tolerances(dtype: np.dtype, stored: np.dtype) -> tuple[float, float]:
    """Return a ``Solver``'s two tolerances, for rows that came in dtype ``stored``."""
    eps, coarse = float(np.finfo(dtype).eps), float(np.finfo(stored).eps)
    return max(DEPENDENT * eps, (DEPENDENT * coarse) ** 2), (NOISE * coarse) ** 2


def pursue(
    rows: np.ndarray, atoms: Atoms, tables: Atoms, rules: Rules, budgets: Budgets | None
) -> Pursuit:
    """Code rows greedily, and again in float64 where ``tables`` are too imprecise."""
    if budgets is None:
        ones = np.ones(len(rows), np.int64)
        budgets = Budgets(ones, ones * rules.max_atoms, np.zeros(len(rows)))
    out = _attempt(rows, atoms, tables, rules, budgets, rows.dtype)
    is_imprecise = out.next_gain == NEEDS_DOUBLE
    imprecise = is_imprecise.nonzero()[0]
    if not len(imprecise):
        return out
    budgets = budgets.select(is_imprecise[budgets.sizes.cumsum() - 1])
    doubles = read_only(rows[imprecise], np.float64)
    recoded = _attempt(doubles, atoms.double, atoms.double, rules, budgets, rows.dtype)
    return out.revise(imprecise, recoded)


def _attempt(
    rows: np.ndarray,
    atoms: Atoms,
    tables: Atoms,
    rules: Rules,
    budgets: Budgets,
    stored: np.dtype,
) -> Pursuit:
    size, depth, gram = int(budgets.sizes.max()), rules.max_atoms, tables.gram
    buffers = np.empty(depth), np.empty(rows.shape[1])
    solver = Solver(atoms.unit, gram, rules, *tolerances(rows.dtype, stored), *buffers)
    masks = screen = None
    if rules.ignores_missing:
        known = ~np.isnan(rows)
        masks = make_masks(known, atoms, size)
        rows = read_only(np.where(known, rows, 0))
    cast_rows = rows
    if tables is not atoms:
        entries = np.empty(OVERLAPS + depth)
        screen = Screen(atoms.unit, rules.by_residual, solver.dependent, entries)
        with np.errstate(over="ignore"):  # The kernel leaves such rows to float64.
            cast_rows = read_only(rows, tables.dtype)
    refits = empty_refits(size, depth, gram) if rules.positive else None
    bases = empty_bases(size, depth, tables.panels, rows.dtype)
    gains = np.empty((size, depth))
    workspace = empty_products(tables.panels), bases, np.empty(size, STATE), gains
    codes = empty_codes(len(rows), depth, rows.dtype)
    out = Pursuit(codes, np.empty(len(codes.data)), np.empty(len(rows)))
    inputs = rows, cast_rows, tables.panels, atoms.inverse_norms, budgets
    options = masks, screen, refits, rules.positive or None
    _pursue_rows(*inputs, solver, workspace, out, *options)
    return out


@partial(kernel, allocates=False)
def _pursue_rows(
    rows: np.ndarray,
    cast_rows: np.ndarray,
    panels: np.ndarray,
    inverse_norms: np.ndarray,
    budgets: Budgets,
    solver: Solver,
    workspace: tuple[np.ndarray, Basis, np.ndarray, np.ndarray],
    out: Pursuit,
    masks: RowMasks | None,
    screen: Screen | None,
    refits: Refits | None,
    positive: bool | None,
) -> None:
    block, bases, states, gains = workspace
    first = 0
    for group in range(len(budgets.sizes)):
        size, budget = budgets.sizes[group], budgets.max_atoms[group]
        next_gains = out.next_gain[first : first + size]
        for r, i in enumerate(range(first, first + size)):
            if i % BLOCK == 0:
                correlate(cast_rows[i : i + BLOCK], panels, block)
            row = Row(rows[i], states[r], basis_of(bases, r))
            products = block[i % BLOCK]
            if masks is not None:
                mask_atoms(masks, i, r, products, solver.negligible)
            if refits is not None:
                for atom in range(len(products)):
                    refits.products[r, atom] = products[atom]
            next_gains[r] = 0
            if start(row, r, solver.rules, masks):
                atom = first_atom(row.basis, products, 1 / row.state["scale"], positive)
                gain = try_atom(atom, row, solver, masks, screen, positive)
                next_gains[r] = max(gain, 0)

        best, gain = _best_row(next_gains, budget, budgets.min_gains[group])
        while best >= 0:
            r = best
            row = Row(rows[first + r], states[r], basis_of(bases, r))
            while best == r:  # This loop reuses `row` while that row gains most.
                gains[r, row.state["count"]], budget = gain, budget - 1
                if refits is None:
                    next_gains[r] = take(gain, row, solver, masks, screen)
                else:
                    next_gains[r] = take_positive(gain, row, solver, masks, refits)
                best, gain = _best_row(next_gains, budget, budgets.min_gains[group])

        for r, i in enumerate(range(first, first + size)):
            row, least = Row(rows[i], states[r], basis_of(bases, r)), np.inf
            if gain == NEEDS_DOUBLE:
                row.state["count"], next_gains[r] = 0, gain
            active, weights = row.basis.active, solver.weights
            count = row.state["count"]
            if refits is None:
                write_weights(row, masks, weights)
            else:
                active, weights = refits.active[r], refits.weights[r]
            append_row(out.codes, i, active[:count], weights, inverse_norms)
            for j in range(count):
                least = min(least, gains[r, j])
                out.gains[out.codes.indptr[i] + j] = least
        first += size


@inline
def _best_row(gains: np.ndarray, budget: int, least: float) -> tuple[int, float]:
    """Return the row that gains most and its gain; the row is -1 if the group stops."""
    best, most = 0, gains[0]
    for r in range(1, len(gains)):
        best, most = (r if gains[r] > most else best), max(gains[r], most)
    return best if budget and 0 < most < NEEDS_DOUBLE and most >= least else -1, most
