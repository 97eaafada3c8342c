"""The passes over one image, a bounded part at a time.

They compute in float32, on pixels measured in standard deviations of the noise. So
every threshold is a constant, and the image's own units and offset do not matter.
"""

import numpy as np

from .._core.threads import thread_each, thread_map
from .._core.values import float_dtype
from .._kernels.energy import row_energies
from .._solvers.omp import OMPCoder, subtract_codes
from .._tiling import windows
from .._tiling.grid import Size, grid_corners, grid_starts
from .areas import Area, coverage, strips, tiles, widen
from .similar import REACH, sum_similar

# The noisy pixel counts like this many patches, times the image's spread over sigma.
_TRUST = 0.7
# The non-local pass: its tiles, how far it looks, and the mean squared difference at
# which surroundings are unlike.
_TILE = 64, 256 - 2 * REACH
_RADIUS = 10
_CUTOFF = 0.55
# It averages values with this share of the noisy image in them, and the first estimate
# of the pixel counts like this many perfect matches.
_NOISY_SHARE = 0.7
_PRIOR_WEIGHT = 25


class Noisy:
    """Channels of a (height, width, channels) image, and the units to read them in."""

    def __init__(
        self, pixels: np.ndarray, channels: tuple[int, ...], sigma: float
    ) -> None:
        self.pixels, self.sigma = pixels, sigma
        self.shape = (*pixels.shape[:2], len(channels))
        self.channels = slice(None) if self.shape == pixels.shape else list(channels)
        rows, columns = (side // 128 + 1 for side in pixels.shape[:2])
        sample = pixels[::rows, ::columns, self.channels].astype(
            float_dtype(pixels.dtype)
        )
        # Medians, so that a few hot pixels change nothing elsewhere.
        self.offset = float(np.median(sample))
        self.spread = float(np.median(np.abs(sample - self.offset)))

    def read(self, area: Area) -> np.ndarray:
        """Return an area in float32, in standard deviations of the noise."""
        dtype = float_dtype(self.pixels.dtype)
        centred = np.subtract(
            self.pixels[*area, self.channels], self.offset, dtype=dtype
        )
        return (centred / self.sigma).astype(np.float32, order="C", copy=False)

    def write(self, estimate: np.ndarray, out: np.ndarray) -> None:
        """Undo ``read``."""
        for area in tiles(out.shape, _TILE):
            scaled = np.multiply(estimate[area], self.sigma, dtype=out.dtype)
            out[*area, self.channels] = scaled + self.offset


def sparse_pass(
    noisy: Noisy, coder: OMPCoder, size: Size, stride: Size, n_jobs: int | None
) -> np.ndarray:
    """Code every patch, average the overlaps, and blend in the noisy image."""
    shape = noisy.shape
    starts = list(map(grid_starts, shape[:2], size, stride))
    row_counts, column_counts = map(coverage, starts, size)
    trust = _TRUST * noisy.spread / noisy.sigma / (stride[0] * stride[1])

    def noise_in(area: Area) -> np.ndarray:
        sums = _sum_residuals(noisy.read(area), coder, size, stride)
        counts = np.outer(row_counts[area[0]], column_counts[area[1]])
        return sums / (counts[..., None] + trust)

    areas = strips(starts, size, shape[2])
    estimate = np.empty(shape, np.float32)
    for area in tiles(shape, _TILE):
        estimate[area] = noisy.read(area)
    for area, noise in zip(areas, thread_map(noise_in, areas, n_jobs), strict=True):
        estimate[area] -= noise
    return estimate


def non_local_pass(
    noisy: Noisy, estimate: np.ndarray, out: np.ndarray, n_jobs: int | None
) -> None:
    """Average each pixel with those that the first estimate shows to be like it."""
    margin = _RADIUS + REACH

    def refine(tile: Area) -> None:
        area, padding = widen(tile, margin, out.shape)
        guide = np.pad(estimate[area], padding, "symmetric")
        values = np.pad(noisy.read(area), padding, "symmetric")
        values = guide + _NOISY_SHARE * (values - guide)
        sums, weights = sum_similar(guide, values, _RADIUS, _CUTOFF)
        mean = (sums + _PRIOR_WEIGHT * estimate[tile]) / (weights + _PRIOR_WEIGHT)
        noisy.write(mean, out[tile])

    thread_each(refine, tiles(out.shape, _TILE), n_jobs)


def _sum_residuals(
    strip: np.ndarray, coder: OMPCoder, size: Size, stride: Size
) -> np.ndarray:
    """Return, per pixel, the sum of what coding takes away from the patches over it."""
    corners = grid_corners(strip.shape, size, stride)
    rows, _ = windows.cut(strip, corners, size, remove_mean=True)
    limit = coder.max_residual
    busy = np.flatnonzero(row_energies(rows) > limit**2)
    if len(busy):
        residuals = rows[busy]
        # What the atoms cannot express beyond the limit is picture, and stays in it.
        subtract_codes(coder, residuals, max_norm=limit, n_jobs=1)
        rows[busy] = residuals

    sums = np.zeros(strip.shape)
    windows.add(sums, rows, corners, size)
    return sums
