"""Measure an image's white noise."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

_MAX_WINDOWS = 2**13
_SIDE = 8
# The share of the windows that is taken to be plain, and the fewest that will do.
_PLAIN_SHARE = 0.1
_MIN_PLAIN = 200


def varying_channels(image: np.ndarray) -> tuple[int, ...]:
    """List the channels that are not constant. Only they can hold noise."""
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    return tuple(
        k
        for k, plane in enumerate(planes)
        if any(part.min() < part.max() for part in (plane[len(plane) // 2], plane))
    )


def estimate_sigma(image: np.ndarray) -> float:
    """Return the noise's standard deviation, from a bounded sample of windows.

    As in Ponomarenko et al., the windows with least energy at low DCT frequencies are
    taken to be plain, and their high frequencies to be noise. White noise in the two
    bands is independent, so the choice does not bias the measure.
    """
    windows = _sample_windows(np.atleast_3d(image))
    # Borders and saturated areas have lost their noise.
    values = windows.reshape(len(windows), -1)
    is_equal = values[:, 1:] == values[:, :-1]
    is_flat = is_equal.all(axis=1)
    usable = ~is_flat
    # Noise leaves few neighbours equal, so this is a drawing.
    if not usable.any() or is_equal[usable].mean() > 0.5:
        return 0.0
    unclipped = usable & ((values > values.min()) & (values < values.max())).all(axis=1)
    if unclipped.sum() >= _MIN_PLAIN:
        usable = unclipped
    # A window that is partly on a flat border looks plain, and has too little noise.
    if len(levels := values[is_flat, 0]):
        on_border = values == np.quantile(levels, 0.5, method="lower")
        inside = usable & (on_border.sum(axis=1) < _SIDE)
        if inside.sum() >= _MIN_PLAIN:
            usable = inside

    spectra = fft.dctn(windows[usable], axes=(1, 2), norm="ortho")
    order = np.argsort(np.indices(windows.shape[1:]).sum(axis=0), None, kind="stable")
    spectra = spectra.reshape(len(spectra), -1)
    low, high = order[1 : (len(order) + 1) // 2], order[(len(order) + 1) // 2 :]
    count = max(_MIN_PLAIN, int(_PLAIN_SHARE * len(spectra)))
    plain = np.argsort(np.abs(spectra[:, low]).sum(axis=1))[:count]
    return float(np.median(np.abs(spectra[np.ix_(plain, high)])) / special.ndtri(0.75))


def _sample_windows(image: np.ndarray) -> np.ndarray:
    """Return windows of single channels, from all over the image."""
    size = min(_SIDE, image.shape[0]), min(_SIDE, image.shape[1])
    view = sliding_window_view(image, size, axis=(0, 1))
    count = math.prod(view.shape[:3])
    chosen = np.random.default_rng(0).choice(count, min(count, _MAX_WINDOWS), False)
    return view[np.unravel_index(np.sort(chosen), view.shape[:3])].astype(np.float64)
