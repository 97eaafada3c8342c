"""Where an image's patches lie, and the cell of the grid that each is pooled into."""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from .._core.images import Images, check_fits_patch
from .._tiling.grid import Size, grid_starts
from .._tiling.sampling import runs_of_one_size

# The longest row: 64 MiB in float32, and far more columns than a classifier takes.
_MAX_FEATURES = 2**24


class Axis(NamedTuple):
    """The patches along one axis: each one's start and cell, both from 0."""

    starts: np.ndarray
    cells: np.ndarray
    step: int

    @property
    def counts(self) -> np.ndarray:
        """The number of patches in each cell."""
        return np.bincount(self.cells)

    def crop(self, patches: slice) -> tuple[Self, slice]:
        """Return a run of patches as an axis of its own, with its cells."""
        starts, cells = self.starts[patches], self.cells[patches]
        own = self._replace(starts=starts - starts[0], cells=cells - cells[0])
        return own, slice(cells[0], cells[-1] + 1)


class Layout(NamedTuple):
    """The patches of an image, or of a part of one."""

    rows: Axis
    columns: Axis

    @property
    def grid(self) -> Size:
        """The rows and columns of cells."""
        return int(self.rows.cells[-1]) + 1, int(self.columns.cells[-1]) + 1

    @property
    def stride(self) -> Size:
        """The steps between patches."""
        return self.rows.step, self.columns.step

    @property
    def cells(self) -> np.ndarray:
        """Each patch's cell, numbered row by row."""
        return self.rows.cells[:, None] * self.grid[1] + self.columns.cells


class Geometry(NamedTuple):
    """The parameters that place patches and cells on an image of any size."""

    size: Size
    stride: Size
    grid: Size

    def layout(self, shape: tuple[int, ...]) -> Layout:
        """Place patches as ``PatchChopper`` does; the first cells get any odd ones."""
        axes = []
        for length, size, step, n_cells in zip(shape[:2], *self, strict=True):
            starts = grid_starts(length, size, step)
            if len(starts) < n_cells:
                raise ValueError(
                    f"An image of {shape[0]}×{shape[1]} pixels has {len(starts)} "
                    f"patch positions along one side, too few for grid={self.grid}. "
                    "Lower grid, patch_size or stride."
                )
            share, odd = divmod(len(starts), n_cells)
            cells = np.arange(n_cells)
            axes.append(Axis(starts, cells.repeat(share + (cells < odd)), step))
        return Layout(*axes)

    def count_features(self, n_codes: int) -> int:
        """Return the length of an image's row, if it is within the limit."""
        if (count := math.prod(self.grid) * n_codes) > _MAX_FEATURES:
            raise ValueError(
                f"grid={self.grid} and {n_codes:,} codes make {count:,} features per "
                f"image; the limit is {_MAX_FEATURES:,}. Lower grid or the atoms."
            )
        return count

    def runs(self, images: Images) -> list[tuple[range, Layout]]:
        """List the runs of images that have one size, each with its layout."""
        check_fits_patch(images, self.size)
        runs, layout = runs_of_one_size(images), cache(self.layout)
        return [(run, layout(images[run.start].shape)) for run in runs]
