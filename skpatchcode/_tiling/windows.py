"""Copy patches out of an image, and add them back into one, in any number of axes.

The kernels see an image as flat. A patch is its corner's place there, and the
``steps`` from that place to each of its values: one loop over those beats nested ones,
whose lines are too short to vectorise. They check no bounds.
"""

import math
from functools import lru_cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._kernels.jit import inline, kernel, read_only
from .grid import Size, grid_corners


def view(stack: np.ndarray, size: Size) -> np.ndarray:
    """View a stack of any dtype as (image, *corner, *pixel[, channel])."""
    n_axes = len(size)
    windows = sliding_window_view(stack, size, axis=tuple(range(1, n_axes + 1)))
    return np.moveaxis(windows, n_axes + 1, -1) if stack.ndim > n_axes + 1 else windows


def cut(
    image: np.ndarray, corners: np.ndarray, size: Size, remove_mean: bool = False
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a float image's patches as rows, and any means taken out of them."""
    n_channels = math.prod(image.shape[len(size) :])
    rows = np.empty((len(corners), math.prod(size) * n_channels), image.dtype)
    means = np.empty((len(corners), n_channels), image.dtype) if remove_mean else None
    cut_into(rows, means, image, corners, size)
    return rows, means


def cut_grid(stack: np.ndarray, size: Size, stride: Size) -> np.ndarray:
    """Return the rows of each image's grid, image after image."""
    size, stride = (1, *size), (1, *stride)
    return cut(stack, grid_corners(stack.shape, size, stride), size)[0]


def cut_into(
    rows: np.ndarray,
    means: np.ndarray | None,
    image: np.ndarray,
    corners: np.ndarray,
    size: Size,
) -> None:
    """Do as ``cut`` does, in given arrays."""
    _cut(
        read_only(image).reshape(-1),
        read_only(corners, np.int32),
        *_steps(image.shape[1:], size),
        rows,
        rows[:0] if means is None else means,
    )


def add(
    sums: np.ndarray,
    rows: np.ndarray,
    corners: np.ndarray,
    size: Size,
    means: np.ndarray | None = None,
    window: np.ndarray | None = None,
) -> None:
    """Add patches, with their means and times a window, to a C-ordered image.

    A single row stands for all. What reaches past the first axis's ends is left out.
    """
    _add(
        sums.reshape(-1),
        read_only(corners, np.int32),
        *_steps(sums.shape[1:], size),
        size[0],
        read_only(rows),
        read_only(rows[:0] if means is None else means, rows.dtype),
        np.empty(0) if window is None else window,
    )


def hann(size: Size) -> np.ndarray:
    """Return a patch's Hann window, taken at the pixels' centres so that none is 0."""
    waves = (np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2 for side in size)
    return reduce(np.multiply.outer, waves).ravel()


def count(shape: Size, corners: np.ndarray, size: Size) -> np.ndarray:
    """Count the patches that ``add`` lays over each pixel."""
    shape = shape[: len(size)]
    pitches = _steps(shape[1:], size)[0]
    counts = np.zeros((shape[0] + len(size) + 1) * pitches[0], np.int32)
    _count(counts, shape[0], read_only(corners, np.int32), pitches, np.array(size))
    return counts[: math.prod(shape)].reshape(shape)


@lru_cache(maxsize=16)
def _steps(slab: Size, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return how far a pixel is from the next along each axis, and a patch's steps.

    ``slab`` is the image's shape without its first axis.
    """
    pitches = np.array([math.prod(slab[axis:]) for axis in range(len(size))])
    steps = np.arange(pitches[-1])
    for side, pitch in zip(size[::-1], pitches[::-1], strict=True):
        steps = np.add.outer(np.arange(side) * pitch, steps)
    return pitches, steps.ravel().astype(np.uintp)


@inline
def _place(corners: np.ndarray, i: int, pitches: np.ndarray) -> int:
    place = 0
    for axis in range(len(pitches)):
        place += corners[np.uintp(i), np.uintp(axis)] * pitches[axis]
    return place


@kernel
def _cut(
    values: np.ndarray,
    corners: np.ndarray,
    pitches: np.ndarray,
    steps: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
) -> None:
    for i in range(len(corners)):
        _gather(values, np.uintp(_place(corners, i, pitches)), steps, rows[i])
        if len(means):
            _remove_means(rows[i], means[i])


@inline
def _gather(
    values: np.ndarray, place: np.uintp, steps: np.ndarray, row: np.ndarray
) -> None:
    if steps[-1] < len(steps):  # The patch is in one piece, as in a signal.
        for k in range(len(row)):
            row[k] = values[place + np.uintp(k)]
    else:
        for k in range(len(row)):
            row[k] = values[place + steps[k]]


@inline
def _remove_means(row: np.ndarray, means: np.ndarray) -> None:
    if len(means) == 1:  # A known step lets the loops vectorise.
        means[0] = _remove_mean(row, 1)
    else:
        for c in range(len(means)):
            means[c] = _remove_mean(row[c:], len(means))


@inline
def _remove_mean(values: np.ndarray, step: int) -> float:
    first, total, count = values[0], 0.0, (len(values) + step - 1) // step
    flat = True  # Then no rounding error may be left for an encoder to code.
    for k in range(count):
        total += values[np.uintp(k * step)]
        flat &= values[np.uintp(k * step)] == first
    mean = first if flat else values.dtype.type(total / count)
    if mean != mean:
        mean = values.dtype.type(_known_mean(values[::step]))
    for k in range(count):
        values[np.uintp(k * step)] -= mean
    return mean


@inline
def _known_mean(values: np.ndarray) -> float:
    """Return the mean of what is not NaN, exactly if that is flat."""
    least, most, total, count = np.inf, -np.inf, 0.0, 0
    for value in values:
        if value == value:
            least, most = min(least, value), max(most, value)
            total, count = total + value, count + 1
    return least if least == most else total / count


@kernel
def _add(
    sums: np.ndarray,
    corners: np.ndarray,
    pitches: np.ndarray,
    steps: np.ndarray,
    height: int,
    rows: np.ndarray,
    means: np.ndarray,
    window: np.ndarray,
) -> None:
    n_slabs, length = len(sums) // pitches[0], len(steps) // height
    offsets = np.zeros(len(steps), rows.dtype)
    for i in range(len(corners)):
        low, high = max(-corners[i, 0], 0), min(n_slabs - corners[i, 0], height)
        if len(means):
            _repeat(means[i], offsets)
        target = sums[_place(corners, i, pitches) + low * pitches[0] :]
        row = rows[min(i, len(rows) - 1), low * length : high * length]
        _scatter(row, offsets, window[low * length :], steps, target)


@inline
def _repeat(pixel: np.ndarray, row: np.ndarray) -> None:
    if len(pixel) == 1:
        row[:] = pixel[0]
    else:
        for c in range(len(pixel)):
            row[c :: len(pixel)] = pixel[c]


@inline
def _scatter(
    row: np.ndarray,
    offsets: np.ndarray,
    window: np.ndarray,
    steps: np.ndarray,
    sums: np.ndarray,
) -> None:
    if len(window):
        for k in range(len(row)):
            sums[steps[k]] += window[k] * (row[k] + offsets[k])
    else:
        for k in range(len(row)):
            sums[steps[k]] += row[k] + offsets[k]


@kernel
def _count(
    counts: np.ndarray,
    n_slabs: int,
    corners: np.ndarray,
    pitches: np.ndarray,
    size: np.ndarray,
) -> None:
    """Mark each patch's corners with ±1, and sum the marks up along every axis."""
    offsets, signs = np.zeros(1, np.int64), np.ones(1, np.int32)
    for axis in range(1, len(size)):
        offsets = np.concatenate((offsets, offsets + size[axis] * pitches[axis]))
        signs = np.concatenate((signs, -signs))
    for i in range(len(corners)):
        place = _place(corners, i, pitches)
        low = place + max(-corners[i, 0], 0) * pitches[0]
        high = place + min(n_slabs - corners[i, 0], size[0]) * pitches[0]
        for k in range(len(signs)):
            counts[low + offsets[k]] += signs[k]
            counts[high + offsets[k]] -= signs[k]
    for pitch in pitches[:-1]:
        for at in range(pitch, n_slabs * pitches[0], pitch):
            line, previous = counts[at : at + pitch], counts[at - pitch :]
            for k in range(len(line)):
                line[k] += previous[k]
    total = np.int32(0)
    for k in range(len(counts)):
        total += counts[k]
        counts[k] = total
