"""The levels of a set of images: its white, and its range from black to white."""

import math

import numpy as np

from .extremes import as_parts, bulk, sample, value_range
from .images import Images

# The scales that floats come on. Noise and resampling overshoot them, by up to half.
_FULL_SCALES, _OVERSHOOT = (1, 255, 65535), 1.5
# This share of a picture from 0 to 1 may be highlights, which stay under this value.
_HIGHLIGHTS, _MAX_HIGHLIGHT = 0.1, 8


def white_level(images: Images) -> float:
    """Return the value that stands for white, where zero is black.

    It is 255 for 8 bits. Otherwise it is the least of 1, 255, 511, 1023 and so on that
    holds the bulk of the values, so a dark picture stays dark.

    Examples
    --------
    >>> [white_level([np.linspace(0, top, 99)]) for top in (0.2, 1.1, 40, 4000)]
    [1.0, 1.0, 255.0, 4095.0]
    """
    if all(part.dtype == np.uint8 for part in as_parts(images)):
        return 255.0
    top = level = bulk(images)[1]
    if images[0].dtype.kind == "f":  # Floats may overshoot white by under 100%.
        has_fractions = (np.modf(sample(images[0], 1))[0] > 0).any()
        is_low = top < _MAX_HIGHLIGHT and has_fractions
        high = bulk(images, _HIGHLIGHTS)[1] if is_low else value_range(images)[1]
        level = min(top / _OVERSHOOT, math.nextafter(high / 2, math.inf))
    full = next((full for full in _FULL_SCALES if level <= full), 65535)
    if full < 65535 or level <= full <= top:
        return float(full)
    return 2.0 ** math.ceil(math.log2(top + 1)) - 1


def data_range(images: Images) -> float:
    """Return the distance from black to white, which is the peak of a PSNR.

    It is 255 for 8 bits, and otherwise the width of the values, extreme ones apart.
    Flat images have no width, so their distance from zero serves, or else 1.

    Parameters
    ----------
    images : array or list of arrays
        A set of images, which share one range.

    Returns
    -------
    float

    Examples
    --------
    >>> data_range([np.linspace(5, 250, 99)]), data_range([np.uint8([5, 250])])
    (245.0, 255.0)
    """
    parts = [np.asarray(part) for part in as_parts(images)]
    if all(part.dtype == np.uint8 for part in parts):
        return 255.0
    low, high = value_range(parts)
    return high - low or abs(high) or 1.0
