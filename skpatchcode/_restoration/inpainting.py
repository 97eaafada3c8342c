"""Fill missing values: denoise ever less, and put the known values back each time.

Images here are float32, with channels last, and their values span about one unit.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg
from skimage.transform import downscale_local_mean

from .._solvers.omp import OMPCoder
from .._tiling.grid import Size
from .._tiling.mapping import map_patches
from .denoising import denoise, noise_norm
from .groups import grid_shift, group_pass, overlapping_stride, shifted_grid
from .sparse import approximate

# These were tuned on crops of scikit-image's photographs. In each round, what is wrong
# with the estimate is taken for noise of this standard deviation.
_SPARSE_SIGMAS = np.geomspace(0.15, 0.011, 20, dtype=np.float32)
_GROUP_SIGMAS = np.geomspace(0.07, 0.011, 12, dtype=np.float32)
_GROUP_SIZE = 48
_MOMENTUM = 0.55
# Known values are corrected by this many times their error. From 2 up it could grow.
_RELAXATION = 1.9
# The steps of conjugate gradients at each scale of the smooth fill.
_CG_STEPS = 20


def fill_smoothly(plane: np.ndarray) -> np.ndarray:
    """Fill NaN in one channel with a thin plate, from coarse scales to fine."""
    missing = np.isnan(plane)
    if not missing.any():
        return plane
    known = np.where(missing, 0, plane)
    sums, counts = (downscale_local_mean(each, 2) for each in (known, 1.0 - missing))
    coarse = fill_smoothly(sums / np.where(counts > 0, counts, np.nan))
    fine = ndimage.zoom(coarse, 2, order=1, mode="nearest", grid_mode=True)
    fine = fine[*map(slice, plane.shape)]

    def force(values: np.ndarray, others: np.ndarray | float = 0) -> np.ndarray:
        fine[...] = others
        fine[missing] = values
        return ndimage.laplace(ndimage.laplace(fine))[missing]

    start = fine[missing]
    operator = LinearOperator((len(start),) * 2, force, dtype=fine.dtype)
    known[missing] = cg(operator, -force(0 * start, known), start, maxiter=_CG_STEPS)[0]
    return known


def inpaint(
    start: np.ndarray,
    missing: np.ndarray,
    coder: OMPCoder,
    size: Size,
    min_sigma: float,
    n_jobs: int | None,
) -> np.ndarray:
    """Improve the missing values of an image, and estimate the known ones near them."""
    # Whether the patch with its corner at each pixel has a missing value.
    origin = [-(side // 2) for side in size]
    is_open = ndimage.maximum_filter(missing.any(axis=-1), size, origin=origin)

    def sparse_round(noisy: np.ndarray, pilot: np.ndarray, k: int) -> np.ndarray:
        stride = overlapping_stride(size, 4)
        padding = [(shift, 0) for shift in grid_shift(k, stride)]
        result = map_patches(
            partial(approximate, coder),
            np.pad(noisy, [*padding, (0, 0)], "symmetric"),
            size,
            tuple(stride),
            remove_mean=True,
            where=np.pad(is_open, padding, "edge"),
            n_jobs=n_jobs,
        )
        return result[*(slice(shift, None) for shift, _ in padding)]

    def group_round(noisy: np.ndarray, pilot: np.ndarray, k: int) -> np.ndarray:
        stride = overlapping_stride(size, 1.8)
        corners = shifted_grid(noisy.shape, size, stride, k)
        corners = corners[is_open[*corners.T]]
        return group_pass(noisy, pilot, pilot, corners, size, _GROUP_SIZE, 1, n_jobs)

    estimate = start
    for step, sigmas in (sparse_round, _SPARSE_SIGMAS), (group_round, _GROUP_SIGMAS):
        estimate = _iterate(
            step, np.maximum(sigmas, min_sigma), estimate, start, missing
        )
    return estimate


def denoise_filled(
    estimate: np.ndarray,
    known: np.ndarray,
    missing: np.ndarray,
    coder: OMPCoder,
    size: Size,
    sigma: float,
    n_jobs: int | None,
) -> np.ndarray:
    """Denoise an inpainted image, of which only the known values have noise."""
    # Their noise is scaled up, so that its variance over a whole patch is sigma².
    share = ndimage.uniform_filter(1 - missing.astype(np.float32), (*size, 1))
    noise = np.where(missing, 0, known - estimate) / np.sqrt(share.clip(0.1))
    limit = noise_norm(coder.atoms.unit.shape[1], known.shape[-1])
    coder, stride = replace(coder, max_residual=limit), (1,) * len(size)
    noisy = (estimate + noise) / sigma
    return sigma * denoise(noisy, coder, size, stride, 0, True, n_jobs)


def _iterate(
    step: Callable[[np.ndarray, np.ndarray, int], np.ndarray],
    sigmas: np.ndarray,
    estimate: np.ndarray,
    known: np.ndarray,
    missing: np.ndarray,
) -> np.ndarray:
    earlier = estimate = np.where(missing, estimate, known)
    for k, sigma in enumerate(sigmas):
        ahead = estimate + _MOMENTUM * (estimate - earlier)
        noisy = np.where(missing, ahead, estimate + _RELAXATION * (known - estimate))
        pilot = np.where(missing, ahead, estimate)
        earlier, estimate = estimate, sigma * step(noisy / sigma, pilot / sigma, k)
    return estimate
