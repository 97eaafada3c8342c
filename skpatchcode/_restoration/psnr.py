"""The peak signal-to-noise ratio."""

import numpy as np

from .._core.images import Images, check_pixels
from .._core.levels import data_range


def mean_psnr(clean: Images, estimates: Images, peak: float | None) -> float:
    """Return the mean over images, in dB. Rounding error keeps it finite.

    Pixels that are NaN on either side are left out, and so is an image with no others.
    """
    if len(clean) != len(estimates):
        raise ValueError(
            f"Got {len(clean)} reference images and {len(estimates)} estimates."
        )
    peak, errors = peak or data_range(clean), []
    pairs = zip(check_pixels(clean, allow_nan=True), estimates, strict=True)
    for i, (a, b) in enumerate(pairs):
        if a.shape != b.shape:
            raise ValueError(f"Image {i} has shape {b.shape} in X and {a.shape} in y.")
        difference = (a - b)[~(np.isnan(a) | np.isnan(b))] / peak
        if difference.size:
            errors.append(np.mean(np.square(difference), dtype=float))
    if not errors:
        raise ValueError("Every pixel is missing, so there is nothing to score.")
    floor = float(np.finfo(b.dtype).eps) ** 2
    return float(np.mean(-10 * np.log10(np.maximum(errors, floor))))
