"""The overcomplete DCT dictionary (Elad and Aharon)."""

import math
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import fft

from ..._core.parameters import check_int
from ..._core.patches import Patches
from ..._core.values import float_dtype
from ..._solvers.atoms import MAX_GRAM_ATOMS
from ..._tiling.grid import Size
from .base import Dictionary

#: The most values in a DCT dictionary: 2 GiB, in float64. With more atoms than OMP
#: takes, the limit is a sixteenth of this, since the next step may well refuse them.
MAX_VALUES = 2**28


class DCTDictionary(Dictionary):
    """Use products of cosines along each axis of a patch as atoms.

    With ``K`` frequencies along an axis, the 1-D atoms are ``cos(π·i·k/K)``, centred
    for ``k > 0`` and normalised. 256 atoms for 8×8 patches have ``K = 16``. In colour,
    brightness and each colour difference get an equal share of the atoms.

    Parameters
    ----------
    n_components : int or None, default=256
        The number of atoms. With at least as many as the patch has values, they span
        all patches; with fewer, the lowest frequencies are kept. None gives the
        orthonormal DCT-II basis, over the channels too.
    patch_shape : tuple of int, default=None
        (length,), (height, width), (height, width, channels) or (depth, height, width,
        channels). None takes it from ``Patches``. A matrix's rows are then square grey
        patches if their length allows it, else square patches of three channels, else
        1-D signals.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms, at unit norm. A patch of one pixel has at most one per channel.
    patch_shape_ : tuple of int
        The shape that the atoms were made for.
    n_features_in_ : int
        The patches' length.

    Examples
    --------
    >>> dictionary = DCTDictionary().fit(np.zeros((1, 64)))
    >>> dictionary.components_.shape, dictionary.patch_shape_
    ((256, 64), (8, 8))
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        n_components: int | None = 256,
        *,
        patch_shape: tuple[int, ...] | None = None,
    ) -> None:
        self.n_components = n_components
        self.patch_shape = patch_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make atoms for the shape of ``Patches``, or of the rows of a matrix."""
        check_int("n_components", self.n_components, optional=True)
        rows = self._check_input(X, reset=True)
        count = self.n_components or rows.shape[1]
        limit = MAX_VALUES if count <= MAX_GRAM_ATOMS else MAX_VALUES // 16
        if count * rows.shape[1] > limit:
            raise ValueError(
                f"{count:,} atoms of {rows.shape[1]:,} values are more than the limit "
                f"of {limit:,} values. Lower n_components."
            )
        shape = self.patch_shape_ = self._find_shape(X, rows.shape[1])
        has_input_shape = isinstance(X, Patches) and shape == X.patch_shape
        n_axes = len(X.patch_size) if has_input_shape else max(2, len(shape) - 1)
        dtype = float_dtype(rows.dtype)
        self.components_ = dct_atoms(shape, self.n_components, n_axes, dtype)
        return self

    def _find_shape(self, X: Any, length: int) -> tuple[int, ...]:
        shape = self.patch_shape
        if shape is None:
            if isinstance(X, Patches) and math.prod(X.patch_shape) == length:
                return X.patch_shape
            return _guess_shape(length)
        if np.ndim(shape) != 1 or not 1 <= len(shape) <= 4:
            raise ValueError(
                "patch_shape must be (length,), (height, width), (height, width, "
                "channels), (depth, height, width, channels) or None; "
                f"got {shape!r}."
            )
        for side in shape:
            check_int("Each side of patch_shape", side)
        if math.prod(shape) != length:
            raise ValueError(
                f"patch_shape={shape!r} holds {math.prod(shape)} values, but the input "
                f"has {length} features. Make them agree, or leave patch_shape=None."
            )
        return tuple(map(int, shape))


def dct_atoms(
    patch_shape: Size, count: int | None, n_axes: int, dtype: np.dtype
) -> np.ndarray:
    """Return ``count`` unit atoms, or the orthonormal basis, colour after colour."""
    size, n_channels = patch_shape[:n_axes], math.prod(patch_shape[n_axes:])
    colours = _basis(n_channels)
    if count is None:
        grey = reduce(np.kron, map(_basis, size))
        atoms = np.empty((n_channels, *grey.shape, n_channels), dtype)
        for k, c in np.ndindex(colours.shape):
            np.multiply(grey, colours[k, c], out=atoms[k, ..., c])
        return atoms.reshape(n_channels * len(grey), -1)
    shares = map(len, np.array_split(np.arange(count), n_channels))
    pairs = zip(shares, colours, strict=True)
    parts = [np.kron(_grey_atoms(size, n), colour) for n, colour in pairs if n]
    return np.vstack(parts, dtype=dtype)


def _basis(length: int) -> np.ndarray:
    return fft.dct(np.eye(length), axis=0, norm="ortho")


def _grey_atoms(size: Size, count: int) -> np.ndarray:
    # Frequencies are added to the axis that has fewest per pixel.
    counts, last_grown = list(size), None
    axes = [axis for axis, side in enumerate(size) if side > 1]
    while axes and math.prod(counts) < count:
        last_grown = min(axes, key=lambda axis: counts[axis] / size[axis])
        counts[last_grown] += 1

    numbers = np.indices(counts).reshape(len(size), -1)
    frequencies = reduce(_hypot, map(np.divide, numbers, counts))
    if last_grown is not None:
        # Only atoms of the frequency that was added last may be dropped, so that the
        # others still span all patches.
        frequencies[numbers[last_grown] < counts[last_grown] - 1] = 0
    kept = numbers[:, np.sort(np.argsort(frequencies, kind="stable")[:count])]
    atoms = np.ones((kept.shape[1], 1))
    for waves in map(_cosines, size, kept, counts):
        atoms = (atoms[:, :, None] * waves[:, None, :]).reshape(len(atoms), -1)
    return atoms


def _hypot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return √(a² + b²) with the same bits on every machine, unlike ``np.hypot``.

    The last bit breaks ties between atoms, so every operation here is part of the file
    format. This is Borges's corrected algorithm, which rounds as glibc does on x86.
    """
    x, y = np.maximum(a, b), np.minimum(a, b)
    root = np.sqrt(x * x + y * y)
    over_x, over_y = root - x, root - y
    excess = np.where(  # This is root² - x² - y², arranged to avoid cancellation.
        root <= 2 * y,
        x * (2 * over_y - x) + (over_y - 2 * (x - y)) * over_y,
        2 * over_x * (x - 2 * y) + ((4 * over_x - y) * y + over_x * over_x),
    )
    return root - excess / np.where(root > 0, 2 * root, 1)


def _cosines(length: int, numbers: np.ndarray, n_frequencies: int) -> np.ndarray:
    waves = np.cos(np.pi * np.outer(numbers, np.arange(length)) / n_frequencies)
    waves[numbers > 0] -= waves[numbers > 0].mean(axis=1, keepdims=True)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)


def _guess_shape(length: int) -> tuple[int, ...]:
    grey, colour = math.isqrt(length), math.isqrt(length // 3)
    if grey**2 == length:
        return grey, grey
    return (colour, colour, 3) if colour > 1 and 3 * colour**2 == length else (length,)
