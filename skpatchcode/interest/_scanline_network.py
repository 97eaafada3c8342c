"""Many small networks at once, one scanline to a SIMD lane.

The last axis of every array runs over scanlines, and is padded to whole runs. A
network's weights are its input weights, hidden biases, output weights and output bias.
"""

from typing import Any

import numpy as np

from .._kernels.jit import inline, kernel
from .._kernels.lanes import fill, load, store, where, width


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
def backpropagate(
    weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the outputs, half their squared error and its gradient."""
    n = len(weights) // 3
    outputs = np.empty_like(targets)
    errors = np.empty(targets.shape[1])
    gradient = np.zeros_like(weights)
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
            miss = output - load(targets, (sample, line))
            error += miss * miss
            delta = miss * output * (1.0 - output)
            _add(gradient, (3 * n, line), delta)
            for unit in range(n):
                value = load(hidden, (unit, 0))
                back = delta * load(weights, (2 * n + unit, line))
                back *= 1.0 - value * value
                _add(gradient, (unit, line), back * x)
                _add(gradient, (n + unit, line), back)
                _add(gradient, (2 * n + unit, line), delta * value)
        store(errors, line, 0.5 * error)
    return outputs, errors, gradient


@inline
def _add(array: np.ndarray, index: tuple[int, int], run: Any) -> None:
    store(array, index, load(array, index) + run)
