"""How the variance of noise grows with brightness: as a line, or a parabola."""

import math

import numpy as np

from .spectra import MIN_WINDOWS, Spectra

# A term of the curve must be this many standard errors above zero.
_SIGNIFICANT = 4
# A bin's variance errs by chance, by this share of itself because the model is not
# exact, and by this share of its texture. Both were set on scikit-image's photographs.
_MODEL_ERROR, _TEXTURE_ERROR = 0.03, 0.3
# Single values fall below the darkest bin, so the curve goes on to this share of it.
_LEAST = 1 / 4


def fit_curve(spectra: Spectra, level: float) -> tuple[float, float, float]:
    """Return the slope, curvature and minimum of a variance that is 1 at a level."""
    x, y, errors = _variance_in_bins(spectra)
    if len(x) < 4:
        return 0.0, 0.0, 1.0
    unit = np.ptp(x)
    x = (x - level) / unit
    for degree in (2, 1):  # Least squares, on the errors relative to each variance.
        design = np.vander(x, degree + 1) * (y.min() / y / errors)[:, None]
        solver = np.linalg.pinv(design)
        terms = solver @ (1 / errors)
        misfit = np.sum(np.square(design @ terms - 1 / errors)) / (len(x) - degree - 1)
        standard_error = np.linalg.norm(solver[0]) * math.sqrt(max(1, misfit))
        curvature, slope, middle = np.r_[0, terms][-3:]
        is_rising = slope + 2 * curvature * np.quantile([x[0], x[-1]], 0.1) > 0
        if is_rising and middle > 0 and terms[0] > _SIGNIFICANT * standard_error:
            return slope / middle / unit, curvature / middle / unit**2, _LEAST / middle
    return 0.0, 0.0, 1.0


def _variance_in_bins(spectra: Spectra) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return brightness, variance and its relative error, from each plainest fifth."""
    means = spectra.means
    fine = spectra.power[:, spectra.fine].mean(axis=1)
    coarse = spectra.power[:, spectra.coarse].mean(axis=1)
    # Six bins of equal counts, cut again so that rare brightnesses get their own.
    by_count = np.quantile(means, np.linspace(0, 1, 7)[1:-1])
    by_value = np.linspace(means.min(), means.max(), 9)[1:-1]
    bins, points = np.digitize(means, np.sort(np.r_[by_count, by_value])), []
    for own in (np.flatnonzero(bins == k) for k in np.unique(bins)):
        plain = own[np.argsort(coarse[own])[: max(MIN_WINDOWS, len(own) // 5)]]
        if len(own) >= MIN_WINDOWS and coarse[plain].any():
            points.append(
                [*(x[plain].mean() for x in (means, fine, coarse)), len(plain)]
            )
    brightness, variance, detail, counts = np.reshape(points, (-1, 4)).T
    texture = detail / variance / np.min(detail / variance, initial=np.inf) - 1
    squares = 1 / (4 * counts) + _MODEL_ERROR**2 + (_TEXTURE_ERROR * texture) ** 2
    return brightness, variance, np.sqrt(squares)
