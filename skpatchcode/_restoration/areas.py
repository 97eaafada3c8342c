"""How an image is cut into parts of bounded size."""

import math
from itertools import product
from typing import TypeAlias

import numpy as np

from .._tiling.grid import Size

Area: TypeAlias = tuple[slice, slice]

# The patch values in a strip. A few strips per thread are in memory at a time.
_STRIP_VALUES = 2**20


def coverage(starts: np.ndarray, size: int) -> np.ndarray:
    """Count the patches over each pixel of an axis."""
    return np.convolve(np.bincount(starts), np.ones(size)).astype(np.float32)


def strips(starts: list[np.ndarray], size: Size, n_channels: int) -> list[Area]:
    """Share the patches among overlapping areas, so that each is in exactly one."""
    n_patches = max(1, _STRIP_VALUES // (size[0] * size[1] * n_channels))
    n_columns = min(len(starts[1]), max(1, n_patches // (2 * size[0])))
    spans = []
    for own, side, most in zip(
        starts, size, (n_patches // n_columns, n_columns), strict=True
    ):
        runs = np.array_split(own, math.ceil(len(own) / most))
        spans.append([slice(run[0], run[-1] + side) for run in runs])
    return list(product(spans[0], spans[1]))


def tiles(shape: tuple[int, ...], size: Size) -> list[Area]:
    """Share the pixels among areas of at most this size."""
    rows, columns = (
        [slice(at, min(at + side, length)) for at in range(0, length, side)]
        for length, side in zip(shape[:2], size, strict=True)
    )
    return list(product(rows, columns))


def widen(tile: Area, margin: int, shape: tuple[int, ...]) -> tuple[Area, list[Size]]:
    """Return the tile with as much margin as the image has, and what is missing."""
    spans, missing = [], []
    for span, length in zip(tile, shape[:2], strict=True):
        start, stop = span.start - margin, span.stop + margin
        spans.append(slice(max(start, 0), stop))
        missing.append((max(-start, 0), max(stop - length, 0)))
    return (spans[0], spans[1]), [*missing, (0, 0)]
