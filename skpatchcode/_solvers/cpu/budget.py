"""Spend a budget of non-zeros per image where it lowers the error most.

The result is that of handing out atoms one at a time, each to the patch whose next atom
gains most. That comes down to one level per image, with every patch taking atoms until
one gains less. So the level is forecast from the patches' energies and corrected on
ever larger samples, and only the patches that it misjudged are coded a second time.
The forecast affects the time taken, never the result.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..._kernels.energy import row_energies
from ..._kernels.jit import inline, kernel
from ..codes import Codes
from .crossing import crossing
from .omp import Pursuit

#: Codes the rows with these numbers, given each one's most atoms and least gain. The
#: gains that it returns have been through `to_worths`.
Pursue = Callable[[np.ndarray, np.ndarray, np.ndarray], Pursuit]

# The share of the patches that has been coded after each sample.
_SAMPLED = (0, 1 / 64, 1 / 16, 1 / 4, 1)
# A sample counts against the forecast as much as this many atoms do.
_PRIOR = 32
# Counts move a little faster than their forecast does.
_DAMPING = 0.8


class _Ledger(NamedTuple):
    """What is known of each row: where its entries are, and its next gain."""

    starts: np.ndarray
    counts: np.ndarray
    next_gain: np.ndarray  # Of a row not yet coded, an upper bound.


class _Spending:
    """The rows of some images, and the latest code of each."""

    def __init__(
        self, energies: np.ndarray, indptr: np.ndarray, most: np.ndarray, pursue: Pursue
    ) -> None:
        self.owner = np.repeat(np.arange(len(most)), np.diff(indptr))
        self.most, self.pursue = most, pursue
        starts, counts = (
            np.zeros(len(energies), np.int64),
            np.zeros(len(energies), "i4"),
        )
        self.ledger = _Ledger(starts, counts, energies)
        self.rounds: list[Pursuit] = []  # Their entries, end to end, are the pool.

    def code(
        self, rows: np.ndarray, max_atoms: np.ndarray, min_gain: np.ndarray
    ) -> None:
        if len(rows):
            result = self.pursue(rows, max_atoms, min_gain)
            pooled = sum(len(earlier.gains) for earlier in self.rounds)
            self.ledger.starts[rows] = result.codes.indptr[:-1] + np.int64(pooled)
            self.ledger.counts[rows] = np.diff(result.codes.indptr)
            self.ledger.next_gain[rows] = result.next_gain
            self.rounds.append(result)

    def code_down_to(self, levels: np.ndarray, rows: np.ndarray) -> None:
        rows = rows[self.ledger.next_gain[rows] > levels[self.owner[rows]]]
        owners = self.owner[rows]
        self.code(rows, self.most[owners], levels[owners])

    def pool(
        self, part: Callable[[Pursuit], np.ndarray], dtype: DTypeLike
    ) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *map(part, self.rounds)])


def spend(
    rows: np.ndarray,
    indptr: np.ndarray,
    budgets: np.ndarray,
    depth: int,
    pursue: Pursue,
) -> Codes:
    """Code the rows of some images, with at most ``depth`` atoms for any one row."""
    energies = row_energies(rows)
    log_energies = np.log(np.maximum(energies, 1e-300))
    most = np.minimum(budgets + 1, depth).astype(np.int32)
    spending = _Spending(energies, indptr, most, pursue)
    ledger, owner = spending.ledger, spending.owner

    # Multiples of the golden ratio sample evenly, whatever the image's width.
    numbers = (np.arange(len(rows)) - indptr[owner]).astype(np.uint32)
    turns = numbers * np.uint32(2_654_435_769)
    bias = np.ones(len(budgets))  # The atoms taken per atom forecast.
    for low, high in pairwise(_SAMPLED):
        # Falling short costs a further round, so aim past the sampling error.
        margins = (
            np.minimum(0.003 + 1.5 / np.sqrt(budgets * low + 1), 0.2) if low else 0
        )
        levels = _forecast_levels(log_energies, indptr, budgets * (1 + margins) / bias)
        coded = np.flatnonzero(
            (turns >= int(low * 2**32)) & (turns <= int(high * 2**32) - 1)
        )
        spending.code_down_to(levels, coded)
        actual, forecast = _tally(coded, owner, ledger.counts, log_energies, levels)
        bias *= ((actual + _PRIOR) / (bias * forecast + _PRIOR)) ** _DAMPING

    fall = 0.9
    while True:
        worths = spending.pool(lambda result: result.gains, "f8")
        allowed, cut_offs = _allot(ledger, worths, indptr, budgets, levels)
        unsettled = np.flatnonzero(ledger.next_gain > cut_offs[owner])
        if not len(unsettled):
            break
        guesses = _forecast_levels(log_energies, indptr, (1.05 * budgets + 8) / bias)
        levels, fall = np.minimum(guesses, levels * fall), fall**2
        spending.code_down_to(np.where(cut_offs > 0, cut_offs, levels), unsettled)

    overspent = np.flatnonzero((allowed < ledger.counts) & (allowed > 0))
    spending.code(overspent, allowed[overspent], np.zeros(len(overspent)))
    data = spending.pool(lambda result: result.codes.data, rows.dtype)
    indices = spending.pool(lambda result: result.codes.indices, "i4")
    counts = np.minimum(allowed, ledger.counts)
    row_starts = np.concatenate([[0], np.cumsum(counts)])
    size = row_starts[-1]
    codes = Codes(np.empty(size, rows.dtype), np.empty(size, np.int32), row_starts)
    _gather(data, indices, ledger.starts, codes)
    return codes


@inline
def _forecast(log_energy: float, log_level: float) -> float:
    """Return about how many atoms a photograph's patch takes before they gain less."""
    return max(log_energy - log_level, 0.0) ** 2 / 2


