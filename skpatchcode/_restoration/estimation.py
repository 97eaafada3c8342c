"""Estimate an image's noise from a bounded sample of its windows.

As in Ponomarenko et al., *An Automatic Approach to Lossy Compression of AVIRIS Images*,
the windows with least energy at low DCT frequencies are taken to be plain, and their
high frequencies to be noise. The thresholds were set on scikit-image's photographs.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from .._core.extremes import value_range
from .._tiling.grid import Size
from .._tiling.windows import view
from .noise import MIN_VARIANCE, RESOLUTION, NoiseModel

_SIDE = {1: 64, 2: 8, 3: 4}
_MAX_WINDOWS, _MIN_WINDOWS = 2**13, 16
# The share of the windows that is taken to be plain, and the fewest that will do.
_PLAIN_SHARE, _MIN_PLAIN = 0.1, 200
# Correlated noise is measured on plain windows that cover this many pixels in all.
_MIN_PLAIN_PIXELS = 2**11
# Noise is equally strong in all plain windows, and texture is not: see `_dispersion`.
_MAX_DISPERSION = 1.5
# The fourth moment over the squared second, which is 3 for Gaussian noise.
_BURSTS = 4.6
# Rounding and dithering leave at most this standard deviation, in steps between levels.
_ROUNDING = 0.7
# The variance is constant unless its slope is this many standard errors from zero.
_SIGNIFICANT = 4
# Texture alone gives plain windows a correlation between channels of up to this.
_MIN_CORRELATION = 0.5
# Channels whose white noise differs by less than this share get their surer mean.
_SAME_SIGMA = 0.1


class _Bands(NamedTuple):
    """The numbers of a window's frequencies, from low to high, without the mean."""

    lowest: np.ndarray
    low: np.ndarray
    middle: np.ndarray
    high: np.ndarray


class _Channel(NamedTuple):
    """One channel's noise, and what the correlation between channels is found from."""

    sigma: float
    level: float
    gain: float
    spectrum: np.ndarray
    #: The windows' spectra, as they would be if the variance were the same everywhere.
    coefficients: np.ndarray
    #: How much picture each window seems to hold.
    activity: np.ndarray


def estimate_noise(image: np.ndarray) -> NoiseModel:
    """Return the model of the noise in an image, whose last axis is channels."""
    shape, n_channels = image.shape[:-1], image.shape[-1]
    size = tuple(min(side, _SIDE[len(shape)]) for side in shape)
    room = tuple(np.subtract(shape, size) + 1)
    count = math.prod(room)
    chosen = np.random.default_rng(0).choice(count, min(count, _MAX_WINDOWS), False)
    corners = np.column_stack(np.unravel_index(np.sort(chosen), room))
    bands = _bands(size)

    sigma, level, gain = np.zeros((3, n_channels))
    spectrum, noisy = np.ones((*size, n_channels)), {}
    can_tell = len(bands.low) > 1 and not _has_palette(image[*corners.T])
    # Demosaicing shows more clearly in red and blue, so green comes after them.
    for c in sorted(range(n_channels if can_tell else 0), key=lambda c: c == 1):
        is_expected = not np.allclose(spectrum, 1)
        if found := _estimate_channel(image[..., c], corners, size, bands, is_expected):
            sigma[c], level[c], gain[c], spectrum[..., c] = found[:4]
            noisy[c] = found
    is_white = np.allclose(spectrum, 1)
    if is_white and noisy and np.ptp(np.log(sigma[[*noisy]])) < _SAME_SIGMA:
        sigma[[*noisy]] = sigma[[*noisy]].mean()
    correlation = _correlation(noisy, n_channels, bands.high if is_white else bands.low)
    return NoiseModel(sigma, level, gain, None if is_white else spectrum, correlation)


