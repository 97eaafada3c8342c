"""A model of an image's noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

#: Past this many standard deviations, float32 cannot resolve the noise.
RESOLUTION = 1e7


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise in one image: its strength at each brightness, and its correlations.

    A value ``x`` has the variance ``sigma**2 + gain * d + curvature * d**2``, where
    ``d = x - level``. The arrays' last axis is the channel, of which a grey image has
    one.

    Attributes
    ----------
    sigma : ndarray of shape (n_channels,)
        The standard deviation at ``level``. Zero marks a channel without noise.
    level : ndarray of shape (n_channels,)
        A typical value of the image.
    gain : ndarray of shape (n_channels,)
        The variance's growth per unit of brightness: 1 for counts of photons, and 0 for
        Gaussian noise.
    spectrum : ndarray of shape (8, 8, n_channels) or None
        The variance at each frequency of the DCT, relative to their mean. None is
        white noise. A signal has 64 frequencies, and a volume 6×6×6.
    correlation : ndarray of shape (n_channels, n_channels) or None
        The correlation between channels. None means that they are independent.
    curvature : ndarray of shape (n_channels,) or None
        One over the number of looks for radar speckle, and 0 or None for most noise.
    min_variance : ndarray of shape (n_channels,) or None
        The least variance at any brightness. None is 0.
    """

    __module__ = "skpatchcode"

    sigma: np.ndarray
    level: np.ndarray
    gain: np.ndarray
    spectrum: np.ndarray | None = None
    correlation: np.ndarray | None = None
    curvature: np.ndarray | None = None
    min_variance: np.ndarray | None = None

    @property
    def mean_sigma(self) -> float:
        """The mean of ``sigma`` over the channels that have noise."""
        return float(self.sigma.sum() / max(1, np.count_nonzero(self.sigma)))

    def variance(self, values: ArrayLike) -> np.ndarray:
        """Return the noise's variance at these values, whose last axis is channels."""
        terms = (0 if x is None else x for x in (self.curvature, self.min_variance))
        offsets = np.subtract(values, self.level)
        return variance_at(offsets, self.sigma**2, self.gain, *terms)


def variance_at(
    offsets: Any, middle: Any, gain: Any, curvature: Any, least: Any
) -> Any:
    """Evaluate a curve of variance, which is level below its vertex or its minimum."""
    with np.errstate(divide="ignore", invalid="ignore"):  # A line has no vertex.
        vertex = np.where(curvature > 0, np.divide(-gain, 2 * curvature), -np.inf)
    offsets = np.maximum(offsets, vertex)
    return np.maximum(middle + (gain + curvature * offsets) * offsets, least)
