"""Grids of patches, and tiles of pixels, in any number of axes.

A size has one entry per axis. Further axes of a shape, the channels, are ignored.
"""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple, TypeAlias

import numpy as np

Size: TypeAlias = tuple[int, ...]
Area: TypeAlias = tuple[slice, ...]


class Part(NamedTuple):
    """Some of a grid's patches, and the pixels on which they are the whole grid."""

    patches: Area
    pixels: Area


class Tile(NamedTuple):
    """Pixels and their margin: ``image[area][inner]`` is ``image[own]``."""

    own: Area
    area: Area
    inner: Area


def grid_starts(length: int, size: int, step: int) -> np.ndarray:
    """Return the patches' starts along one axis, the last flush with the border."""
    return np.minimum(np.arange(0, length - size + step, step), length - size)


def grid_shape(shape: Size, size: Size, stride: Size) -> Size:
    """Count the patches along each axis."""
    axes = zip(shape, size, stride, strict=False)
    return tuple(1 - (side - length) // step for length, side, step in axes)


def grid_corners(shape: Size, size: Size, stride: Size) -> np.ndarray:
    """Return each patch's first pixel, in row-major order."""
    if max(shape) >= 2**31:
        raise ValueError(f"An axis is limited to 2³¹ - 1 values; got shape {shape}.")
    corners = np.empty((*grid_shape(shape, size, stride), len(size)), np.int32)
    for axis, starts in enumerate(np.ix_(*map(grid_starts, shape, size, stride))):
        corners[..., axis] = starts
    return corners.reshape(-1, len(size))


def coverage(starts: np.ndarray, size: int) -> np.ndarray:
    """Count the patches over each pixel of an axis."""
    changes = np.bincount(starts, minlength=starts[-1] + size + 1)
    return np.cumsum(changes - np.bincount(starts + size), dtype=np.float32)[:-1]


def grid_parts(shape: Size, size: Size, stride: Size, max_patches: int) -> list[Part]:
    """Share a grid's patches among parts, as square as the grid allows."""
    counts, room = grid_shape(shape, size, stride), max(1, max_patches)
    axes: list[list[tuple[slice, slice]]] = [[] for _ in size]
    # Short axes go first, and leave the room that they do not need to the others.
    for done, axis in enumerate(np.argsort(counts, kind="stable")):
        count, most = counts[axis], int(room ** (1 / (len(size) - done)))
        n_parts = math.ceil(count / most)
        room //= math.ceil(count / n_parts)
        starts = grid_starts(shape[axis], size[axis], stride[axis])
        axes[axis] = [
            (slice(a, b), slice(int(starts[a]), int(starts[b - 1]) + size[axis]))
            for a, b in pairwise(count * k // n_parts for k in range(n_parts + 1))
        ]
    return [Part(*zip(*spans, strict=True)) for spans in product(*axes)]


def tiles(shape: Size, size: Size, margin: int = 0) -> list[Tile]:
    """Share the pixels among tiles of at most this size, with what margin fits."""

    def spans(length: int, side: int) -> Iterator[Area]:
        for start, stop in pairwise([*range(0, length, side), length]):
            area = slice(max(start - margin, 0), min(stop + margin, length))
            yield slice(start, stop), area, slice(start - area.start, stop - area.start)

    return [Tile(*zip(*own, strict=True)) for own in product(*map(spans, shape, size))]
