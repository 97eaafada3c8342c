"""A coarse copy of an image, one mean per cell, that fills the gaps between patches.

Images are (height, width, channels). The last cells of each axis may be smaller.
"""

import numpy as np

from .._kernels.jit import inline, kernel, read_only
from .grid import Size

_SMOOTH_ROUNDS = 2


@kernel
def cell_means(image: np.ndarray, size: Size) -> np.ndarray:
    """Return each cell's mean as (rows, columns, channels), exactly if it is flat."""
    height, width, n_channels = image.shape
    means = np.empty((-(-height // size[0]), -(-width // size[1]), n_channels))
    for i in range(means.shape[0]):
        for j in range(means.shape[1]):
            rows, columns = _span(i, size[0], height), _span(j, size[1], width)
            for c in range(n_channels):
                first, total, flat = image[rows.start, columns.start, c], 0.0, True
                for y in rows:
                    for x in columns:
                        value = image[np.uintp(y), np.uintp(x), c]
                        total, flat = total + value, flat & (value == first)
                means[i, j, c] = first if flat else total / (len(rows) * len(columns))
    return means


def fill_gaps(
    image: np.ndarray, covered: np.ndarray, means: np.ndarray, size: Size
) -> None:
    """Fill the gaps, which are zero, smoothly; then correct the image to these means.

    The correction falls on covered pixels and on gaps in proportion to how wrong each
    kind has turned out to be, so exact patches stay exact.
    """
    gaps, areas = _count_gaps(covered, size)
    means = means.reshape(*areas.shape[:2], -1).astype(np.float64)
    _add_cells(image, covered, 0.0, means, size, True)

    misfit = (means - cell_means(read_only(image), size)) * areas
    whole, squares = gaps == 0, (misfit**2).sum(axis=2, keepdims=True)
    covered_error = squares[whole].sum() / max(areas[whole].sum(), 1)
    gap_error = squares[~whole].sum() / max(gaps.sum(), 1)
    share = max(covered_error / gap_error, 1e-30) if covered_error < gap_error else 1.0
    weights = gaps + share * (areas - gaps)
    for _ in range(_SMOOTH_ROUNDS):
        # A cell with few gaps must not push its large correction on its neighbours.
        _add_cells(
            image, covered, share, misfit / np.maximum(weights, areas / 2), size, True
        )
        misfit = (means - cell_means(read_only(image), size)) * areas
    _add_cells(image, covered, share, misfit / weights, size, False)


@inline
def _span(cell: int, side: int, length: int) -> range:
    return range(cell * side, min((cell + 1) * side, length))


@kernel
def _count_gaps(covered: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's uncovered pixels, and all its pixels."""
    height, width = covered.shape
    shape = -(-height // size[0]), -(-width // size[1]), 1
    gaps, areas = np.empty(shape), np.empty(shape)
    for i in range(shape[0]):
        for j in range(shape[1]):
            rows, columns = _span(i, size[0], height), _span(j, size[1], width)
            count = 0
            for y in rows:
                for x in columns:
                    count += not covered[np.uintp(y), np.uintp(x)]
            gaps[i, j, 0], areas[i, j, 0] = count, len(rows) * len(columns)
    return gaps, areas


@kernel
def _add_cells(
    image: np.ndarray,
    covered: np.ndarray,
    share: float,
    cells: np.ndarray,
    size: Size,
    smooth: bool,
) -> None:
    """Add the cells' values to the gaps, and that share of them to covered pixels."""
    height, width, n_channels = image.shape
    lefts, rights, across = _neighbours(width, size[1], smooth)
    tops, bottoms, down = _neighbours(height, size[0], smooth)
    line = np.empty(cells.shape[1])
    for y in range(height):
        for c in range(n_channels):
            for j in range(len(line)):
                top = cells[tops[y], j, c]
                line[j] = top + down[y] * (cells[bottoms[y], j, c] - top)
            for x in range(width):
                value = line[lefts[x]] + across[x] * (line[rights[x]] - line[lefts[x]])
                image[y, x, c] += value * (share if covered[y, x] else 1.0)


@kernel
def _neighbours(length: int, side: int, smooth: bool) -> tuple:
    """Return the two cells that each pixel lies between, and the second's weight."""
    before, after = np.empty(length, np.uintp), np.empty(length, np.uintp)
    weights, last = np.zeros(length), (length - 1) // side
    for at in range(length):
        before[at] = after[at] = own = at // side
        other = own + (1 if at > _centre(own, side, length) else -1)
        if smooth and 0 <= other <= last:
            after[at], centre = other, _centre(own, side, length)
            weights[at] = (at - centre) / (_centre(other, side, length) - centre)
    return before, after, weights


@inline
def _centre(cell: int, side: int, length: int) -> float:
    span = _span(cell, side, length)
    return (span.start + span.stop - 1) / 2
