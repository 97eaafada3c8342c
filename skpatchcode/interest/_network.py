"""The network that the three MLP models share, one copy for each scanline."""

import numpy as np
from scipy.special import logit

from ._background import to_lanes
from ._scanline_network import backpropagate

# Training is chaotic: a change in the last bit of a target grows into another fit. With
# targets on a grid, an image gives the same background in any units and dtype.
_LEVELS = 1024


class Network:
    """Networks with one input, tanh hidden units and a logistic output.

    The last axis of the weights, and of every result, runs over scanlines.
    """

    def __init__(self, lines: np.ndarray, n_hidden: int) -> None:
        self.n_hidden = n_hidden
        self.inputs = np.linspace(-1, 1, lines.shape[1])
        self.targets = np.round(to_lanes(lines) * _LEVELS) / _LEVELS

    def initial_weights(self) -> np.ndarray:
        """Spread the hidden units evenly along the line, and predict its mean."""
        n = self.n_hidden
        weights = np.zeros((3 * n + 1, self.targets.shape[1]))
        weights[:n] = n / 2
        weights[n : 2 * n] = np.arange(n)[:, None] - (n - 1) / 2
        weights[-1] = logit(self.targets.mean(axis=0).clip(0.01, 0.99))
        return weights

    def predict(self, weights: np.ndarray) -> np.ndarray:
        """Return the output at each sample."""
        return backpropagate(weights, self.inputs, self.targets)[0]

    def error(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return half the sum of squared errors, and its gradient."""
        return backpropagate(weights, self.inputs, self.targets)[1:]

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        """Return the outputs' derivatives, as (scanline, sample, weight)."""
        # For one sample that misses by 1, the gradient is the output's derivative.
        samples = zip(self.inputs[:, None], self.predict(weights)[:, None], strict=True)
        rows = [backpropagate(weights, x, output - 1)[2] for x, output in samples]
        return np.moveaxis(np.array(rows), 2, 0)
