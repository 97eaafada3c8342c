"""Run a coder over any number of rows: in blocks, on threads, joined as they come."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array

from .._core.threads import split, split_guided, thread_each, thread_map
from .._core.values import check_finite_rows
from .._kernels.jit import read_only
from .coder import Coder, Encoding
from .codes import Codes, join


def read_block(
    coder: Coder, rows: np.ndarray, block: slice, indptr: np.ndarray | None = None
) -> np.ndarray:
    """Return some rows, checked and converted. Errors name images by ``indptr``."""
    part = read_only(rows[block], coder.atoms.dtype)
    numbers, allow_nan = range(len(rows))[block], coder.ignores_missing
    check_finite_rows(part, indptr=indptr, numbers=numbers, allow_nan=allow_nan)
    return part


def encode_blocks(
    coder: Coder,
    rows: np.ndarray,
    n_jobs: int | None = None,
    verbose: bool = False,
    indptr: np.ndarray | None = None,
) -> Iterator[Encoding]:
    """Yield the encodings of consecutive blocks of rows."""
    return thread_map(
        lambda block: coder.encode(read_block(coder, rows, block, indptr)),
        split_guided(len(rows), coder.work, n_jobs),
        n_jobs,
        verbose,
    )


def join_blocks(coder: Coder, blocks: Iterable[Encoding], n_rows: int) -> Encoding:
    """Return the encodings of consecutive blocks as one."""
    n_unfinished = n_steps = 0

    def codes() -> Iterator[Codes]:
        nonlocal n_unfinished, n_steps
        for block in blocks:
            n_unfinished += block.n_unfinished
            n_steps = max(n_steps, block.n_steps)
            yield block.codes

    joined = join(codes(), n_rows, coder.atoms.dtype)
    return Encoding(joined, n_unfinished, n_steps)


def encode_all(coder: Coder, rows: np.ndarray, n_jobs: int | None = None) -> Encoding:
    """Code rows on threads; the codes are a CSR array."""
    whole = join_blocks(coder, encode_blocks(coder, rows, n_jobs), len(rows))
    codes = csr_array(tuple(whole.codes), shape=(len(rows), coder.n_codes))
    return whole._replace(codes=codes)


def decode_all(
    coder: Coder, codes: csr_array, n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """Decode on threads."""
    n_rows = codes.shape[0]
    rows = np.empty((n_rows, coder.atoms.source.shape[1]), codes.dtype)
    data, indices, indptr = map(read_only, (codes.data, codes.indices, codes.indptr))

    def decode(block: slice) -> None:
        own = indptr[block.start : block.stop + 1]
        coder.decode(Codes(data, indices, own), rows[block])

    work = coder.decoding_work(codes.nnz / max(n_rows, 1))
    thread_each(decode, split(n_rows, work), n_jobs, verbose)
    return rows
