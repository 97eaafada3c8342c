"""Estimate an image's noise: that of each channel, and how theirs is correlated."""

import math

import numpy as np
from scipy import fft
from scipy.sparse.csgraph import connected_components

from .._core.missing import fill_missing
from .floor import ChannelNoise, measure_channel
from .noise import NoiseModel
from .spectra import MIN_VALUES, MIN_WINDOWS, PLAIN, Spectra, find_bands, sample_windows

# The detail of unrelated pictures correlates by less than this, by chance.
_RELATED = 0.25
# Texture alone correlates the finest frequencies of plain windows by up to this.
_CORRELATED = 0.5
# Noise leaves a sixth of a long window's frequencies under this share of its power, and
# the gaps between tones leave most of them.
_GAPS, _LONG_WINDOW = 0.2, 2**16


def estimate_noise(image: np.ndarray) -> NoiseModel:
    """Return the model of the noise in an image, whose last axis is channels."""
    windows, n_channels = sample_windows(image), image.shape[-1]
    channels, correlation = [ChannelNoise()] * n_channels, np.eye(n_channels)
    can_tell = windows.shape[1] >= MIN_WINDOWS and windows[0, 0].size >= MIN_VALUES
    for group in related_channels(windows) if can_tell else []:
        noises, correlation[np.ix_(group, group)] = _measure_group(windows[group])
        for c, noise in zip(group, noises, strict=True):
            is_tonal = image.ndim == 2 and _is_tonal(image[:, c], noise)
            channels[c] = ChannelNoise() if is_tonal else noise
    variance, gain, curvature, least, level = np.transpose([x[:5] for x in channels])
    flat = np.ones(windows.shape[2:])
    spectra = [flat if x.spectrum is None else x.spectrum for x in channels]
    return NoiseModel(
        np.sqrt(variance),
        level,
        gain,
        None if np.all(spectra == flat) else np.stack(spectra, axis=-1),
        None if np.all(correlation == np.eye(n_channels)) else correlation,
        curvature,
        least,
    )


def related_channels(windows: np.ndarray) -> list[np.ndarray]:
    """Group the channels whose detail agrees: coarse, fine, or in where it lies."""
    bands = find_bands(windows.shape[2:])
    coarse, fine = (_coefficients(windows, band) for band in (bands.lowest, bands.top))
    strength = np.linalg.norm(coarse, axis=2)
    strength -= strength.mean(axis=1, keepdims=True) if strength.size else 0
    agreement = np.max([abs(_cosines(coarse)), _cosines(fine), _cosines(strength)], 0)
    count, labels = connected_components(agreement > _RELATED)
    return [np.flatnonzero(labels == k) for k in range(count)]


def _measure_group(windows: np.ndarray) -> tuple[list[ChannelNoise], np.ndarray]:
    """Return the noise of related channels, all of one kind, and its correlation."""
    apart, independent = list(map(measure_channel, windows)), np.eye(len(windows))
    are_white = [each.spectrum is None for each in apart if each.variance]
    if len(windows) == 1:
        return apart, independent
    brightness = Spectra(windows.mean(axis=0))
    if len(brightness.means) < MIN_WINDOWS:
        return apart, independent
    bands = brightness.bands
    plain = windows[:, brightness.kept][:, brightness.plainest(PLAIN, bands.lowest)]
    if are_white and np.mean(are_white) >= 0.5:
        for c in (c for c, each in enumerate(apart) if each.spectrum is not None):
            apart[c] = measure_channel(windows[c], is_white=True)
        correlation = _cosines(_coefficients(plain, bands.top))
        is_weak = (correlation - independent).max() < _CORRELATED
        return apart, independent if is_weak else correlation
    # A camera's noise is surest in the channels' mean, which has less of it than each.
    correlation = _cosines(_coefficients(plain, bands.low))
    fine = _cosines(_coefficients(plain, brightness.fine))
    between = correlation[independent == 0].mean(), fine[independent == 0].mean()
    shared = measure_channel(windows.mean(axis=0), correlations=between)
    shared = shared.scaled(1 / max(correlation.mean(), 1 / len(windows)))
    noises = [
        shared._replace(level=own.mean()) if Spectra(own).kept.any() else ChannelNoise()
        for own in windows
    ]
    return noises, correlation


def _is_tonal(signal: np.ndarray, noise: ChannelNoise) -> bool:
    """Tell whether what passed for noise is lines, which short windows run together."""
    start = max(len(signal) - _LONG_WINDOW, 0) // 2
    piece = fill_missing(signal[start : start + _LONG_WINDOW].astype(float), 1)
    window = np.kaiser(len(piece), 14)  # Its side lobes are 100 dB down.
    power = np.abs(fft.rfft((piece - piece.mean()) * window)) ** 2 / (window @ window)
    shape = np.ones(1) if noise.spectrum is None else noise.spectrum
    shares = shape[np.arange(len(power)) * len(shape) // len(power)]
    return bool(np.mean((power < _GAPS * noise.variance * shares)[shares >= 1]) > 0.5)


def _coefficients(windows: np.ndarray, band: np.ndarray) -> np.ndarray:
    """Return the windows' DCT in a band, as (channel, window, frequency)."""
    size, length = windows.shape[2:], math.prod(windows.shape[2:])
    impulses = np.eye(length)[band].reshape(-1, *size)
    waves = fft.idctn(impulses, axes=range(1, impulses.ndim), norm="ortho")
    pixels = windows.reshape(*windows.shape[:2], length)
    # Taking off a pixel leaves a flat window exactly zero.
    return (pixels - pixels[..., :1]) @ waves.reshape(len(band), length).T


def _cosines(channels: np.ndarray) -> np.ndarray:
    rows = channels.reshape(len(channels), -1)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    units = rows / np.where(norms > 0, norms, 1)
    return np.where(np.eye(len(rows)), 1, units @ units.T)
