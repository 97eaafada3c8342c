"""The levels of a set of images: its range, its white, and whether its scale changed.

The images are a stack or a list, in any dtype. NaN and infinity are passed over, and
so are a few extreme pixels.
"""

import math

import numpy as np

from .images import Images
from .patches import Patches

# The share of values at each end that may be faulty: a poor sensor's hot pixels.
_TAIL = 0.001
# The share of a picture from 0 to 1 that may be highlights, a few times brighter.
_HIGHLIGHTS = 0.1
# Fewer values than this, a 4×4 patch, cannot show that one of them is an outlier.
_MIN_VALUES = 16
_MAX_SAMPLE = 2**13
# The scales that floats come on. Noise and resampling overshoot them, by up to half.
_FULL_SCALES, _OVERSHOOT = (1, 255, 65535), 1.5
# Filters and picture content alone can make one set this many times another's size.
_HEADROOM = 8
# Dividing by 255 gives finer steps than this; dimming to a hundredth does not.
_FINE_STEP = 1 / 120

#: Magnitudes: the greatest, the 99th percentile, and the step between values (or 0).
Scale = tuple[float, float, float]


def outlier_limits(images: Images) -> tuple[float, float]:
    """Return the values beyond which a pixel is an outlier, from a sample.

    They are as far from the bulk of the values as the bulk is wide.
    """
    low, high = _bulk(images)
    return 2 * low - high, 2 * high - low


def value_range(images: Images) -> tuple[float, float]:
    """Return the least and the greatest value, apart from outliers.

    Examples
    --------
    >>> value_range([np.r_[0:100, 1e9]])
    (0.0, 99.0)
    """
    floor, ceiling = np.array(outlier_limits(images))
    low = high = float(floor + ceiling) / 2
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
    top = level = _bulk(images)[1]
    if images[0].dtype.kind == "f":  # They may overshoot, to just short of double.
        has_fractions = (np.modf(_sample(images[0], 1))[0] > 0).any()
        is_low = top < _HEADROOM and has_fractions
        high = _bulk(images, _HIGHLIGHTS)[1] if is_low else value_range(images)[1]
        level = min(top / _OVERSHOOT, math.nextafter(high / 2, math.inf))
    full = _full_scale(level)
    if full < 65535 or level <= full <= top:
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


def measure_scale(X: Images | Patches) -> Scale:
    """Return what ``check_scale`` must know of images, patches or a matrix's rows."""
    parts = [X.data] if isinstance(X, Patches) else _parts(X)
    ends = [
        abs(float(end.reduce(part, axis=None, initial=0)))
        for part in parts
        for end in (np.fmin, np.fmax)
    ]
    top, step = _top_and_step(_sample_rows(X, _MAX_SAMPLE))
    return max(top, *ends), top, step


def check_scale(name: str, fitted: Scale | None, X: Images | Patches) -> None:
    """Refuse data that has moved between the scales 0–1, 0–255 and 0–65535.

    Small values alone prove nothing, since a picture may be dark. But a dark picture
    keeps its coarse steps between values, and a rescaled one has finer steps.
    """
    if fitted is None or not fitted[2]:
        return
    peak, fitted_top, _ = fitted
    glimpse = np.abs(_sample_rows(X, 1024)).max(initial=0)
    if fitted_top / _HEADROOM < glimpse < peak * _HEADROOM:
        return
    sample = _sample_rows(X, _MAX_SAMPLE)
    top, step = _top_and_step(sample)
    (low, low_step), (high, high_step) = sorted([fitted[1:], (top, step)])
    scale = _full_scale(low / _OVERSHOOT)
    is_fine = 0 < low_step < max(high_step, 1) * _FINE_STEP
    if top > peak * _HEADROOM:  # A fit on whole numbers up to 1 may have been dark.
        is_offset = np.ptp(sample) < peak * _HEADROOM < np.abs(sample).min()
        is_plausible = (is_fine or low > _OVERSHOOT) and not is_offset
    elif top < fitted_top / _HEADROOM:  # A matrix may lack the means, and look dark.
        is_matrix = isinstance(X, np.ndarray) and X.ndim == 2
        is_plausible = is_fine and not is_matrix and low > scale / _HEADROOM
    else:
        return
    is_exact = low_step > 0 and any(
        math.isclose(high_step, factor * low_step, rel_tol=1e-3)
        for factor in (255, 256, 257, 65535)
    )
    was, now = (_full_scale(value / _OVERSHOOT) for value in (fitted_top, top))
    if was != now and (is_exact or (is_plausible and high > scale * _HEADROOM)):
        cure = "Divide" if now > was else "Multiply"
        raise ValueError(
            f"{name} was fitted on values on a scale of 0–{was}, and these are on a "
            f"scale of 0–{now}. {cure} them by {max(was, now) // min(was, now)}, or "
            "fit again."
        )


def _full_scale(top: float) -> int:
    return next((full for full in _FULL_SCALES if top <= full), _FULL_SCALES[-1])


def _top_and_step(rows: np.ndarray) -> tuple[float, float]:
    rows = np.where(np.isfinite(rows), rows, 0)
    top = _percentile(np.abs(rows[rows != 0]), 99)
    gaps = np.diff(np.sort(rows, axis=1), axis=1)
    gaps = gaps[gaps > 1e-4 * top]  # Smaller ones may be float32's rounding error.
    # A single small patch is too little to judge by.
    return top, _percentile(gaps, 1) if rows.size >= 128 else 0.0


def _percentile(values: np.ndarray, percent: int) -> float:
    rank = (len(values) - 1) * percent // 100
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def _sample_rows(X: Images | Patches, n_values: int) -> np.ndarray:
    """Return a few rows of a matrix, lines of images, or patches with their means."""
    if isinstance(X, Patches):
        some = slice(None, None, X.data.size // n_values | 1)
        rows = X.data[some].astype(float)
        if X.means is None or rows.shape[1] != math.prod(X.patch_shape):
            return rows
        return rows + np.tile(X.means[some], rows.shape[1] // X.n_channels)
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return X[:: X.size // n_values | 1].astype(float)
    images = X[:: len(X) * 1024 // n_values | 1]
    lines = [image[:: image.size * len(images) // n_values | 1] for image in images]
    width = min(part.shape[1] for part in lines)
    rows = np.concatenate([part[:, :width] for part in lines], dtype=float)
    return rows.reshape(len(rows), -1)


def _bulk(images: Images, share: float = _TAIL) -> tuple[float, float]:
    """Return the ends of a sample of the values, less its tails."""
    parts = _parts(images)
    values = np.concatenate([_sample(part, len(parts)) for part in parts], dtype=float)
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return 0.0, 0.0
    tail = math.ceil(share * len(values)) if len(values) >= _MIN_VALUES else 0
    low, high = float(values[tail]), float(values[-1 - tail])
    if low == high:  # The picture is whatever small marks there are on this ground.
        marks = [found for part in parts if len(found := part[part != low])]
        if sum(np.isfinite(found).sum() for found in marks) > 1:
            least, most = _bulk(marks)
            return min(low, least), max(high, most)
    return low, high


def _sample(values: np.ndarray, n_parts: int) -> np.ndarray:
    step = values.size * n_parts // _MAX_SAMPLE + 1
    while math.gcd(step, values.size or 1) > 1:  # To reach every column and channel.
        step += 1
    return (values.reshape(-1) if values.flags.c_contiguous else values.flat)[::step]


def _parts(images: Images) -> list[np.ndarray]:
    return [images] if isinstance(images, np.ndarray) else images
