"""Convolve before encoding (Marcos, section 4.2.2)."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import fft

from .._core.images import Images, StatelessTransformer, check_images, check_layout
from .._core.parameters import check_real
from .._core.threads import count_threads
from .._kernels.stencil import laplacian

# A smaller ridge would leave the image's mean below float32's rounding.
_LEAST_RIDGE = 1e-4


class LaplacianPreprocessor(StatelessTransformer):
    """Filter images with the 5-point Laplacian, so that coding favours their edges.

    The taps are ``4 + ridge`` at the centre and -1 at its four neighbours, with
    reflecting borders. The inverse is exact, by the discrete cosine transform.

    Parameters
    ----------
    ridge : float, default=0.25
        The share of the image itself to add. The inverse amplifies low-frequency
        coding error by up to ``1 / ridge``. Zero gives the paper's filter. Below 1e-4,
        the image's mean is kept as the output's mean.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((20, 30))
    >>> step = LaplacianPreprocessor()
    >>> np.allclose(step.inverse_transform(step.transform([image]))[0], image)
    True
    """

    __module__ = "skpatchcode"

    def __init__(self, ridge: float = 0.25) -> None:
        self.ridge = ridge

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameter and the images' shapes; there is nothing to learn."""
        check_real("ridge", self.ridge, "[0, inf)")
        check_layout(X)
        return self

    def transform(self, X: Any) -> Images:
        """Filter each image."""
        return self._apply(self._convolve, X)

    def inverse_transform(self, X: Any) -> Images:
        """Undo the filter."""
        return self._apply(self._deconvolve, X)

    def _apply(self, function: Callable[[np.ndarray], np.ndarray], X: Any) -> Images:
        check_real("ridge", self.ridge, "[0, inf)")
        images = check_images(X)
        if isinstance(images, list):
            return [function(image[None])[0] for image in images]
        return function(images)

    def _convolve(self, stack: np.ndarray) -> np.ndarray:
        filtered = laplacian(stack, self.ridge)
        if self.ridge < _LEAST_RIDGE:
            means = stack.mean(axis=(1, 2), keepdims=True, dtype=np.float64)
            filtered += (1 - self.ridge) * means
        return filtered

    def _deconvolve(self, stack: np.ndarray) -> np.ndarray:
        down, across = (
            (2 * np.sin(np.pi * np.arange(n) / (2 * n), dtype=stack.dtype)) ** 2
            for n in stack.shape[1:3]
        )
        response = np.add.outer(down + float(self.ridge), across)
        response[0, 0] = 1 if self.ridge < _LEAST_RIDGE else self.ridge
        with fft.set_workers(count_threads(None) if stack.size > 2**16 else 1):
            spectrum = fft.dctn(stack, axes=(1, 2))
            spectrum /= response if stack.ndim == 3 else response[..., None]
            return fft.idctn(spectrum, axes=(1, 2), overwrite_x=True)
