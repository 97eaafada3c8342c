"""One image as the float64 luminance that points are found in."""

import numpy as np
from skimage.color import rgb2gray

from .._core.extremes import value_range


def luminance(image: np.ndarray) -> np.ndarray:
    """Weigh RGB as the eye does, ignoring alpha. Other channels are averaged."""
    image = image.astype(np.float64, copy=False)
    if image.ndim == 2:
        return image
    return rgb2gray(image[..., :3]) if image.shape[2] in (3, 4) else image.mean(axis=2)


def rounding_error(grey: np.ndarray, dtype: np.dtype) -> float:
    """Bound the error from storing an image in a dtype and fitting a model to it."""
    largest = 2 * max(map(abs, value_range([grey])))  # A fit may overshoot.
    return max(4 * float(np.finfo(dtype).eps), 1e-12) * largest
