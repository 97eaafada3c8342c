"""Move pixels between images and the rows of ``Patches``, on threads."""

import math

import numpy as np

from .._core.images import Images
from .._core.patches import Patches
from .._core.threads import split, thread_each, threads_if_large
from .._core.values import check_finite_rows, float_dtype
from .._kernels.jit import read_only
from . import windows
from .background import fill_gaps

#: The most patch values that one call makes: 16 GiB in float32.
MAX_PATCH_VALUES = 2**32
# Moving a value costs about as much as this many multiply-adds in a matrix product.
_WORK_PER_VALUE = 100
_BAND_VALUES = 2**17


def cut(images: Images, patches: Patches, n_jobs: int | None = None) -> None:
    """Fill ``patches.data`` and ``patches.means`` from the images."""
    rows = patches.data.reshape(
        -1, patches.patch_shape[0], math.prod(patches.patch_shape[1:])
    )
    means = rows[:0, 0] if patches.means is None else patches.means

    def cut_block(task: tuple[np.ndarray, np.ndarray, slice, slice]) -> None:
        canvas, corners, owned, block = task
        windows.cut(canvas, corners[block], rows[owned][block], means[owned][block])

    tasks = []
    for canvas, corners, owned in _canvases(images, patches):
        blocks = split(len(corners), _WORK_PER_VALUE * patches.data.shape[1])
        canvas = read_only(canvas)
        tasks += [(canvas, corners, owned, block) for block in blocks]
    thread_each(cut_block, tasks, _threads_for(patches, n_jobs))


def stitch(patches: Patches, n_jobs: int | None = None) -> Images:
    """Average sound pixel patches into images, and fill the gaps."""
    height, channels = patches.patch_shape[0], patches.patch_shape[2:]
    dtype = float_dtype(patches.data.dtype)
    rows = read_only(patches.data, dtype)
    check_finite_rows(rows, indptr=patches.indptr)
    rows = rows.reshape(-1, height, math.prod(patches.patch_shape[1:]))
    means = read_only(rows[:0, 0] if patches.means is None else patches.means, dtype)

    shapes = patches.image_shapes
    images: Images
    masks: Images
    if patches.stacked and (shapes == shapes[0]).all():
        images = np.empty((len(shapes), *shapes[0], *channels), dtype)
        masks = np.empty(images.shape[:3], bool)
    else:
        images = [np.empty((*shape, *channels), dtype) for shape in shapes]
        masks = [np.empty(shape, bool) for shape in shapes]

    tasks = []
    for i, (canvas, corners, owned) in enumerate(_canvases(images, patches)):
        mask = (masks[i] if isinstance(masks, list) else masks).reshape(
            canvas.shape[:2]
        )
        order = np.argsort(corners[:, 0], kind="stable")
        tops = corners[order, 0].astype(np.intp)
        step = max(4 * height, _BAND_VALUES // canvas[0].size // height * height)
        for top in range(0, len(canvas), step):
            first, last = np.searchsorted(tops, [top - height + 1, top + step])
            band = canvas[top : top + step], mask[top : top + step]
            tasks.append(
                (rows[owned], means[owned], corners, order[first:last], top, *band)
            )
    thread_each(
        lambda task: windows.average(*task), tasks, _threads_for(patches, n_jobs)
    )

    if patches.background is not None:
        cell_means = np.split(
            patches.background.astype(dtype), patches.background_indptr[1:-1]
        )

        def fill(i: int) -> None:
            size = int(height), int(patches.patch_shape[1])
            fill_gaps(np.atleast_3d(images[i]), masks[i], cell_means[i], size)

        n_jobs = threads_if_large(n_jobs, patches.image_sizes.mean())
        thread_each(fill, range(len(patches)), n_jobs)
    return images


def _canvases(
    images: Images, patches: Patches
) -> list[tuple[np.ndarray, np.ndarray, slice]]:
    """List each (H, W, C) canvas with its patches' corners and rows.

    A stack is one tall canvas, so that many small images cost one call.
    """
    corners, indptr = read_only(patches.positions, np.int32), patches.indptr
    if isinstance(images, list):
        owned = map(slice, indptr[:-1], indptr[1:])
        return [
            (np.atleast_3d(image), corners[rows], rows)
            for image, rows in zip(images, owned, strict=True)
        ]
    n_images, height, width = images.shape[:3]
    if n_images * height > np.iinfo(np.int32).max:
        return _canvases(list(images), patches)
    if n_images > 1:
        corners = corners.copy()
        corners[:, 0] += np.repeat(np.arange(n_images) * height, np.diff(indptr))
    return [
        (images.reshape(n_images * height, width, -1), read_only(corners), slice(None))
    ]


def _threads_for(patches: Patches, n_jobs: int | None) -> int | None:
    n_canvases = 1 if patches.stacked else len(patches)
    return threads_if_large(n_jobs, patches.data.size / n_canvases / 4)
