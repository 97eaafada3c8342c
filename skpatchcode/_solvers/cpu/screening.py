"""Choose the atoms of float64 rows from a float32 table, which is half the work.

The table only proposes an atom. That atom is scored again in float64, and so is every
candidate that could beat it, given a bound on the table's rounding error. So the atoms,
gains and weights are those of float64, except that a tie may be broken differently.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline
from ..._kernels.lanes import bits, load_wide, lowest_bit, wide_width
from ..._kernels.products import dot, is_within_float32
from ..atoms import Atoms
from .gram_schmidt import CORRELATION, OVERLAPS, REMAINING, Basis, factor_in, locate

# With more candidates than this in one step, a float64 table is quicker.
_MAX_CANDIDATES = 32
# In longer rows of equal values, whose errors all add up, `rounding_error` is no bound.
_MAX_LENGTH = 1024


class Screen(NamedTuple):
    """The data needed to score an atom in float64."""

    unit: np.ndarray
    by_residual: bool
    dependent: float
    entries: np.ndarray  # One atom's column of the table, computed in float64.


def is_faster(atoms: Atoms, count: int, by_residual: bool) -> bool:
    """Tell whether screening speeds up rows that take ``count`` atoms.

    There must be enough atoms to repay the float64 scoring. They must not be nearly
    parallel, since a row that meets a small pivot starts again in float64, and the
    residual rule tends to choose such atoms. The numbers were fitted to timings.
    """
    n_atoms, n_features = atoms.source.shape
    is_wide = n_atoms >= 2 * n_features + 256 and 4 * count <= n_features <= _MAX_LENGTH
    limit = 1 - max(0.003, by_residual * count**2 / 12_000)
    return atoms.dtype == np.float64 and is_wide and atoms.single.coherence < limit


@inline
def rescore(
    basis: Basis, j: int, proposed: int, row: np.ndarray, scale: float, screen: Screen
) -> tuple[float, float]:
    """Do ``orthogonalise`` for the best atom; return zeros if float32 cannot tell."""
    table, best, n_scored = basis.table, proposed, 0
    correlation, pivot, most = _score(basis, j, proposed, row, scale, screen)
    slope, offset = _candidate_threshold(basis, j, abs(correlation), most)
    if not (slope > 2 * offset and is_within_float32(scale)):
        return 0.0, 0.0
    for p in range(len(table)):
        others = load_wide(table, (p, CORRELATION, 0))
        remaining = load_wide(table, (p, REMAINING, 0))
        candidates = bits(others * others + offset > remaining * slope)
        panel, lane = locate(proposed, table)
        candidates &= ~(np.int64(p == np.int64(panel)) << np.int64(lane))
        while candidates:
            atom = p * wide_width(table) + lowest_bit(candidates)
            candidates &= candidates - 1
            n_scored += 1
            if n_scored > _MAX_CANDIDATES:
                return 0.0, 0.0
            score = _score(basis, j, atom, row, scale, screen)[2]
            if (score, -atom) > (most, -best):
                best, most = atom, score
    if n_scored:
        correlation, pivot, _ = _score(basis, j, best, row, scale, screen)
    panel, lane = locate(best, table)
    table[panel, REMAINING, lane] = np.inf  # It is never a candidate again.
    return correlation, pivot


@inline
def _candidate_threshold(
    basis: Basis, j: int, own: float, score: float
) -> tuple[float, float]:
    """Return a and b such that c² + b > a × remaining if an atom may beat ``score``.

    The table's correlation c is off by at most e, and (|c| + e)² is at most
    (1 + e / own) × (c² + e × own), where ``own`` is the proposed atom's correlation.
    """
    size = 1.0
    for m in range(j):
        size += abs(basis.projections[m])
    error = basis.error_bound * size
    slope = score / (1 + error / own)
    return slope, error * own + 2 * basis.error_bound * slope


@inline
def _score(
    basis: Basis, j: int, atom: int, row: np.ndarray, scale: float, screen: Screen
) -> tuple[float, float, float]:
    """Factor in the ``j``-th atom; return its correlation, pivot and score."""
    entries, values = screen.entries, screen.unit[atom]
    correlation = dot(row, values) / scale
    for m in range(j):
        overlap = dot(screen.unit[basis.active[m]], values)
        for i in range(m):
            overlap -= basis.lower[m, i] * entries[OVERLAPS + i]
        entries[OVERLAPS + m] = overlap
        correlation -= overlap * basis.projections[m]
    entries[CORRELATION] = correlation
    pivot = factor_in(basis, j, atom, 1.0, entries)[1]
    score = correlation**2 / pivot if screen.by_residual else correlation**2
    return correlation, pivot, score if pivot > screen.dependent else 0.0
