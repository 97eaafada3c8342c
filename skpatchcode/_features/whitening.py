"""Contrast normalisation and ZCA whitening of patches, at any pixel scale."""

from typing import NamedTuple

import numpy as np

from .._kernels.energy import row_energies
from .._kernels.jit import read_only
from .._kernels.products import correlate_all, empty_products, pack

#: The longest patch that is whitened: its covariance takes 512 MiB.
MAX_WHITENED_LENGTH = 8192
# Coates and Ng add 10 to the variance of 0-255 pixels, and 0.1 to each eigenvalue.
_VARIANCE_FLOOR = 10 / 255**2
_RIDGE = 0.1
# The share of pixels at each end that is left out of their range, as outliers.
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
            _normalise(patches, self.variance_floor)
        if self.mean is not None and self.matrix is not None:
            patches -= self.mean.astype(patches.dtype)
            panels = pack(self.matrix.T.astype(patches.dtype))
            for block in _blocks(patches):
                products = empty_products(panels, len(block))
                correlate_all(read_only(block), panels, products)
                block[:] = products[:, : block.shape[1]]

    def fold(self, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return filters and biases that give the atoms' responses from raw pixels.

        A response is ``gain * (filter @ patch) - bias``, where ``gain`` is
        ``1 / sqrt(variance + variance_floor)``, or 1 without normalisation.
        """
        filters, biases = atoms, np.zeros(len(atoms))
        if self.mean is not None and self.matrix is not None:
            filters = atoms @ self.matrix.T
            biases = filters @ self.mean
        if self.variance_floor is not None:
            filters = filters - filters.mean(axis=1, keepdims=True)
        return filters, biases


def fit_whitener(patches: np.ndarray, normalize: bool, whiten: bool) -> Whitener:
    """Learn both steps from a sample of patches, and apply them to it in place."""
    floor = mean = matrix = None
    if normalize:
        floor = max(_VARIANCE_FLOOR * _pixel_range(patches) ** 2, np.finfo(float).tiny)
        _normalise(patches, floor)
    if whiten:
        mean = patches.mean(axis=0, dtype=np.float64)
        centred = (block - mean for block in _blocks(patches))
        covariance = sum(block.T @ block for block in centred) / max(
            len(patches) - 1, 1
        )
        variances, axes = np.linalg.eigh(covariance)
        # Normalised patches have about unit variance; others bring their own unit.
        unit = 1.0 if normalize else variances.mean() or 1.0
        matrix = (axes / np.sqrt(variances + _RIDGE * unit)) @ axes.T
        Whitener(None, mean, matrix).apply(patches)
    return Whitener(floor, mean, matrix)


def _pixel_range(patches: np.ndarray) -> float:
    some = patches[:: patches.size // _BLOCK_VALUES + 1]
    low, high = np.quantile(some, [_TAIL, 1 - _TAIL], method="nearest")
    return float(high) - float(low) or float(np.ptp(patches)) or 1.0


def _normalise(patches: np.ndarray, variance_floor: float) -> None:
    patches -= patches[:, :1].copy()  # This makes a flat patch exactly zero.
    patches -= patches.mean(axis=1, keepdims=True)
    variances = row_energies(patches) / max(patches.shape[1] - 1, 1)
    patches /= np.sqrt(variances + variance_floor).astype(patches.dtype)[:, None]


def _blocks(patches: np.ndarray) -> list[np.ndarray]:
    return np.array_split(patches, patches.size // _BLOCK_VALUES + 1)
