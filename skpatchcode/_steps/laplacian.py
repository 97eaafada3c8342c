"""Convolve before encoding (Marcos, section 4.2.2)."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import fft

from .._core.images import (
    Images,
    StatelessTransformer,
    check_images,
    check_layout,
    count_axes,
)
from .._core.parameters import check_n_axes, check_real
from .._core.threads import count_threads
from .._kernels.stencil import laplacian

# A smaller ridge would leave the image's mean below float32's rounding.
_LEAST_RIDGE = 1e-4


class LaplacianPreprocessor(StatelessTransformer):
    """Filter images with the 5-point Laplacian, so that coding favours their edges.

    The taps are ``4 + ridge`` at the centre and -1 at its four neighbours, with
    reflecting borders; in signals and volumes, ``2 + ridge`` and ``6 + ridge``. The
    inverse is exact, by the discrete cosine transform.

    Parameters
    ----------
    ridge : float, default=0.25
        The share of the image itself to add. The inverse amplifies low-frequency
        coding error by up to ``1 / ridge``. Zero gives the paper's filter. Below 1e-4,
        the image's mean is kept as the output's mean.
    n_axes : {1, 2, 3}, default=None
        The axes to filter along, as many as the chopper's ``patch_size`` has. None
        means 2, unless the input can only be signals or volumes.

    Attributes
    ----------
    n_axes_ : int
        The number of axes that ``fit`` took the input to have.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((20, 30))
    >>> step = LaplacianPreprocessor()
    >>> np.allclose(step.inverse_transform(step.transform([image]))[0], image)
    True
    """

    __module__ = "skpatchcode"

    def __init__(self, ridge: float = 0.25, *, n_axes: int | None = None) -> None:
        self.ridge = ridge
        self.n_axes = n_axes

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and the images' shapes, and record their axes."""
        self._check_parameters()
        n_axes = self.n_axes or count_axes(X)
        check_layout(X, n_axes)
        self.n_axes_ = n_axes
        return self

    def transform(self, X: Any) -> Images:
        """Filter each image."""
        return self._apply(self._convolve, X)

    def inverse_transform(self, X: Any) -> Images:
        """Undo the filter."""
        return self._apply(self._deconvolve, X)

    def _apply(
        self, function: Callable[[np.ndarray, int], np.ndarray], X: Any
    ) -> Images:
        self._check_parameters()
        n_axes = self.n_axes or getattr(self, "n_axes_", None)
        if n_axes is None:  # One image's result must not depend on the others' shapes.
            n_axes = count_axes(X[:1] if isinstance(X, list | tuple) else X)
        images = check_images(X, n_axes)
        if isinstance(images, list):
            return [function(image[None], n_axes)[0] for image in images]
        return function(images, n_axes)

    def _convolve(self, stack: np.ndarray, n_axes: int) -> np.ndarray:
        filtered = laplacian(stack, self.ridge, n_axes)
        if self.ridge < _LEAST_RIDGE:
            means = stack.mean(tuple(range(1, n_axes + 1)), np.float64, keepdims=True)
            filtered += (1 - self.ridge) * means
        return filtered

    def _deconvolve(self, stack: np.ndarray, n_axes: int) -> np.ndarray:
        axes = tuple(range(1, n_axes + 1))
        gains = (
            (2 * np.sin(np.pi * np.arange(n) / (2 * n), dtype=stack.dtype)) ** 2
            for n in stack.shape[1 : n_axes + 1]
        )
        response = reduce(np.add.outer, gains, np.array(self.ridge, stack.dtype))
        response.flat[0] = 1 if self.ridge < _LEAST_RIDGE else self.ridge
        with fft.set_workers(count_threads(None) if stack.size > 2**16 else 1):
            spectrum = fft.dctn(stack, axes=axes)
            spectrum /= response if stack.ndim == n_axes + 1 else response[..., None]
            return fft.idctn(spectrum, axes=axes, overwrite_x=True)

    def _check_parameters(self) -> None:
        check_real("ridge", self.ridge, "[0, inf)")
        check_n_axes(self.n_axes)
