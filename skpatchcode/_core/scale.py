"""Refuse data on another scale than that on which ``fit`` chose a threshold."""

import numpy as np

from .extremes import MAX_SAMPLE, as_parts, pixel_rows, value_range
from .images import Images
from .patches import Patches

# Filters and picture content alone can make one set this many times another's size.
_LARGER = 8
# Dividing by 255 shrinks values more than this, and dimming to a hundredth does not.
_SMALLER = 128
# Steps under this share of the fitted ones are float32's rounding of a black picture.
_ROUNDING = 32 * float(np.finfo(np.float32).eps)
# Gaps under this share of the values may be rounding error too, and are not steps.
_LEAST_STEP = 1e-4

#: Magnitudes: the greatest, the 99th percentile, and the step between values (or 0).
Scale = tuple[float, float, float]


def measure_scale(X: Images | Patches) -> Scale:
    """Return what ``check_scale`` must know of images, patches or a matrix's rows."""
    rows = _sample_rows(X, MAX_SAMPLE)
    parts = [X.data] if isinstance(X, Patches) else as_parts(X)
    ends = [value_range(each) for each in (parts, [rows]) if each[0].size]
    return float(np.abs(ends).max(initial=0)), *_top_and_step(_ordinary(rows))


def check_scale(name: str, fitted: Scale | None, X: Images | Patches) -> None:
    """Refuse values that are far larger than the fitted ones, or were scaled down.

    Small values alone prove nothing, since a picture may be dark. But a dark picture
    keeps the steps between its values, and scaling it down makes those finer too.
    """
    if fitted is None or not fitted[2]:
        return
    peak, fitted_top, fitted_step = fitted
    most, least = max(fitted_top * _LARGER, peak), fitted_top / _SMALLER
    if least < np.abs(_sample_rows(X, 1024)).max(initial=0) < most:
        return  # This small sample is enough for most calls.
    rows = _ordinary(_sample_rows(X, MAX_SAMPLE))
    top, step = _top_and_step(rows)
    is_larger = top > most and np.ptp(rows) > most  # An offset alone does no harm.
    counts, coarse = np.diff(rows) / (step or 1), fitted_step
    if not np.allclose(counts, np.rint(counts), atol=0.1):
        if isinstance(X, np.ndarray) and X.ndim == 2:
            coarse = 0  # Without their means, faint rows would look scaled down.
    elif least > 1 and fitted_step < 2 * _LEAST_STEP * fitted_top:
        coarse = max(coarse, 1)  # Whole numbers lose their steps when they are resized.
    is_finer = _ROUNDING * fitted_step < step < coarse / _SMALLER
    if is_larger or (is_finer and top < least):
        raise ValueError(
            f"{name} was fitted on magnitudes from 0 to {peak:.6g}, and these run from "
            f"0 to {measure_scale(X)[0]:.6g}. Bring them to the same scale, or fit "
            "again."
        )


def _ordinary(rows: np.ndarray) -> np.ndarray:
    """Return the rows with a typical value in place of each missing or extreme one."""
    low, high = value_range([rows]) if rows.size else (0, 0)
    is_ordinary = (low <= rows) & (rows <= high)
    return np.where(is_ordinary, rows, _percentile(rows[is_ordinary], 50))


def _top_and_step(rows: np.ndarray) -> tuple[float, float]:
    top = _percentile(np.abs(rows[rows != 0]), 99)
    gaps = np.diff(np.sort(rows, axis=1), axis=1)
    gaps = gaps[gaps > _LEAST_STEP * top]
    # A single small patch is too little to judge by.
    return top, _percentile(gaps, 1) if rows.size >= 128 else 0.0


def _percentile(values: np.ndarray, percent: int) -> float:
    rank = (len(values) - 1) * percent // 100
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def _sample_rows(X: Images | Patches, n_values: int) -> np.ndarray:
    """Return a few rows of a matrix, lines of images, or patches with their means."""
    if isinstance(X, Patches) or (isinstance(X, np.ndarray) and X.ndim == 2):
        size = (X.data if isinstance(X, Patches) else X).size
        return pixel_rows(X, slice(None, None, size // n_values | 1))
    images = X[:: len(X) * 1024 // n_values | 1]
    lines = [image[:: image.size * len(images) // n_values | 1] for image in images]
    width = min(part.shape[1] for part in lines)
    rows = np.concatenate([part[:, :width] for part in lines], dtype=float)
    return rows.reshape(len(rows), -1)
