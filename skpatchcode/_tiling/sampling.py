"""The bounded sample of patches that a ``fit`` on whole images learns from."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core.images import Images, common_dtype, same_patch_shape
from .._core.values import check_finite_rows
from .pixels import MAX_PATCH_VALUES
from .positions import Pair, grid_starts

# Patches are gathered in pieces, so that the sample never exists twice.
_PIECE_VALUES = 2**20


def sample_patches(
    images: Images, size: Pair, stride: Pair, max_patches: int, random_state: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return patches drawn evenly and without replacement, and the image of each.

    Only the pixels of those patches are read.
    """
    runs = [
        (run, list(map(grid_starts, images[run.start].shape[:2], size, stride)))
        for run in runs_of_one_size(images)
    ]
    shapes = [(len(run), *map(len, starts)) for run, starts in runs]
    bounds = np.cumsum([0, *map(math.prod, shapes)])
    count = min(int(max_patches), int(bounds[-1]))
    length = math.prod(size + images[0].shape[2:])
    if count * length > MAX_PATCH_VALUES:
        raise ValueError(
            f"{count:,} patches of {length} values are more than the "
            f"{MAX_PATCH_VALUES:,} values that fit may sample. Lower max_patches."
        )
    # Unlike RandomState, a Generator does not shuffle every position to draw a few.
    generator = np.random.default_rng(random_state.randint(2**31 - 1))
    drawn = np.sort(generator.choice(bounds[-1], count, replace=False))

    patches = np.empty((count, length), common_dtype(images))
    owners = np.empty(count, np.intp)
    ends, step = np.searchsorted(drawn, bounds), max(1, _PIECE_VALUES // length)
    for k, (run, (tops, lefts)) in enumerate(runs):
        for start in range(ends[k], ends[k + 1], step):
            piece = slice(start, min(start + step, ends[k + 1]))
            image, row, column = np.unravel_index(drawn[piece] - bounds[k], shapes[k])
            owners[piece] = run.start + image
            _gather(
                images, owners[piece], tops[row], lefts[column], size, patches[piece]
            )
    check_finite_rows(patches, indptr=range(len(images) + 1), numbers=owners)
    return patches, owners


def check_like_sample(images: Images, size: Pair, sampled: tuple[int, ...]) -> None:
    """Require patches of the sample's shape."""
    given = size + images[0].shape[2:]
    if not same_patch_shape(given, sampled):
        raise ValueError(
            f"These images and patch_size give patches of shape {given}, but fit saw "
            f"{sampled}. Convert the images to the same channels, or fit again."
        )


def runs_of_one_size(images: Images) -> list[range]:
    """Cut the images' numbers wherever their size changes."""
    if not isinstance(images, list):
        return [range(len(images))]
    shapes = [image.shape for image in images]
    cuts = [i for i in range(1, len(shapes)) if shapes[i] != shapes[i - 1]]
    return [range(*ends) for ends in pairwise([0, *cuts, len(shapes)])]


def windows(stack: np.ndarray, size: Pair) -> np.ndarray:
    """View (n, H, W[, C]) images as (n, top, left, row, column[, channel])."""
    view = sliding_window_view(stack, size, axis=(1, 2))
    return np.moveaxis(view, (-2, -1), (3, 4))


def _gather(
    images: Images,
    owners: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    size: Pair,
    out: np.ndarray,
) -> None:
    if isinstance(images, list):
        for i, (owner, top, left) in enumerate(zip(owners, tops, lefts, strict=True)):
            bottom, right = top + size[0], left + size[1]
            out[i] = images[owner][top:bottom, left:right].ravel()
    else:
        out[:] = windows(images, size)[owners, tops, lefts].reshape(out.shape)