def _bands(size: Size) -> _Bands:
    frequencies = np.indices(size).reshape(len(size), -1).T / size
    order = np.argsort(np.square(frequencies).sum(axis=1), kind="stable")
    cuts = (len(order) * np.array([0.05, 0.3, 0.65])).astype(int)
    return _Bands(*np.split(order[1:], np.maximum(cuts - 1, 0)))


def _has_palette(pixels: np.ndarray) -> bool:
    """Tell whether rows of pixels have few colours, which tie the channels together."""
    if pixels.shape[1] not in (3, 4) or (pixels[:, 0] == pixels[:, 1]).all():
        return False
    n_levels = max(len(np.unique(values)) for values in pixels.T)
    if n_levels > 256 or len(pixels) < 4 * 256:
        return False
    return len(np.unique(pixels, axis=0)) <= min(256, 3 * n_levels)


def _estimate_channel(
    plane: np.ndarray, corners: np.ndarray, size: Size, bands: _Bands, is_expected: bool
) -> _Channel | None:
    """Return None if there is no noise. Noise that is expected needs less proof."""
    low, high = value_range([plane])
    if low == high:
        return None

    def read(corners: np.ndarray) -> np.ndarray:
        windows = view(plane[None], size)[0, *corners.T].astype(float)
        return (windows.clip(low, high) - low) / (high - low)

    windows = read(corners)
    ordered = np.sort(windows.reshape(len(windows), -1))
    coefficients = fft.dctn(windows, axes=range(1, windows.ndim), norm="ortho")
    coefficients = coefficients.reshape(ordered.shape)
    means, power = ordered.mean(axis=1), np.square(coefficients)
    n_steps = np.count_nonzero(np.diff(ordered), axis=1)
    upper = power[:, np.r_[bands.middle, bands.high]].mean(axis=1)
    activity = power[:, np.r_[bands.lowest, bands.low]].mean(axis=1)
    usable = _have_noise(windows, upper, ordered, n_steps)
    if usable.sum() < _MIN_WINDOWS:
        return None

    level = means[usable].mean()
    n_values = min(ordered.shape[1], 2 * plane.size / len(windows))  # They overlap.
    slope = _fit_slope(means[usable] - level, upper[usable], activity[usable], n_values)
    relative = np.maximum(1 + slope * (means - level), MIN_VARIANCE)
    power /= relative[:, None]
    activity = np.where(usable, activity / relative, np.inf)

    plain = _plainest(activity)
    typical = np.mean(power[plain], axis=0)
    step = np.median(np.ptp(ordered[plain], axis=1) / n_steps[plain])
    deviation = math.sqrt(typical[1:].mean() * relative[usable].max())
    # The few windows of a drawing that pass for noisy do not have white noise.
    is_drawing = usable.sum() < np.count_nonzero(n_steps) / 4 and (
        typical[bands.low].mean() > 1.5 * typical[bands.high].mean()
    )
    if is_drawing or deviation <= _ROUNDING * step:
        return None

    spectrum = None
    if plane.ndim == 2 and min(plane.shape) >= 3 * _SIDE[2] and plane.size >= 64 * 64:
        around = sum(read(at).var(axis=(1, 2)) for at in _neighbours(corners, plane))
        around = np.where(usable, around / relative, np.inf)
        plain = _plainest(around, _MIN_PLAIN_PIXELS / plane.size)
        spectrum = _correlated_spectrum(power[plain], bands, is_expected)
    if spectrum is None:
        spectrum = np.full(len(typical), _white_variance(power, activity, bands))
    else:
        activity = around
    variance = spectrum.mean()
    least = max(_ROUNDING * step, 1 / RESOLUTION)
    if variance * relative[usable].max() <= least**2:
        return None
    return _Channel(
        math.sqrt(variance) * (high - low),
        low + level * (high - low),
        slope * variance * (high - low),
        spectrum.reshape(size) / variance,
        (coefficients / np.sqrt(relative)[:, None]).astype(np.float32),
        activity / variance,
    )


