"""Backgrounds with error bars, from Bayesian treatments of the scanline network."""

from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from .._core.images import Images, like
from .._core.parameters import check_flag, check_int, check_real
from ._background import per_channel
from ._inference import (
    hybrid_monte_carlo,
    maximize_evidence,
    posterior_energy,
    quasi_newton,
)
from ._mlp import NetworkModel
from ._network import Network


class BayesianModel(NetworkModel):
    """Base of the networks with a Gaussian prior on the weights and Gaussian noise."""

    alpha: float
    beta: float

    def predict(
        self, X: ArrayLike, *, return_std: bool = False
    ) -> Images | tuple[Images, Images]:
        """Return the backgrounds, and optionally their predictive standard deviation.

        Parameters
        ----------
        X : array or list of arrays
            Images.
        return_std : bool, default=False
            Whether to return the standard deviations too.

        Returns
        -------
        backgrounds : array or list of arrays
            The same as ``transform(X)``.
        deviations : array or list of arrays
            Only with ``return_std``. The root of the mean of the row's and the column's
            predictive variance, noise included, in the image's shape and units. It
            describes the shrunken image, not the detail that shrinking removed.
        """
        check_flag("return_std", return_std)
        images = self._check(X)
        fits = zip(*(per_channel(self._learn, image) for image in images), strict=True)
        means, deviations = (like(images, list(part)) for part in fits)
        return (means, deviations) if return_std else means

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("alpha", self.alpha, "(0, inf)")
        check_real("beta", self.beta, "(0, inf)")


class EvidenceBackground(BayesianModel):
    """Fit each scanline's network under the evidence framework.

    The posterior is taken as Gaussian around the best weights, and each scanline's
    precisions are re-estimated from it.

    Parameters
    ----------
    alpha : float, default=0.01
        Initial precision of the weights.
    beta : float, default=50.0
        Initial precision of the noise, for an image scaled to [0, 1].
    n_loops : int, default=3
        Rounds of training and re-estimation.
    n_iter : int, default=250
        BFGS steps in a round, at most.
    n_hidden, resolution
        As in :class:`MLPBackground`.

    Examples
    --------
    >>> from skimage import data
    >>> from skpatchcode.interest import EvidenceBackground
    >>> _, (std,) = EvidenceBackground().predict([data.camera()], return_std=True)
    >>> print(std[:30].mean() < std[-200:].mean())  # The sky is more certain.
    True
    """

    __module__ = "skpatchcode.interest"

    def __init__(
        self,
        n_hidden: int = 10,
        *,
        alpha: float = 0.01,
        beta: float = 50.0,
        n_loops: int = 3,
        n_iter: int = 250,
        resolution: int | tuple[int, int] = 30,
    ) -> None:
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.beta = beta
        self.n_loops = n_loops
        self.n_iter = n_iter
        self.resolution = resolution

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_int("n_loops", self.n_loops)

    def _fit_lines(self, lines: np.ndarray) -> list[np.ndarray]:
        network = Network(lines, self.n_hidden)
        start = network.initial_weights()
        weights, variance = maximize_evidence(
            network, start, self.alpha, self.beta, self.n_loops, self.n_iter
        )
        return [part.T[: len(lines)] for part in (network.predict(weights), variance)]


class HMCBackground(BayesianModel):
    """Average each scanline's network over weights drawn by hybrid Monte Carlo.

    Parameters
    ----------
    alpha : float, default=0.001
        Precision of the weights.
    beta : float, default=100.0
        Precision of the noise, for an image scaled to [0, 1].
    n_samples : int, default=100
        Samples kept for each scanline.
    n_burn_in : int, default=10
        Samples dropped before those.
    n_steps : int, default=50
        Leapfrog steps in a trajectory.
    step_size : float, default=0.002
        Length of a leapfrog step.
    n_iter : int, default=50
        BFGS steps that find where the chain starts.
    n_hidden, resolution
        As in :class:`MLPBackground`.
    random_state : int or None, default=0
        Seed, used afresh for each image. With None, every call differs.

    Examples
    --------
    >>> from skimage import data
    >>> from skpatchcode.interest import HMCBackground
    >>> model = HMCBackground(n_samples=20)
    >>> (mean,), (std,) = model.predict([data.coins()], return_std=True)
    >>> mean.shape, std.shape
    ((303, 384), (303, 384))
    """

    __module__ = "skpatchcode.interest"

    def __init__(
        self,
        n_hidden: int = 10,
        *,
        alpha: float = 0.001,
        beta: float = 100.0,
        n_samples: int = 100,
        n_burn_in: int = 10,
        n_steps: int = 50,
        step_size: float = 0.002,
        n_iter: int = 50,
        resolution: int | tuple[int, int] = 30,
        random_state: int | None = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.beta = beta
        self.n_samples = n_samples
        self.n_burn_in = n_burn_in
        self.n_steps = n_steps
        self.step_size = step_size
        self.n_iter = n_iter
        self.resolution = resolution
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_int("n_samples", self.n_samples)
        check_int("n_burn_in", self.n_burn_in, 0)
        check_int("n_steps", self.n_steps)
        check_real("step_size", self.step_size, "(0, inf)")
        check_int("random_state", self.random_state, 0, optional=True)

    def _fit_lines(self, lines: np.ndarray) -> list[np.ndarray]:
        network = Network(lines, self.n_hidden)
        regularised = posterior_energy(network, self.alpha / self.beta, 1.0)
        chain = hybrid_monte_carlo(
            posterior_energy(network, self.alpha, self.beta),
            quasi_newton(regularised, network.initial_weights(), self.n_iter),
            self.step_size,
            self.n_steps,
            np.random.default_rng(self.random_state),
        )
        moments = np.zeros((2, *lines.shape))
        for weights in islice(chain, self.n_burn_in, self.n_burn_in + self.n_samples):
            outputs = network.predict(weights).T[: len(lines)]
            moments += [outputs, outputs**2]
        mean, square = moments / self.n_samples
        return [mean, 1 / self.beta + (square - mean**2).clip(0)]
