"""Three ways to infer weights: quasi-Newton, the evidence and hybrid Monte Carlo.

Each works on many independent models at once, along the last axis of its arrays.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from ._network import Network
from ._scanline_algebra import bfgs_update

#: A function from weights to the value that is minimised, and its gradient.
Objective: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# The share of the predicted decrease that a step must achieve (Nocedal and Wright).
_ARMIJO = 1e-4
_BACKTRACK = 0.25
_MIN_DECREASE = 1e-14
# A line that is fitted exactly, or by zero weights, would have infinite precisions.
_PRECISION_RANGE = 1e-6, 1e7


def posterior_energy(
    model: Network, alpha: float | np.ndarray, beta: float | np.ndarray
) -> Objective:
    """Return minus the log posterior, for weight and noise precisions α and β."""

    def energy(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error, gradient = model.error(weights)
        value = beta * error + alpha / 2 * _dot(weights, weights)
        return value, beta * gradient + alpha * weights

    return energy


def quasi_newton(objective: Objective, weights: np.ndarray, n_iter: int) -> np.ndarray:
    """Take up to ``n_iter`` BFGS steps with a backtracking line search.

    Each model has its own step length, so one can backtrack while the others advance.
    """
    n_weights, n_models = weights.shape
    value, gradient = objective(weights)
    inverse = np.repeat(np.eye(n_weights)[..., None], n_models, axis=2)
    direction = -gradient
    length = np.ones(n_models)
    steps_left = np.full(n_models, n_iter)
    while True:
        decrease = -length * _dot(direction, gradient)
        active = (steps_left > 0) & (decrease > _MIN_DECREASE * value + 1e-30)
        if not active.any():
            return weights
        trial_value, trial_gradient = objective(weights + length * direction)
        accepted = active & (trial_value <= value - _ARMIJO * decrease)
        step = accepted * length * direction
        change = accepted * (trial_gradient - gradient)
        weights, gradient = weights + step, gradient + change
        value = np.where(accepted, trial_value, value)
        direction = bfgs_update(inverse, step, change, gradient)
        # Without positive curvature BFGS makes no update, so the step is lengthened.
        next_length = np.where(_dot(step, change) > 0, 1.0, length / _BACKTRACK)
        length = np.where(accepted, next_length, length * _BACKTRACK)
        steps_left -= accepted


def maximize_evidence(
    model: Network,
    weights: np.ndarray,
    alpha: float | np.ndarray,
    beta: float | np.ndarray,
    n_loops: int,
    n_iter: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate training with MacKay's updates of α and β.

    Returns the weights, and the predictive variance at each sample.
    """
    for _ in range(n_loops):
        energy = posterior_energy(model, alpha / beta, 1.0)
        weights = quasi_newton(energy, weights, n_iter)
        jacobian = model.jacobian(weights)
        effective_dof = _leverage(jacobian, alpha / beta).sum(axis=0)
        residual_dof = jacobian.shape[1] - effective_dof
        alpha = _precision(effective_dof, _dot(weights, weights))
        beta = _precision(residual_dof, 2 * model.error(weights)[0])
    return weights, (1 + _leverage(jacobian, alpha / beta)) / beta


def _leverage(jacobian: np.ndarray, decay: float | np.ndarray) -> np.ndarray:
    """Return the diagonal of J (JᵀJ + decay I)⁻¹ Jᵀ, as (sample, model)."""
    n_models, n_samples, n_weights = jacobian.shape
    prior = np.sqrt(decay * np.ones(n_models))[:, None, None] * np.eye(n_weights)
    basis = np.linalg.qr(np.hstack([jacobian, prior])).Q
    return (basis[:, :n_samples] ** 2).sum(axis=2).T


def hybrid_monte_carlo(
    energy: Objective,
    weights: np.ndarray,
    step_size: float,
    n_steps: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield an endless chain of weights whose density is ``exp(-energy)``."""
    value, gradient = energy(weights)
    while True:
        momentum = rng.standard_normal(weights.shape)
        before = value + _dot(momentum, momentum) / 2
        trial = weights.copy()
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence is rejected.
            momentum -= step_size / 2 * gradient
            for remaining in reversed(range(n_steps)):
                trial += step_size * momentum
                trial_value, trial_gradient = energy(trial)
                momentum -= step_size * (1 if remaining else 0.5) * trial_gradient
            after = trial_value + _dot(momentum, momentum) / 2
            accepted = after - before < rng.standard_exponential(len(value))
        weights = np.where(accepted, trial, weights)
        value = np.where(accepted, trial_value, value)
        gradient = np.where(accepted, trial_gradient, gradient)
        yield weights


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("wm,wm->m", left, right)


def _precision(count: np.ndarray, squares: np.ndarray) -> np.ndarray:
    return np.clip(count / np.maximum(squares, 1e-30), *_PRECISION_RANGE)