def _have_noise(
    windows: np.ndarray, energies: np.ndarray, ordered: np.ndarray, n_steps: np.ndarray
) -> np.ndarray:
    """Tell which windows are not on a border, a caption or a saturated area."""
    # Noise that spreads over many levels cannot leave one of them this common.
    many = math.ceil(0.3 * ordered.shape[1])
    usable = (n_steps < 8) | (ordered[:, many:] != ordered[:, :-many]).all(axis=1)
    for axis in np.flatnonzero(np.array(windows.shape[1:]) > 1) + 1:
        is_constant = np.ptp(windows, axis=axis) == 0
        usable &= ~is_constant.reshape(len(windows), -1).any(axis=1)
    if usable.any():
        usable &= energies > np.median(energies[usable]) / 100
    is_extreme = (windows == 0) | (windows == 1)
    unclipped = usable & ~is_extreme.reshape(len(windows), -1).any(axis=1)
    return unclipped if unclipped.sum() >= max(_MIN_PLAIN, usable.sum() / 4) else usable


def _plainest(activity: np.ndarray, share: float = 0.0) -> np.ndarray:
    """Return the numbers of the least active windows, of those that are usable."""
    n_usable = np.isfinite(activity).sum()
    count = max(_MIN_PLAIN, int(max(share, _PLAIN_SHARE) * n_usable))
    return np.argsort(activity)[: min(count, n_usable)]


