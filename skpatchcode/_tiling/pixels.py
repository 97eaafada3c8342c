"""Move pixels between images and the rows of ``Patches``, on threads."""

import math

import numpy as np

from .._core.images import Images
from .._core.patches import Patches
from .._core.threads import split, thread_each, threads_if_large
from .._core.values import check_finite_rows, float_dtype
from .._kernels.jit import kernel, read_only
from . import windows
from .background import fill_gaps

#: The most patch values that one call makes: 16 GiB in float32.
MAX_PATCH_VALUES = 2**32
# Moving a value costs about as much as this many multiply-adds in a matrix product.
_WORK_PER_VALUE = 100
# The sums of a band of this many values stay in cache.
_BAND_VALUES = 2**16


def cut(images: Images, patches: Patches, n_jobs: int | None = None) -> None:
    """Fill ``patches.data`` and ``patches.means`` from the images."""

    def cut_block(task: tuple[np.ndarray, np.ndarray, slice, slice]) -> None:
        canvas, corners, owned, block = task
        rows = patches.data[owned][block]
        means = None if patches.means is None else patches.means[owned][block]
        windows.cut_into(rows, means, canvas, corners[block], patches.patch_size)

    tasks = []
    for canvas, corners, owned in _canvases(images, patches):
        blocks = split(len(corners), _WORK_PER_VALUE * patches.data.shape[1])
        canvas = np.ascontiguousarray(canvas)
        tasks += [(canvas, corners, owned, block) for block in blocks]
    thread_each(cut_block, tasks, _threads_for(patches, n_jobs))


def stitch(patches: Patches, n_jobs: int | None = None) -> Images:
    """Average sound pixel patches into images, and fill the gaps."""
    size, shapes = patches.patch_size, patches.image_shapes
    channels, dtype = patches.patch_shape[len(size) :], float_dtype(patches.data.dtype)
    rows = read_only(patches.data, dtype)
    check_finite_rows(rows, indptr=patches.indptr)
    images: Images
    if patches.stacked and (shapes == shapes[0]).all():
        images = np.empty((len(shapes), *shapes[0], *channels), dtype)
    else:
        images = [np.empty((*shape, *channels), dtype) for shape in shapes]

    def average(task: tuple[np.ndarray, np.ndarray, np.ndarray | slice]) -> None:
        band, corners, chosen = task
        means = None if patches.means is None else patches.means[chosen]
        sums = np.zeros(band.shape)
        windows.add(sums, rows[chosen], corners, size, means)
        counts = windows.count(band.shape, corners, size)
        _divide(sums.reshape(-1), counts.reshape(-1), band.reshape(-1))

    tasks = []
    for canvas, corners, owned in _canvases(images, patches):
        tops = corners[:, 0].astype(np.intp)
        order = (
            np.argsort(tops, kind="stable") if (tops[1:] < tops[:-1]).any() else None
        )
        step = max(4, _BAND_VALUES // canvas[0].size // size[0]) * size[0]
        edges = np.arange(0, len(canvas), step)
        spans = np.searchsorted(tops, [edges - size[0] + 1, edges + step], sorter=order)
        for top, first, last in zip(edges, *spans, strict=True):
            chosen = slice(first, last) if order is None else order[first:last]
            own = corners[chosen].copy()
            own[:, 0] -= top
            if order is None:
                chosen = slice(owned.start + first, owned.start + last)
            else:
                chosen = chosen + owned.start
            tasks.append((canvas[top : top + step], own, chosen))
    thread_each(average, tasks, _threads_for(patches, n_jobs))

    if patches.background is not None:
        cells = np.split(patches.background, patches.background_indptr[1:-1])

        def fill(i: int) -> None:
            corners = patches.positions[patches.indptr[i] : patches.indptr[i + 1]]
            covered = windows.count(images[i].shape, corners, size) > 0
            fill_gaps(np.atleast_3d(images[i]), covered, cells[i], size)

        n_jobs = threads_if_large(n_jobs, patches.image_sizes.mean())
        thread_each(fill, range(len(patches)), n_jobs)
    return images


@kernel
def _divide(sums: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Divide each pixel's channels by its count. A pixel with no patch is zero."""
    n_channels = len(sums) // len(counts)
    if n_channels == 1:  # This loop vectorises.
        for k in range(len(counts)):
            out[k] = sums[k] / max(counts[k], 1)
    else:
        for k in range(len(counts)):
            for c in range(k * n_channels, (k + 1) * n_channels):
                out[np.uintp(c)] = sums[np.uintp(c)] / max(counts[k], 1)


def _canvases(
    images: Images, patches: Patches
) -> list[tuple[np.ndarray, np.ndarray, slice]]:
    """List each image with its patches' corners and rows.

    A stack is one tall image, so that many small images cost one call.
    """
    corners, indptr = patches.positions.astype(np.int32), patches.indptr.tolist()
    if isinstance(images, list) or math.prod(images.shape[:2]) >= 2**31:
        owned = map(slice, indptr[:-1], indptr[1:])
        return [
            (image, corners[rows], rows)
            for image, rows in zip(images, owned, strict=True)
        ]
    tops = np.arange(len(images), dtype=np.int32) * images.shape[1]
    corners[:, 0] += tops.repeat(np.diff(patches.indptr))
    return [(images.reshape(-1, *images.shape[2:]), corners, slice(0, indptr[-1]))]


def _threads_for(patches: Patches, n_jobs: int | None) -> int | None:
    n_canvases = 1 if patches.stacked else len(patches)
    return threads_if_large(n_jobs, patches.data.size / n_canvases / 4)
