"""The peak signal-to-noise ratio."""

import numpy as np

from .._core.images import Images
from ..metrics._quality import measure


def mean_psnr(clean: Images, estimates: Images, peak: float | None) -> float:
    """Return the mean over images, in dB. Rounding error keeps it finite."""
    errors = measure(list(clean), list(estimates), laplacian=False)[1]
    peak = peak or _full_scale(clean)
    relative = errors / [image.size for image in clean] / peak**2
    floor = float(np.finfo(estimates[0].dtype).eps) ** 2
    return float(np.mean(-10 * np.log10(np.maximum(relative, floor))))


def _full_scale(images: Images) -> float:
    if images[0].dtype in (np.uint8, np.uint16):
        return float(np.iinfo(images[0].dtype).max)
    top = max(max(-float(image.min()), float(image.max())) for image in images)
    # The slack is for images that were resampled, and overshoot.
    return next((full for full in (1, 255, 65535) if top <= 1.5 * full), top)
