"""Where an image's patches lie, and the windows under which their codes are pooled."""

import math
from functools import lru_cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from .._kernels.jit import read_only
from .._tiling.grid import Size, grid_shape, grid_starts

# The longest row: 64 MiB in float32, and far more columns than a classifier takes.
_MAX_FEATURES = 2**24
# A single layer's Gaussian windows have this σ, in cells: 0.5 is worse on CIFAR-10.
_SIGMA = 0.6
# A Gaussian window ends this many σ from its centre, where 99% of it is inside.
_TRUNCATE = 2.5


class Windows(NamedTuple):
    """The arrays of a CSR matrix of weights, with a row per cell."""

    weights: np.ndarray
    patches: np.ndarray
    indptr: np.ndarray


def window_arrays(windows: csr_array, dtype: np.dtype) -> Windows:
    """Return a (cell, patch) matrix as the kernels read it."""
    indices = (read_only(each, np.int32) for each in (windows.indices, windows.indptr))
    return Windows(read_only(windows.data, dtype), *indices)


def box_windows(n_patches: int, n_cells: int) -> csr_array:
    """Share the patches among the cells; the first cells take the remainder."""
    share, extra = divmod(n_patches, n_cells)
    cells = np.arange(n_cells).repeat(share + (np.arange(n_cells) < extra))
    return csr_array((np.ones(n_patches), (cells, np.arange(n_patches))))


def gaussian_windows(n_patches: int, n_cells: int, sigma: float = _SIGMA) -> csr_array:
    """Centre a Gaussian of height 1 on each of ``n_cells`` equal cells."""
    width = n_patches / n_cells
    centres = (np.arange(n_cells)[:, None] + 0.5) * width - 0.5
    radius = max(_TRUNCATE * sigma * width, 0.5) + 1e-9  # So both ends round alike.
    patches = np.ceil(centres - radius).astype(int) + np.arange(int(2 * radius) + 1)
    is_inside = (patches >= 0) & (patches < n_patches) & (patches <= centres + radius)
    weights = np.exp(-0.5 * ((patches - centres) / (sigma * width)) ** 2)
    places = is_inside.nonzero()[0], patches[is_inside]
    return csr_array((weights[is_inside], places), shape=(n_cells, n_patches))


def averaging(windows: csr_array) -> csr_array:
    """Scale each window so that its weights sum to 1."""
    return csr_array(windows / windows.sum(axis=1)[:, None])


class Axis(NamedTuple):
    """The patches along one axis, and their weight in each cell."""

    starts: np.ndarray
    size: int
    step: int
    windows: csr_array

    def crop(self, patches: slice, cells: slice) -> tuple[Self, slice]:
        """Return a run of patches and one of cells as an axis, with their pixels."""
        starts, windows = self.starts[patches], self.windows[cells, patches]
        own = self._replace(starts=starts - starts[0], windows=windows)
        return own, slice(starts[0], starts[-1] + self.size)


#: The vertical and the horizontal axis of an image, or of a part of one.
PatchLayout: TypeAlias = tuple[Axis, Axis]


def count_cells(layout: PatchLayout) -> Size:
    """Return the rows and columns of cells."""
    return tuple(axis.windows.shape[0] for axis in layout)


def span(indices: np.ndarray) -> slice:
    """Return the shortest slice that holds these indices."""
    return slice(int(indices.min()), int(indices.max()) + 1)


class Geometry(NamedTuple):
    """The parameters that place patches and cells on an image of any size."""

    size: Size
    stride: Size
    grid: Size
    window: str
    averages: bool

    @lru_cache(64)  # noqa: B019  (A geometry holds nothing large.)
    def layout(self, shape: Size) -> PatchLayout:
        """Place patches as ``PatchChopper`` does, and a window on each cell."""
        counts = grid_shape(shape, self.size, self.stride)
        axes = []
        per_axis = zip(shape, counts, self.size, self.stride, self.grid, strict=False)
        for length, count, size, step, n_cells in per_axis:
            if count < n_cells:
                raise ValueError(
                    f"An image of {shape[0]}×{shape[1]} pixels has {count} patch "
                    f"positions along one side, too few for grid={self.grid}. Lower "
                    "grid, patch_size or stride."
                )
            place = box_windows if self.window == "box" else gaussian_windows
            windows = place(count, n_cells)
            windows = averaging(windows) if self.averages else windows
            axes.append(Axis(grid_starts(length, size, step), size, step, windows))
        return axes[0], axes[1]

    def check_features(self, n_codes: int) -> None:
        """Require that an image's row is within the limit."""
        if (count := math.prod(self.grid) * n_codes) > _MAX_FEATURES:
            raise ValueError(
                f"grid={self.grid} and {n_codes:,} codes make {count:,} features per "
                f"image; the limit is {_MAX_FEATURES:,}. Lower grid or the atoms."
            )
