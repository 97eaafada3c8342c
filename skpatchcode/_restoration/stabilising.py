"""The variance-stabilising transform, for any curve of variance over brightness.

It is the integral of one over the standard deviation: Anscombe's transform for photons,
and a logarithm for speckle. Values are in standard deviations from the model's level.
"""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from .noise import RESOLUTION, NoiseModel

# The values at which the integral is tabulated: closely near the level, and widely far.
_KNOTS = np.sinh(np.linspace(-1, 1, 2**14 + 1) * np.arcsinh(RESOLUTION))
# Sparse counts lose up to this many times what the curve predicts.
_MAX_BIAS = 8


class Stabiliser:
    """Evens out one channel's noise over brightness."""

    def __init__(self, model: NoiseModel, channel: int) -> None:
        variances = model.variance(model.level + _KNOTS[:, None] * model.sigma)
        variance = variances[:, channel] / model.sigma[channel] ** 2
        slope = np.gradient(variance, _KNOTS)
        # Anscombe adds 3/8 of a count to the variance. The first slope is a count.
        count = slope[(variance > variance[0]).argmax() + 1]
        variance += 3 / 8 * count**2
        self.table = cumulative_trapezoid(variance**-0.5, _KNOTS, initial=0)
        self.table -= self.table[len(_KNOTS) // 2]
        # Averaging on a concave scale lowers a mean by a quarter of the slope, or by
        # less at the foot of the curve.
        self.bias = slope / 4 * (1 - variance[0] / variance)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Transform values, so that their noise has a variance of 1."""
        return np.interp(values, _KNOTS, self.table)

    def removed(self, stable: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return what taking noise off stable values takes off the values themselves.

        The bias is put back in the amount that leaves their total as it was.
        """
        before, after = np.interp([stable, stable - noise], self.table, _KNOTS)
        bias = np.interp(stable - noise, self.table, self.bias)
        amount = np.sum(before - after) / (bias.sum() or 1)
        return before - after - bias * np.clip(amount, 0, _MAX_BIAS)
