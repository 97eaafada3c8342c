"""The transform that makes an image's noise white, and its inverse."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from .noise import RESOLUTION, NoiseModel
from .spectra import find_bands
from .stabilising import Stabiliser

# Whitening raises nothing that has under these shares of the strongest noise, since
# it holds mostly picture. One is for mixtures of channels, and one for frequencies.
_MIN_POWER, _MIN_SPECTRUM = 0.1, 0.4
# A colour camera smooths plain areas and colours most. That hides noise from the
# estimate, and makes the channels' noise correlate. At full correlation, the share for
# frequencies is larger by the first number, and the noise in colour exceeds that in
# brightness by the second. Both were chosen on photographs with averaged references.
_HIDDEN_SPECTRUM, _HIDDEN_COLOUR = 0.2, 2.0


class NoiseWhitener:
    """Takes some channels of an image to where their noise is white, of variance 1.

    A variance-stabilising transform evens the noise out over brightness, and a filter
    evens it out over frequencies and channels. So every later threshold is a constant,
    and the image's units and offset do not matter.
    """

    def __init__(self, model: NoiseModel, channels: list[int]) -> None:
        sigma = np.where(model.sigma > 0, model.sigma, model.mean_sigma or 1)
        self.level, self.sigma = model.level[channels], sigma[channels]
        self.stabilisers = {
            i: Stabiliser(model, c) for i, c in enumerate(channels) if model.gain[c]
        }
        self.gains = self.mixing = None
        #: The share of the whitened channels that hold noise: a third for grey as RGB.
        self.noisy_share = 1.0
        correlation = np.eye(len(channels))
        if model.correlation is not None:
            correlation = model.correlation[np.ix_(channels, channels)]
        power, axes = np.linalg.eigh(correlation)
        assumed = np.maximum(power, _MIN_POWER * power.max())
        if model.spectrum is None or not np.ptp(model.spectrum[..., channels]):
            self.noisy_share = float(np.mean(power / assumed))
        else:
            spectrum, least = model.spectrum[..., channels].mean(axis=-1), _MIN_SPECTRUM
            if len(channels) == 3:
                brightness = correlation.sum() / 3
                smoothing = max(brightness - 1, 0) / 2  # The mean correlation.
                least += _HIDDEN_SPECTRUM * smoothing
                axes = fft.dct(np.eye(3), axis=0, norm="ortho").T
                colour = (1 + _HIDDEN_COLOUR * smoothing) ** 2
                assumed = brightness * np.array([1, colour, colour])
            plateau = spectrum.flat[find_bands(spectrum.shape).low].mean()
            self.gains = np.maximum(spectrum, least * plateau) ** -0.5
        if (assumed != 1).any():
            self.mixing = (axes * assumed**-0.5 @ axes.T).astype(np.float32)

    def whiten(self, pixels: np.ndarray) -> np.ndarray:
        """Return an image, or a stack of patches, whitened and in float32."""
        return self._decorrelate(self._stabilise(pixels))

    def apply(
        self, denoise: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray
    ) -> np.ndarray:
        """Denoise an image with a function that takes white noise of variance 1."""
        white = self._decorrelate(stable := self._stabilise(pixels))
        noise = white - denoise(white)
        if self.mixing is not None:
            noise = noise @ np.linalg.inv(self.mixing)
        noise = self._filter(noise, -1)
        for i, stabiliser in self.stabilisers.items():
            noise[..., i] = stabiliser.removed(stable[..., i], noise[..., i])
        return pixels - noise * self.sigma

    def _stabilise(self, pixels: np.ndarray) -> np.ndarray:
        values = ((pixels - self.level) / self.sigma).clip(-RESOLUTION, RESOLUTION)
        for i, stabiliser in self.stabilisers.items():
            values[..., i] = stabiliser(values[..., i])
        return values

    def _decorrelate(self, stable: np.ndarray) -> np.ndarray:
        values = self._filter(stable.astype(np.float32, order="C"), 1)
        return values if self.mixing is None else values @ self.mixing

    def _filter(self, values: np.ndarray, power: int) -> np.ndarray:
        """Apply the whitening filter, or with a power of -1 its inverse."""
        if self.gains is None:
            return values
        gains, axes = self.gains, range(-1 - self.gains.ndim, -1)
        for axis in axes:  # Each product moves the enlarged axis to the end.
            matrix = _interpolation(values.shape[axis], len(gains))
            gains = np.tensordot(gains, matrix, (0, 1))
        spectrum = fft.dctn(values, axes=axes)
        spectrum *= gains.clip(self.gains.min())[..., None] ** power
        return fft.idctn(spectrum, axes=axes, overwrite_x=True)


def _interpolation(length: int, side: int) -> np.ndarray:
    """Return the matrix from gains at a short DCT's frequencies to a long one's.

    It fits a series of ``side`` cosines, so the filter reaches only that far.
    """
    lags = np.pi * np.arange(side)
    short, long = (np.cos(np.outer(np.arange(n) / n, lags)) for n in (side, length))
    # The highest frequency's gain is held up to the Nyquist frequency.
    short = np.vstack([short, np.cos(lags)])
    return long @ np.linalg.pinv(short) @ np.eye(side)[[*range(side), -1]]
