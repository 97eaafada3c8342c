"""Quantised ``Patches`` as bytes, and back."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.matrices import check_codes
from .._core.patches import Patches, offsets
from .._kernels.jit import kernel
from .._steps.quantizer import from_integers, mean_fields, to_integers
from .._tiling.grid import Size, grid_corners
from .contexts import MAX_ENTRIES, read_matrix, write_matrix
from .streams import Reader, Writer

# Sums and differences of a few such integers still fit in 53 bits.
_MAX_INTEGER = 2**50


class PackedHeader(NamedTuple):
    """The fields that all images share, which are stored beside the packed bytes."""

    patch_shape: Size
    n_axes: int
    stride: Size | None
    sigmas: tuple[float, ...]
    stacked: bool
    n_codes: int
    dtype: str
    is_sparse: bool
    has_means: bool
    has_background: bool
    mark: str | None

    @property
    def size(self) -> Size:
        """The patches' sides."""
        return self.patch_shape[: self.n_axes]

    @property
    def n_channels(self) -> int:
        """The number of values per pixel."""
        return math.prod(self.patch_shape[self.n_axes :])


def pack_patches(patches: Patches) -> tuple[PackedHeader, bytes] | None:
    """Return the entropy-coded patches, or None if coding would change them."""
    if patches.step_sizes is None or not patches.is_coded:
        return None
    patches.validate()
    codes = check_codes(patches.data)
    header = PackedHeader(
        patches.patch_shape,
        len(patches.patch_size),
        patches.stride,
        patches.sigmas,
        patches.stacked,
        codes.shape[1],
        codes.dtype.name,
        sparse.issparse(patches.data),
        patches.means is not None,
        patches.background is not None,
        patches.mark,
    )
    integers = to_integers(replace(patches, data=codes))
    if not _is_exact(integers, replace(patches, data=codes), header):
        return None

    writer, shapes = Writer(), patches.image_shapes.astype(np.int64)
    writer.integers(np.array([len(patches)]))
    writer.integers(shapes.T)
    for plane in np.frombuffer(patches.step_sizes.astype("<f8").tobytes(), "16u1").T:
        writer.symbols(plane)
    if header.stride is None:
        writer.integers(np.diff(patches.indptr))
        writer.integers(patches.positions.T)
    widths = _widths(header, shapes, patches.indptr)
    for name, means, _ in mean_fields(integers):
        errors = _predict(means.astype(np.int64), widths[name], False)
        write_matrix(writer, sparse.csr_array(errors), widths[name], [1])
    writer.integers(np.array(strides := _atom_strides(patches)))
    write_matrix(writer, integers.data, widths["means"], strides)
    return header, writer.finish()


def unpack_patches(
    header: PackedHeader,
    data: bytes,
    check_size: Callable[[np.ndarray, float, float], None],
) -> Patches:
    """Undo :func:`pack_patches`, unless ``check_size`` raises.

    It is called before any large allocation, with the images' shapes, the number of
    patches and the number of values that unpacking would allocate.
    """
    reader, size = Reader(data), header.size
    n_images = int(reader.integers(1)[0])
    shapes = reader.integers(n_images * len(size)).reshape(-1, n_images).T.copy()
    if (shapes < size).any():
        raise ValueError("one of its images is smaller than the patch")
    planes = reader.symbols(16 * n_images).astype(np.uint8).reshape(16, -1)
    step_sizes = np.frombuffer(planes.T.tobytes(), "<f8").astype(float).reshape(-1, 2)
    if header.stride is None:
        counts = reader.integers(n_images)
    else:
        counts = _grids(shapes, size, header.stride).prod(axis=1, dtype=float)
    n_patches = counts.sum(dtype=float)
    check_size(shapes, n_patches, _count_numbers(header, shapes, n_patches))
    indptr = offsets(counts)
    if int(indptr[-1]) * header.n_codes > MAX_ENTRIES:
        raise ValueError(f"its codes have over {MAX_ENTRIES:,} entries")
    if header.stride is None:
        positions = reader.integers(indptr[-1] * len(size)).reshape(len(size), -1).T
    else:
        positions = _corners(shapes, size, header.stride)

    widths = _widths(header, shapes, indptr)

    def read_means(name: str) -> np.ndarray:
        errors = read_matrix(reader, header.n_channels, widths[name], [1])
        return _predict(errors.toarray(), widths[name], True)

    means = read_means("means") if header.has_means else None
    background = read_means("background") if header.has_background else None
    strides = reader.integers(len(size) + 1).tolist()
    integers = Patches(
        read_matrix(reader, header.n_codes, widths["means"], strides),
        indptr,
        np.ascontiguousarray(positions, np.int32),
        shapes,
        header.patch_shape,
        means,
        background,
        header.stride,
        header.sigmas,
        header.stacked,
        is_coded=True,
        mark=header.mark,
        step_sizes=step_sizes,
    )
    with np.errstate(all="ignore"):  # Damaged steps give values that are refused later.
        patches = from_integers(integers, np.dtype(header.dtype))
        step_sizes = step_sizes.astype(header.dtype)
    codes = patches.data if header.is_sparse else patches.data.toarray()
    return replace(patches, data=codes, step_sizes=step_sizes)


