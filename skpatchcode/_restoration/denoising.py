"""Remove white noise from an image: a sparse pass, then two group passes."""

import math
from functools import partial

import numpy as np

from .._solvers.omp import OMPCoder
from .._tiling.grid import Size
from .._tiling.mapping import map_patches
from .groups import fourfold_stride, group_pass, shifted_grid
from .sparse import approximate

# These were tuned on crops of scikit-image's photographs, at σ from 10 to 50.
_GROUP_SIZE = 64
# A group pass denoises the last estimate, with this share of what it lacks of the noisy
# image put back; patches are matched with a little less.
_NOISY_SHARE, _GUIDE_SHARE = 0.6, 0.4
# The variance that each pass assumes of that, which has the estimate's errors too.
_VARIANCES = 0.6, 0.45
# The norm of n values of unit noise is near √n, with a spread that does not depend on
# n. Coding stops this far above it: Elad and Aharon's gain of 1.15, for 8×8 patches,
_MARGIN = 1.2
# or closer, when the groups will remove the noise that this lets through. That is per
# channel: more channels make their matching surer.
_REFINED_MARGIN = 0.6


def noise_norm(length: float, n_refined_channels: int | None = None) -> float:
    """Return the residual at which to stop coding a patch of unit noise."""
    margin = _REFINED_MARGIN / n_refined_channels if n_refined_channels else _MARGIN
    return math.sqrt(length) + margin


def denoise(
    noisy: np.ndarray,
    coder: OMPCoder,
    size: Size,
    stride: Size,
    prior: float,
    refine: bool,
    n_jobs: int | None,
) -> np.ndarray:
    """Remove white noise of variance 1 from a float32 image, with channels last.

    In the sparse pass, a noisy pixel counts like ``prior`` patches of stride 1.
    """
    estimate = map_patches(
        partial(approximate, coder),
        noisy,
        size,
        stride,
        remove_mean=True,
        prior=prior / math.prod(stride),
        n_jobs=n_jobs,
    )
    steps = fourfold_stride(size).clip(stride)
    for k, variance in enumerate(_VARIANCES if refine else ()):
        removed = noisy - estimate
        estimate = group_pass(
            estimate + _NOISY_SHARE * removed,
            estimate,
            estimate + _GUIDE_SHARE * removed,
            shifted_grid(noisy.shape, size, steps, k * steps // 2),
            size,
            _GROUP_SIZE,
            variance,
            n_jobs,
        )
    return estimate
