"""Layers of fused pooling, each of which reads a map of the codes of the one before."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from .._kernels.products import pack
from .._solvers.atoms import Atoms
from .._solvers.threshold import ThresholdCoder
from .._tiling.grid import Size, grid_parts
from .batches import Plan, Pooler, PoolingTile
from .fused import FusedPooler
from .geometry import Axis, averaging, gaussian_windows, span
from .pooling import pool_maps
from .whitening import Whitener, multiply

# Leave-one-out accuracy on CIFAR-10's training images chose these five.
#: The most channels of a map. More are slower, and no more accurate.
N_CHANNELS = 48
# The patches per cell along each axis of a map, and a window's σ in cells.
_MAP_STEP, _SIGMA = 2.5, 0.5
# The thresholds on pixels and on maps.
_PIXEL_ALPHA, _MAP_ALPHA = 0.5, 0.1
# A map is not shrunk below this many cells: an 8×8 digit has 6 patches along an axis.
_LEAST_MAP = 6


class LayerAxis(NamedTuple):
    """A layer along one axis.

    ``patches`` are pooled into the layer's map, and ``output`` has the windows that
    pool the map into features. The last layer's map is its features.
    """

    patches: Axis
    output: csr_array


#: The vertical axes of all layers, and their horizontal axes.
StackLayout: TypeAlias = tuple[list[LayerAxis], list[LayerAxis]]


class Projection:
    """Projects the square root of a pooled map on its leading principal components."""

    def __init__(self, components: np.ndarray, mean: np.ndarray) -> None:
        self.components, self.offsets = components, components @ mean
        self._panels = cache(lambda dtype: pack(components.astype(dtype)))

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """Project (..., code) maps, which are overwritten."""
        rows = np.sqrt(maps, out=maps).reshape(-1, maps.shape[-1])
        products = multiply(rows, self._panels(maps.dtype))[:, : len(self.offsets)]
        products = products - self.offsets.astype(maps.dtype)
        return products.reshape(*maps.shape[:-1], -1)


def fuse_layer(
    layer: int, shape: Size, whitener: Whitener, atoms: np.ndarray
) -> FusedPooler:
    """Return the pooler of a layer's squared codes."""
    alpha = _MAP_ALPHA if layer else _PIXEL_ALPHA
    coder = ThresholdCoder(Atoms(atoms, float), alpha, split_sign=True)
    return FusedPooler(shape, whitener, coder, squares=True)


def output_cells(layer: int) -> int:
    """Return the cells along each axis over which a layer's features are pooled."""
    return 2 if layer else 3


def least_length(sizes: Sequence[int]) -> int:
    """Return the shortest axis that holds layers with patches of these sizes."""
    return sum(sizes) - len(sizes) + 1


@lru_cache(128)
def stack_axis(length: int, sizes: Size, first: int = 0) -> list[LayerAxis]:
    """Lay out the layers from ``first`` on, along an axis of that layer's input."""
    n_patches, later = length - sizes[first] + 1, sizes[first + 1 :]
    least = min(n_patches, max(_LEAST_MAP, least_length(later)))
    n_cells = max(round(n_patches / _MAP_STEP), least) if later else output_cells(first)
    windows = averaging(gaussian_windows(n_patches, n_cells, _SIGMA))
    output = averaging(gaussian_windows(n_cells, output_cells(first), _SIGMA))
    own = LayerAxis(Axis(np.arange(n_patches), sizes[first], 1, windows), output)
    return [own, *stack_axis(n_cells, sizes, first + 1)] if later else [own]


def _crop(
    layers: list[LayerAxis], start: int, stop: int
) -> tuple[list[LayerAxis], slice]:
    """Return the layers and the pixels that a run of the last layer's patches needs.

    The maps of neighbouring runs overlap, so each run pools only the cells before
    ``stop``, where the next run's begin.
    """
    last = layers[-1].patches
    own, cells = last.crop(slice(start, stop), slice(None))
    cropped, is_end = [layers[-1]._replace(patches=own)], stop == len(last.starts)
    for patches, output in reversed(layers[:-1]):
        output = output[:, cells.start : cells.stop if is_end else stop]
        stop = stop if is_end else span(patches.windows[stop : stop + 1].indices).start
        own, cells = patches.crop(span(patches.windows[cells].indices), cells)
        cropped.insert(0, LayerAxis(own, output))
    return cropped, cells


def plan_stack(
    sizes: Sequence[Size],
    poolers: Sequence[Pooler],
    pool: Callable[..., np.ndarray],
    shape: Size,
) -> Plan:
    """Plan all layers at once, so that no map of a large image is ever whole."""
    layout = list(map(stack_axis, shape, zip(*sizes, strict=True)))
    n_channels, share = math.prod(shape[2:]), 0.0
    for pooler, (rows, _), (columns, _) in zip(poolers, *layout, strict=True):
        counts = len(rows.starts), len(columns.starts)
        read = math.prod(counts) * rows.size * columns.size * n_channels
        written = rows.windows.shape[0] * columns.windows.shape[0] * pooler.n_codes
        patches = math.prod(counts) / pooler.max_patches
        share = max(share, patches, max(read, written) / pooler.max_values)
        n_channels = min(N_CHANNELS, pooler.n_codes)
    if share <= 1:
        return Plan(int(1 / share), [PoolingTile((), (), partial(pool, layout=layout))])

    crop = cache(lambda axis, start, stop: _crop(layout[axis], start, stop))
    tiles = []
    for part in grid_parts(counts, (1, 1), (1, 1), int(math.prod(counts) / share)):
        crops = (crop(i, run.start, run.stop) for i, run in enumerate(part.patches))
        own, pixels = zip(*crops, strict=True)
        tiles.append(PoolingTile(pixels, (), partial(pool, layout=own)))
    return Plan(1, tiles)


def pool_layers(
    poolers: Sequence[Pooler],
    projections: Sequence[Projection],
    maps: np.ndarray,
    layout: StackLayout,
) -> np.ndarray:
    """Return a row for each of a batch of images: the pooled codes of every layer."""
    features = []
    for i, (rows, columns) in enumerate(zip(*layout, strict=True)):
        maps = poolers[i](maps, (rows.patches, columns.patches))
        if i < len(projections):
            features.append(pool_maps(maps, (rows.output, columns.output)))
            maps = projections[i](maps)
    return np.hstack([each.reshape(len(maps), -1) for each in (*features, maps)])
