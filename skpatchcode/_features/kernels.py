"""Filter, threshold and pool the patches of images, without ever storing a code.

A *stack* is the patches, one below the other, whose responses a ``Scheme`` gives at
once: three for 6×6 colour patches, and one for the plain product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._kernels.jit import aligned_empty, inline, kernel, read_only
from .._kernels.lanes import load, padded, store, where, width
from .._kernels.products import TILE, combine, pack, tile_products
from .toom_cook import choose_scheme


class FilterBank(NamedTuple):
    """Filters in one dtype, laid out for ``threshold_and_pool``."""

    panels: np.ndarray  # (panel, point, value, lane)
    levels: np.ndarray  # (sign, filter): what a signed response must exceed.
    to_points: np.ndarray
    to_responses: np.ndarray
    patch_height: int
    row_length: int
    variance_floor: float  # Zero if patches are not normalised.


class _Stacks(NamedTuple):
    points: np.ndarray  # (point, stack, value): the pixels, transformed.
    gains: np.ndarray  # (stack, patch): what normalises each patch's contrast.
    cells: np.ndarray  # (stack, patch): where it is pooled, or -1 below the image.


def pack_filters(
    weights: np.ndarray,
    levels: np.ndarray,
    variance_floor: float,
    adjacent: bool,
    dtype: np.dtype,
) -> FilterBank:
    """Lay out (filter, row, column, channel) weights and (sign, filter) levels."""
    n_filters, height = weights.shape[:2]
    rows = weights.reshape(n_filters, height, -1)
    scheme = choose_scheme(height, rows.shape[2], adjacent)
    panels = pack((scheme.filters @ rows).reshape(n_filters, -1).astype(dtype))
    n_points, largest = scheme.responses.shape[1], np.finfo(dtype).max
    levels = np.pad(levels, ((0, 0), (0, padded(n_filters, dtype) - n_filters)))
    return FilterBank(
        panels.reshape(len(panels), n_points, -1, panels.shape[2]),
        read_only(levels.clip(-largest, largest), dtype),
        scheme.pixels,
        read_only(scheme.responses, dtype),
        height,
        rows.shape[2],
        variance_floor,
    )


def threshold_and_pool(
    images: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    cells: np.ndarray,
    bank: FilterBank,
    take_max: bool,
) -> np.ndarray:
    """Return (image, cell, sign, padded filter) sums or maxima of the codes.

    ``images`` is (n, height, width, channels). The patch at ``(tops[i], lefts[j])``
    is pooled into ``cells[i, j]``.
    """
    n_responses, n_points = bank.to_responses.shape
    tall = np.pad(cells, ((0, -len(cells) % n_responses), (0, 0)), constant_values=-1)
    stacked = tall.reshape(-1, n_responses, len(lefts)).transpose(0, 2, 1)
    stacked = read_only(stacked.reshape(-1, n_responses), np.intp)
    stacks = _Stacks(
        np.empty((n_points, len(stacked), bank.panels.shape[2]), images.dtype),
        np.ones(stacked.shape, images.dtype),
        stacked,
    )
    products = aligned_empty((TILE, n_points, bank.panels.shape[3]), images.dtype)
    shape = len(images), int(cells.max()) + 1, *bank.levels.shape
    pooled = aligned_empty(shape, images.dtype)
    lines = read_only(images).reshape(*images.shape[:2], -1)
    tops, starts = read_only(tops[::n_responses]), read_only(lefts * images.shape[3])
    _pool_images(lines, tops, starts, bank, take_max, stacks, products, pooled)
    return pooled


@kernel
def _pool_images(
    images: np.ndarray,
    tops: np.ndarray,
    starts: np.ndarray,
    bank: FilterBank,
    take_max: bool,
    stacks: _Stacks,
    products: np.ndarray,
    pooled: np.ndarray,
) -> None:
    strip = np.empty((len(bank.to_points), images.shape[2]))
    scratch = np.empty((max(len(strip), 2), images.shape[2]))
    for i in range(len(images)):
        for row, top in enumerate(tops):
            _read_strip(images[i], top, bank.variance_floor > 0, strip)
            _cut_stacks(strip, starts, bank, scratch, stacks.points, row * len(starts))
            if bank.variance_floor > 0:
                _measure_gains(
                    strip, starts, bank, scratch, stacks.gains[row * len(starts) :]
                )
        pooled[i] = 0
        for panel in range(len(bank.panels)):
            _pool_panel(stacks, bank, panel, take_max, products, pooled[i])


@inline
def _read_strip(image: np.ndarray, top: int, centre: bool, strip: np.ndarray) -> None:
    """Copy rows in double precision; the last row stands in for those below it."""
    offset = np.float64(image[top, 0]) if centre else 0.0
    for y in range(len(strip)):
        line = image[min(top + y, len(image) - 1)]
        for x in range(len(line)):
            strip[y, x] = line[x] - offset


@inline
def _cut_stacks(
    strip: np.ndarray,
    starts: np.ndarray,
    bank: FilterBank,
    scratch: np.ndarray,
    points: np.ndarray,
    first: int,
) -> None:
    """Transform the strip's rows once, then copy out each stack's share of them."""
    line, length = scratch[0], bank.row_length
    for row, weights in enumerate(bank.to_points):
        line[:] = 0
        response_to_flat = 0.0
        for y, weight in enumerate(weights):
            response_to_flat += weight
            for x in range(len(line)):
                line[x] += weight * strip[y, x]
        point, at = divmod(row * length, points.shape[2])
        for j, start in enumerate(starts):
            # Filters of normalised patches ignore brightness, but rounding would not.
            offset = response_to_flat * strip[0, start] if bank.variance_floor else 0.0
            source, target = line[start:], points[point, first + j, at:]
            for x in range(length):
                target[x] = source[x] - offset


@inline
def _measure_gains(
    strip: np.ndarray,
    starts: np.ndarray,
    bank: FilterBank,
    scratch: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Write 1 / sqrt(variance + floor) for each patch, from sums down the columns."""
    sums, squares = scratch[0], scratch[1]
    count = bank.patch_height * bank.row_length
    for patch in range(gains.shape[1]):
        scratch[:2] = 0
        for y in range(patch, patch + bank.patch_height):
            for x in range(len(sums)):
                sums[x] += strip[y, x]
                squares[x] += strip[y, x] ** 2
        for j, start in enumerate(starts):
            total = energy = 0.0
            for x in range(bank.row_length):
                total += sums[np.uintp(start + x)]
                energy += squares[np.uintp(start + x)]
            variance = max(energy - total * total / count, 0.0) / max(count - 1, 1)
            gains[j, patch] = 1 / math.sqrt(variance + bank.variance_floor)


