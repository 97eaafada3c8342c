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
from .._tiling.grid import Area, Size, grid_parts
from .geometry import Axis, Geometry, Layout


class Pooler(Protocol):
    """Codes the patches of a batch of images, and pools the codes."""

    #: The most values that a batch's patches, or its result, should have.
    max_values: int

    @property
    def n_codes(self) -> int:
        """The length of a patch's code."""

    @property
    def max_patches(self) -> int:
        """The most patches that a batch should have."""

    def __call__(
        self, images: np.ndarray, layout: Layout, take_max: bool
    ) -> np.ndarray:
        """Turn finite (n, H, W, C) floats into each cell's sums or maxima of codes."""


class _Batch(NamedTuple):
    """Whole images of one size, or a tile of one large image."""

    images: slice
    pixels: Area
    cells: Area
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
    take_max = pooling == "max"
    batches = [
        batch
        for run, layout in runs
        for batch in _plan(run, images[run.start].shape, layout, geometry, pooler)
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
    run: range, shape: Size, layout: Layout, geometry: Geometry, pooler: Pooler
) -> Iterator[_Batch]:
    """Cut up a run of images. The cuts in an image depend on its size alone."""
    n_patches = len(layout.rows.starts) * len(layout.columns.starts)
    read = math.prod((*shape[2:], *map(max, geometry.size, geometry.stride)))
    written = pooler.n_codes * math.prod(geometry.grid) / n_patches
    room = min(pooler.max_patches, int(pooler.max_values / max(read, written)))
    parts = grid_parts(shape, geometry.size, geometry.stride, room)
    depth = max(1, room // n_patches)
    for first, part in product(run[::depth], parts):
        axes, cells = zip(*map(Axis.crop, layout, part.patches), strict=True)
        chosen = slice(first, min(first + depth, run.stop))
        yield _Batch(chosen, part.pixels, cells, Layout(*axes), len(parts) > 1)


def _read(images: Images, batch: _Batch, dtype: np.dtype) -> np.ndarray:
    if isinstance(images, list):
        stack = np.stack([image[batch.pixels] for image in images[batch.images]])
    else:
        stack = images[batch.images, *batch.pixels]
    stack, everyone = read_only(stack, dtype), range(len(images) + 1)
    rows = stack.reshape(len(stack), -1)
    check_finite_rows(rows, indptr=everyone, numbers=everyone[batch.images])
    return stack.reshape(*stack.shape[:3], -1)
