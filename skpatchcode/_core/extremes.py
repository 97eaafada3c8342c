"""Extreme pixels: hot ones, and fill values such as −9999 that no file declares.

Every step that takes a level from the data finds them through :func:`value_range`. The
images are a stack or a list, in any dtype. NaN and infinity are passed over.
"""

import math

import numpy as np

from .._kernels.energy import known_energies
from .images import Images
from .patches import Patches

# The share of the values at each end that may be faulty: a poor sensor's hot pixels.
_TAIL = 0.001
# A fill value lies this many times farther from the picture than the picture reaches
# from zero. So black never is one, and 65535 is one beside 12 bits.
_GAP = 8
# Fewer values than this, a 4×4 patch, cannot show that one of them is extreme.
_MIN_VALUES = 16
MAX_SAMPLE = 2**13


def value_range(images: Images) -> tuple[float, float]:
    """Return the least and the greatest value that are not extreme.

    A value is extreme if it is farther from the :func:`bulk` than that is wide.

    Examples
    --------
    >>> value_range([np.r_[0:100, 1e9, [-9999] * 500]])
    (0.0, 99.0)
    """
    low, high = bulk(images)
    floor, ceiling = np.array([2 * low - high, 2 * high - low])
    for part in as_parts(images):
        least, most = part.min(), part.max()
        if not floor <= least <= most <= ceiling:
            ordinary = part[(floor <= part) & (part <= ceiling)]
            if not ordinary.size:
                continue
            least, most = ordinary.min(), ordinary.max()
        low, high = min(low, float(least)), max(high, float(most))
    return low, high


def bulk(images: Images, tail: float = _TAIL) -> tuple[float, float]:
    """Return the ends of a sample of the values, less its tails and any fill value."""
    parts = as_parts(images)
    values = np.concatenate([sample(part, len(parts)) for part in parts], dtype=float)
    values = np.sort(values[np.isfinite(values)])
    count = math.ceil(tail * len(values)) if len(values) >= _MIN_VALUES else 0
    values = values[count : len(values) - count]
    if not len(values):
        return 0.0, 0.0
    low, high = float(values[0]), float(values[-1])
    if low == high:  # The background is flat, so measure the pixels that differ.
        others = [found for part in parts if len(found := part[part != low])]
        if sum(np.isfinite(found).sum() for found in others) > 1:
            least, most = bulk(others)
            return min(low, least), max(high, most)
    # A fill value may cover any share of a picture, so each value counts once here. Few
    # digits are compared, since a patch's mean may have been taken off and put back.
    digits, powers = np.frexp(values)
    distinct = np.unique(np.ldexp(np.round(digits * 4096), powers - 12))
    if len(distinct) < 8:  # A drawing or a map of labels has no range to compare with.
        return low, high
    least, most = distinct[2], distinct[-3]  # There may be two at either end.
    gap = _GAP * (max(most, 0) - min(least, 0))
    kept = values[(least - gap <= values) & (values <= most + gap)]
    return float(kept[0]), float(kept[-1])


def replace_extremes(plane: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return one channel with each value out of range replaced by its local median.

    That removes a hot pixel, and leaves a small object or an area of fill as it is.
    """
    places = np.nonzero((plane < low) | (plane > high))
    if not len(places[0]):
        return plane
    plane, padded = plane.copy(), np.pad(plane, 1, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3,) * plane.ndim)
    plane[places] = np.nanmedian(windows[places].reshape(len(places[0]), -1), axis=1)
    return plane


def ordinary_norm(X: np.ndarray | Patches) -> float:
    """Return the largest norm in a sample of the rows that have no extreme value."""
    rows = X.data if isinstance(X, Patches) else X
    some = np.flatnonzero(rows.any(axis=1))
    some = some[:: len(some) // 2048 + 1]
    if not len(some):
        return 0.0
    pixels = pixel_rows(X, some)
    low, high = value_range([pixels])
    is_extreme = ((pixels < low) | (pixels > high)).any(axis=1)
    some = some if is_extreme.all() else some[~is_extreme]
    return math.sqrt(np.nansum(np.square(rows[some], dtype=float), axis=1).max())


def ordinary_rows(X: np.ndarray | Patches) -> tuple[np.ndarray, float]:
    """Return the rows of ordinary length, and how many values they stand for."""
    rows = X.data if isinstance(X, Patches) else X
    n_values = X.image_sizes.sum() if isinstance(X, Patches) else rows.size
    is_long = known_energies(rows) > (2 * ordinary_norm(X)) ** 2
    if not is_long.any():
        return rows, n_values
    return rows[~is_long], n_values * (1 - is_long.mean())


def pixel_rows(X: np.ndarray | Patches, chosen: slice | np.ndarray) -> np.ndarray:
    """Return some rows of a matrix, or some patches with their means put back."""
    if not isinstance(X, Patches):
        return X[chosen].astype(float)
    rows = X.data[chosen].astype(float)
    if X.means is None or rows.shape[1] != math.prod(X.patch_shape):
        return rows
    return rows + np.tile(X.means[chosen], rows.shape[1] // X.n_channels)


def sample(values: np.ndarray, n_parts: int) -> np.ndarray:
    """Return evenly spaced values of one among so many arrays."""
    step = values.size * n_parts // MAX_SAMPLE + 1
    while math.gcd(step, values.size or 1) > 1:  # To reach every column and channel.
        step += 1
    return (values.reshape(-1) if values.flags.c_contiguous else values.flat)[::step]


def as_parts(images: Images) -> list[np.ndarray]:
    """Return the arrays that hold a set's values."""
    return [images] if isinstance(images, np.ndarray) else images
