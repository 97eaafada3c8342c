"""Raw sensor data, in which each pixel of a 2×2 block has its own colour filter."""

import numpy as np

from .spectra import SIDE, sample_windows

# In a mosaic, a pixel differs from its neighbours by more than from the pixels beyond
# them. In a picture it differs less, and in white noise as much, to a few percent.
_ALTERNATION = 1.2


def is_mosaic(image: np.ndarray) -> bool:
    """Tell whether an image of one channel alternates along both its axes."""
    if image.ndim != 3 or image.shape[2] > 1 or min(image.shape[:2]) < 2 * SIDE[2]:
        return False
    (windows,) = sample_windows(image)
    for lines in (windows, windows.mT):
        near, far = (np.square(lines[..., k : k + 6] - lines[..., :6]) for k in (1, 2))
        if near.sum() <= _ALTERNATION * far.sum():
            return False
    return True


def plane_order(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Return the index that lays a mosaic's four planes side by side."""
    return np.ix_(*(np.r_[0:side:2, 1:side:2] for side in shape[:2]))
