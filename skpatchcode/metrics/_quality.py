"""Reconstruction quality (Marcos, section 3.5)."""

from typing import Any

import numpy as np

from .._core.images import Images, check_images, is_ambiguous
from .._core.values import refuse_masked
from .._kernels.energy import energies


def snr(reference: Any, estimate: Any, *, per_image: bool = False) -> Any:
    """Return the signal-to-noise ratio 10·log10(‖x‖² / ‖x − x̂‖²), in dB.

    Parameters
    ----------
    reference, estimate : image or set of images
        An (H, W) array is one image, and so is (H, W, C) with 1, 3 or 4 channels.
        Other arrays, and lists of images, are sets.
    per_image : bool, default=False
        Whether to return one ratio per image. Otherwise the energies are summed over
        the set first, so that one flat image cannot swamp the score.

    Returns
    -------
    float or ndarray
        Infinite where the estimate is exact.

    Examples
    --------
    >>> snr(np.full((4, 4), 10), np.full((4, 4), 11))
    20.0
    """
    return _decibels(measure(reference, estimate, laplacian=False), per_image)


def snrl(reference: Any, estimate: Any, *, per_image: bool = False) -> Any:
    """Return the SNR between the images' 5-point Laplacians, in dB.

    It weighs edges and texture, as the eye does, and ignores a constant offset.

    Parameters
    ----------
    reference, estimate, per_image
        As in :func:`snr`.

    Returns
    -------
    float or ndarray
        Infinite where the Laplacians are equal.

    Examples
    --------
    >>> round(snrl(np.eye(5), 0.9 * np.eye(5) + 7), 6)
    20.0
    """
    return _decibels(measure(reference, estimate, laplacian=True), per_image)


def measure(reference: Any, estimate: Any, *, laplacian: bool) -> np.ndarray:
    """Return a (2, n_images) array: the energies of the signals and of the errors."""
    references, estimates = _as_set(reference), _as_set(estimate)
    if len(references) != len(estimates):
        raise ValueError(
            f"Got {len(references)} reference images and {len(estimates)} estimates."
        )
    if isinstance(references, np.ndarray) and isinstance(estimates, np.ndarray):
        pairs = [(references, estimates)]
    else:
        pairs = [(a[None], b[None]) for a, b in zip(references, estimates, strict=True)]
    for i, (a, b) in enumerate(pairs):
        if a.shape != b.shape:
            raise ValueError(
                f"Image {i} has shape {a.shape[1:]} in the reference and "
                f"{b.shape[1:]} in the estimate."
            )
    return np.hstack([energies(a, b, laplacian) for a, b in pairs])


def _as_set(X: Any) -> Images:
    if isinstance(X, list | tuple) and (not X or np.ndim(X[0]) > 1):
        return check_images(X)
    refuse_masked(X)
    array = np.asarray(X)
    if array.dtype != object and (
        array.ndim < 3 or is_ambiguous(array.shape) or array.shape[2:] == (1,)
    ):
        return check_images([np.atleast_2d(array)])
    return check_images(array)


def _decibels(measured: np.ndarray, per_image: bool) -> Any:
    signal, error = measured if per_image else measured.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(error > 0, 10 * np.log10(signal / error), np.inf)
    return ratios if per_image else float(ratios)