@inline
def _pool_panel(
    stacks: _Stacks,
    bank: FilterBank,
    panel: int,
    take_max: bool,
    products: np.ndarray,
    pooled: np.ndarray,
) -> None:
    """Pool one run of filters over the image, while they stay in the nearest cache."""
    at = panel * width(products)
    for first in range(0, len(stacks.cells), TILE):
        for point in range(len(stacks.points)):
            tile = tile_products(stacks.points[point], first, bank.panels[panel, point])
            _store_tile(products, point, tile)
        for stack in range(first, min(first + TILE, len(stacks.cells))):
            for patch, cell in enumerate(stacks.cells[stack]):
                if cell < 0:
                    break
                response = combine(bank.to_responses[patch], products[stack - first], 0)
                gain = stacks.gains[stack, patch]
                for sign in range(len(bank.levels)):
                    excess = response * gain - load(bank.levels, (sign, at))
                    before = load(pooled, (cell, sign, at))
                    store(pooled, (cell, sign, at), _pool(before, excess, take_max))
                    gain = -gain


@inline
def _store_tile(products: np.ndarray, point: int, tile: tuple) -> None:
    store(products, (0, point, 0), tile[0])
    store(products, (1, point, 0), tile[1])
    store(products, (2, point, 0), tile[2])
    store(products, (3, point, 0), tile[3])
    store(products, (4, point, 0), tile[4])
    store(products, (5, point, 0), tile[5])


@inline
def _pool(before: Any, excess: Any, take_max: bool) -> Any:
    if take_max:
        return where(excess > before, excess, before)
    return before + where(excess > 0, excess, 0)
