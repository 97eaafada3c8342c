"""Run OMP's budget rule over a set of images, in batches and on threads."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._core.threads import split, thread_map
from .._kernels.jit import read_only
from .blocks import read_block
from .coder import Encoding
from .codes import Codes, join
from .cpu.budget import spend, to_worths
from .cpu.omp import Pursuit
from .omp import OMPCoder

# Images are budgeted together, up to about this many patches.
_BATCH_ROWS = 2**15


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
    indptr = indptr.astype(np.int64)

    def code_batch(images: slice) -> Encoding:
        own = indptr[images.start : images.stop + 1]
        batch = read_block(coder, rows, slice(own[0], own[-1]), indptr)
        pursue = partial(_pursue_chosen, coder, n_jobs, batch)
        return Encoding(
            spend(batch, own - own[0], budgets[images], coder.max_atoms, pursue)
        )

    _, firsts = np.unique(indptr[:-1] // _BATCH_ROWS, return_index=True)
    batches = map(slice, firsts, [*firsts[1:], len(budgets)])
    filled = [batch for batch in batches if indptr[batch.stop] > indptr[batch.start]]
    return thread_map(code_batch, filled, n_jobs, verbose)


def _pursue_chosen(
    coder: OMPCoder,
    n_jobs: int | None,
    rows: np.ndarray,
    chosen: np.ndarray,
    max_atoms: np.ndarray,
    min_gain: np.ndarray,
) -> Pursuit:
    gains, next_gains = [], []

    def code(block: slice) -> Pursuit:
        own = read_only(rows.take(chosen[block], axis=0))
        part = coder.pursue(own, max_atoms[block], min_gain[block])
        to_worths(part.codes.indptr, part.gains)
        return part._replace(gains=part.gains[: part.codes.indptr[-1]].copy())

    def blocks() -> Iterator[Codes]:
        for part in thread_map(code, split(len(chosen), coder.work), n_jobs):
            gains.append(part.gains)
            next_gains.append(part.next_gain)
            yield part.codes

    codes = join(blocks(), len(chosen), rows.dtype)
    return Pursuit(codes, np.concatenate(gains), np.concatenate(next_gains))
