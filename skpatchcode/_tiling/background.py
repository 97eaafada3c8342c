"""``Patches.background``: one mean per patch-sized cell, which fills the gaps.

The last cells of each axis may be smaller. The kernels see every image as a volume,
(depth, height, width, channels).
"""

import numpy as np

from .._kernels.jit import inline, kernel, read_only
from .grid import Size

_SMOOTH_ROUNDS = 2


def cell_means(image: np.ndarray, size: Size) -> np.ndarray:
    """Return (*cells, channels): the means of the known values, exact where flat."""
    means = _cell_means(read_only(_as_volume(image, size)), (1, 1, *size)[-3:])
    return means.reshape(means.shape[3 - len(size) :])


def fill_gaps(
    image: np.ndarray, covered: np.ndarray, means: np.ndarray, size: Size
) -> None:
    """Fill the gaps, which are zero, smoothly; then correct the image to these means.

    The correction falls on covered pixels and on gaps in proportion to how wrong each
    kind has turned out to be, so exact patches stay exact.
    """
    image, covered = _as_volume(image, size), _as_volume(covered, size)[..., 0]
    size = (1, 1, *size)[-3:]
    gaps, areas = _count_gaps(covered, size)
    if image.shape[3] > 1:
        covered = covered.repeat(image.shape[3], axis=2)
    means = means.reshape(*areas.shape[:3], -1).astype(np.float64)
    _add_cells(image, covered, 0.0, means, size, True)

    misfit = (means - _cell_means(read_only(image), size)) * areas
    whole, squares = gaps == 0, (misfit**2).sum(axis=3, keepdims=True)
    covered_error = squares[whole].sum() / max(areas[whole].sum(), 1)
    gap_error = squares[~whole].sum() / max(gaps.sum(), 1)
    share = max(covered_error / gap_error, 1e-30) if covered_error < gap_error else 1.0
    weights = gaps + share * (areas - gaps)
    for _ in range(_SMOOTH_ROUNDS):
        # A cell with few gaps must not push its large correction on its neighbours.
        corrections = misfit / np.maximum(weights, areas / 2)
        _add_cells(image, covered, share, corrections, size, True)
        misfit = (means - _cell_means(read_only(image), size)) * areas
    _add_cells(image, covered, share, misfit / weights, size, False)


def _as_volume(image: np.ndarray, size: Size) -> np.ndarray:
    return image.reshape(*(1, 1, *image.shape[: len(size)])[-3:], -1)


@inline
def _span(cell: int, side: int, length: int) -> range:
    return range(cell * side, min((cell + 1) * side, length))


@inline
def _count_cells(shape: Size, size: Size) -> Size:
    return -(-shape[0] // size[0]), -(-shape[1] // size[1]), -(-shape[2] // size[2])


@kernel
def _cell_means(image: np.ndarray, size: Size) -> np.ndarray:
    means = np.empty((*_count_cells(image.shape, size), image.shape[3]))
    for cell in np.ndindex(means.shape):
        mean = _cell_mean(image, cell, size, False)
        means[cell] = mean if mean == mean else _cell_mean(image, cell, size, True)
    return means


@inline
def _cell_mean(image: np.ndarray, cell: Size, size: Size, skip_nan: bool) -> float:
    (k, i, j, c), (depth, height, width, _) = cell, image.shape
    first = np.float64(image[k * size[0], i * size[1], j * size[2], c])
    total, count, flat = 0.0, 0, True
    for z in _span(k, size[0], depth):
        for y in _span(i, size[1], height):
            for x in _span(j, size[2], width):
                value = np.float64(image[np.uintp(z), np.uintp(y), np.uintp(x), c])
                if skip_nan and first != first:
                    first = value
                if not skip_nan or value == value:
                    total, count = total + value, count + 1
                    flat &= value == first
    return first if flat else total / count


@kernel
def _count_gaps(covered: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's uncovered pixels, and all its pixels."""
    gaps, areas = np.zeros((2, *_count_cells(covered.shape, size), 1))
    for z, y in np.ndindex(covered.shape[:2]):
        k, i, line = z // size[0], y // size[1], covered[z, y]
        for j in range(gaps.shape[2]):
            columns, count = _span(j, size[2], len(line)), 0
            for x in columns:
                count += not line[np.uintp(x)]
            gaps[k, i, j, 0] += count
            areas[k, i, j, 0] += len(columns)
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
    """Add the cells' values to the gaps, and that share of them to covered values."""
    depth, height, width, n_channels = image.shape
    fronts, backs, inward = _neighbours(depth, size[0], smooth)
    tops, bottoms, down = _neighbours(height, size[1], smooth)
    lefts, rights, across = _neighbours(width, size[2], smooth)
    # Rows of cells at full width. A line of pixels lies between two neighbouring ones.
    lines, held = np.empty((2, width * n_channels)), np.empty(2, np.int64)
    for z in range(depth):
        plane, held[:] = cells[fronts[z]], -1
        if inward[z]:
            plane = plane + inward[z] * (cells[backs[z]] - plane)
        for y in range(height):
            top, bottom = np.int64(tops[y]), np.int64(bottoms[y])
            for row in (top, bottom):
                if held[row % 2] != row:
                    _widen(plane[row], lefts, rights, across, lines[row % 2])
                    held[row % 2] = row
            own, other, part = lines[top % 2], lines[bottom % 2], down[y]
            values, mask = image[z, y].reshape(-1), covered[z, y]
            for x in range(len(values)):
                value = own[x] + part * (other[x] - own[x])
                values[x] += value * (share if mask[x] else 1.0)


@inline
def _widen(
    cells: np.ndarray,
    lefts: np.ndarray,
    rights: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    n_channels = cells.shape[1]
    for c in range(n_channels):
        for x in range(len(weights)):
            left, right = cells[lefts[x], c], cells[rights[x], c]
            out[np.uintp(x * n_channels + c)] = left + weights[x] * (right - left)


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
