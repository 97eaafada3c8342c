"""Context coding of a sparse matrix of integers, which has a row for each patch.

The entries are visited in order, zeros included. Each one's magnitude is predicted from
those before it, and the prediction's length in bits is its context. Each context has a
Huffman code for a non-zero together with the run of zeros before it, as in JPEG.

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
_BIT_LENGTHS = read_only(bit_lengths(np.arange(2 ** (_N_CONTEXTS - 1))), np.uint8)
# Predictions are in fixed point, where 4096 is one. Magnitudes are clipped at 32.
_ONE, _CLIP = 4096, 32
# The weights of the same atom in a neighbouring patch, and of the atoms that the DCT
# basis has one and two steps lower in frequency, or in the channel before.
_NEIGHBOUR, _ONE_STEP, _TWO_STEPS, _CHANNEL = 290, 410, 160, 200
# A magnitude below this is part of the run's symbol; a larger one is stored apart.
_ESCAPE = 7


class _Runs(NamedTuple):
    """The non-zeros, each with its context and that context's zeros before it."""

    contexts: np.ndarray
    runs: np.ndarray
    values: np.ndarray


def write_matrix(
    writer: Writer, matrix: csr_array, widths: np.ndarray, strides: Sequence[int]
) -> None:
    """Write a matrix in which the patch above row ``i`` is row ``i - widths[i]``.

    ``strides`` count the columns from an atom to the one of the next frequency, along
    each axis from the last, and then to the same atom in the next channel.
    """
    values = matrix.data.astype(np.int64)
    found = _Runs(np.empty(len(values), np.uint8), np.empty_like(values), values)
    arrays = values, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    lags = _lags(strides)
    _scan(*arrays, matrix.shape[1], widths, lags, found, np.empty(0, np.int64))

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
    _scan(*arrays, n_columns, widths, _lags(strides), stored, starts)
    if indptr[-1] != len(runs):
        raise ValueError("its codes hold more entries than its patches have")
    return csr_array(arrays, (len(widths), n_columns))


def _lags(strides: Sequence[int]) -> np.ndarray:
    """Return the offset and weight of each column that an entry helps to predict."""
    *strides, channel = strides
    lags = [(channel, _CHANNEL)]
    for axis, stride in enumerate(strides):
        lags += [(stride, _ONE_STEP), (2 * stride, _TWO_STEPS)]
        for lower in strides[:axis]:
            lags += [(stride + lower, _TWO_STEPS), (abs(stride - lower), _TWO_STEPS)]
    return np.array(lags, np.int64)


@kernel
def _scan(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    n_columns: int,
    widths: np.ndarray,
    lags: np.ndarray,
    found: _Runs,
    starts: np.ndarray,
) -> None:
    """Fill ``found`` from the matrix or, given ``starts``, the matrix from it."""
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
        per_row = (_ONE << 20) // (row + 1)
        # Decaying sums of the latest columns' magnitudes: in this row, and on average.
        actual = average = 0
        for column in range(n_columns):
            mean = totals[column] * per_row >> 20
            # The column's mean is scaled by their ratio. Unsigned division is faster.
            scaled = np.uintp(3 * mean * (actual + _ONE // 3))
            divisor = np.uintp(10 * (average + _ONE // 3))
            prediction = nearby[column] + np.int64(scaled // divisor)
            index = min(prediction >> 3, len(_BIT_LENGTHS) - 1)
            context = _BIT_LENGTHS[np.uintp(index)]
            actual, average = actual - (actual >> 4), average - (average >> 4) + mean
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
            zeros[context], k, actual = 0, k + 1, actual + magnitude * _ONE
            totals[column] += magnitude
            for i in range(len(lags)):
                if column + lags[i, 0] < n_columns:
                    nearby[column + lags[i, 0]] += lags[i, 1] * magnitude
        indptr[row + 1] = k
