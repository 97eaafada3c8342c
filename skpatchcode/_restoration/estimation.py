"""Estimate an image's noise: that of each channel, and how theirs is correlated."""

import math

import numpy as np
from scipy import fft
from scipy.sparse.csgraph import connected_components

from .floor import ChannelNoise, measure_channel
from .noise import NoiseModel
from .spectra import MIN_VALUES, MIN_WINDOWS, PLAIN, Spectra, find_bands, sample_windows

# The detail of unrelated pictures correlates by less than this, by chance.
_RELATED = 0.25
# Texture alone correlates the finest frequencies of plain windows by up to this.
_CORRELATED = 0.5


def estimate_noise(image: np.ndarray) -> NoiseModel:
    """Return the model of the noise in an image, whose last axis is channels."""
    windows, n_channels = sample_windows(image), image.shape[-1]
    channels, correlation = [ChannelNoise()] * n_channels, np.eye(n_channels)
    can_tell = windows.shape[1] >= MIN_WINDOWS and windows[0, 0].size >= MIN_VALUES
    for group in related_channels(windows) if can_tell else []:
        noises, correlation[np.ix_(group, group)] = _measure_group(windows[group])
        for c, noise in zip(group, noises, strict=True):
            channels[c] = noise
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
    """Group the channels whose coarse detail agrees in its values or its places."""
    detail = _coefficients(windows, find_bands(windows.shape[2:]).lowest)
    strength = np.linalg.norm(detail, axis=2)
    strength -= strength.mean(axis=1, keepdims=True) if strength.size else 0
    is_related = np.maximum(abs(_cosines(detail)), _cosines(strength)) > _RELATED
    count, labels = connected_components(is_related)
    return [np.flatnonzero(labels == k) for k in range(count)]


def _measure_group(windows: np.ndarray) -> tuple[list[ChannelNoise], np.ndarray]:
    """Return the noise of related channels, all of one kind, and its correlation."""
    apart, independent = list(map(measure_channel, windows)), np.eye(len(windows))
    are_white = [each.spectrum is None for each in apart if each.variance]
    if len(windows) == 1 or not are_white:
        return apart, independent
    brightness = Spectra(windows.mean(axis=0))
    bands = brightness.bands
    plain = windows[:, brightness.kept][:, brightness.plainest(PLAIN, bands.lowest)]
    if np.mean(are_white) >= 0.5:
        for c in (c for c, each in enumerate(apart) if each.spectrum is not None):
            apart[c] = measure_channel(windows[c], is_white=True)
        correlation = _cosines(_coefficients(plain, bands.top))
        is_weak = (correlation - independent).max() < _CORRELATED
        return apart, independent if is_weak else correlation
    # A camera's noise is surest in the channels' mean, which has less of it than each.
    correlation = _cosines(_coefficients(plain, bands.low))
    between = correlation[independent == 0].mean()
    shared = measure_channel(windows.mean(axis=0), correlation=between)
    shared = shared.scaled(1 / max(correlation.mean(), 1 / len(windows)))
    noises = [
        shared._replace(level=own.mean()) if Spectra(own).kept.any() else ChannelNoise()
        for own in windows
    ]
    return noises, correlation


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
