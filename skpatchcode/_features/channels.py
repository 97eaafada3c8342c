"""Standardise channels that come in unlike units, so that all of them count alike."""

from typing import NamedTuple

import numpy as np

from .._core.extremes import value_range

# The channels of photographs stay within this factor of the deviation of all their
# values together, and whitening evens out most of that. They are left in proportion.
_ALIKE = 2
_MAX_PIXELS = 2**16


class ChannelUnits(NamedTuple):
    """Each channel's mean and standard deviation, or None if the channels are alike."""

    means: np.ndarray | None
    scales: np.ndarray | None

    def standardise(self, pixels: np.ndarray) -> np.ndarray:
        """Return float images or patches in these units. Their channels are last."""
        if self.means is None or self.scales is None:
            return pixels
        values = pixels.reshape(-1, len(self.means)) - self.means.astype(pixels.dtype)
        values /= self.scales.astype(pixels.dtype)
        return values.reshape(pixels.shape)


def find_units(pixels: np.ndarray) -> ChannelUnits:
    """Measure the channels, which are the columns of a sample of pixels."""
    some = pixels[:: len(pixels) // _MAX_PIXELS | 1].T
    values = np.array([own.clip(*value_range([own])) for own in some], float)
    varies, deviations = np.ptp(values, axis=1) > 0, values.std(axis=1)
    if (deviations[varies] * _ALIKE >= values.std()).all():
        return ChannelUnits(None, None)
    scales = np.where(varies, deviations, deviations.max())
    return ChannelUnits(values.mean(axis=1), scales)
