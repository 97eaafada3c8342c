"""Extreme pixels: hot ones, and fill values such as −9999 that no file declares.

Every step that takes a level from the data finds them through :func:`value_range`. The
images are a stack or a list, in any dtype. NaN and infinity are passed over.
"""

import math

import numpy as np

from .images import Images
from .patches import Patches

# The share of the values at each end that may be faulty whatever they are, and the
# share that may be if a gap sets them apart: the hot pixels of a poor sensor, and of a
# long exposure.
_TAIL, _DETACHED_TAIL = 0.001, 0.01
# That gap is this many times as wide as the picture's range. Heights of up to 2,500 m
# are that far from −9999, and 12 bits are farther from 65535.
_GAP = 4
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
    values = _trim(np.sort(values[np.isfinite(values)]), tail)
    if not len(values):
        return 0.0, 0.0
    low, high = float(values[0]), float(values[-1])
    if low == high:  # The background is flat, so measure the pixels that differ.
        others = [found for part in parts if len(found := part[part != low])]
        if sum(np.isfinite(found).sum() for found in others) > 1:
            least, most = bulk(others)
            return min(low, least), max(high, most)
    # A fill value may cover any share of a picture, so the two ends are set aside. They
    # are compared loosely, since a patch's mean may have been taken off and put back.
    is_end = np.isclose(values[:, None], [low, high], atol=0).any(axis=1)
    core = _trim(values[~is_end], _DETACHED_TAIL)
    if len(core) < _MIN_VALUES or len(np.unique(core)) < 3:  # As in line art.
        return low, high
    gaps = np.flatnonzero(np.diff(values) > _GAP * np.ptp(core))
    runs = np.split(values, gaps + 1)
    return next((float(run[0]), float(run[-1])) for run in runs if run[-1] >= core[0])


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


def _trim(ordered: np.ndarray, share: float) -> np.ndarray:
    count = math.ceil(share * len(ordered)) if len(ordered) >= _MIN_VALUES else 0
    return ordered[count : len(ordered) - count]
