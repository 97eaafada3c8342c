"""The network that the three MLP models share, one copy for each scanline."""

from typing import Any

import numpy as np
from scipy.special import logit

from .._kernels.jit import inline, kernel
from .._kernels.lanes import fill, load, store, where, width
from ._background import to_lanes

_Pass = tuple[np.ndarray, np.ndarray, np.ndarray]

# Training is chaotic: a change in the last bit of a target grows into another fit. So
# targets are rounded, and an image gives the same background in any units and dtype.
_LEVELS = 1024


class Network:
    """Networks with one input, tanh hidden units and a logistic output.

    The last axis of the weights, and of every result, runs over scanlines, one to a
    SIMD lane. The weights are input weights, hidden biases, output weights and a bias.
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
        return _evaluate(weights, self.inputs, self.targets)[0]

    def error(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return half the sum of squared errors, and its gradient."""
        return _evaluate(weights, self.inputs, self.targets)[1:]

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        """Return the outputs' derivatives, as (scanline, sample, weight)."""
        # For one sample whose residual is 1, the gradient is the output's derivative.
        samples = zip(self.inputs[:, None], self.predict(weights)[:, None], strict=True)
        rows = [_evaluate(weights, x, output - 1)[2] for x, output in samples]
        return np.moveaxis(np.array(rows), 2, 0)


def _evaluate(weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray) -> _Pass:
    """Return the outputs, half their squared error and its gradient."""
    # If the kernel returned a tuple of arrays, Ctrl-C could become a SystemError.
    out = np.empty_like(targets), np.empty(len(targets.T)), np.zeros(weights.shape)
    _backpropagate(weights, inputs, targets, out)
    return out


@inline
def _tanh(x: Any) -> Any:
    """Return tanh to 1e-14, with exp(2x) as the 64th power of a Padé approximant."""
    t = where(x > 20.0, 20.0, where(x < -20.0, -20.0, x)) * (1 / 32)
    square = t * t
    even = 1.0 + square * (1 / 9 + square * (1 / 1008))
    odd = t * (1 / 2 + square * (1 / 72 + square * (1 / 30240)))
    up, down = even + odd, even - odd
    for _ in range(6):
        up, down = up * up, down * down
    return (up - down) / (up + down)


@kernel
def _backpropagate(
    weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, out: _Pass
) -> None:
    n = len(weights) // 3
    outputs, errors, gradient = out
    hidden = np.empty((n, width(weights)))
    for line in range(0, targets.shape[1], width(weights)):
        error = fill(weights, 0.0)
        for sample, x in enumerate(inputs):
            activation = load(weights, (3 * n, line))
            for unit in range(n):
                slope = load(weights, (unit, line))
                value = _tanh(slope * x + load(weights, (n + unit, line)))
                store(hidden, (unit, 0), value)
                activation += value * load(weights, (2 * n + unit, line))
            output = 0.5 + 0.5 * _tanh(0.5 * activation)  # The logistic function.
            store(outputs, (sample, line), output)
            residual = output - load(targets, (sample, line))
            error += residual * residual
            delta = residual * output * (1.0 - output)
            _add(gradient, (3 * n, line), delta)
            for unit in range(n):
                value = load(hidden, (unit, 0))
                hidden_delta = delta * load(weights, (2 * n + unit, line))
                hidden_delta *= 1.0 - value * value
                _add(gradient, (unit, line), hidden_delta * x)
                _add(gradient, (n + unit, line), hidden_delta)
                _add(gradient, (2 * n + unit, line), delta * value)
        store(errors, line, 0.5 * error)


@inline
def _add(array: np.ndarray, index: tuple[int, int], values: Any) -> None:
    store(array, index, load(array, index) + values)
