"""The group pass: gather each patch's nearest, and denoise them together.

Images here are float32, with channels last and white noise.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from .._core.threads import split, thread_map
from .._kernels.lanes import SHORT_BYTES, lane_count, padded
from .._tiling.grid import Size, grid_corners
from .matching import RUNS, find_nearest
from .ridge import PIECE, add_noise_estimates, make_scratch

#: How far a patch's group is sought, per number of axes: a thousand places or so.
SEARCH_RADIUS = {1: 480, 2: 15, 3: 5}
# Fewer patches than this cannot explain each other.
_MIN_GROUP = 16


def group_pass(
    noisy: np.ndarray,
    pilot: np.ndarray,
    guide: np.ndarray,
    corners: np.ndarray,
    size: Size,
    group_size: int,
    variance: float,
    n_jobs: int | None,
) -> np.ndarray:
    """Denoise the groups of the patches at ``corners``, and average their members.

    Patches are matched on ``guide``, and ``pilot`` stands in for the clean image.
    """
    radius, shape = SEARCH_RADIUS[len(size)], noisy.shape[:-1]
    at_corner = np.minimum(np.subtract(shape, size), radius) + 1
    group_size = min(group_size, math.prod(at_corner.tolist()))
    if group_size < _MIN_GROUP:
        return pilot

    # Brightness and the colour differences share their groups, but not their weights.
    colours = fft.dct(np.eye(noisy.shape[-1], dtype=np.float32), axis=0, norm="ortho")
    framed = tuple(side + 2 * radius for side in shape)
    inside = (slice(None), *[slice(radius, -radius)] * len(size))
    length = math.prod(framed)
    # The last run of candidates may reach past the frame.
    planes = np.full((3, len(colours), length + padded(1, np.float32)), np.inf, "f4")
    for plane, image in zip(planes, (noisy, pilot, guide), strict=True):
        rotated = np.einsum("kc,c...->k...", colours, np.moveaxis(image, -1, 0).copy())
        plane[:, :length].reshape(-1, *framed)[inside] = rotated

    steps = _offsets([range(side) for side in size], framed).astype(np.uintp)
    every_step = np.add.outer(np.arange(0, planes[2].size, planes.shape[2]), steps)
    every_step = every_step.ravel().astype(np.uintp)
    starts = np.flatnonzero(np.arange(len(steps)) % size[-1] % PIECE == 0)
    pieces = np.column_stack(
        [steps[starts].astype(int), starts, [*starts[1:], len(steps)]]
    )
    shifts, bias = _search_window(radius, framed)
    places = np.ravel_multi_index(tuple(corners.T + radius), framed)

    def denoise(part: slice) -> tuple[slice, np.ndarray]:
        members = np.empty((len(places[part]), group_size), np.intp)
        find_nearest(planes[2].ravel(), every_step, shifts, bias, places[part], members)
        span = slice(members.min(), members.max() + int(steps[-1]) + PIECE)
        members -= span.start
        sums = np.zeros((2, len(colours), span.stop - span.start), np.float32)
        scratch = make_scratch(group_size, len(steps))
        for c in range(len(colours)):
            images = planes[:2, c, span]
            add_noise_estimates(
                *images, pieces, members, float(variance), *sums[:, c], scratch
            )
        return span, sums

    totals = np.zeros((2, len(colours), length + PIECE), np.float32)
    work = len(colours) * group_size**2 * (2 * len(steps) + group_size)
    for span, sums in thread_map(denoise, split(len(places), work), n_jobs):
        totals[..., span] += sums
    noise, weights = (
        total[:, :length].reshape(-1, *framed)[inside] for total in totals
    )
    for axis, side in enumerate(size, 1):
        weights = _spread(weights, axis, side)
    np.divide(noise, weights, out=noise, where=weights > 0)
    return noisy - np.moveaxis(np.einsum("kc,k...->c...", colours, noise), 0, -1)


def _spread(weights: np.ndarray, axis: int, side: int) -> np.ndarray:
    """Sum along an axis the weights of the corners whose patches cover each pixel."""
    sums = weights.copy()
    ahead, corners = np.moveaxis(sums, axis, 0), np.moveaxis(weights, axis, 0)
    for shift in range(1, side):
        ahead[shift:] += corners[:-shift]
    return sums


def overlapping_stride(size: Size, overlap: float) -> np.ndarray:
    """Return the stride at which each pixel is in up to ``overlap`` patches."""
    return np.ceil(np.divide(size, overlap ** (1 / len(size)))).astype(int)


def grid_shift(k: int, stride: np.ndarray) -> np.ndarray:
    """Return how far pass ``k`` moves its grid, so that successive ones differ."""
    irrationals = np.sqrt([2, 3, 7][: len(stride)])
    return (k * irrationals % 1 * stride).astype(int)


def shifted_grid(shape: Size, size: Size, stride: np.ndarray, k: int) -> np.ndarray:
    """Return the corners of the grid of pass ``k``, kept inside the image."""
    shift = grid_shift(k, stride)
    corners = grid_corners(tuple(shift + shape[: len(size)]), size, tuple(stride))
    return np.maximum(corners - shift, 0)


def _offsets(axes: Sequence[range], shape: Size) -> np.ndarray:
    """Return the places of a grid of pixels in a flat image."""
    return np.ravel_multi_index(np.ix_(*axes), shape).ravel()


def _search_window(radius: int, shape: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return where runs of candidates begin, and infinity for their surplus lanes."""
    side, lanes = 2 * radius + 1, lane_count(np.float32, SHORT_BYTES)
    starts = range(0, side, lanes)
    shifts = _offsets([*[range(side)] * (len(shape) - 1), starts], shape)
    shifts -= np.ravel_multi_index([radius] * len(shape), shape)
    is_within = np.add.outer(starts, range(lanes)) < side
    bias = np.full((len(shifts) + -len(shifts) % RUNS, lanes), np.inf, np.float32)
    bias[: len(shifts)][np.resize(is_within, (len(shifts), lanes))] = 0
    return np.resize(shifts, len(bias)), bias
