"""The background from a multilayer perceptron along the scanlines."""

import numpy as np

from .._core.parameters import check_int
from ._background import ScanlineModel, check_at_most
from ._inference import quasi_newton
from ._network import Network

_MAX_HIDDEN = 100


class NetworkModel(ScanlineModel):
    """Base of the models that train a ``Network``."""

    n_hidden: int
    n_iter: int

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_int("n_hidden", self.n_hidden)
        check_at_most("n_hidden", self.n_hidden, _MAX_HIDDEN)
        check_int("n_iter", self.n_iter)


class MLPBackground(NetworkModel):
    """Fit each scanline with tanh units and a logistic output, by quasi-Newton.

    The starting weights are fixed, so there is no seed.

    Parameters
    ----------
    n_hidden : int, default=10
        Hidden units, up to 100.
    n_iter : int, default=50
        BFGS steps. Stopping early is what keeps the fit smooth.
    resolution : int or (int, int), default=30
        Rows and columns of the shrunken image, up to 256. A shorter side is kept.

    Examples
    --------
    >>> from skimage import data
    >>> from skpatchcode.interest import MLPBackground
    >>> image = data.camera()
    >>> residual = image - MLPBackground().transform([image])[0]
    >>> print(residual.var() < 0.2 * image.var())
    True
    """

    __module__ = "skpatchcode.interest"

    def __init__(
        self,
        n_hidden: int = 10,
        *,
        n_iter: int = 50,
        resolution: int | tuple[int, int] = 30,
    ) -> None:
        self.n_hidden = n_hidden
        self.n_iter = n_iter
        self.resolution = resolution

    def _fit_lines(self, lines: np.ndarray) -> list[np.ndarray]:
        network = Network(lines, self.n_hidden)
        weights = quasi_newton(network.error, network.initial_weights(), self.n_iter)
        return [network.predict(weights).T[: len(lines)]]
