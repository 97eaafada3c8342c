"""The container that carries patches, or their codes, between steps."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False, repr=False)
class Patches:
    """The patches of a set of images, with all that stitching them needs.

    ``len`` counts images and indexing selects images, so labels stay aligned, also in
    ``train_test_split`` and cross-validation.

    Attributes
    ----------
    data : ndarray or CSR array of shape (n_patches, n_features)
        One row per patch: pixels in row-major order with the channels last, or codes.
    indptr : ndarray of shape (n_images + 1,)
        Image ``i`` owns rows ``indptr[i]:indptr[i + 1]``, possibly none.
    positions : ndarray of shape (n_patches, n_axes)
        Each patch's first pixel: (row, column) in an image.
    image_shapes : ndarray of shape (n_images, n_axes)
        The images' sides: heights and widths.
    patch_shape : tuple of int
        The patches' sides, then the channels if the images have that axis.
    means : ndarray of shape (n_patches, n_channels) or None
        The means that were removed.
    background : ndarray of shape (n_cells, n_channels) or None
        Where patches may leave gaps: the mean of each patch-sized cell, image after
        image, row by row.
    stride : tuple of int or None
        The grid's steps, or None if the patches are not on a grid.
    sigmas : tuple of float
        The scales of the chopper's contrast measure.
    stacked : bool
        Whether the images came as one array rather than a list.
    is_coded : bool
        Whether ``data`` holds codes.
    mark : str or None
        A checksum of each fitted step that changed ``data``, so that no other fit
        decodes it.
    step_sizes : ndarray of shape (n_images, 2) or None
        After :class:`CodeQuantizer`, the steps of each image's codes and of its means.
    atoms : ndarray of shape (n_atoms, n_features) or None
        After a dictionary step, its atoms, which the encoder that follows takes.

    Examples
    --------
    >>> from skpatchcode import PatchChopper
    >>> patches = PatchChopper(4).transform([np.ones((8, 12)), np.ones((4, 4))])
    >>> len(patches), patches.data.shape, patches.to_map(0).shape
    (2, (7, 16), (2, 3, 16))
    """

    __module__ = "skpatchcode"

    data: Any
    indptr: np.ndarray
    positions: np.ndarray
    image_shapes: np.ndarray
    patch_shape: tuple[int, ...]
    means: np.ndarray | None = None
    background: np.ndarray | None = None
    stride: tuple[int, ...] | None = None
    sigmas: tuple[float, ...] = (1.0, 2.0, 4.0)
    stacked: bool = False
    is_coded: bool = False
    mark: str | None = None
    step_sizes: np.ndarray | None = None
    atoms: np.ndarray | None = None

    @property
    def patch_size(self) -> tuple[int, ...]:
        """The patches' sides: ``patch_shape`` without the channels."""
        return tuple(map(int, self.patch_shape[: np.shape(self.image_shapes)[-1]]))

    @property
    def n_channels(self) -> int:
        """The number of values per pixel."""
        return math.prod(self.patch_shape[len(self.patch_size) :])

    @property
    def image_sizes(self) -> np.ndarray:
        """The number of values in each image."""
        return np.prod(self.image_shapes, axis=1, dtype=np.int64) * self.n_channels

    @property
    def background_indptr(self) -> np.ndarray:
        """Which rows of ``background`` each image owns."""
        cells = -(-np.asarray(self.image_shapes) // self.patch_size)
        return offsets(cells.prod(axis=1))

    @property
    def shape(self) -> tuple[int]:
        """The number of images, where scikit-learn looks for it."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, key: Any) -> "Patches":
        images = np.atleast_1d(np.arange(len(self))[key])
        rows = _owned_rows(self.indptr, images)
        background = self.background
        if background is not None:
            background = background[_owned_rows(self.background_indptr, images)]
        return replace(
            self,
            data=self.data[rows],
            indptr=offsets(np.diff(self.indptr)[images]),
            positions=self.positions[rows],
            image_shapes=self.image_shapes[images],
            means=None if self.means is None else self.means[rows],
            background=background,
            step_sizes=None if self.step_sizes is None else self.step_sizes[images],
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(
            "Patches is not a matrix. Add PatchVectorizer for one row per image, wrap "
            "a transformer in PerPatch to apply it to each patch, or read .data."
        )

    def __repr__(self) -> str:
        return (
            f"<Patches: {len(self)} images, {self.data.shape[0]} patches of shape "
            f"{self.patch_shape}, as {'codes' if self.is_coded else 'pixels'}>"
        )

    def to_map(self, i: int) -> np.ndarray:
        """Lay a grid-chopped image out as a dense ``(*grid, n_features)`` array."""
        if self.stride is None:
            raise ValueError("to_map needs patches on a grid: chop with method='grid'.")
        refuse_unused_atoms(self)
        image = self[i]
        data = image.data.toarray() if sparse.issparse(image.data) else image.data
        return data.reshape(*(len(np.unique(at)) for at in image.positions.T), -1)

    def add_mark(self, mark: str) -> str:
        """Return ``mark`` as it is after a step with this checksum."""
        return f"{self.mark}|{mark}" if self.mark else mark

    def check_mark(self, mark: str) -> str | None:
        """Require that a step with this checksum made ``data``; undo ``add_mark``."""
        if self.mark is None:
            return None
        before, found, _ = f"|{self.mark}|".rpartition(f"|{mark}|")
        if not found:
            raise ValueError(
                "These codes were made with other atoms, another threshold or another "
                f"fit: their mark is {self.mark!r} and this step's is {mark!r}. Use "
                "the fitted codec that made them, or encode again."
            )
        return before[1:] or None

    def validate(self) -> None:
        """Raise ``ValueError`` if the fields contradict each other."""
        if len(shape := np.shape(self.data)) != 2:
            _refuse(f"data has shape {shape}, not (n_patches, n_features)")
        if np.shape(self.image_shapes)[1:] not in ((1,), (2,), (3,)):
            _refuse(f"image_shapes has shape {np.shape(self.image_shapes)}")
        n_axes = np.shape(self.image_shapes)[1]
        if len(self.patch_shape) - n_axes not in (0, 1) or min(self.patch_shape) < 1:
            _refuse(f"patch_shape is {self.patch_shape}")
        if len(self) < 1:
            raise ValueError("The set of images is empty.")
        n_patches = self.data.shape[0]
        self._expect("indptr", (len(self) + 1,), "iu")
        self._expect("positions", (n_patches, n_axes), "iu")
        self._expect("image_shapes", (len(self), n_axes), "iu")
        if self.image_shapes.max() >= 2**31:
            _refuse("an axis is limited to 2³¹ - 1 values")
        falls = (self.indptr[1:] < self.indptr[:-1]).any()
        if self.indptr[0] != 0 or self.indptr[-1] != n_patches or falls:
            _refuse(f"indptr must rise from 0 to the {n_patches} rows of data")
        small = (self.image_shapes < self.patch_size).any(axis=1)
        if small.any():
            _refuse(f"image {small.argmax()} is smaller than the patch")
        if self.means is not None:
            self._expect("means", (n_patches, self.n_channels), "f")
        if self.step_sizes is not None:
            self._expect("step_sizes", (len(self), 2), "f")
        if self.background is not None:
            n_cells = int(self.background_indptr[-1])
            self._expect("background", (n_cells, self.n_channels), "f")
        owners = np.flatnonzero(np.diff(self.indptr))
        if len(owners):
            starts = self.indptr[owners].astype(np.intp)
            room = self.image_shapes[owners] - self.patch_size
            for corners, most in zip(self.positions.T, room.T, strict=True):
                outside = np.maximum.reduceat(corners, starts) > most
                outside |= np.minimum.reduceat(corners, starts) < 0
                if outside.any():
                    _refuse(f"positions reach outside image {owners[outside.argmax()]}")

    def _expect(self, name: str, shape: tuple[int, ...], kinds: str) -> None:
        array = getattr(self, name)
        if np.shape(array) != shape:
            _refuse(f"{name} has shape {np.shape(array)}, not {shape}")
        if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
            expected = "floats" if kinds == "f" else "integers"
            _refuse(f"{name} must be an array of {expected}")
        if kinds == "f" and not np.isfinite(array).all():
            _refuse(f"{name} contains NaN or infinity")


def check_patches(X: Any, step: object, *, coded: bool | None = None) -> Patches:
    """Require sound ``Patches``, holding codes or pixels if ``coded`` says which."""
    name = type(step).__name__
    if not isinstance(X, Patches):
        raise TypeError(
            f"{name} expected Patches; got {type(X).__name__}. They come from "
            "PatchChopper.transform."
        )
    X.validate()
    if coded is not False:
        refuse_unused_atoms(X)
    if X.is_coded and coded is False:
        raise ValueError(
            f"{name} expected pixels, but these Patches hold codes. Decode them first, "
            "with the encoder's inverse_transform."
        )
    if coded and not X.is_coded:
        raise ValueError(f"{name} expected codes, but these Patches hold pixels.")
    return X


def refuse_unused_atoms(X: Any) -> None:
    """Refuse the output of a dictionary step, where its codes would be expected."""
    if isinstance(X, Patches) and X.atoms is not None:
        raise ValueError(
            "These Patches hold pixels and a dictionary's atoms, but no codes. Add an "
            "encoder, such as OMPEncoder(), directly after the dictionary step. "
            "skpatchcode.io.load_old_pickle adds one to a stored pipeline."
        )


def copy_with(patches: Patches, **changes: Any) -> Patches:
    """Return ``Patches`` with some fields changed, and with copies of the others."""
    kept = {name: part for name, part in vars(patches).items() if name not in changes}
    return replace(patches, **deepcopy(kept), **changes)


def join_patches(parts: list[Patches]) -> Patches:
    """Return the sparse codes of all the images that one codec took in parts."""
    if len(parts) == 1:
        return parts[0]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("positions", "image_shapes", "means", "background", "step_sizes")
        if getattr(parts[0], name) is not None
    }
    return replace(
        parts[0],
        data=sparse.vstack([part.data for part in parts], format="csr"),
        indptr=offsets(np.concatenate([np.diff(part.indptr) for part in parts])),
        stacked=parts[0].stacked and not np.ptp(arrays["image_shapes"], axis=0).any(),
        **arrays,
    )


def offsets(counts: Any) -> np.ndarray:
    """Return the ``indptr`` for these counts."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _owned_rows(indptr: np.ndarray, images: np.ndarray) -> np.ndarray:
    counts = np.diff(indptr)[images]
    ends = offsets(counts)
    return np.repeat(indptr[images] - ends[:-1], counts) + np.arange(ends[-1])


def _refuse(reason: str) -> NoReturn:
    raise ValueError(f"Inconsistent Patches: {reason}.")
