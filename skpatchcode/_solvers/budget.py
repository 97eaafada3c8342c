"""Spend a budget of non-zeros per image where it lowers the error most.

The result is that of handing out atoms one at a time, each to the patch whose next atom
gains most. The kernel does just that for as many patches as it can hold at once. For a
larger image, it comes down to one level, with every patch taking atoms until one gains
less. Ever larger samples of the patches estimate the level, and those that it misjudged
are coded again. The estimate affects the time taken, never the result.
"""

import heapq
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from .._core.threads import split, thread_map
from .._kernels.energy import known_energies
from .._kernels.jit import kernel, read_only
from .blocks import read_block
from .coder import Encoding
from .codes import Codes, empty_codes, join
from .cpu.omp import Budgets
from .omp import OMPCoder

# The patches that are pursued side by side, and the bytes of their tables: more fall
# out of cache, and are slower than sampling.
_MAX_GROUP, _MAX_GROUP_BYTES = 64, 2**25
# Each sample is so many times the last. It is odd, so that each can be centred.
_GROWTH = 5
# The blocks of work in a batch of images: enough to hide the bookkeeping's overhead.
_BATCH_BLOCKS = 8
# The stage of the rows that are coded first: above all others.
_FIRST = np.int8(127)


def count_budgets(ratio: float, n_values: int | np.ndarray) -> np.ndarray:
    """Return the non-zeros that a ratio allows for so many values."""
    # 0.29 * 100 is 28.999..., and means 29.
    return np.minimum(np.floor(ratio * n_values * (1 + 1e-12)), 2**52).astype(np.int64)


