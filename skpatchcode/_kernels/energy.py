"""The energies of images and of their errors."""

import numpy as np

from .jit import inline, kernel, read_only
from .products import dot
from .stencil import as_lines, filter_line


def energies(
    reference: np.ndarray, estimate: np.ndarray, n_filtered: int
) -> np.ndarray:
    """Return a (2, n) array for two stacks of one float dtype.

    They first go through the Laplacian over ``n_filtered`` axes, if any.
    """
    out = np.zeros((2, len(reference)))
    if n_filtered:
        (a, n_channels), (b, _) = (
            as_lines(x, n_filtered) for x in (reference, estimate)
        )
        _filtered_energies(a, b, n_channels, np.empty((2, a.shape[3]), a.dtype), out)
    else:
        _energies(
            *(read_only(x).reshape(len(x), -1) for x in (reference, estimate)), out
        )
    return out


@kernel
def _energies(reference: np.ndarray, estimate: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(reference)):
        out[0, i], out[1, i] = _signal_and_error(reference[i], estimate[i])


@kernel
def _filtered_energies(
    reference: np.ndarray,
    estimate: np.ndarray,
    n_channels: int,
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    for at in np.ndindex(reference.shape[:3]):
        filter_line(reference, at, n_channels, np.float32(0), lines[0])
        filter_line(estimate, at, n_channels, np.float32(0), lines[1])
        signal, error = _signal_and_error(lines[0], lines[1])
        out[0, at[0]] += signal
        out[1, at[0]] += error


@inline
def _signal_and_error(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    signal = error = 0.0
    for x in range(len(a)):
        signal += np.float64(a[x]) ** 2
        error += np.float64(a[x] - b[x]) ** 2
    return signal, error


def row_energies(rows: np.ndarray) -> np.ndarray:
    """Return the squared norm of each row, in float64."""
    if rows.dtype not in (np.float32, np.float64) or not rows.flags.c_contiguous:
        return np.einsum("ij,ij->i", rows, rows, dtype=np.float64, casting="unsafe")
    out = np.empty(len(rows))
    _row_energies(read_only(rows), out)
    return out


@kernel
def _row_energies(rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        out[i] = dot(rows[i], rows[i])
