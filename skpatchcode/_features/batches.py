"""Pool any number of images of any size, in bounded memory."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from .._core.images import Images, common_dtype
from .._core.threads import thread_map
from .._core.values import check_finite_rows
from .._kernels.jit import read_only
from .._tiling.grid import Area, Size, grid_parts
from .._tiling.sampling import runs_of_one_size
from .channels import ChannelUnits
from .geometry import Axis, Geometry, PatchLayout, span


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
        self, images: np.ndarray, layout: PatchLayout, take_max: bool = False
    ) -> np.ndarray:
        """Turn finite (n, H, W, C) floats into each cell's sums or maxima of codes."""


class PoolingTile(NamedTuple):
    """A part of an image, the cells that it adds to, and the function that pools it."""

    pixels: Area
    cells: Area
    pool: Callable[[np.ndarray], np.ndarray]


class Plan(NamedTuple):
    """How images of one size are pooled: ``n_images`` at a time, or tile by tile."""

    n_images: int
    tiles: list[PoolingTile]


class PoolingJob(NamedTuple):
    """How to pool each image into an array of ``shape``, which is raised to a power."""

    plan: Callable[[Size], Plan]
    shape: Size
    take_max: bool
    power: float
    mirror: bool
    units: ChannelUnits


def plan_grid(geometry: Geometry, pooler: Pooler, take_max: bool, shape: Size) -> Plan:
    """Plan one layer of pooling. The cuts in an image depend on its size alone."""
    layout = geometry.layout(shape)
    n_patches = math.prod(len(axis.starts) for axis in layout)
    read = math.prod((*shape[2:], *map(max, geometry.size, geometry.stride)))
    written = pooler.n_codes * math.prod(geometry.grid) / n_patches
    capacity = min(pooler.max_patches, int(pooler.max_values / max(read, written)))
    if n_patches <= capacity:
        pool = partial(pooler, layout=layout, take_max=take_max)
        return Plan(capacity // n_patches, [PoolingTile((), (), pool)])

    @cache
    def crop(axis: int, start: int, stop: int) -> tuple[Axis, slice, slice]:
        cells = span(layout[axis].windows[:, start:stop].nonzero()[0])
        return *layout[axis].crop(slice(start, stop), cells), cells

    tiles = []
    for part in grid_parts(shape, geometry.size, geometry.stride, capacity):
        crops = (crop(i, run.start, run.stop) for i, run in enumerate(part.patches))
        own, pixels, cells = zip(*crops, strict=True)
        pool = partial(pooler, layout=own, take_max=take_max)
        tiles.append(PoolingTile(pixels, cells, pool))
    return Plan(1, tiles)


def pool_images(
    images: Images, job: PoolingJob, n_jobs: int | None, verbose: bool
) -> np.ndarray:
    """Return one row per image."""
    dtype, plan_for = common_dtype(images), cache(job.plan)
    batches: list[tuple[slice, PoolingTile, list[PoolingTile]]] = []
    for run in runs_of_one_size(images):
        count, tiles = plan_for(images[run.start].shape)
        for first, tile in product(run[::count], tiles):
            batches.append((slice(first, min(first + count, run.stop)), tile, tiles))
    features = np.empty((len(images), *job.shape), dtype)
    directions = (1, -1) if job.mirror else (1,)

    def finish(views: list[np.ndarray], chosen: slice) -> None:
        if job.power != 1:
            views = [np.copysign(np.abs(view) ** job.power, view) for view in views]
        features[chosen] = np.add(*views) if job.mirror else views[0]

    def pool(batch: tuple[slice, PoolingTile, list[PoolingTile]]) -> list[np.ndarray]:
        chosen, tile, tiles = batch
        stacks = (_read(images, chosen, way, tile.pixels, dtype) for way in directions)
        views = [tile.pool(read_only(job.units.standardise(x))) for x in stacks]
        if len(tiles) > 1:
            return views
        finish(views, chosen)  # On the pool: one thread cannot keep up with a GPU.
        return []

    results = thread_map(pool, batches, n_jobs, verbose)
    for views, (chosen, tile, tiles) in zip(results, batches, strict=True):
        if views and tile is tiles[0]:
            start = -np.inf if job.take_max else 0
            totals = [np.full((1, *job.shape), start, dtype) for _ in views]
        for i, view in enumerate(views):
            total = totals[i][:, *tile.cells]
            (np.maximum if job.take_max else np.add)(total, view, out=total)
        if views and tile is tiles[-1]:
            finish(totals, chosen)
    return features.reshape(len(images), -1)


def _read(
    images: Images, chosen: slice, direction: int, pixels: Area, dtype: np.dtype
) -> np.ndarray:
    """Return a part of some images, or of their mirror images, as (n, H, W, C)."""
    if isinstance(images, list):
        stack = np.stack([image[:, ::direction][pixels] for image in images[chosen]])
    else:
        stack = images[chosen, :, ::direction][:, *pixels]
    stack, numbers = read_only(stack, dtype), range(len(images) + 1)
    rows = stack.reshape(len(stack), -1)
    check_finite_rows(rows, indptr=numbers, numbers=numbers[chosen])
    return stack.reshape(*stack.shape[:3], -1)
