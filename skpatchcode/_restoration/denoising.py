"""Remove white noise from an image: a sparse pass, then four group passes."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .._solvers.omp import OMPCoder
from .._tiling.grid import Size
from .._tiling.mapping import map_patches
from .groups import group_pass, overlapping_stride, shifted_grid
from .sparse import approximate


class _Pass(NamedTuple):
    """A group pass: it denoises the last estimate, with some noise put back."""

    group_size: int
    #: The reference patches over each pixel.
    overlap: float
    #: How much of what the estimate removed is put back.
    noisy_share: float
    #: The variance assumed of the result, which has the estimate's errors too.
    variance: float


# These and the margins were tuned on scikit-image's photographs, at σ from 10 to 50.
_PASSES = (
    _Pass(32, 2.6, 0.6, 0.75),
    _Pass(64, 1.8, 0.6, 0.5),
    _Pass(64, 1.8, 0.5, 0.35),
    _Pass(64, 2.6, 0.35, 0.11),
)
# Patches are matched with this much put back.
_GUIDE_SHARE = 0.4
# The sparse pass errs in other ways, so it keeps this share in the result.
_SPARSE_SHARE = 0.1
# The norm of n values of unit noise is near √n, with a spread that does not depend on
# n. Coding stops this far above it: Elad and Aharon's gain of 1.15, for 8×8 patches,
_MARGIN = 1.2
# or closer, when the groups will remove the noise that this lets through. That is per
# channel: more channels make their matching surer.
_REFINED_MARGIN = 0.36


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
    estimate = sparse = map_patches(
        partial(approximate, coder),
        noisy,
        size,
        stride,
        remove_mean=True,
        prior=prior / math.prod(stride),
        n_jobs=n_jobs,
    )
    for k, each in enumerate(_PASSES if refine else ()):
        removed = noisy - estimate
        steps = overlapping_stride(size, each.overlap).clip(stride)
        estimate = group_pass(
            estimate + each.noisy_share * removed,
            estimate,
            estimate + _GUIDE_SHARE * removed,
            shifted_grid(noisy.shape, size, steps, k),
            size,
            each.group_size,
            each.variance,
            n_jobs,
        )
    return estimate + _SPARSE_SHARE * (sparse - estimate)
