"""Choose the atoms of float64 rows from a float32 table, which is half the work.

The table only nominates. Its nominee, and every rival that rounding may have hidden,
are measured in float64. So the choice, the gains and the weights are those of float64,
except that a tie may fall the other way.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline
from ..._kernels.lanes import bits, load_wide, lowest_bit, wide_width
from ..._kernels.products import dot, is_within_float32
from ..atoms import Atoms
from .gram_schmidt import CORRELATION, OVERLAPS, REMAINING, Basis, factor_in, locate

# With more rivals than this in one step, a float64 table is quicker.
_MAX_RIVALS = 32
# A longer sum of equal terms, which all round one way, can pass `rounding_error`.
_MAX_LENGTH = 1024


class Screen(NamedTuple):
    """What it takes to measure an atom in float64."""

    unit: np.ndarray
    by_residual: bool
    dependent: float
    entries: np.ndarray  # Room for what a float64 table would hold for one atom.


def pays(atoms: Atoms, count: int, by_residual: bool) -> bool:
    """Tell whether rows that take ``count`` atoms are faster screened, as timed.

    Measuring must cost less than a pass saves. And few rows may meet a small pivot and
    begin again, as they do among near copies, which the residual rule seeks out.
    """
    n_atoms, n_features = atoms.source.shape
    is_wide = n_atoms >= 2 * n_features + 256 and 4 * count <= n_features <= _MAX_LENGTH
    limit = 1 - max(0.003, by_residual * count**2 / 12_000)
    return atoms.dtype == np.float64 and is_wide and atoms.single.coherence < limit


@inline
def settle(
    basis: Basis, j: int, nominee: int, row: np.ndarray, scale: float, screen: Screen
) -> tuple[float, float]:
    """Factor in the best atom, as ``orthogonalise`` does; zeros if it is unclear."""
    table, best, n_rivals = basis.table, nominee, 0
    correlation, pivot, most = _measure(basis, j, nominee, row, scale, screen)
    slope, offset = _rivals_line(basis, j, abs(correlation), most)
    if not (slope > 2 * offset and is_within_float32(scale)):
        return 0.0, 0.0
    for p in range(len(table)):
        others = load_wide(table, (p, CORRELATION, 0))
        remaining = load_wide(table, (p, REMAINING, 0))
        rivals = bits(others * others + offset > remaining * slope)
        panel, lane = locate(nominee, table)
        rivals &= ~(np.int64(p == np.int64(panel)) << np.int64(lane))
        while rivals:
            atom = p * wide_width(table) + lowest_bit(rivals)
            rivals, n_rivals = rivals & (rivals - 1), n_rivals + 1
            if n_rivals > _MAX_RIVALS:
                return 0.0, 0.0
            score = _measure(basis, j, atom, row, scale, screen)[2]
            if (score, -atom) > (most, -best):
                best, most = atom, score
    if n_rivals:
        correlation, pivot, _ = _measure(basis, j, best, row, scale, screen)
    panel, lane = locate(best, table)
    table[panel, REMAINING, lane] = np.inf  # It is no rival from now on.
    return correlation, pivot


@inline
def _rivals_line(basis: Basis, j: int, own: float, score: float) -> tuple[float, float]:
    """Return a and b such that c² + b > a × remaining for all who may beat a score.

    The table's correlation c is off by at most e, and (|c| + e)² is at most
    (1 + e / own) × (c² + e × own), tightly so near the nominee's ``own`` correlation.
    """
    size = 1.0
    for m in range(j):
        size += abs(basis.projections[m])
    error = basis.doubt * size
    slope = score / (1 + error / own)
    return slope, error * own + 2 * basis.doubt * slope


@inline
def _measure(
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