def _fit_slope(
    means: np.ndarray, energies: np.ndarray, activity: np.ndarray, n_values: float
) -> float:
    """Return the variance's slope over brightness, relative to its value at zero.

    Each window has about ``n_values`` independent values.
    """
    # Bins of equal counts, cut again so that rare brightnesses get their own.
    edges = np.r_[
        np.quantile(means, np.linspace(0, 1, 7)[1:-1]),
        np.linspace(means.min(), means.max(), 9)[1:-1],
    ]
    bins, points = np.digitize(means, np.sort(edges)), []
    for own in (np.flatnonzero(bins == k) for k in range(len(edges) + 1)):
        if len(own) >= _MIN_WINDOWS:
            own = own[np.argsort(activity[own])[: max(_MIN_WINDOWS, len(own) // 5)]]
            variance = np.median(energies[own])
            texture = np.median(activity[own]) / variance
            points.append((means[own].mean(), variance, texture, len(own)))
    if len(points) < 3:
        return 0.0
    x, y, texture, counts = np.transpose(points)
    # A bin's relative error: by chance, by the model's limits, and from its texture.
    errors = np.sqrt(
        4 / (counts * n_values) + 0.03**2 + (0.3 * (texture / texture.min() - 1)) ** 2
    )
    weights = 1 / (errors * y)
    (slope, middle), covariance = np.polyfit(x, y, 1, w=weights, cov="unscaled")
    misfit = np.sum(np.square((slope * x + middle - y) * weights)) / (len(x) - 2)
    error = math.sqrt(covariance[0, 0] * max(1, misfit))
    return slope / middle if middle > 0 and slope > _SIGNIFICANT * error else 0.0


def _neighbours(corners: np.ndarray, plane: np.ndarray) -> list[np.ndarray]:
    """Return the four windows around each, with the opposite one at a border."""
    side, found = _SIDE[2], []
    for shift in side * np.array([[0, 1], [0, -1], [1, 0], [-1, 0]]):
        moved = corners + shift
        is_inside = (moved >= 0) & (moved + side <= plane.shape)
        found.append(np.where(is_inside, moved, corners - shift))
    return found


def _correlated_spectrum(
    power: np.ndarray, bands: _Bands, is_expected: bool
) -> np.ndarray | None:
    """Return the noise's spectrum, or None if any noise in these windows is white.

    They were chosen by their neighbours, which leaves their low frequencies unbiased.
    """
    power = _typical(power, np.r_[bands.low, bands.middle, bands.high])
    spectrum = power.mean(axis=0)
    lowest, low, middle, high = (spectrum[band].mean() for band in bands)
    plateau = spectrum[bands.low[:3]].mean()
    if spectrum[np.r_[bands.low, bands.middle]].max() > 2.5 * plateau:
        return None  # A peak is a pattern.
    dispersion = _dispersion(power[:, bands.low])
    transposed = spectrum.reshape(_SIDE[2], -1).T.ravel()
    anisotropy = np.abs(spectrum - transposed)[bands.low].mean() / low
    fourth, second = np.square(power[:, bands.high]).mean(axis=0), spectrum[bands.high]

    if middle > 10 * high or low > 100 * high:
        # Interpolation makes a spectrum fall more steeply than any texture's.
        is_noise = dispersion < _MAX_DISPERSION
    elif middle < 1.3 * high or middle**2 < 0.7 * low * high:
        return None  # Texture over white noise falls at first, and then is level.
    elif np.median(fourth - _BURSTS * second**2) > 0:
        # JPEG zeroes high frequencies or rounds them up, so they come in bursts. Near
        # edges they all get through, so the noise is best taken to be white.
        is_noise = low < 3.5 * middle and dispersion < 1.9 and anisotropy < 0.5
        spectrum[:] = plateau = low
    else:
        is_noise = is_expected or (dispersion < 1.3 and anisotropy < 0.25)
    if not is_noise or lowest > 6 * plateau:
        return np.zeros_like(spectrum)  # It is texture, with no white noise below it.
    spectrum[np.r_[0, bands.lowest]] = plateau  # These hold shading too.
    return spectrum / max(1, dispersion / 1.3)  # The surplus is texture.


def _white_variance(power: np.ndarray, activity: np.ndarray, bands: _Bands) -> float:
    """Return the variance of white noise, which the choice of windows does not bias."""
    plain = _typical(power[_plainest(activity)], bands.high)
    variance = plain[:, bands.high].mean()
    is_textured = plain[:, bands.low].mean() > 4 * variance
    if is_textured and _dispersion(plain[:, bands.high]) > _MAX_DISPERSION:
        return 0.0
    # Strong noise leaves many more windows plain, and they make the estimate surer.
    if (is_plain := activity < variance).sum() > len(plain):
        return _typical(power[is_plain], bands.high)[:, bands.high].mean()
    return variance


def _typical(power: np.ndarray, band: np.ndarray) -> np.ndarray:
    """Drop the windows whose energy in a band is far from the median."""
    energies = power[:, band].sum(axis=1)
    median = np.quantile(energies, 0.5, method="higher")
    return power[(median / 4 <= energies) & (energies <= 2.5 * median)]


def _dispersion(power: np.ndarray) -> float:
    """Return how widely the windows' energies spread, where Gaussian noise has 1."""
    tiny, shares = np.finfo(float).tiny, np.array([0.1, 0.75])
    energies = (power / (power.mean(axis=0) + tiny)).sum(axis=1)
    seen = np.log(np.quantile(energies, shares) + tiny)
    expected = np.log(special.chdtri(power.shape[1], 1 - shares))
    return float(np.ptp(seen) / np.ptp(expected))


def _correlation(
    noisy: dict[int, _Channel], n_channels: int, band: np.ndarray
) -> np.ndarray | None:
    """Return the correlation of the channels' noise in a band, if there is any."""
    if len(noisy) < 2:
        return None
    plain = _plainest(np.sum([channel.activity for channel in noisy.values()], axis=0))
    if len(plain) < _MIN_PLAIN:
        return None
    values = [
        channel.coefficients[plain][:, band].ravel() for channel in noisy.values()
    ]
    correlation = np.eye(n_channels)
    correlation[np.ix_([*noisy], [*noisy])] = np.corrcoef(values)
    is_weak = np.abs(correlation - np.eye(n_channels)).max() < _MIN_CORRELATION
    return None if is_weak else correlation
