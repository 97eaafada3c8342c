"""Filter, threshold and pool the patches of images, without ever storing a code.

A *stack* is a few patches, each one pixel below the last, that ``toom_cook`` filters
together: three for 6×6 colour patches, and one for the plain product. A *point* is one
of that method's evaluation points, and a *panel* has a filter in each SIMD lane.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.jit import aligned_empty, inline, kernel, read_only
from .._kernels.lanes import Vector, fill, load, padded, store, where, width
from .._kernels.products import TILE, pack, tile_products
from .geometry import PatchLayout, Windows, count_cells, window_arrays
from .toom_cook import make_scheme

# The images that share a pass over the filters fill most of a 512 KiB L2 cache.
_GROUP_BYTES = 320 * 2**10


class FilterBank(NamedTuple):
    """Filters in one dtype, laid out for ``threshold_and_pool``."""

    panels: np.ndarray  # (panel, point, value, lane)
    levels: np.ndarray  # (sign, filter): what a signed response must exceed.
    to_points: np.ndarray
    to_responses: np.ndarray
    patch_height: int
    row_length: int
    variance_floor: float  # Zero if patches are not normalised.
    squares: bool  # Whether codes are squared before they are pooled.


class _PoolingScratch(NamedTuple):
    points: np.ndarray  # (point, stack, value): the pixels, transformed.
    gains: np.ndarray  # (stack, patch): what normalises each patch's contrast.
    products: np.ndarray  # (stack, point, lane), for a tile of stacks.
    responses: np.ndarray  # (stack, patch, lane), for that tile.
    codes: np.ndarray  # (patch, column, sign, lane), for a row of stacks.
    lines: np.ndarray  # (cell column, row, sign, lane): the codes, pooled across.


def pack_filters(
    weights: np.ndarray,
    levels: np.ndarray,
    variance_floor: float,
    squares: bool,
    n_points: int,
    dtype: np.dtype,
) -> FilterBank:
    """Lay out (filter, row, column, channel) weights and (sign, filter) levels."""
    n_filters, height = weights.shape[:2]
    rows = weights.reshape(n_filters, height, -1)
    scheme = make_scheme(height, n_points)
    panels = pack((scheme.filters @ rows).reshape(n_filters, -1).astype(dtype))
    padding = (0, 2 - len(levels)), (0, padded(n_filters, dtype) - n_filters)
    largest = np.finfo(dtype).max
    return FilterBank(
        panels.reshape(len(panels), n_points, -1, panels.shape[2]),
        read_only(np.pad(levels, padding).clip(-largest, largest), dtype),
        scheme.pixels,
        read_only(scheme.responses, dtype),
        height,
        rows.shape[2],
        variance_floor,
        squares,
    )


def threshold_and_pool(
    images: np.ndarray, layout: PatchLayout, bank: FilterBank, take_max: bool
) -> np.ndarray:
    """Turn (n, H, W, C) images into (n, cell row, cell column, sign, padded filter)."""
    n_responses, n_points = bank.to_responses.shape
    tops = read_only(layout[0].starts[::n_responses])
    starts = read_only(layout[1].starts * images.shape[3])
    dtype, grid, n_stacks = images.dtype, count_cells(layout), len(tops) * len(starts)
    (length, n_lanes), n_rows = bank.panels.shape[2:], len(tops) * n_responses
    n_values = n_points * n_stacks * length + grid[1] * n_rows * 2 * n_lanes
    group = min(max(1, _GROUP_BYTES // (n_values * dtype.itemsize)), len(images))
    scratch = _PoolingScratch(
        np.empty((n_points, group * n_stacks, length), dtype),
        np.ones((group * n_stacks, n_responses), dtype),
        aligned_empty((TILE, n_points, n_lanes), dtype),
        aligned_empty((TILE, n_responses, n_lanes), dtype),
        aligned_empty((n_responses, len(starts), 2, n_lanes), dtype),
        aligned_empty((grid[1], group * n_rows, 2, n_lanes), dtype),
    )
    pooled = aligned_empty((len(images), *grid, *bank.levels.shape), dtype)
    down, across = (window_arrays(axis.windows, dtype) for axis in layout)
    lines = read_only(images).reshape(*images.shape[:2], -1)
    # Numba takes 0.1 ms to type a named tuple, and no time for a plain one.
    tables = tuple(down), tuple(across), tuple(bank), tuple(scratch)
    for first in range(0, len(images), group):
        some = slice(first, first + group)
        _pool_images(lines[some], tops, starts, tables, take_max, pooled[some])
    return pooled


@kernel
def _pool_images(
    images: np.ndarray,
    tops: np.ndarray,
    starts: np.ndarray,
    tables: tuple,
    take_max: bool,
    pooled: np.ndarray,
) -> None:
    down, across = Windows(*tables[0]), Windows(*tables[1])
    bank, scratch = FilterBank(*tables[2]), _PoolingScratch(*tables[3])
    strip = np.empty((len(bank.to_points), images.shape[2]))
    sums = np.empty((2, images.shape[2]))
    n_stacks = 0
    for image in images:
        for top in tops:
            _read_strip(image, top, bank.variance_floor > 0, strip)
            _cut_stacks(strip, starts, bank, sums[0], scratch.points, n_stacks)
            if bank.variance_floor > 0:
                _measure_gains(strip, starts, bank, sums, scratch.gains[n_stacks:])
            n_stacks += len(starts)
    n_rows = len(tops) * len(bank.to_responses)
    for panel in range(len(bank.panels)):
        _pool_across(scratch, n_stacks, bank, panel, across, take_max)
        _pool_down(scratch.lines, n_rows, down, take_max, pooled, panel * width(pooled))


@inline
def _read_strip(image: np.ndarray, top: int, centre: bool, strip: np.ndarray) -> None:
    """Copy rows in double precision; the last row stands in for those below it."""
    # A median of three pixels is near the others even if one of them is an outlier.
    a, b, c = image[top, 0], image[top, image.shape[1] // 2], image[top, -1]
    offset = np.float64(max(min(a, b), min(max(a, b), c))) if centre else 0.0
    for y in range(len(strip)):
        line = image[min(top + y, len(image) - 1)]
        for x in range(len(line)):
            strip[y, x] = line[x] - offset


@inline
def _cut_stacks(
    strip: np.ndarray,
    starts: np.ndarray,
    bank: FilterBank,
    line: np.ndarray,
    points: np.ndarray,
    first: int,
) -> None:
    """Transform the strip's rows once, then copy out each stack's share of them."""
    length = bank.row_length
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
def _pool_across(
    scratch: _PoolingScratch,
    n_stacks: int,
    bank: FilterBank,
    panel: int,
    across: Windows,
    take_max: bool,
) -> None:
    """Code the stacks with one panel of filters, and pool each row of their codes."""
    points, gains, products, responses, codes, lines = scratch
    at = panel * width(products)
    above, below = load(bank.levels, (0, at)), load(bank.levels, (1, at))
    row = column = 0
    for first in range(0, n_stacks, TILE):
        for point in range(len(points)):
            tile = tile_products(
                points[point, :n_stacks], first, bank.panels[panel, point]
            )
            _store_tile(products, point, tile)
        for patch in range(len(codes)):
            _store_tile(responses, patch, _combine(bank.to_responses[patch], products))
        for stack in range(first, min(first + TILE, n_stacks)):
            for patch in range(len(codes)):
                response = load(responses, (stack - first, patch, 0))
                response *= gains[stack, patch]
                plus, minus = response - above, 0 - below - response
                store(codes, (patch, column, 0, 0), _code(plus, bank.squares))
                store(codes, (patch, column, 1, 0), _code(minus, bank.squares))
            column += 1
            if column == codes.shape[1]:
                for patch in range(len(codes)):
                    for x, line in enumerate(lines):
                        _pool_window(codes[patch], across, x, take_max, line[row], 0)
                    row += 1
                column = 0


@inline
def _pool_down(
    lines: np.ndarray,
    n_rows: int,
    down: Windows,
    take_max: bool,
    pooled: np.ndarray,
    at: int,
) -> None:
    for i in range(len(pooled)):
        for x in range(len(lines)):
            line = lines[x, i * n_rows :]
            for y in range(pooled.shape[1]):
                _pool_window(line, down, y, take_max, pooled[i, y, x], at)


@inline
def _combine(weights: np.ndarray, products: np.ndarray) -> tuple:
    """Return a weighted sum over the points, for each stack of a tile."""
    s0 = s1 = s2 = s3 = s4 = s5 = fill(products, 0)
    for point, weight in enumerate(weights):
        s0 += load(products, (0, point, 0)) * weight
        s1 += load(products, (1, point, 0)) * weight
        s2 += load(products, (2, point, 0)) * weight
        s3 += load(products, (3, point, 0)) * weight
        s4 += load(products, (4, point, 0)) * weight
        s5 += load(products, (5, point, 0)) * weight
    return s0, s1, s2, s3, s4, s5


@inline
def _store_tile(products: np.ndarray, point: int, tile: tuple) -> None:
    store(products, (0, point, 0), tile[0])
    store(products, (1, point, 0), tile[1])
    store(products, (2, point, 0), tile[2])
    store(products, (3, point, 0), tile[3])
    store(products, (4, point, 0), tile[4])
    store(products, (5, point, 0), tile[5])


@inline
def _code(excess: Vector, squares: bool) -> Vector:
    code = where(excess > 0, excess, 0)
    return code * code if squares else code


@inline
def _pool_window(
    codes: np.ndarray,
    windows: Windows,
    cell: int,
    take_max: bool,
    out: np.ndarray,
    at: int,
) -> None:
    """Pool the (patch, sign, lane) codes under one window into ``out[sign, at:]``."""
    plus = minus = fill(codes, 0)
    for k in range(np.uintp(windows.indptr[cell]), np.uintp(windows.indptr[cell + 1])):
        patch, weight = np.uintp(windows.patches[k]), windows.weights[k]
        a, b = load(codes, (patch, 0, 0)), load(codes, (patch, 1, 0))
        if take_max:
            plus = where(a * weight > plus, a * weight, plus)
            minus = where(b * weight > minus, b * weight, minus)
        else:
            plus += a * weight
            minus += b * weight
    store(out, (0, at), plus)
    store(out, (1, at), minus)
