"""Spend a budget of non-zeros per image where it lowers the error most.

The result is that of handing out atoms one at a time, each to the patch whose squared
error would drop most. That drop is the atom's *gain*. The kernel does just this for a
small image. A large one gets the same codes if every patch takes atoms until their gain
is below a common *level*. The level is estimated from ever larger samples of patches,
and patches that took too few or too many atoms are coded again. So the estimate affects
the time taken, and never the result.
"""

import heapq
from collections.abc import Iterator
from functools import partial

import numpy as np

from .._core.patches import offsets
from .._core.threads import split, thread_map
from .._kernels.energy import known_energies
from .._kernels.jit import kernel, read_only
from .blocks import read_block
from .coder import Encoding
from .codes import Codes, empty_codes, join, replace_rows
from .cpu.omp import Budgets, Pursuit
from .omp import OMPCoder

# The most patches that the kernel codes together, and the most bytes of their tables.
# Larger groups do not fit the cache, and are slower than sampling.
_MAX_GROUP, _MAX_GROUP_BYTES = 64, 2**25
# Each sample is this many times the last. It is odd, so a run of rows has a middle.
_GROWTH = 5
# The blocks of work in a batch of images: enough to hide the bookkeeping's overhead.
_BATCH_BLOCKS = 4


def count_budgets(ratio: float, n_values: int | np.ndarray) -> np.ndarray:
    """Return the non-zeros that a ratio allows for ``n_values`` values."""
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
        block = read_block(coder, rows, own, indptr)
        return Encoding(_spend(coder, block, sizes[images], budgets[images], n_jobs))

    batches = _split_groups(sizes, coder.work / _BATCH_BLOCKS)
    return thread_map(code_batch, batches, n_jobs, verbose)


def _split_groups(sizes: np.ndarray, work_per_row: float) -> list[slice]:
    """Cut groups of rows into blocks of work, as ``split`` cuts single rows."""
    ends = np.cumsum(sizes)
    stops = [block.stop for block in split(int(sizes.sum()), work_per_row)]
    edges = sorted(set((ends.searchsorted(stops) + 1).tolist()))
    return list(map(slice, [0, *edges], edges))


