"""The fast pooler: whitening and a soft threshold, folded into one bank of filters."""

from functools import cache, partial

import numpy as np

from .._solvers.gpu import find_gpu
from .._solvers.threshold import ThresholdCoder
from .batches import Pooler
from .geometry import Layout
from .kernels import pack_filters, threshold_and_pool
from .whitening import Whitener


class FusedPooler:
    """Pools ``max(0, sign * gain * (filter @ patch) - level)``, for signs +1 then -1.

    That equals the whitener followed by the coder. The filters apply to raw pixels, and
    the levels, one per sign and filter, hold the threshold and the whitener's mean.
    ``gain`` is ``1 / sqrt(variance + variance_floor)``, or 1 if the floor is zero.
    """

    max_patches, max_values = 96 * 96, 2**20

    def __init__(
        self, patch_shape: tuple[int, ...], whitener: Whitener, coder: ThresholdCoder
    ) -> None:
        filters, biases = coder.atoms.double.unit, np.zeros(len(coder.atoms.source))
        if whitener.mean is not None and whitener.matrix is not None:
            filters = filters @ whitener.matrix.T
            biases = filters @ whitener.mean
        if whitener.variance_floor:
            filters = filters - filters.mean(axis=1, keepdims=True)
        self.filters = filters.reshape(len(filters), *patch_shape[:2], -1)
        self.levels = coder.alpha + np.outer([1, -1][: 1 + coder.split_sign], biases)
        self.variance_floor, self.n_codes = (
            whitener.variance_floor or 0.0,
            coder.n_codes,
        )
        self._bank = cache(
            partial(pack_filters, self.filters, self.levels, self.variance_floor)
        )

    def on(self, device: str) -> Pooler:
        """Return the same pooler on a device."""
        if device == "cpu":
            return self
        gpu = find_gpu(device)
        from .gpu import GpuPooler

        return GpuPooler(self, gpu)

    def __call__(
        self, images: np.ndarray, layout: Layout, take_max: bool
    ) -> np.ndarray:
        """Pool a batch of images."""
        tops, lefts = layout.rows.starts, layout.columns.starts
        bank = self._bank(tops[-1] + 1 == len(tops) > 1, images.dtype)
        pooled = threshold_and_pool(images, tops, lefts, layout.cells, bank, take_max)
        return pooled[..., : len(self.filters)].reshape(len(images), *layout.grid, -1)
