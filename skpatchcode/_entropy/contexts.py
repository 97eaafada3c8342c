"""A sparse matrix of integers, with a row per patch, split by what each entry may be.

The entries are visited in order, zeros included. Each one's magnitude is predicted from
those before it, and the prediction's octave is its context. Each context has its own
Huffman code, for a non-zero together with the run of zeros before it, as in JPEG.

The weights were fitted to scikit-image's photographs. They are part of the file format.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._core.patches import offsets
from .._kernels.jit import kernel, read_only
from .streams import Reader, Writer, bit_lengths

#: The most entries, zeros included: about a minute's work.
MAX_ENTRIES = 2**33

_N_CONTEXTS = 14
_OCTAVES = read_only(bit_lengths(np.arange(2 ** (_N_CONTEXTS - 1))), np.uint8)
# Predictions count in 4096ths, from magnitudes cut off at 32.
_ONE, _CLIP = 4096, 32
# The weights of the same atom in a neighbouring patch, and of the atoms that the DCT
# basis has one and two steps lower in frequency, or in the channel before.
_NEIGHBOUR, _ONE_STEP, _TWO_STEPS, _CHANNEL = 290, 410, 160, 200
# Magnitudes below this share a symbol with the run's length; the rest are added later.
_ESCAPE = 7


class _Runs(NamedTuple):
    """The non-zeros, each with its context and that context's zeros before it."""

    contexts: np.ndarray
    runs: np.ndarray
    values: np.ndarray


def write_matrix(
    writer: Writer, matrix: csr_array, widths: np.ndarray, strides: Sequence[int]
) -> None:
    """Write a matrix whose rows are ``widths`` after those of the patches above them.

    ``strides`` are the columns from an atom to the one of the next frequency, along
    each axis from the last, and then to the same atom in the next channel.
    """
    values = matrix.data.astype(np.int64)
    found = _Runs(np.empty(len(values), np.uint8), np.empty_like(values), values)
    arrays = values, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    lags = _lags(strides)
    _visit(*arrays, matrix.shape[1], widths, lags, found, np.empty(0, np.int64))

    order = np.argsort(found.contexts, kind="stable")
    runs, magnitudes = found.runs[order], np.abs(values[order])
    counts = np.bincount(found.contexts, minlength=_N_CONTEXTS)
    lengths = bit_lengths(runs)
    symbols = lengths * _ESCAPE + np.minimum(magnitudes, _ESCAPE) - 1
    writer.integers(counts)
    for own in np.split(symbols, np.cumsum(counts)[:-1]):
        writer.symbols(own)
    writer.bits(runs, lengths - 1)
    writer.bits(values[order] < 0, np.ones_like(runs))
    writer.integers(magnitudes[magnitudes >= _ESCAPE] - _ESCAPE)


def read_matrix(
    reader: Reader, n_columns: int, widths: np.ndarray, strides: Sequence[int]
) -> csr_array:
    """Read what :func:`write_matrix` wrote."""
    starts = offsets(reader.integers(_N_CONTEXTS))
    lengths, magnitudes = np.divmod(reader.symbols(starts[-1]), _ESCAPE)
    runs = reader.with_lengths(lengths)
    signs = 1 - 2 * reader.bits(np.ones_like(runs))
    is_large = magnitudes == _ESCAPE - 1
    magnitudes[is_large] += reader.integers(is_large.sum())

    stored = _Runs(np.empty(0, np.uint8), runs, signs * (magnitudes + 1))
    indptr = np.zeros(len(widths) + 1, np.int64)
    arrays = np.empty_like(runs), np.empty_like(runs), indptr
    _visit(*arrays, n_columns, widths, _lags(strides), stored, starts)
    if indptr[-1] != len(runs):
        raise ValueError("its codes hold more entries than its patches have")
    return csr_array(arrays, (len(widths), n_columns))


def _lags(strides: Sequence[int]) -> np.ndarray:
    """Return how many columns later an entry helps to predict, and with what weight."""
    *strides, channel = strides
    lags = [(channel, _CHANNEL)]
    for axis, stride in enumerate(strides):
        lags += [(stride, _ONE_STEP), (2 * stride, _TWO_STEPS)]
        for lower in strides[:axis]:
            lags += [(stride + lower, _TWO_STEPS), (abs(stride - lower), _TWO_STEPS)]
    return np.array(lags, np.int64)


@kernel
def _visit(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    n_columns: int,
    widths: np.ndarray,
    lags: np.ndarray,
    found: _Runs,
    starts: np.ndarray,
) -> None:
    """Fill ``found`` from the matrix or, given the contexts' starts, the reverse."""
    is_reading, at = len(starts) > 0, starts.copy()
    zeros = np.zeros(_N_CONTEXTS, np.int64)
    totals, nearby = np.zeros(n_columns, np.int64), np.empty(n_columns, np.int64)
    k = 0
    for row in range(len(widths)):
        nearby[:] = 0
        for other in (row - 1, row - widths[row]):
            if 0 <= other < row:
                for i in range(indptr[other], indptr[other + 1]):
                    nearby[indices[i]] += _NEIGHBOUR * min(abs(values[i]), _CLIP)
        share = (_ONE << 20) // (row + 1)
        # The recent columns' magnitudes: in this row, and on average. Both fade.
        seen = usual = 0
        for column in range(n_columns):
            mean = totals[column] * share >> 20
            # Unsigned, which spares the checks of sign.
            above, below = 3 * mean * (seen + _ONE // 3), 10 * (usual + _ONE // 3)
            guess = nearby[column] + np.int64(np.uintp(above) // np.uintp(below))
            context = _OCTAVES[np.uintp(min(guess >> 3, len(_OCTAVES) - 1))]
            seen, usual = seen - (seen >> 4), usual - (usual >> 4) + mean
            if is_reading:
                i = at[context]
                if i == starts[context + 1] or zeros[context] < found.runs[np.uintp(i)]:
                    zeros[context] += 1
                    continue
                values[k], indices[k], at[context] = found.values[i], column, i + 1
            else:
                if k == indptr[row + 1] or indices[k] != column:
                    zeros[context] += 1
                    continue
                found.contexts[k], found.runs[k] = context, zeros[context]
            magnitude = min(abs(values[k]), _CLIP)
            zeros[context], k, seen = 0, k + 1, seen + magnitude * _ONE
            totals[column] += magnitude
            for i in range(len(lags)):
                if column + lags[i, 0] < n_columns:
                    nearby[column + lags[i, 0]] += lags[i, 1] * magnitude
        indptr[row + 1] = k
