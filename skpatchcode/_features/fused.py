"""The fast pooler: whitening and a soft threshold, folded into one bank of filters."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from .._solvers.atoms import Atoms
from .._steps.encoders.threshold import SoftThresholdEncoder
from .geometry import Layout
from .kernels import FilterBank, pack_filters, threshold_and_pool
from .whitening import Whitener


@dataclass(frozen=True, eq=False)
class FusedPooler:
    """Pools ``max(0, sign * gain * (filter @ patch) - level)``, for signs +1 then -1.

    Attributes
    ----------
    filters : ndarray of shape (n_filters, height, width, channels)
        They apply to raw pixels.
    levels : ndarray of shape (n_signs, n_filters)
        The threshold, with each filter's bias.
    variance_floor : float or None
        ``gain`` is ``1 / sqrt(variance + variance_floor)``, with the patch's unbiased
        variance, and each filter sums to zero. None means a gain of 1.
    """

    filters: np.ndarray
    levels: np.ndarray
    variance_floor: float | None
    _banks: dict[tuple, FilterBank] = field(default_factory=dict, repr=False)

    max_patches: ClassVar[int] = 96 * 96
    max_values: ClassVar[int] = 2**20

    @classmethod
    def fold(
        cls,
        whitener: Whitener,
        encoder: SoftThresholdEncoder,
        patch_shape: tuple[int, ...],
    ) -> Self:
        """Return the pooler that equals the whitener followed by the encoder."""
        filters, biases = whitener.fold(Atoms(encoder.components_, np.float64).unit)
        signs = [1, -1] if encoder.split_sign else [1]
        return cls(
            filters.reshape(len(filters), *patch_shape[:2], -1),
            encoder._coder().alpha + np.outer(signs, biases),
            whitener.variance_floor,
        )

    @property
    def n_codes(self) -> int:
        """The length of a patch's code."""
        return self.levels.size

    def __call__(
        self, images: np.ndarray, layout: Layout, take_max: bool
    ) -> np.ndarray:
        """Pool a batch of images with these filters."""
        tops, lefts = layout.rows.starts, layout.columns.starts
        bank = self._bank(images.dtype, adjacent=tops[-1] + 1 == len(tops) > 1)
        pooled = threshold_and_pool(images, tops, lefts, layout.cells, bank, take_max)
        return pooled[..., : len(self.filters)].reshape(len(images), *layout.grid, -1)

    def _bank(self, dtype: np.dtype, adjacent: bool) -> FilterBank:
        if (dtype, adjacent) not in self._banks:
            self._banks[dtype, adjacent] = pack_filters(
                self.filters, self.levels, self.variance_floor or 0.0, adjacent, dtype
            )
        return self._banks[dtype, adjacent]

    def __reduce__(self) -> tuple[Any, ...]:
        # The banks are laid out for this CPU.
        return type(self), (self.filters, self.levels, self.variance_floor)
