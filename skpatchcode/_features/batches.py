"""Run a pooler over any number of images of any size, in bounded memory."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from .._core.images import Images, common_dtype
from .._core.threads import thread_map
from .._core.values import check_finite_rows
from .._kernels.jit import read_only
from .geometry import Geometry, Layout


class Pooler(Protocol):
    """Codes the patches of a batch of images, and pools the codes."""

    @property
    def n_codes(self) -> int:
        """The length of a patch's code."""

    @property
    def max_patches(self) -> int:
        """The most patches that a batch should have."""

    @property
    def max_values(self) -> int:
        """The most values that a batch's patches, or its result, should have."""

    def __call__(
        self, images: np.ndarray, layout: Layout, take_max: bool
    ) -> np.ndarray:
        """Turn finite (n, H, W, C) floats into (n, *layout.grid, n_codes).

        These are each cell's sums, or its maxima.
        """


class _Batch(NamedTuple):
    """Whole images of one size, or a tile of one large image."""

    images: slice
    pixels: tuple[slice, slice]
    cells: tuple[slice, slice]
    layout: Layout
    is_tile: bool


def pool_images(
    images: Images,
    geometry: Geometry,
    pooler: Pooler,
    pooling: str,
    n_jobs: int | None,
    verbose: bool,
) -> np.ndarray:
    """Return one row per image, ordered by cell row, cell column and code."""
    runs, dtype = geometry.runs(images), common_dtype(images)
    n_channels, take_max = math.prod(images[0].shape[2:]), pooling == "max"
    batches = [
        batch
        for run, layout in runs
        for batch in _plan(run, layout, geometry, n_channels, pooler)
    ]

    features = np.empty((len(images), *geometry.grid, pooler.n_codes), dtype)
    tiled = sorted({batch.images.start for batch in batches if batch.is_tile})
    features[tiled] = -np.inf if take_max else 0

    def pool(batch: _Batch) -> np.ndarray | None:
        pooled = pooler(_read(images, batch, dtype), batch.layout, take_max)
        if batch.is_tile:
            return pooled
        features[batch.images] = pooled  # One thread could not keep up with a GPU.
        return None

    results = thread_map(pool, batches, n_jobs, verbose)
    for pooled, batch in zip(results, batches, strict=True):
        if pooled is not None:
            target = features[batch.images, *batch.cells]
            (np.maximum if take_max else np.add)(target, pooled, out=target)
    if pooling == "mean":
        for run, (rows, columns) in runs:
            counts = np.outer(rows.counts, columns.counts).astype(dtype)
            features[run.start : run.stop] /= counts[..., None]
    return features.reshape(len(images), -1)


def _plan(
    run: range, layout: Layout, geometry: Geometry, n_channels: int, pooler: Pooler
) -> Iterator[_Batch]:
    """Cut up a run of images. The cuts in an image depend on its size alone."""
    n_rows, n_columns = len(layout.rows.starts), len(layout.columns.starts)
    read = n_channels * math.prod(map(max, geometry.size, geometry.stride))
    written = pooler.n_codes * math.prod(geometry.grid) / (n_rows * n_columns)
    room = max(1, min(pooler.max_patches, int(pooler.max_values / max(read, written))))

    width = min(n_columns, max(math.isqrt(room), room // n_rows))
    height = min(n_rows, room // width)
    is_tile = (height, width) != (n_rows, n_columns)
    depth = 1 if is_tile else room // (height * width)
    crops = [
        [
            axis.crop(slice(at, at + step), size)
            for at in range(0, len(axis.cells), step)
        ]
        for axis, step, size in zip(layout, (height, width), geometry.size, strict=True)
    ]
    for first, down, across in product(run[::depth], *crops):
        axes, pixels, cells = zip(down, across, strict=True)
        chosen = slice(first, min(first + depth, run.stop))
        yield _Batch(chosen, pixels, cells, Layout(*axes), is_tile)


def _read(images: Images, batch: _Batch, dtype: np.dtype) -> np.ndarray:
    if isinstance(images, list):
        stack = np.stack([image[batch.pixels] for image in images[batch.images]])
    else:
        stack = images[batch.images, *batch.pixels]
    stack, everyone = read_only(stack, dtype), range(len(images) + 1)
    rows = stack.reshape(len(stack), -1)
    check_finite_rows(rows, indptr=everyone, numbers=everyone[batch.images])
    return stack.reshape(*stack.shape[:3], -1)