@kernel
def _forecast_levels(
    log_energies: np.ndarray, indptr: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Return each image's level at which the forecast count is the wanted one."""
    levels = np.empty(len(wanted))
    for image in range(len(wanted)):
        own, high = log_energies[indptr[image] : indptr[image + 1]], -690.0
        for log_energy in own:
            high = max(high, log_energy)
        low = high - 16
        for _ in range(12):
            middle, count = (low + high) / 2, 0.0
            for i in range(len(own)):
                count += _forecast(own[i], middle)
            low, high = (middle, high) if count > wanted[image] else (low, middle)
        levels[image] = math.exp(low)
    return levels


@kernel
def _tally(
    rows: np.ndarray,
    owner: np.ndarray,
    counts: np.ndarray,
    log_energies: np.ndarray,
    levels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per image, the atoms that these rows took and those forecast for them."""
    actual, forecast = np.zeros(len(levels)), np.zeros(len(levels))
    log_levels = np.log(levels)
    for i in rows:
        actual[owner[i]] += counts[i]
        forecast[owner[i]] += _forecast(log_energies[i], log_levels[owner[i]])
    return actual, forecast


@kernel
def to_worths(indptr: np.ndarray, gains: np.ndarray) -> None:
    """Lower each step's gain to the least of the steps before it, which it needs."""
    for i in range(len(indptr) - 1):
        for j in range(indptr[i] + 1, indptr[i + 1]):
            gains[j] = min(gains[j], gains[j - 1])


@kernel
def _allot(
    ledger: _Ledger,
    worths: np.ndarray,
    indptr: np.ndarray,
    budgets: np.ndarray,
    levels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Give each budget to the best known steps; return the counts and the cut-offs.

    An image's cut-off is the worth of the best step left out, or zero. Ties go to the
    earlier patch.
    """
    allowed, cut_offs = ledger.counts.copy(), np.zeros(len(budgets))
    weak, ones = np.empty(len(worths)), np.empty(len(worths))
    givers = np.empty(len(allowed), np.int64)
    for image in range(len(budgets)):
        own = range(indptr[image], indptr[image + 1])
        surplus = ledger.counts[own.start : own.stop].sum() - budgets[image]
        if surplus <= 0:
            continue
        for ceiling in (1.05 * levels[image], np.inf):  # The first is mostly enough.
            n_givers = count = 0
            for i in own:
                last = max(ledger.starts[i] + allowed[i] - 1, 0)
                givers[n_givers] = i
                n_givers += (allowed[i] > 0) & (worths[last] <= ceiling)
            for i in givers[:n_givers]:
                for j in range(ledger.starts[i], ledger.starts[i] + allowed[i]):
                    weak[count], ones[count] = worths[j], 1
                    count += worths[j] <= ceiling
            if count >= surplus:
                break
        cut_off = crossing(1.0 - surplus, 0.0, weak[:count], ones[:count])
        cut_offs[image] = cut_off
        for ties in (False, True):
            for i in givers[:n_givers][::-1]:
                while surplus and allowed[i]:
                    worth = worths[ledger.starts[i] + allowed[i] - 1]
                    if not (worth <= cut_off if ties else worth < cut_off):
                        break
                    allowed[i] -= 1
                    surplus -= 1
    return allowed, cut_offs


@kernel
def _gather(
    data: np.ndarray, indices: np.ndarray, starts: np.ndarray, out: Codes
) -> None:
    for i in range(len(starts)):
        shift = starts[i] - out.indptr[i]
        for j in range(out.indptr[i], out.indptr[i + 1]):
            out.data[j], out.indices[j] = data[j + shift], indices[j + shift]
