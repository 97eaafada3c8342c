"""Energies, or sums of squares, of rows, of images and of their errors."""

import numpy as np

from .jit import inline, kernel, read_only
from .products import dot
from .stencil import filter_line


@kernel
def line_energies(
    reference: np.ndarray,
    estimate: np.ndarray,
    n_channels: int,
    filtered: bool,
    first: int,
    out: np.ndarray,
) -> None:
    """Fill (n_lines, 2) with the energies of signal and error, from line ``first`` on.

    The stacks are as ``as_lines`` gives them. ``filtered`` takes their Laplacians.
    """
    depth, height, length = reference.shape[1:]
    lines = np.empty((2, length * filtered), reference.dtype)
    for k in range(len(out)):
        slab, y = divmod(first + k, height)
        at = slab // depth, slab % depth, y
        if filtered:
            filter_line(reference, at, n_channels, np.float32(0), lines[0])
            filter_line(estimate, at, n_channels, np.float32(0), lines[1])
            out[k, 0], out[k, 1] = _signal_and_error(lines[0], lines[1])
        else:
            out[k, 0], out[k, 1] = _signal_and_error(reference[at], estimate[at])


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


def known_energies(rows: np.ndarray) -> np.ndarray:
    """Return each row's squared norm, leaving out the values that are NaN."""
    out = row_energies(rows)
    if (has_missing := np.isnan(out)).any():
        out[has_missing] = row_energies(np.nan_to_num(rows[has_missing], copy=False))
    return out


@kernel
def _row_energies(rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        out[i] = dot(rows[i], rows[i])
