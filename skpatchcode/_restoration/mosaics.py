"""Raw sensor data, in which each pixel of a 2×2 block has its own colour filter."""

import numpy as np
from scipy import fft

from .spectra import SIDE, sample_windows

# A mosaic alternates, so its highest frequency has this many times the power of the
# next. In a picture it has less, and in white noise as much.
_PEAK = 2


def is_mosaic(image: np.ndarray) -> bool:
    """Tell whether an image of one channel alternates as a mosaic does."""
    if image.ndim != 3 or image.shape[2] > 1 or min(image.shape[:2]) < 2 * SIDE[2]:
        return False
    (windows,) = sample_windows(image)
    power = np.square(fft.dctn(windows, axes=(1, 2)))
    typical = np.median(power, axis=0) if len(power) else np.zeros(power.shape[1:])
    highest, below = (typical[[k, 0, k], [0, k, k]] for k in (-1, -2))
    down, across, both = highest > _PEAK * below
    return (down and across) or both


def plane_order(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Return the index that lays a mosaic's four planes side by side."""
    return np.ix_(*(np.r_[0:side:2, 1:side:2] for side in shape[:2]))
