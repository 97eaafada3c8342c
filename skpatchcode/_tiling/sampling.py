"""The bounded sample of patches that a ``fit`` on whole images learns from."""

import math
from itertools import pairwise

import numpy as np

from .._core.errors import ParameterError
from .._core.images import Images, common_dtype, same_patch_shape
from .._core.values import check_finite_rows
from .grid import Size, grid_shape
from .pixels import MAX_PATCH_VALUES
from .windows import view

# Patches are gathered in pieces, so that the sample never exists twice.
_PIECE_VALUES = 2**20


def sample_patches(
    images: Images,
    size: Size,
    stride: Size,
    max_patches: int,
    random_state: np.random.RandomState,
    allow_nan: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return patches drawn evenly and without replacement, and the image of each.

    Only the pixels of those patches are read.
    """
    runs = runs_of_one_size(images)
    shapes = [
        (len(run), *grid_shape(images[run[0]].shape, size, stride)) for run in runs
    ]
    bounds = np.cumsum([0, *map(math.prod, shapes)])
    count = min(int(max_patches), int(bounds[-1]))
    length = math.prod(size + images[0].shape[len(size) :])
    if count * length > MAX_PATCH_VALUES:
        raise ParameterError(
            "{:,} patches of {} values are more than the {:,} values that fit may "
            "sample. Lower {max_patches}.",
            *(count, length, MAX_PATCH_VALUES),
        )
    # Unlike RandomState, a Generator does not shuffle every position to draw a few.
    generator = np.random.default_rng(random_state.randint(2**31 - 1))
    drawn = np.sort(generator.choice(bounds[-1], count, replace=False))

    patches = np.empty((count, length), common_dtype(images))
    owners = np.empty(count, np.intp)
    ends, step = np.searchsorted(drawn, bounds), max(1, _PIECE_VALUES // length)
    for k, run in enumerate(runs):
        for start in range(ends[k], ends[k + 1], step):
            piece = slice(start, min(start + step, ends[k + 1]))
            image, *cell = np.unravel_index(drawn[piece] - bounds[k], shapes[k])
            room = np.subtract(images[run.start].shape[: len(size)], size)
            corners = np.minimum(np.column_stack(cell) * stride, room)
            owners[piece] = run.start + image
            _gather(images, owners[piece], corners, size, patches[piece])
    indptr = range(len(images) + 1)
    check_finite_rows(patches, indptr=indptr, numbers=owners, allow_nan=allow_nan)
    return patches, owners


def check_like_sample(images: Images, size: Size, sampled: tuple[int, ...]) -> None:
    """Require patches of the sample's shape."""
    given = size + images[0].shape[len(size) :]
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


def _gather(
    images: Images, owners: np.ndarray, corners: np.ndarray, size: Size, out: np.ndarray
) -> None:
    if isinstance(images, list):
        spans = (
            map(slice, at.tolist(), (at + side).tolist())
            for at, side in zip(corners.T, size, strict=True)
        )
        for i, area in enumerate(zip(*spans, strict=True)):
            out[i] = images[owners[i]][area].ravel()
    else:
        out[:] = view(images, size)[owners, *corners.T].reshape(out.shape)
