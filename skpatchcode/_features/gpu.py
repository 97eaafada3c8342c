"""Filter, threshold and pool the patches of images on the GPU, storing no code."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import triton
import triton.language as tl

from .._solvers.gpu import find_gpu, memory
from .._solvers.gpu.launch import launch
from .._solvers.gpu.products import correlate, upload_columns
from .fused import FusedPooler
from .geometry import PatchLayout, count_cells, window_arrays
from .layers import Projection, StackLayout

# A cell's patches are split into segments of about this many, one for each program.
_SEGMENT = 1024
# The tile of the matrix product: patches by filters, and the pixels read at a time.
_PATCHES, _FILTERS, _VALUES = 32, 64, 16


class GpuPooler:
    """Pools on a GPU, with the filters and levels of a ``FusedPooler``."""

    max_patches = 2**22

    def __init__(self, fused: FusedPooler, device: str) -> None:
        self.fused, self.device, self.n_codes = fused, find_gpu(device), fused.n_codes
        self.max_values = min(2**25, memory.spare_bytes(self.device) // 32)
        self._banks: dict[np.dtype, list[torch.Tensor]] = {}

    def __call__(
        self, images: np.ndarray, layout: PatchLayout, take_max: bool = False
    ) -> np.ndarray:
        """Turn (n, H, W, C) images into each cell's sums or maxima of codes."""
        pixels = memory.upload(images, self.device)
        with memory.using(self.device):
            pooled = self.pool(pixels, layout, images.dtype, take_max)
        return memory.download(pooled)[0]

    def pool(
        self, pixels: torch.Tensor, layout: PatchLayout, dtype: np.dtype, take_max: bool
    ) -> torch.Tensor:
        """Pool a tensor of images into a tensor, on the current device."""
        upload = partial(memory.upload, device=self.device)
        down, across = (window_arrays(axis.windows, dtype) for axis in layout)
        widest = (int(np.diff(each.indptr).max()) for each in (down, across))
        n_segments = triton.cdiv(math.prod(widest), _SEGMENT)
        filters, levels, floor = self._bank(dtype)
        starts = [upload(axis.starts) for axis in layout]
        patches = self._cut(pixels, starts, floor, filters.shape[0])
        grid, n_filters = count_cells(layout), levels.shape[1]
        pooled = pixels.new_empty((len(pixels), *grid, n_segments, self.n_codes))
        launch(
            _pool,
            math.prod(pooled.shape[:4]) * triton.cdiv(n_filters, _FILTERS),
            *(patches, filters, levels, *map(upload, (*down, *across)), pooled),
            *(*patches.shape[1:], *grid, n_segments, n_filters, filters.shape[1]),
            SIGNS=len(levels),
            SQUARES=self.fused.squares,
            TAKE_MAX=take_max,
            PATCHES=_PATCHES,
            FILTERS=_FILTERS,
            VALUES=_VALUES,
            num_warps=2,
        )
        del patches
        return pooled.amax(3) if take_max else pooled.sum(3)

    def _bank(self, dtype: np.dtype) -> list[torch.Tensor]:
        """Return the filters as padded columns, the levels and the variance floor."""
        if dtype not in self._banks:
            columns = self.fused.filters.reshape(len(self.fused.filters), -1).T
            padding = (0, -len(columns) % _VALUES), (0, -columns.shape[1] % _FILTERS)
            largest = np.finfo(dtype).max
            tables = (
                np.pad(columns, padding).astype(dtype),
                self.fused.levels.clip(-largest, largest).astype(dtype),
                np.array([self.fused.variance_floor]),
            )
            self._banks[dtype] = [memory.upload(each, self.device) for each in tables]
        return self._banks[dtype]

    def _cut(
        self,
        pixels: torch.Tensor,
        starts: list[torch.Tensor],
        floor: torch.Tensor,
        length: int,
    ) -> torch.Tensor:
        """Return (image, row, column, value) patches, normalised and padded."""
        n_images, height, width, n_channels = pixels.shape
        patch_height, patch_width = self.fused.filters.shape[1:3]
        patches = pixels.new_empty((n_images, *map(len, starts), length))
        n_patches = math.prod(patches.shape[:3])
        launch(
            _cut,
            triton.cdiv(n_patches, 32),
            *(pixels, *starts, floor if self.fused.variance_floor else None),
            *(patches, n_patches, *patches.shape[1:], height, width * n_channels),
            CHANNELS=n_channels,
            LINE=patch_width * n_channels,
            SIZE=patch_height * patch_width * n_channels,
            PATCHES=32,
            VALUES=32,
        )
        return patches


