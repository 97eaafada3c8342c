"""The fast pooler: whitening and a soft threshold, folded into one bank of filters."""

import math
from functools import cache, partial

import numpy as np

from .._solvers.threshold import ThresholdCoder
from .geometry import PatchLayout
from .kernels import pack_filters, threshold_and_pool
from .toom_cook import count_points
from .whitening import Whitener

# Rounding error matters once it is this share of the root of the variance floor. In
# float32, that takes an image with a hundred times the fitted range.
_MAX_ERROR_SHARE = 1e-3


class FusedPooler:
    """Pools ``max(0, sign * gain * (filter @ patch) - level)``, for signs +1 then -1.

    That equals the whitener followed by the coder. The filters apply to raw pixels, and
    the levels, one per sign and filter, hold the threshold and the whitener's mean.
    ``gain`` is ``1 / sqrt(variance + variance_floor)``, or 1 if the floor is zero.
    With ``squares``, each code is squared before it is pooled.
    """

    max_patches, max_values = 96 * 96, 2**20

    def __init__(
        self,
        patch_shape: tuple[int, ...],
        whitener: Whitener,
        coder: ThresholdCoder,
        squares: bool = False,
    ) -> None:
        filters, biases = coder.atoms.double.unit, np.zeros(len(coder.atoms.source))
        if whitener.mean is not None and whitener.matrix is not None:
            filters = filters @ whitener.matrix.T
            biases = filters @ whitener.mean
        if whitener.variance_floor:
            filters = filters - filters.mean(axis=1, keepdims=True)
        self.filters = filters.reshape(len(filters), *patch_shape[:2], -1)
        self.levels = coder.alpha + np.outer([1, -1][: 1 + coder.split_sign], biases)
        self.variance_floor = whitener.variance_floor or 0.0
        self.n_codes, self.squares = coder.n_codes, squares
        tables = self.filters, self.levels, self.variance_floor, squares
        self._bank = cache(partial(pack_filters, *tables))

    def __call__(
        self, images: np.ndarray, layout: PatchLayout, take_max: bool = False
    ) -> np.ndarray:
        """Pool a batch of images."""
        n_adjacent = len(layout[0].starts) if layout[0].step == 1 else 1
        # Patches that are filtered together would share an outlier's rounding error.
        if self._has_outlier(images):
            if len(images) > 1:
                each = [self(one, layout, take_max) for one in images[:, None]]
                return np.vstack(each)
            n_adjacent = 1
        n_filters, height, width, n_channels = self.filters.shape
        n_points = count_points(height, width * n_channels, n_adjacent)
        bank = self._bank(n_points, images.dtype)
        pooled = threshold_and_pool(images, layout, bank, take_max)
        pooled = pooled[..., : len(self.levels), :n_filters]
        return pooled.reshape(*pooled.shape[:3], -1)

    def _has_outlier(self, images: np.ndarray) -> bool:
        """Tell whether rounding at an image's range would show in a flat patch."""
        error = np.ptp(images, axis=(1, 2, 3)).max() * np.finfo(images.dtype).eps
        return 0 < _MAX_ERROR_SHARE * math.sqrt(self.variance_floor) < float(error)
