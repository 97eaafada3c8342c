"""The peak signal-to-noise ratio."""

import numpy as np

from .._core.images import Images, check_pixels
from .._core.levels import data_range


def mean_psnr(clean: Images, estimates: Images, peak: float | None) -> float:
    """Return the mean over images, in dB. Rounding error keeps it finite."""
    if len(clean) != len(estimates):
        raise ValueError(
            f"Got {len(clean)} reference images and {len(estimates)} estimates."
        )
    peak, errors = peak or data_range(clean), []
    for i, (a, b) in enumerate(zip(check_pixels(clean), estimates, strict=True)):
        if a.shape != b.shape:
            raise ValueError(f"Image {i} has shape {b.shape} in X and {a.shape} in y.")
        errors.append(np.mean(np.square((a - b) / peak), dtype=float))
    floor = float(np.finfo(b.dtype).eps) ** 2
    return float(np.mean(-10 * np.log10(np.maximum(errors, floor))))