def pool_layers(
    poolers: Sequence[GpuPooler],
    projections: Sequence[Projection],
    images: np.ndarray,
    layout: StackLayout,
) -> np.ndarray:
    """Do what ``layers.pool_layers`` does, keeping the maps on the device."""
    device, dtype = poolers[0].device, images.dtype

    def upload(array: np.ndarray) -> torch.Tensor:
        return memory.upload(array.astype(dtype, copy=False), device)

    maps, features = upload(images), []
    with memory.using(device):
        for i, (rows, columns) in enumerate(zip(*layout, strict=True)):
            maps = poolers[i].pool(maps, (rows.patches, columns.patches), dtype, False)
            if i < len(projections):
                down, across = (upload(a.output.toarray()) for a in (rows, columns))
                features.append(_pool_maps(maps, down, across))
                maps = _project(maps, projections[i], dtype)
        row = torch.hstack([each.flatten(1) for each in (*features, maps)])
    return memory.download(row)[0]


# These two avoid PyTorch's matrix products, which follow the user's TF32 setting.
def _pool_maps(
    maps: torch.Tensor, down: torch.Tensor, across: torch.Tensor
) -> torch.Tensor:
    """Sum (n, row, column, code) maps under (cell, position) windows on each axis."""
    covered = maps[:, None, : down.shape[1], : across.shape[1]]
    lines = (covered * down[:, :, None, None]).sum(2)
    return (lines[:, :, None] * across[:, :, None]).sum(3)


def _project(
    maps: torch.Tensor, projection: Projection, dtype: np.dtype
) -> torch.Tensor:
    """Apply a projection to maps on the device, which are overwritten."""
    columns = upload_columns(projection.components.T.astype(dtype), maps.device)
    offsets = memory.upload(projection.offsets.astype(dtype), maps.device)
    products = correlate(maps.sqrt_().flatten(end_dim=-2), columns)
    return (products[:, : len(offsets)] - offsets).view(*maps.shape[:-1], -1)


