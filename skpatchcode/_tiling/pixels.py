"""Move pixels between images and the rows of ``Patches``, on threads."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy.spatial import KDTree

from .._core.images import Images
from .._core.patches import Patches
from .._core.threads import split, thread_each, threads_if_large
from .._core.values import check_finite_rows, float_dtype
from .._kernels.jit import kernel, read_only
from . import windows
from .background import cell_means, fill_gaps
from .grid import Size, grid_corners

#: The most patch values that one call makes: 16 GiB in float32.
MAX_PATCH_VALUES = 2**32
# Moving a value costs about as much as this many multiply-adds in a matrix product.
_WORK_PER_VALUE = 100
# The sums of a band of this many values stay in cache.
_BAND_VALUES = 2**17

#: Part of an image, with the corners in it and the rows of the patches over it.
_Band: TypeAlias = tuple[np.ndarray, np.ndarray, slice | np.ndarray]


def cut(images: Images, patches: Patches, n_jobs: int | None = None) -> None:
    """Fill ``patches.data`` and ``patches.means`` from the images."""

    def cut_block(task: tuple[np.ndarray, np.ndarray, slice, slice]) -> None:
        canvas, corners, owned, block = task
        rows = patches.data[owned][block]
        means = None if patches.means is None else patches.means[owned][block]
        windows.cut_into(rows, means, canvas, corners[block], size)

    size, tasks = patches.patch_size, []
    for canvas, corners, owned in _canvases(images, patches):
        blocks = split(len(corners), _WORK_PER_VALUE * patches.data.shape[1])
        canvas = np.ascontiguousarray(canvas)
        tasks += [(canvas, corners, owned, block) for block in blocks]
    thread_each(cut_block, tasks, _threads_for(images, patches, n_jobs))
    if patches.means is not None and np.isnan(patches.means).any():
        for rows in map(slice, patches.indptr[:-1], patches.indptr[1:]):
            _fill_from_nearest(patches.means[rows], patches.positions[rows])


def background_of(image: np.ndarray, size: Size) -> np.ndarray:
    """Return an image's rows of ``Patches.background``."""
    cells = cell_means(image, size)
    means = cells.reshape(-1, cells.shape[-1])
    if np.isnan(means).any():
        _fill_from_nearest(means, np.argwhere(np.ones(cells.shape[:-1])) * size)
    return means.astype(image.dtype)


def stitch(
    patches: Patches,
    n_jobs: int | None = None,
    *,
    window: np.ndarray | None = None,
    allow_nan: bool = False,
) -> Images:
    """Average sound pixel patches into images, and fill the gaps.

    ``window`` has a positive weight for each pixel of a patch.
    """
    size, shapes = patches.patch_size, patches.image_shapes
    channels, dtype = patches.patch_shape[len(size) :], float_dtype(patches.data.dtype)
    rows = read_only(patches.data, dtype)
    check_finite_rows(rows, indptr=patches.indptr, allow_nan=allow_nan)
    images: Images
    if (shapes == shapes[0]).all():
        images = np.empty((len(shapes), *shapes[0], *channels), dtype)
    else:
        images = [np.empty((*shape, *channels), dtype) for shape in shapes]
    weights = None if window is None else window.repeat(patches.n_channels)

    def average(task: _Band) -> None:
        band, corners, chosen = task
        means = None if patches.means is None else patches.means[chosen]
        if _are_tiles(corners, size, band.shape):
            band[:] = 0
            return windows.add(band, rows[chosen], corners, size, means)
        sums = np.zeros(band.shape)
        windows.add(sums, rows[chosen], corners, size, means, weights)
        if window is None:
            counts = windows.count(band.shape, corners, size)
        else:
            counts = np.zeros(band.shape[: len(size)])
            windows.add(counts, window[None], corners, size)
        _divide(sums.reshape(-1), counts.reshape(-1), band.reshape(-1))

    canvases = _canvases(images, patches)
    # Patches that do not overlap touch each value once, so the cache matters less.
    n_values = _BAND_VALUES * (4 if rows.size <= patches.image_sizes.sum() else 1)
    bands = [band for own in canvases for band in _bands(*own, size, n_values)]
    thread_each(average, bands, _threads_for(images, patches, n_jobs))

    if patches.background is not None:
        cells = np.split(patches.background, patches.background_indptr[1:-1])
        masks = [windows.count(own.shape, at, size) > 0 for own, at, _ in canvases]
        masks = list(masks[0].reshape(-1, *shapes[0])) if len(masks) == 1 else masks

        def fill(i: int) -> None:
            image, covered = images[i], masks[i]
            if allow_nan:  # A pixel with NaN counts as a gap, but stays as it is.
                holes = np.isnan(image).reshape(*covered.shape, -1).any(axis=-1)
                kept, image[holes], covered[holes] = image[holes], 0, False
            fill_gaps(image, covered, cells[i], size)
            if allow_nan:
                image[holes] = kept

        n_jobs = threads_if_large(n_jobs, patches.image_sizes.mean())
        thread_each(fill, range(len(patches)), n_jobs)
    return images if patches.stacked else list(images)


