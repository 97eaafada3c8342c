"""Reconstruction quality (Marcos, section 3.5)."""

from typing import Any

import numpy as np
from scipy import linalg

from .._core.images import Images, check_image_or_set, check_pixels, common_dtype
from .._kernels.energy import energies
from .._kernels.stencil import laplacian

# Below this, the squares of float64 values may have underflowed.
_LEAST_ENERGY = 1e-280


def snr(reference: Any, estimate: Any, *, per_image: bool = False) -> Any:
    """Return the signal-to-noise ratio 10·log10(‖x‖² / ‖x − x̂‖²), in dB.

    Parameters
    ----------
    reference, estimate : image or set of images
        An (H, W) array is one image, and so is (H, W, C) with up to 4 channels. Other
        arrays, and lists of images, are sets. Where that matters, an array that looks
        like one image of many bands is refused: write ``[image]`` or ``list(images)``.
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
    return _compare(reference, estimate, False, per_image)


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
    return _compare(reference, estimate, True, per_image)


def _compare(reference: Any, estimate: Any, filtered: bool, per_image: bool) -> Any:
    strict = filtered or per_image
    sets = (check_image_or_set(X, strict=strict) for X in (reference, estimate))
    return decibels(measure(*sets, filtered=filtered), per_image)


def decibels(norms: np.ndarray, per_image: bool = False) -> Any:
    """Return the ratio of the norms that ``measure`` gives."""
    signal, error = norms if per_image else np.hypot.reduce(norms, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(error > 0, 20 * np.log10(signal / error), np.inf)
    return ratios if per_image else float(ratios)


def measure(references: Images, estimates: Images, *, filtered: bool) -> np.ndarray:
    """Return the (2, n_images) norms of signals and errors, or of their Laplacians."""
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
    dtype = np.result_type(common_dtype(references), common_dtype(estimates))
    squares = np.hstack(
        [energies(a.astype(dtype, copy=False), b, filtered) for a, b in pairs]
    )
    is_sound = (squares >= _LEAST_ENERGY * (dtype == np.float64)) & (squares < np.inf)
    norms = np.sqrt(squares)
    for i in np.flatnonzero(~is_sound.all(axis=0)).tolist():
        a, b = (
            check_pixels([images[i]], first=i, dtype=np.float64)[0][None]
            for images in (references, estimates)
        )
        a, b = (laplacian(a), laplacian(b)) if filtered else (a, b)
        norms[:, i] = linalg.norm(a.ravel()), linalg.norm((a - b).ravel())  # It scales.
    return norms
