"""Contrast normalisation and ZCA whitening of patches, at any pixel scale."""

import math
from typing import NamedTuple

import numpy as np

from .._core.extremes import value_range
from .._kernels.energy import row_energies
from .._kernels.jit import read_only
from .._kernels.products import correlate_all, empty_products, pack

#: The longest patch that is whitened: its covariance takes 512 MiB.
MAX_LENGTH = 8192
# Coates and Ng add 10 to the variance of 0-255 pixels, and 0.1 to each eigenvalue.
_VARIANCE_FLOOR = 10 / 255**2
_RIDGE = 0.1
# The share of pixels at each end that is left out of their range.
_TAIL = 0.001
_BLOCK_VALUES = 2**20


class Whitener(NamedTuple):
    """The steps between a patch's pixels and the encoder. None skips a step."""

    variance_floor: float | None
    mean: np.ndarray | None
    matrix: np.ndarray | None

    def apply(self, patches: np.ndarray) -> None:
        """Normalise and whiten the rows, in place."""
        if self.variance_floor is not None:
            patches -= patches[:, :1].copy()  # This makes a flat patch exactly zero.
            patches -= patches.mean(axis=1, keepdims=True)
            variances = row_energies(patches) / max(patches.shape[1] - 1, 1)
            deviations = np.sqrt(variances + self.variance_floor)
            patches /= deviations.astype(patches.dtype)[:, None]
        if self.mean is not None and self.matrix is not None:
            patches -= self.mean.astype(patches.dtype)
            panels = pack(self.matrix.T.astype(patches.dtype))
            for block in _blocks(patches):
                block[:] = multiply(block, panels)[:, : block.shape[1]]


def multiply(rows: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """Return the rows' inner products with packed vectors, in the calling thread."""
    products = empty_products(panels, len(rows))
    correlate_all(read_only(rows), panels, products)
    return products


def check_whitenable(patch_shape: tuple[int, ...]) -> None:
    """Refuse patches whose covariance would not fit in memory."""
    if math.prod(patch_shape) > MAX_LENGTH:
        raise ValueError(
            f"Patches of shape {patch_shape} have more than the {MAX_LENGTH:,} values "
            "that can be whitened. Lower patch_size."
        )


def fit_whitener(
    patches: np.ndarray, variance_floor: float | None, whiten: bool = True
) -> Whitener:
    """Learn the whitening from a sample of patches, and apply both steps in place."""
    mean = matrix = None
    Whitener(variance_floor, None, None).apply(patches)
    if whiten:
        mean = patches.mean(axis=0, dtype=np.float64)
        centred = (block - mean for block in _blocks(patches))
        scatter = sum(block.T @ block for block in centred)
        variances, axes = np.linalg.eigh(scatter / max(len(patches) - 1, 1))
        # Normalised patches have about unit variance; others bring their own unit.
        unit = 1.0 if variance_floor else variances.mean() or 1.0
        matrix = (axes / np.sqrt(variances + _RIDGE * unit)) @ axes.T
        Whitener(None, mean, matrix).apply(patches)
    return Whitener(variance_floor, mean, matrix)


def clip_and_find_floor(patches: np.ndarray) -> float:
    """Clip extreme pixels, in place, and return Coates and Ng's variance floor."""
    patches.clip(*value_range([patches]), out=patches)
    some = patches[:: patches.size // _BLOCK_VALUES + 1]
    low, high = np.quantile(some, [_TAIL, 1 - _TAIL], method="nearest")
    width = float(high) - float(low) or float(np.ptp(patches)) or 1.0
    return max(_VARIANCE_FLOOR * width**2, float(np.finfo(float).tiny))


def _blocks(patches: np.ndarray) -> list[np.ndarray]:
    return np.array_split(patches, patches.size // _BLOCK_VALUES + 1)