def _spend(
    coder: OMPCoder,
    rows: np.ndarray,
    sizes: np.ndarray,
    budgets: np.ndarray,
    n_jobs: int | None,
) -> Codes:
    """Code the rows of some images, given how many each has, and its budget."""
    budgets = np.minimum(budgets, sizes * coder.max_atoms)
    table_bytes = (coder.max_atoms + 2) * coder.tables.gram[0].nbytes
    group = min(max(_MAX_GROUP_BYTES // table_bytes, _GROWTH), _MAX_GROUP)
    pursue = partial(_pursue, coder, rows, n_jobs)
    if sizes.max() <= group:
        limits = Budgets(sizes, budgets, np.zeros(len(sizes)))
        return pursue(np.arange(len(rows)), limits).codes

    # Until a row is coded, its energy is what its next atom may gain.
    no_codes = empty_codes(len(rows), 0, rows.dtype)
    state = Pursuit(no_codes, np.empty(0), known_energies(rows))
    (sample, counts), *larger = _samples(state.next_gain, sizes, group)
    shares = budgets * counts // sizes
    limits = Budgets(counts, shares, np.zeros(len(sizes)))
    state = state.revise(sample, pursue(sample, limits))
    while True:
        levels, kept = _find_levels(state, sample, counts, budgets * counts // sizes)
        # Images whose sample has not grown are skipped, with an infinite level.
        # Otherwise, their rounding would depend on the other images in the batch.
        if is_whole := not larger:
            levels[sizes <= group] = np.inf
        else:
            (sample, counts), before = larger.pop(0), counts
            levels[counts == before] = np.inf
        levels, next_gain = levels.repeat(counts), state.next_gain[sample]
        too_few = np.flatnonzero((next_gain >= levels) & (next_gain > 0))
        if len(too_few):
            ones = np.ones_like(too_few)
            limits = Budgets(ones, ones * coder.max_atoms, levels[too_few])
            state = state.revise(sample[too_few], pursue(sample[too_few], limits))
        elif is_whole:
            break

    too_many = np.flatnonzero(kept < np.diff(state.codes.indptr))
    if not len(too_many):
        return state.codes
    limits = Budgets(np.ones_like(too_many), kept[too_many], np.zeros(len(too_many)))
    return replace_rows(state.codes, too_many, pursue(too_many, limits).codes)


def _samples(
    energies: np.ndarray, sizes: np.ndarray, group: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """List ever larger samples of the rows, each with its number of rows per image.

    Rows are evenly spaced in rank of energy, which largely decides their non-zeros.
    """
    ends = np.cumsum(sizes)
    # A row's stage is how many samples hold it. Each image's smallest is in them all.
    stages, n_stages = np.zeros(len(energies), np.int8), 0
    # A key is an energy's first bits, then the row: sorting is faster than argsort.
    row_bits, in_all = 2**32 - 1, np.iinfo(np.int8).max
    keys = (energies.view(np.int64) & ~row_bits) | np.arange(len(energies))
    for start, end in zip((ends - sizes).tolist(), ends.tolist(), strict=True):
        sample, stage = np.sort(keys[start:end]), 0
        while len(sample) > group:
            sample, stage = sample[_GROWTH // 2 :: _GROWTH], stage + 1
            stages[sample & row_bits] = stage
        stages[sample & row_bits], n_stages = in_all, max(n_stages, stage)
    samples = [np.flatnonzero(stages >= stage) for stage in range(n_stages, -1, -1)]
    edges = offsets(sizes)
    return [(rows, np.diff(rows.searchsorted(edges))) for rows in samples]


def _pursue(
    coder: OMPCoder,
    rows: np.ndarray,
    n_jobs: int | None,
    chosen: np.ndarray,
    budgets: Budgets,
) -> Pursuit:
    """Code the chosen rows, on threads."""
    edges = offsets(budgets.sizes)

    def pursue(groups: slice) -> Pursuit:
        own = rows.take(chosen[edges[groups.start] : edges[groups.stop]], axis=0)
        codes, gains, next_gain = coder.pursue(read_only(own), budgets.select(groups))
        codes = join([codes], len(own), rows.dtype)  # This frees the unused capacity.
        return Pursuit(codes, gains[: len(codes.data)].copy(), next_gain)

    parts = list(thread_map(pursue, _split_groups(budgets.sizes, coder.work), n_jobs))
    if len(parts) == 1:
        return parts[0]
    codes, *gains = zip(*parts, strict=True)
    return Pursuit(join(codes, len(chosen), rows.dtype), *map(np.concatenate, gains))


@kernel
def _find_levels(
    state: Pursuit, sample: np.ndarray, sizes: np.ndarray, budgets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's least gain within its budget, and the atoms each row keeps.

    Ties go to the earlier row. If an image has budget left, its level is instead an
    estimate of the gain down to which its rows' next atoms would use up the budget.
    """
    gains, starts = state.gains, state.codes.indptr[sample]
    counts = (state.codes.indptr[1:][sample] - starts).astype(np.int64)
    levels, stop = np.full(len(sizes), np.inf), 0
    for image in range(len(sizes)):
        own, stop = range(stop, stop + sizes[image]), stop + sizes[image]
        surplus = counts[own.start : stop].sum() - budgets[image]
        if surplus < 0:
            negated_gains = [-state.next_gain[sample[i]] for i in own]
            heapq.heapify(negated_gains)
            # The gains of flat patches are far lower, so stop at half of the highest.
            lowest = -negated_gains[0] / 2
            for _ in range(min(-surplus, len(negated_gains))):
                levels[image] = max(-heapq.heappop(negated_gains), lowest)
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
    return levels, counts
