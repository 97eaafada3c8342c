"""A model of an image's noise, and the transform that makes that noise white."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

#: The least variance at any brightness, as a share of the variance at `level`.
MIN_VARIANCE = 1 / 30
# Frequencies and colours with less than this share of the strongest one's noise are
# raised no further in whitening: most of what they hold is not noise.
_MIN_POWER = 0.1
#: Past this many standard deviations, float32 cannot resolve the noise.
RESOLUTION = 1e7


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise in one image: its strength at each brightness, and its correlations.

    A value ``x`` has the variance ``sigma**2 + gain * (x - level)``. The arrays' last
    axis is the channel, of which a grey image has one.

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
        white noise.
    correlation : ndarray of shape (n_channels, n_channels) or None
        The correlation between channels. None means that they are independent.
    """

    __module__ = "skpatchcode"

    sigma: np.ndarray
    level: np.ndarray
    gain: np.ndarray
    spectrum: np.ndarray | None = None
    correlation: np.ndarray | None = None

    @property
    def mean_sigma(self) -> float:
        """The mean of ``sigma`` over the channels that have noise."""
        return float(self.sigma.sum() / max(1, np.count_nonzero(self.sigma)))

    def variance(self, values: ArrayLike) -> np.ndarray:
        """Return the noise's variance at these values, whose last axis is channels."""
        line = self.sigma**2 + self.gain * (values - self.level)
        return np.maximum(line, MIN_VARIANCE * self.sigma**2)


class NoiseWhitener:
    """Takes some channels of an image to where their noise is white, of variance 1.

    The generalised Anscombe transform evens out the variance over brightness, and a
    filter evens it out over frequencies and channels. So every later threshold is a
    constant, and the image's units and offset do not matter.
    """

    def __init__(self, model: NoiseModel, channels: list[int]) -> None:
        self.level = model.level[channels]
        sigma = np.where(model.sigma > 0, model.sigma, model.mean_sigma or 1)[channels]
        # Anscombe adds 3/8 of a count to every variance.
        self.sigma = np.hypot(sigma, np.sqrt(3 / 8) * model.gain[channels])
        self.slope = model.gain[channels] / self.sigma
        self.min_variance = np.maximum(3 / 8 * self.slope**2, MIN_VARIANCE)
        self.gains = self.mixing = None
        #: The share of the whitened channels that hold noise: a third for grey as RGB.
        self.noisy_share = 1.0
        if model.spectrum is not None:
            power = model.spectrum[..., channels]
            self.gains = np.maximum(power, _MIN_POWER * power.max(axis=(0, 1))) ** -0.5
        if model.correlation is not None:
            power, axes = np.linalg.eigh(model.correlation[np.ix_(channels, channels)])
            gains = np.maximum(power, _MIN_POWER * power.max()) ** -0.5
            self.noisy_share = float(np.mean(power * gains**2))
            self.mixing = (axes * gains @ axes.T).astype(np.float32)

    def whiten(self, pixels: np.ndarray) -> np.ndarray:
        """Return an image, or a stack of patches, whitened and in float32."""
        values = self._stabilise(pixels).clip(-RESOLUTION, RESOLUTION)
        return self._filter(values.astype(np.float32, order="C"), 1)

    def apply(
        self, denoise: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray
    ) -> np.ndarray:
        """Denoise an image with a function that takes white noise of variance 1."""
        white = self.whiten(pixels)
        noise = self._filter(white - denoise(white), -1)
        return self._unstabilise(self._stabilise(pixels) - noise)

    def _stabilise(self, pixels: np.ndarray) -> np.ndarray:
        """Integrate one over the standard deviation, from ``level`` to each value."""
        values = (pixels - self.level) / self.sigma
        if not self.slope.any():
            return values
        variance = 1 + self.slope * values
        deviation = np.sqrt(np.maximum(variance, self.min_variance))
        beyond = np.minimum(variance - self.min_variance, 0) / self._nonzero_slope
        return 2 * (values - beyond) / (deviation + 1) + beyond / deviation

    def _unstabilise(self, values: np.ndarray) -> np.ndarray:
        """Undo that, without the bias that the square root gave to means."""
        if self.slope.any():
            line, least = 1 + self.slope * values / 2, np.sqrt(self.min_variance)
            deviation = np.maximum(line, least)
            beyond = 2 * (line - deviation) / self._nonzero_slope
            values = (values - beyond) * (deviation + 1) / 2 + beyond * deviation
            values += self.slope * _anscombe_bias(np.abs(self.slope) / deviation / 2)
        return values * self.sigma + self.level

    @property
    def _nonzero_slope(self) -> np.ndarray:
        return np.where(self.slope == 0, 1, self.slope)

    def _filter(self, values: np.ndarray, power: int) -> np.ndarray:
        """Apply the whitening filter, or with a power of -1 its inverse."""
        if self.mixing is not None and power < 0:
            values = values @ np.linalg.inv(self.mixing)
        if self.gains is not None:
            rows, columns = map(_interpolation, values.shape[-3:-1], self.gains.shape)
            gains = np.einsum(
                "yi,xj,ijc->yxc", rows, columns, self.gains, optimize=True
            )
            spectrum = fft.dctn(values, axes=(-3, -2))
            spectrum *= gains**power
            values = fft.idctn(spectrum, axes=(-3, -2), overwrite_x=True)
        if self.mixing is not None and power > 0:
            values = values @ self.mixing
        return values


def _anscombe_bias(inverse: np.ndarray) -> np.ndarray:
    """Return the counts that the algebraic inverse misses, given 1 / the transform.

    From Mäkitalo and Foi, *A Closed-Form Approximation of the Exact Unbiased Inverse of
    the Anscombe Variance-Stabilizing Transformation*.
    """
    root = np.sqrt(3 / 2)
    return np.polyval([5 / 8 * root, -11 / 8, root / 4, 1 / 4], inverse)


def _interpolation(length: int, side: int) -> np.ndarray:
    """Return the matrix from gains at a short DCT's frequencies to a long one's.

    It fits a series of ``side`` cosines, so the filter reaches only that far.
    """
    lags = np.pi * np.arange(side)
    short, long = (np.cos(np.outer(np.arange(n) / n, lags)) for n in (side, length))
    # The highest frequency's gain is held up to the Nyquist frequency.
    short = np.vstack([short, np.cos(lags)])
    return long @ np.linalg.pinv(short) @ np.eye(side)[[*range(side), -1]]
