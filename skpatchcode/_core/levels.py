"""The levels of a set of images: the range of its values, and the value of white.

Each function takes a stack or a list of images, in any dtype. NaN and infinity are
passed over, and so are a few extreme pixels.
"""

import math

import numpy as np

from .images import Images

# The share of values at each end that may be faulty: a poor sensor's hot pixels.
_TAIL = 0.001
# Fewer values than this, a 4×4 patch, cannot show that one of them is an outlier.
_MIN_VALUES = 16
_MAX_SAMPLE = 2**16
# The scales that floats come on. Noise and resampling overshoot them, by up to half.
_FULL_SCALES, _OVERSHOOT = (1, 255, 65535), 1.5


def value_range(images: Images) -> tuple[float, float]:
    """Return the least and the greatest value, apart from outliers.

    An outlier is further from the bulk of the values than the bulk is wide.

    Examples
    --------
    >>> value_range([np.r_[0:100, 1e9]])
    (0.0, 99.0)
    """
    low, high = _bulk(images)
    floor, ceiling = np.float64(2 * low - high), np.float64(2 * high - low)
    for part in _parts(images):
        least, most = part.min(), part.max()
        if not floor <= least <= most <= ceiling:
            inliers = part[(floor <= part) & (part <= ceiling)]
            if not inliers.size:
                continue
            least, most = inliers.min(), inliers.max()
        low, high = min(low, float(least)), max(high, float(most))
    return low, high


def white_level(images: Images) -> float:
    """Return the value that stands for white, where zero is black.

    It is 255 for 8 bits. Otherwise it is the least of 1, 255, 511, 1023 and so on that
    holds the bulk of the values, so a dark picture stays dark.

    Examples
    --------
    >>> [white_level([np.linspace(0, top, 99)]) for top in (0.2, 1.1, 40, 4000)]
    [1.0, 1.0, 255.0, 4095.0]
    """
    if all(part.dtype == np.uint8 for part in _parts(images)):
        return 255.0
    top = _bulk(images)[1]
    slack = _OVERSHOOT if images[0].dtype.kind == "f" else 1
    full = next((full for full in _FULL_SCALES if top <= slack * full), math.inf)
    if full < 65535 or full <= top:
        return float(full)
    return 2.0 ** math.ceil(math.log2(top + 1)) - 1


def data_range(images: Images) -> float:
    """Return the distance from black to white, which is the peak of a PSNR.

    It is the width of :func:`value_range`, or else :func:`white_level` for 8 bits, for
    flat images, and for those that span most of 0–1, 0–255 or 0–65535.

    Examples
    --------
    >>> [data_range([np.linspace(*ends, 99)]) for ends in [(5, 250), (-300, 700)]]
    [255.0, 1000.0]
    """
    low, high = value_range(images)
    white, width = white_level(images), high - low
    spans_it = white in _FULL_SCALES and white / _OVERSHOOT < width < white * _OVERSHOOT
    return white if spans_it or images[0].dtype == np.uint8 or not width else width


def _bulk(images: Images) -> tuple[float, float]:
    """Return the ends of a sample of the values, less its tails."""
    parts = _parts(images)
    values = np.concatenate([_sample(part, len(parts)) for part in parts], dtype=float)
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return 0.0, 0.0
    tail = math.ceil(_TAIL * len(values)) if len(values) >= _MIN_VALUES else 0
    low, high = float(values[tail]), float(values[-1 - tail])
    if low == high:  # The picture is whatever small marks there are on this ground.
        marks = [found for part in parts if len(found := part[part != low])]
        if sum(np.isfinite(found).sum() for found in marks) > 1:
            least, most = _bulk(marks)
            return min(low, least), max(high, most)
    return low, high


def _sample(values: np.ndarray, n_parts: int) -> np.ndarray:
    size = _MAX_SAMPLE // n_parts + 1
    if values.size <= size:
        return values.ravel()
    # Multiples of the golden ratio spread evenly, and fall in step with no pattern.
    places = np.arange(size) * (math.sqrt(5) - 1) / 2 % 1 * values.size
    return values.flat[places.astype(np.intp)]


def _parts(images: Images) -> list[np.ndarray]:
    return [images] if isinstance(images, np.ndarray) else images
