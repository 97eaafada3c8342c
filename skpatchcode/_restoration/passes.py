"""The passes over one image, a bounded part at a time.

They compute in float32, on pixels measured in standard deviations of the noise. So
every threshold is a constant, and the image's own units and offset do not matter.
"""

import math

import numpy as np

from .._core.threads import thread_each
from .._core.values import float_dtype
from .._kernels.energy import row_energies
from .._solvers.omp import OMPCoder, subtract_codes
from .._tiling.grid import Size, Tile, tiles
from .._tiling.mapping import map_patches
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
        self.sigma = sigma
        self.channels = slice(None) if len(channels) == pixels.shape[2] else [*channels]
        rows, columns = (side // 128 + 1 for side in pixels.shape[:2])
        dtype = float_dtype(pixels.dtype)
        sample = pixels[::rows, ::columns, self.channels].astype(dtype)
        # Medians, so that a few hot pixels change nothing elsewhere.
        self.offset = float(np.median(sample))
        self.spread = float(np.median(np.abs(sample - self.offset)))
        centred = np.subtract(pixels[..., self.channels], self.offset, dtype=dtype)
        self.values = (centred / sigma).astype(np.float32, order="C", copy=False)

    def write(self, estimate: np.ndarray, out: np.ndarray) -> None:
        """Write an estimate of some of ``values``, in the image's own units."""
        scaled = np.multiply(estimate, self.sigma, dtype=out.dtype)
        out[..., self.channels] = scaled + self.offset


def sparse_pass(
    noisy: Noisy, coder: OMPCoder, size: Size, stride: Size, n_jobs: int | None
) -> np.ndarray:
    """Code every patch, average the overlaps, and blend in the noisy image."""

    def approximate(rows: np.ndarray) -> np.ndarray:
        busy = row_energies(rows) > coder.max_residual**2
        residuals = rows[busy]
        # What the atoms cannot express beyond the limit is picture, and stays in it.
        subtract_codes(coder, residuals, max_norm=coder.max_residual, n_jobs=1)
        rows[busy] -= residuals
        rows[~busy] = 0
        return rows

    prior = _TRUST * noisy.spread / noisy.sigma / math.prod(stride)
    return map_patches(
        approximate,
        noisy.values,
        size,
        stride,
        remove_mean=True,
        prior=prior,
        n_jobs=n_jobs,
    )


def non_local_pass(
    noisy: Noisy, estimate: np.ndarray, out: np.ndarray, n_jobs: int | None
) -> None:
    """Average each pixel with those that the first estimate shows to be like it."""

    def refine(tile: Tile) -> None:
        padding = (*tile.padding, (0, 0))
        guide = np.pad(estimate[tile.area], padding, "symmetric")
        values = np.pad(noisy.values[tile.area], padding, "symmetric")
        values = guide + _NOISY_SHARE * (values - guide)
        sums, weights = sum_similar(guide, values, _RADIUS, _CUTOFF)
        mean = (sums + _PRIOR_WEIGHT * estimate[tile.own]) / (weights + _PRIOR_WEIGHT)
        noisy.write(mean, out[tile.own])

    thread_each(refine, tiles(out.shape, _TILE, _RADIUS + REACH), n_jobs)
