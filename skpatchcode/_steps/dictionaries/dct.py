"""The overcomplete DCT dictionary (Elad and Aharon)."""

import math
from typing import Any, Self

import numpy as np
from scipy import fft

from ..._core.parameters import check_int
from ..._core.patches import Patches
from ..._core.values import float_dtype
from ..._solvers.atoms import MAX_GRAM_ATOMS
from .base import Dictionary

#: The most values in a DCT dictionary: 2 GiB of them, in float64. With more atoms
#: than OMP takes it is a sixteenth, since the step after it may well refuse them.
MAX_VALUES = 2**28


class DCTDictionary(Dictionary):
    """Use products of cosines along the rows and the columns as atoms.

    With ``K`` frequencies along an axis, the 1-D atoms are ``cos(π·i·k/K)``, centred
    for ``k > 0`` and normalised. 256 atoms for 8×8 patches have ``K = 16``. In colour,
    brightness and each colour difference get an equal share of the atoms.

    Parameters
    ----------
    n_components : int, default=256
        The number of atoms. With at least as many as the patch has values, they span
        all patches; with fewer, the lowest frequencies are kept.
    patch_shape : tuple of int, default=None
        (length,), (height, width) or (height, width, channels). None takes it from
        ``Patches``. A matrix's rows are then square grey patches if their length allows
        it, else square patches of three channels, else 1-D signals.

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
        self, n_components: int = 256, *, patch_shape: tuple[int, ...] | None = None
    ) -> None:
        self.n_components = n_components
        self.patch_shape = patch_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make atoms for the shape of ``Patches``, or of the rows of a matrix."""
        check_int("n_components", self.n_components)
        rows = self._check_input(X, reset=True)
        limit = MAX_VALUES if self.n_components <= MAX_GRAM_ATOMS else MAX_VALUES // 16
        if self.n_components * rows.shape[1] > limit:
            raise ValueError(
                f"{self.n_components:,} atoms of {rows.shape[1]:,} values are more "
                f"than the limit of {limit:,} values. Lower n_components."
            )
        self.patch_shape_ = self._find_shape(X, rows.shape[1])
        atoms = dct_atoms(self.patch_shape_, self.n_components)
        self.components_ = atoms.astype(float_dtype(rows.dtype))
        return self

    def _find_shape(self, X: Any, length: int) -> tuple[int, ...]:
        shape = self.patch_shape
        if shape is None:
            if isinstance(X, Patches) and math.prod(X.patch_shape) == length:
                return X.patch_shape
            return _guess_shape(length)
        if np.ndim(shape) != 1 or not 1 <= len(shape) <= 3:
            raise ValueError(
                "patch_shape must be (length,), (height, width), (height, width, "
                f"channels) or None; got {shape!r}."
            )
        for side in shape:
            check_int("Each side of patch_shape", side)
        if math.prod(shape) != length:
            raise ValueError(
                f"patch_shape={shape!r} holds {math.prod(shape)} values, but the input "
                f"has {length} features. Make them agree, or leave patch_shape=None."
            )
        return tuple(map(int, shape))


def dct_atoms(patch_shape: tuple[int, ...], count: int) -> np.ndarray:
    """Return ``count`` unit atoms for patches of this shape."""
    height, width, n_channels = (*patch_shape, 1, 1)[:3]
    colours = fft.dct(np.eye(n_channels), axis=0, norm="ortho")
    shares = map(len, np.array_split(np.arange(count), n_channels))
    return np.vstack(
        [
            np.kron(_grey_atoms((height, width), share), colour)
            for share, colour in zip(shares, colours, strict=True)
            if share
        ]
    )


def _grey_atoms(size: tuple[int, int], count: int) -> np.ndarray:
    # Frequencies are added to the axis that has fewest per pixel.
    counts, last_grown = list(size), None
    axes = [axis for axis in (0, 1) if size[axis] > 1]
    while axes and math.prod(counts) < count:
        last_grown = min(axes, key=lambda axis: counts[axis] / size[axis])
        counts[last_grown] += 1

    numbers = np.indices(counts).reshape(2, -1)
    cost = np.hypot(numbers[0] / counts[0], numbers[1] / counts[1])
    if last_grown is not None:
        # The surplus leaves the newest frequency only, so the rest still spans.
        cost[numbers[last_grown] < counts[last_grown] - 1] = 0
    kept = numbers[:, np.sort(np.argsort(cost, kind="stable")[:count])]
    vertical, horizontal = map(_cosines, size, kept, counts)
    return (vertical[:, :, None] * horizontal[:, None, :]).reshape(len(vertical), -1)


def _cosines(length: int, numbers: np.ndarray, n_frequencies: int) -> np.ndarray:
    waves = np.cos(np.pi * np.outer(numbers, np.arange(length)) / n_frequencies)
    waves[numbers > 0] -= waves[numbers > 0].mean(axis=1, keepdims=True)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)


def _guess_shape(length: int) -> tuple[int, ...]:
    grey, colour = math.isqrt(length), math.isqrt(length // 3)
    if grey**2 == length:
        return grey, grey
    return (colour, colour, 3) if colour > 1 and 3 * colour**2 == length else (length,)