def spend_budgets(
    coder: OMPCoder,
    rows: np.ndarray,
    indptr: np.ndarray,
    budgets: np.ndarray,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Iterator[Encoding]:
    """Yield the codes of the images that own the rows, each within its budget."""
    filled = np.flatnonzero(np.diff(indptr))
    starts, budgets = indptr[filled].astype(np.int64), budgets[filled]
    sizes = indptr[filled + 1] - starts

    def code_batch(images: slice) -> Encoding:
        own = slice(starts[images.start], starts[images.start] + sizes[images].sum())
        ledger = _Ledger(coder, read_block(coder, rows, own, indptr), n_jobs)
        return Encoding(_spend(ledger, sizes[images], budgets[images]))

    batches = _split_groups(sizes, coder.work / _BATCH_BLOCKS)
    return thread_map(code_batch, batches, n_jobs, verbose)


def _split_groups(sizes: np.ndarray, work_per_row: float) -> list[slice]:
    """Cut groups of rows into blocks of work, as ``split`` cuts single rows."""
    ends = np.cumsum(sizes)
    stops = [block.stop for block in split(int(sizes.sum()), work_per_row)]
    edges = np.unique(np.searchsorted(ends, stops) + 1).tolist()
    return list(map(slice, [0, *edges], edges))


class _Ledger:
    """The codes that some rows have been given, and which is the latest of each."""

    def __init__(self, coder: OMPCoder, rows: np.ndarray, n_jobs: int | None) -> None:
        self.coder, self.rows, self.n_jobs = coder, rows, n_jobs
        self.blocks = [empty_codes(1, 0, rows.dtype)]  # Every row begins with this one.
        self.gains, self.indptr = np.empty(0), np.zeros(2, np.int64)  # Of all blocks.
        self.latest, self.next_gain = np.zeros(len(rows), np.int64), np.zeros(len(rows))

    def code(self, chosen: np.ndarray, budgets: Budgets) -> None:
        """Code the chosen rows, given in order, in place of their earlier codes."""
        edges = np.append(0, np.cumsum(budgets.sizes))

        def pursue(groups: slice) -> tuple[Codes, np.ndarray]:
            span = slice(edges[groups.start], edges[groups.stop])
            own, is_all = chosen[span], len(chosen) == len(self.rows)
            rows = read_only(self.rows[span] if is_all else self.rows.take(own, axis=0))
            codes, gains, self.next_gain[own] = self.coder.pursue(
                rows, budgets.select(groups)
            )
            return join([codes], len(own), rows.dtype), gains[: codes.indptr[-1]].copy()

        self.latest[chosen] = len(self.indptr) - 1 + np.arange(len(chosen))
        all_gains, ends = [self.gains], [self.indptr]
        blocks = _split_groups(budgets.sizes, self.coder.work)
        for codes, gains in thread_map(pursue, blocks, self.n_jobs):
            self.blocks.append(codes)
            all_gains.append(gains)
            ends.append(ends[-1][-1] + codes.indptr[1:])
        self.gains, self.indptr = np.concatenate(all_gains), np.concatenate(ends)

    def code_down_to(self, levels: np.ndarray) -> bool:
        """Code the rows whose next atom may reach their level; tell if any did."""
        chosen = np.flatnonzero((self.next_gain >= levels) & (self.next_gain > 0))
        if len(chosen):
            ones = np.ones(len(chosen), np.int64)
            most = ones * self.coder.max_atoms
            self.code(chosen, Budgets(ones, most, levels[chosen]))
        return len(chosen) > 0

    def allot(self, sizes: np.ndarray, budgets: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each row's level, the atoms that it may keep, and those it has."""
        starts = self.indptr[self.latest]
        counts = self.indptr[1:][self.latest] - starts
        kept = counts.copy()
        levels = _allot(self.gains, starts, kept, self.next_gain, sizes, budgets)
        return levels.repeat(sizes), kept, counts

    def codes(self) -> csr_array:
        shape = len(self.indptr) - 1, self.coder.n_codes
        pool = join(self.blocks, shape[0], self.rows.dtype)
        return csr_array(tuple(pool), shape=shape)[self.latest]


def _spend(ledger: _Ledger, sizes: np.ndarray, budgets: np.ndarray) -> csr_array:
    """Code the rows of some images, given how many each has, and its budget."""
    coder, starts = ledger.coder, np.cumsum(sizes) - sizes
    budgets = np.minimum(budgets, sizes * coder.max_atoms)
    table_bytes = (coder.max_atoms + 2) * coder.tables.gram[0].nbytes
    group = np.clip(_MAX_GROUP_BYTES // table_bytes, _GROWTH, _MAX_GROUP)

    # Samples are evenly spaced in rank of energy, which mostly decides a row's count.
    # A row's stage is how many of them hold it; each image's smallest comes first.
    stages, energies = np.full(len(ledger.rows), _FIRST), np.zeros(len(ledger.rows))
    for start, size in np.column_stack([starts, sizes])[sizes > group]:
        own = slice(start, start + size)
        stages[own], energies[own] = 0, known_energies(ledger.rows[own])
        sample = start + energies[own].argsort()
        while len(sample) > group:
            sample = sample[_GROWTH // 2 :: _GROWTH]
            stages[sample] += 1
        stages[sample] = _FIRST

    first = stages == _FIRST
    n_coded = np.add.reduceat(first, starts)
    shares = Budgets(n_coded, budgets * n_coded // sizes, np.zeros(len(sizes)))
    ledger.code(np.flatnonzero(first), shares)
    if first.all():
        return ledger.codes()
    ledger.next_gain[energies == 0] = 0  # Small images are finished.
    for stage in range(stages[~first].max(), -1, -1):
        levels, *_ = ledger.allot(sizes, budgets * n_coded // sizes)
        new = stages == stage
        ledger.next_gain[new] = energies[new]  # No atom gains more.
        ledger.code_down_to(np.where(new, levels, np.inf))
        n_coded += np.add.reduceat(new, starts)

    levels, kept, counts = ledger.allot(sizes, budgets)
    while ledger.code_down_to(levels):
        levels, kept, counts = ledger.allot(sizes, budgets)
    over = np.flatnonzero(kept < counts)
    ledger.code(over, Budgets(np.ones_like(over), kept[over], np.zeros(len(over))))
    return ledger.codes()


@kernel
def _allot(
    gains: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    next_gain: np.ndarray,
    sizes: np.ndarray,
    budgets: np.ndarray,
) -> np.ndarray:
    """Cut ``counts`` down to the budgets, and return each image's least gain kept.

    Ties go to the earlier row. If an image has atoms left over, its level is instead
    one that its rows' next atoms would fill it down to.
    """
    levels, stop = np.full(len(sizes), np.inf), 0
    for image in range(len(sizes)):
        own, stop = range(stop, stop + sizes[image]), stop + sizes[image]
        surplus = counts[own.start : stop].sum() - budgets[image]
        if surplus < 0:
            heap = [(-next_gain[i], i) for i in own]
            heapq.heapify(heap)
            # Past the busy rows, next gains fall steeply: go down by halves at most.
            lowest = -heap[0][0] / 2
            for _ in range(min(-surplus, len(heap))):
                levels[image] = max(-heapq.heappop(heap)[0], lowest)
            continue
        heap = [(gains[starts[i] + counts[i] - 1], -i) for i in own if counts[i]]
        heapq.heapify(heap)
        for _ in range(surplus):
            i = -heapq.heappop(heap)[1]
            counts[i] -= 1
            if counts[i]:
                heapq.heappush(heap, (gains[starts[i] + counts[i] - 1], -i))
        if heap:
            levels[image] = heap[0][0]
    return levels
