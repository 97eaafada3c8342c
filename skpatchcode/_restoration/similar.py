"""Average each pixel with the nearby pixels whose surroundings look alike."""

from typing import Any

import numpy as np

from .._kernels.jit import aligned_empty, inline, kernel
from .._kernels.lanes import load, padded, store, where, width

#: Surroundings are 5×5 squares, so they reach this far from their centre.
REACH = 2


def sum_similar(
    guide: np.ndarray, values: np.ndarray, radius: int, cutoff: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return weighted sums of ``values`` within ``radius`` of each pixel, and weights.

    Both arrays are (height, width, channels), with a margin of ``radius + REACH`` that
    the results lack. A pixel weighs ``(1 - d / cutoff)²``, or nothing if that has
    passed zero; ``d`` is the mean squared difference of the surroundings in ``guide``.
    """
    margin, dtype = radius + REACH, guide.dtype
    n_rows, n_columns = guide.shape[0] - 2 * margin, guide.shape[1] - 2 * margin
    n_channels, room = guide.shape[2], padded(n_columns + 2 * REACH, dtype)
    planes = np.zeros((2, n_channels, len(guide), room + 2 * margin), dtype)
    planes[0, ..., : guide.shape[1]] = guide.transpose(2, 0, 1)
    planes[1, ..., : guide.shape[1]] = values.transpose(2, 0, 1)
    squares = aligned_empty((n_rows + 2 * REACH, padded(room + 1, dtype)), dtype)
    sums = aligned_empty((n_channels + 1, n_rows, room), dtype)
    squares[:] = sums[:] = 0
    slope = 1 / (cutoff * n_channels * (2 * REACH + 1) ** 2)
    _sum_similar(planes[0], planes[1], radius, slope, squares, sums)
    result = sums[..., :n_columns].transpose(1, 2, 0)
    return result[..., :-1], result[..., -1:]


@kernel
def _sum_similar(
    guide: np.ndarray,
    values: np.ndarray,
    radius: int,
    slope: float,
    squares: np.ndarray,
    sums: np.ndarray,
) -> None:
    for down in range(2 * radius + 1):
        for right in range(2 * radius + 1):
            _square_differences(guide, radius, down, right, squares)
            _add_shifted(values, down + REACH, right + REACH, slope, squares, sums)


@inline
def _square_differences(
    guide: np.ndarray, radius: int, down: int, right: int, squares: np.ndarray
) -> None:
    """Compare the guide with a shifted copy of itself, pixel by pixel."""
    for c in range(len(guide)):
        for y in range(len(squares)):
            for x in range(0, squares.shape[1] - width(squares), width(squares)):
                difference = load(guide, (c, y + radius, x + radius))
                difference -= load(guide, (c, y + down, x + right))
                square = difference * difference
                store(squares, (y, x), square + load(squares, (y, x)) if c else square)


@inline
def _add_shifted(
    values: np.ndarray,
    down: int,
    right: int,
    slope: float,
    squares: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the shifted values to the sums, weighted by how well the shift matches."""
    last = len(values)
    for x in range(0, sums.shape[2], width(sums)):
        a, b = _sum_across(squares, 0, x), _sum_across(squares, 1, x)
        c, d = _sum_across(squares, 2, x), _sum_across(squares, 3, x)
        for y in range(sums.shape[1]):
            e = _sum_across(squares, y + 4, x)
            closeness = 1 - (a + b + c + d + e) * slope
            weights = where(closeness > 0, closeness * closeness, 0)
            a, b, c, d = b, c, d, e
            store(sums, (last, y, x), load(sums, (last, y, x)) + weights)
            for k in range(last):
                shifted = load(values, (k, y + down, x + right))
                store(sums, (k, y, x), load(sums, (k, y, x)) + weights * shifted)


@inline
def _sum_across(squares: np.ndarray, y: int, x: int) -> Any:
    run = load(squares, (y, x))
    for shift in range(1, 2 * REACH + 1):
        run += load(squares, (y, x + shift))
    return run