def _bands(
    canvas: np.ndarray, corners: np.ndarray, owned: slice, size: Size, n_values: int
) -> Iterator[_Band]:
    """Cut an image along its first axis, and find the patches over each band."""
    step = max(4, n_values // canvas[0].size // size[0]) * size[0]
    if len(canvas) <= step:
        yield canvas, corners, owned
        return
    tops = corners[:, 0].astype(np.intp)
    order = np.argsort(tops, kind="stable") if (tops[1:] < tops[:-1]).any() else None
    edges = np.arange(0, len(canvas), step)
    spans = np.searchsorted(tops, [edges - size[0] + 1, edges + step], sorter=order)
    for top, first, last in zip(edges, *spans, strict=True):
        rows: slice | np.ndarray
        if order is None:  # As on a grid. Then the rows need no copy.
            own = corners[first:last].copy()
            rows = slice(owned.start + first, owned.start + last)
        else:
            own, rows = corners[order[first:last]], owned.start + order[first:last]
        own[:, 0] -= top
        yield canvas[top : top + step], own, rows


def _are_tiles(corners: np.ndarray, size: Size, shape: Size) -> bool:
    """Tell whether the patches cover each pixel once, and need no averaging."""
    if len(corners) * math.prod(size) != math.prod(shape[: len(size)]):
        return False
    return np.array_equal(corners, grid_corners(shape, size, size))


@kernel
def _divide(sums: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Divide each pixel's channels by its count. A pixel with no patch is zero."""
    n_channels = len(sums) // len(counts)
    if n_channels == 1:  # This loop vectorises.
        for k in range(len(counts)):
            out[k] = sums[k] / (counts[k] or 1)
    else:
        for k in range(len(counts)):
            for c in range(k * n_channels, (k + 1) * n_channels):
                out[np.uintp(c)] = sums[np.uintp(c)] / (counts[k] or 1)


def _canvases(
    images: Images, patches: Patches
) -> list[tuple[np.ndarray, np.ndarray, slice]]:
    """List each image with its patches' corners and rows.

    A stack is one tall image, so that many small images cost one call.
    """
    corners, indptr = patches.positions.astype(np.int32), patches.indptr.tolist()
    is_too_tall = len(images) * len(images[0]) >= 2**31
    if isinstance(images, list) or len(images) == 1 or is_too_tall:
        owned = zip(images, map(slice, indptr[:-1], indptr[1:]), strict=True)
        return [(image, corners[rows], rows) for image, rows in owned]
    tops = np.arange(len(images), dtype=np.int32) * images.shape[1]
    corners[:, 0] += tops.repeat(np.diff(patches.indptr))
    return [(images.reshape(-1, *images.shape[2:]), corners, slice(0, indptr[-1]))]


def _threads_for(images: Images, patches: Patches, n_jobs: int | None) -> int | None:
    n_canvases = len(images) if isinstance(images, list) else 1
    return threads_if_large(n_jobs, patches.data.size / n_canvases / 4)


def _fill_from_nearest(means: np.ndarray, places: np.ndarray) -> None:
    """Replace each NaN in a column with the value at the nearest place, or zero."""
    for column in means.T:
        unknown = np.isnan(column)
        if unknown.all():
            column[:] = 0
        elif unknown.any():
            _, nearest = KDTree(places[~unknown]).query(places[unknown])
            column[unknown] = column[~unknown][nearest]
