"""The energies of images and of their errors."""

import numpy as np

from .jit import kernel, read_only
from .products import dot
from .stencil import filter_line


def energies(reference: np.ndarray, estimate: np.ndarray, filtered: bool) -> np.ndarray:
    """Return a (2, n) array for two stacks, after the Laplacian if ``filtered``."""
    dtype, shape = reference.dtype, (*reference.shape[:2], -1)
    a, b = (read_only(stack, dtype).reshape(shape) for stack in (reference, estimate))
    out, lines = np.zeros((2, len(a))), np.empty((2, a.shape[2]), dtype)
    _energies(a, b, a.shape[2] // reference.shape[2], filtered, lines, out)
    return out


@kernel
def _energies(
    reference: np.ndarray,
    estimate: np.ndarray,
    n_channels: int,
    filtered: bool,
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    signal, error = lines[0], lines[1]
    for i in range(len(reference)):
        for y in range(reference.shape[1]):
            if filtered:
                filter_line(reference[i], y, n_channels, np.float32(0), signal)
                filter_line(estimate[i], y, n_channels, np.float32(0), error)
                for x in range(len(error)):
                    error[x] -= signal[x]
                out[0, i] += dot(signal, signal)
            else:
                for x in range(len(error)):
                    error[x] = estimate[i, y, x] - reference[i, y, x]
                out[0, i] += dot(reference[i, y], reference[i, y])
            out[1, i] += dot(error, error)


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
