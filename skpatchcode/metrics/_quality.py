"""Reconstruction quality (Marcos, section 3.5)."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from .._core.images import (
    Images,
    check_image_or_set,
    check_pixels,
    common_dtype,
    count_axes,
)
from .._core.levels import data_range
from .._core.parameters import check_n_axes, check_real
from .._core.threads import split, thread_each
from .._kernels.energy import line_energies
from .._kernels.stencil import as_lines, laplacian
from .._restoration.psnr import mean_psnr

# Below this, the squares of float64 values may have underflowed.
_LEAST_ENERGY = 1e-280
# Reading a value costs about as much as this many multiply-adds in a matrix product.
_WORK_PER_VALUE = 200


def snr(
    reference: Any, estimate: Any, *, per_image: bool = False, n_axes: int | None = None
) -> Any:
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
    n_axes : {1, 2, 3}, default=None
        1 for signals, 3 for volumes. None means 2, unless the input can only be a set
        of those.

    Returns
    -------
    float or ndarray
        Infinite where the estimate is exact.

    Examples
    --------
    >>> snr(np.full((4, 4), 10), np.full((4, 4), 11))
    20.0
    """
    return _compare(reference, estimate, False, per_image, n_axes)


def snrl(
    reference: Any, estimate: Any, *, per_image: bool = False, n_axes: int | None = None
) -> Any:
    """Return the SNR between the images' Laplacians (5 points in 2-D), in dB.

    It weighs edges and texture, as the eye does, and ignores a constant offset.

    Parameters
    ----------
    reference, estimate, per_image, n_axes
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
    return _compare(reference, estimate, True, per_image, n_axes)


def psnr(
    reference: Any,
    estimate: Any,
    *,
    peak: float | None = None,
    n_axes: int | None = None,
) -> float:
    """Return the peak signal-to-noise ratio in dB, averaged over the images.

    It is the figure that ``SparseDenoiser.score`` gives. Pixels that are NaN in the
    reference are left out.

    Parameters
    ----------
    reference, estimate, n_axes
        As in :func:`snr`.
    peak : float, default=None
        The distance from black to white. None takes the reference's :func:`data_range`.

    Returns
    -------
    float
        Always finite: an error counts as at least the rounding of the values' type.

    Examples
    --------
    >>> psnr(np.full((4, 4), 10), np.full((4, 4), 11), peak=100)
    40.0
    """
    check_real("peak", peak, "(0, inf)", optional=True)
    references, estimates, _ = _as_sets(reference, estimate, n_axes, strict=True)
    pairs = _pairs(list(references), estimates)
    clean = [a[~np.isnan(a)] for a, _ in pairs]
    results = check_pixels([b[~np.isnan(a)] for a, b in pairs])
    return mean_psnr(clean, results, peak or data_range(references))


class RunningSNR:
    """The :func:`snr` and :func:`snrl` of images that come a batch at a time.

    A pixel that is NaN on either side is left out, with the Laplacians that touch it.

    Attributes
    ----------
    n_images : int
        The number of images so far.
    snr, snrl : float
        Over all of them, in dB.
    error : float
        The root of their summed squared errors.
    """

    __module__ = "skpatchcode.metrics"

    def __init__(self) -> None:
        self.n_images, self._norms = 0, np.zeros((2, 2, 1))

    def update(self, references: Images, estimates: Images, *, unit: float = 1) -> None:
        """Add two sets of images, whose values count in multiples of ``unit``."""
        norms = [measure(references, estimates, n, allow_nan=True) for n in (0, 2)]
        norms_so_far = np.dstack([self._norms, np.divide(norms, float(unit))])
        self._norms = np.hypot.reduce(norms_so_far, axis=2, keepdims=True)
        self.snr, self.snrl = map(decibels, self._norms)
        self.error = float(self._norms[0, 1, 0])
        self.n_images += len(references)


def _compare(
    reference: Any, estimate: Any, filtered: bool, per_image: bool, n_axes: int | None
) -> Any:
    a, b, n_axes = _as_sets(reference, estimate, n_axes, strict=filtered or per_image)
    return decibels(measure(a, b, n_axes * filtered), per_image)


def _as_sets(
    reference: Any, estimate: Any, n_axes: int | None, *, strict: bool
) -> tuple[Images, Images, int]:
    check_n_axes(n_axes)
    n_axes = n_axes or count_axes(reference)
    strict &= not (isinstance(reference, list) or isinstance(estimate, list))
    a, b = (check_image_or_set(X, n_axes, strict=strict) for X in (reference, estimate))
    return a, b, n_axes


def decibels(norms: np.ndarray, per_image: bool = False) -> Any:
    """Return the ratio of the norms that ``measure`` gives."""
    signal, error = norms if per_image else np.hypot.reduce(norms, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(error > 0, 20 * np.log10(signal / error), np.inf)
    return ratios if per_image else float(ratios)


def measure(
    references: Images, estimates: Images, n_filtered: int, *, allow_nan: bool = False
) -> np.ndarray:
    """Return the (2, n_images) norms of the signals and of the errors.

    They first go through the Laplacian over ``n_filtered`` axes, if any.
    """
    pairs = _pairs(references, estimates)
    dtype = np.result_type(common_dtype(references), common_dtype(estimates))
    squares = np.hstack([_energies(a, b, dtype, n_filtered) for a, b in pairs])
    least = _LEAST_ENERGY if dtype == np.float64 else 0
    is_accurate = (squares >= least) & (squares < np.inf)
    norms = np.sqrt(squares)
    for i in np.flatnonzero(~is_accurate.all(axis=0)).tolist():
        check = partial(check_pixels, first=i, allow_nan=allow_nan, dtype=np.float64)
        a, b = (np.asarray(check(x[i][None])) for x in (references, estimates))
        if n_filtered:
            a, b = (laplacian(x, n_axes=n_filtered) for x in (a, b))
        known = ~np.isnan(a - b)
        # SciPy's norm rescales the values, so their squares cannot overflow.
        norms[:, i] = linalg.norm(a[known]), linalg.norm((a - b)[known])
    return norms


def _pairs(
    references: Images, estimates: Images
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return two sets as pairs of stacks, after checking that their shapes agree."""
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
    return pairs


def _energies(
    a: np.ndarray, b: np.ndarray, dtype: np.dtype, n_filtered: int
) -> np.ndarray:
    # Unfiltered, a line may be any run of values: long ones, but enough for threads.
    n_axes = n_filtered or (2 if a[0].size > 2**16 and a.ndim > 2 else 1)
    (a, n_channels), (b, _) = (as_lines(np.asarray(x, dtype), n_axes) for x in (a, b))
    out = np.empty((a[..., 0].size, 2))

    def fill(block: slice) -> None:
        line_energies(a, b, n_channels, n_filtered > 0, block.start, out[block])

    thread_each(fill, split(len(out), _WORK_PER_VALUE * a.shape[3]))
    return np.einsum("ijk->ki", out.reshape(len(a), -1, 2))