def _count_numbers(header: PackedHeader, shapes: np.ndarray, n_patches: float) -> float:
    """Count the values that unpacking allocates, however few bytes it is given."""
    n_cells = _grids(shapes, header.size, header.size).prod(axis=1, dtype=float).sum()
    n_means = (n_patches + n_cells * header.has_background) * header.n_channels
    n_codes = header.n_codes * (2 if header.is_sparse else 2 + n_patches)
    return n_patches * (header.n_axes + 2) + n_means + n_codes


def _is_exact(integers: Patches, patches: Patches, header: PackedHeader) -> bool:
    """Tell whether the integers can be stored, and the values were not edited since."""
    back = from_integers(integers, patches.data.dtype)
    parts = [integers.data.data, *(means for _, means, _ in mean_fields(integers))]
    if (
        math.prod(patches.data.shape) > MAX_ENTRIES
        or max(np.abs(part).max(initial=0) for part in parts) > _MAX_INTEGER
        or not np.array_equal(back.data.data, patches.data.data)
    ):
        return False
    for name, means, _ in mean_fields(patches):
        rounding = 4 * np.finfo(header.dtype).eps * np.abs(means).sum(axis=1)
        if (np.abs(getattr(back, name) - means) > rounding[:, None]).any():
            return False
    return header.stride is None or np.array_equal(
        patches.positions,
        _corners(patches.image_shapes, patches.patch_size, header.stride),
    )


def _atom_strides(patches: Patches) -> list[int]:
    """Return the strides that :func:`write_matrix` takes, assuming DCT atoms."""
    per_channel = max(patches.data.shape[1] // patches.n_channels, 1)
    size = patches.patch_size
    redundancy = (per_channel / math.prod(size)) ** (1 / len(size))
    counts = [max(int(side * redundancy + 1e-9), 1) for side in size[:0:-1]]
    return [*np.cumprod([1, *counts]).tolist(), per_channel]


def _grids(shapes: np.ndarray, size: Size, stride: Size) -> np.ndarray:
    """Count each image's patches along each axis."""
    return 1 - (np.array(size) - shapes) // stride


def _corners(shapes: np.ndarray, size: Size, stride: Size) -> np.ndarray:
    keys = list(map(tuple, shapes.tolist()))
    corners = {shape: grid_corners(shape, size, stride) for shape in set(keys)}
    return np.concatenate([corners[shape] for shape in keys])


def _widths(
    header: PackedHeader, shapes: np.ndarray, indptr: np.ndarray
) -> dict[str, np.ndarray]:
    """Return how many rows earlier the patch or background cell above each one is."""

    def on_grid(stride: Size | None) -> np.ndarray:
        if not stride:
            return np.ones(indptr[-1], np.int64)
        grids = _grids(shapes, header.size, stride)
        widths = grids[:, -1] if header.n_axes > 1 else np.ones(len(grids), np.int64)
        return np.repeat(widths, grids.prod(axis=1))

    return {
        "means": on_grid(header.stride),
        "background": on_grid(header.size) if header.has_background else indptr[:0],
    }


@kernel
def _predict(given: np.ndarray, widths: np.ndarray, undo: bool) -> np.ndarray:
    """Subtract, or add back, the median of left, above and left + above - corner.

    This is the predictor of Weinberger, Seroussi and Sapiro's LOCO-I.
    """
    result = given.copy()
    means = result if undo else given
    for row in range(1, len(given)):
        up = row - widths[row] if widths[row] < row else row - 1
        for c in range(given.shape[1]):
            left, above = means[row - 1, c], means[up, c]
            corner = means[max(up - 1, 0), c]
            low, high = min(left, above), max(left, above)
            prediction = min(max(left + above - corner, low), high)
            result[row, c] += prediction if undo else -prediction
    return result