@triton.jit(do_not_specialize=["n_patches", "n_rows", "n_columns", "height", "line"])
def _cut(
    pixels: tl.tensor,
    tops: tl.tensor,
    lefts: tl.tensor,
    floor: tl.tensor,
    patches: tl.tensor,
    n_patches: int,
    n_rows: int,
    n_columns: int,
    length: int,
    height: int,
    line: int,
    CHANNELS: tl.constexpr,
    LINE: tl.constexpr,
    SIZE: tl.constexpr,
    PATCHES: tl.constexpr,
    VALUES: tl.constexpr,
) -> None:
    """Copy patches out of images; unless ``floor`` is None, normalise them."""
    p = tl.program_id(0) * PATCHES + tl.arange(0, PATCHES)[:, None]
    p = tl.minimum(p, n_patches - 1)
    top = p // (n_rows * n_columns) * height + tl.load(tops + p // n_columns % n_rows)
    corner = pixels + top * line + tl.load(lefts + p % n_columns) * CHANNELS
    if floor is not None:
        first = tl.load(corner)  # Subtracting it makes a flat patch exactly zero.
        sums = tl.zeros((PATCHES, VALUES), tl.float64)
        squares = tl.zeros((PATCHES, VALUES), tl.float64)
        for start in range(0, SIZE, VALUES):
            v = start + tl.arange(0, VALUES)[None, :]
            values = tl.load(corner + v // LINE * line + v % LINE, v < SIZE, 0)
            shifted = tl.where(v < SIZE, values - first, 0).to(tl.float64)
            sums += shifted
            squares += shifted * shifted
        mean = tl.sum(sums, 1, keep_dims=True) / SIZE
        spread = tl.maximum(tl.sum(squares, 1, keep_dims=True) - mean * mean * SIZE, 0)
        gain = tl.rsqrt(spread / max(SIZE - 1, 1) + tl.load(floor))
        mean, gain = mean.to(first.dtype), tl.where(spread > 0, gain, 0).to(first.dtype)
    for start in range(0, length, VALUES):
        v = start + tl.arange(0, VALUES)[None, :]
        values = tl.load(corner + v // LINE * line + v % LINE, v < SIZE, 0)
        if floor is not None:
            values = tl.where(v < SIZE, (values - first - mean) * gain, 0)
        tl.store(patches + p * length + v, values, v < length)


@triton.jit(
    do_not_specialize=["n_rows", "n_columns", "n_down", "n_across", "n_segments"]
)
def _pool(
    patches: tl.tensor,
    filters: tl.tensor,
    levels: tl.tensor,
    row_weights: tl.tensor,
    rows: tl.tensor,
    row_indptr: tl.tensor,
    column_weights: tl.tensor,
    columns: tl.tensor,
    column_indptr: tl.tensor,
    pooled: tl.tensor,
    n_rows: int,
    n_columns: int,
    length: int,
    n_down: int,
    n_across: int,
    n_segments: int,
    n_filters: int,
    width: int,
    SIGNS: tl.constexpr,
    SQUARES: tl.constexpr,
    TAKE_MAX: tl.constexpr,
    PATCHES: tl.constexpr,
    FILTERS: tl.constexpr,
    VALUES: tl.constexpr,
) -> None:
    """Pool one tile of filters over one segment of one cell of one image."""
    n_tiles = tl.cdiv(n_filters, FILTERS)
    f = tl.program_id(0) % n_tiles * FILTERS + tl.arange(0, FILTERS)
    segment = tl.program_id(0) // n_tiles
    cell = segment // n_segments
    image = cell // (n_down * n_across)
    down, across = cell // n_across % n_down, cell % n_across
    top, left = tl.load(row_indptr + down), tl.load(column_indptr + across)
    breadth = tl.load(column_indptr + across + 1) - left
    count = breadth * (tl.load(row_indptr + down + 1) - top)

    above = tl.load(levels + f, f < n_filters, 0)
    below = tl.load(levels + (SIGNS - 1) * n_filters + f, f < n_filters, 0)
    positive, negative = tl.zeros_like(above), tl.zeros_like(above)
    for first in range(segment % n_segments * PATCHES, count, n_segments * PATCHES):
        p = first + tl.arange(0, PATCHES)
        q = tl.minimum(p, count - 1)
        y, x = top + q // breadth, left + q % breadth
        place = (image * n_rows + tl.load(rows + y)) * n_columns + tl.load(columns + x)
        weight = tl.load(row_weights + y) * tl.load(column_weights + x)
        weight = tl.where(p < count, weight, 0)
        responses = tl.zeros((PATCHES, FILTERS), above.dtype)
        for start in range(0, length, VALUES):
            v = start + tl.arange(0, VALUES)
            values = tl.load(patches + place[:, None] * length + v[None, :])
            panel = tl.load(filters + v[:, None] * width + f[None, :])
            responses = tl.dot(values, panel, responses, "ieee", out_dtype=above.dtype)
        positive = _add(positive, responses - above, weight, SQUARES, TAKE_MAX)
        if SIGNS == 2:
            negative = _add(negative, -responses - below, weight, SQUARES, TAKE_MAX)

    out = pooled + segment.to(tl.int64) * SIGNS * n_filters + f
    tl.store(out, positive, f < n_filters)
    if SIGNS == 2:
        tl.store(out + n_filters, negative, f < n_filters)


@triton.jit
def _add(
    pooled: tl.tensor,
    excess: tl.tensor,
    weight: tl.tensor,
    SQUARES: tl.constexpr,
    TAKE_MAX: tl.constexpr,
) -> tl.tensor:
    codes = tl.maximum(excess, 0)
    codes = weight[:, None] * (codes * codes if SQUARES else codes)
    return (
        tl.maximum(pooled, tl.max(codes, 0)) if TAKE_MAX else pooled + tl.sum(codes, 0)
    )
