"""The peak signal-to-noise ratio."""

import numpy as np

from .._core.images import Images, check_pixels
from .._core.levels import data_range


def mean_psnr(clean: Images, estimates: Images, peak: float | None) -> float:
    """Return the mean over images, in dB, less NaN. Rounding error keeps it finite."""
    if len(clean) != len(estimates):
        raise ValueError(
            f"Got {len(clean)} reference images and {len(estimates)} estimates."
        )
    peak, errors = peak or data_range(clean), []
    for i, (a, b) in enumerate(
        zip(check_pixels(clean, allow_nan=True), estimates, strict=True)
    ):
        if a.shape != b.shape:
            raise ValueError(f"Image {i} has shape {b.shape} in X and {a.shape} in y.")
        difference = (a - b)[~(np.isnan(a) | np.isnan(b))] / peak
        errors.append(
            np.square(difference, dtype=float).sum() / max(difference.size, 1)
        )
    floor = float(np.finfo(b.dtype).eps) ** 2
    return float(np.mean(-10 * np.log10(np.maximum(errors, floor))))
