"""The images of a file with their metadata, and merging them into one set."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.errors import ParameterError
from .._core.images import Images, is_ambiguous
from .._core.levels import white_level
from .._core.values import float_dtype
from ._stored import full_scale, quantise, to_stored

# The luminance of red, green and blue (ITU-R BT.709), as scikit-image rounds it.
_LUMINANCE = np.array([0.2125, 0.7154, 0.0721])
_WHITE: dict[np.dtype, int] = {
    np.dtype(bool): 1,
    np.dtype(np.uint8): 255,
    np.dtype(np.uint16): 65535,
}


@dataclass(frozen=True)
class Stack:
    """Images of one shape from one file, with what it takes to write them back alike.

    :func:`read_stacks` returns these, and :func:`write_stacks` takes them.

    Attributes
    ----------
    pixels : ndarray of shape (n, height, width, channels)
        In the file's units. They are floats after processing, or if any is missing.
    dtype : dtype
        The type that the file stores.
    white : float or None
        The value of white, or None if the type does not settle it.
    alpha : ndarray of shape (n, height, width, 1) or None
        The opacity, from 0 to 1.
    tags : dict
        The pixel size, colour profile, georeferencing and description, named as in
        ``tifffile.TiffWriter.write``, and ``"exif"``.
    axes : dict of str to int
        The lengths of the axes that the pages run through, as in ``{"Z": 9, "C": 2}``.
    nodata : int, float or None
        The value that the file declares to mean "no data".
    missing : ndarray of bool or None
        Where the file has that value, in the shape of ``pixels``, which are NaN there.
    """

    __module__ = "skpatchcode.io"

    pixels: np.ndarray
    dtype: np.dtype
    white: float | None = None
    alpha: np.ndarray | None = None
    tags: dict[str, Any] = field(default_factory=dict)
    axes: dict[str, int] = field(default_factory=dict)
    nodata: float | None = None
    missing: np.ndarray | None = None

    @classmethod
    def of(cls, images: np.ndarray, dtype: DTypeLike | None = None) -> "Stack":
        """Return the stack of an (n, H, W) or (n, H, W, C) array."""
        dtype = np.dtype(images.dtype if dtype is None else dtype).newbyteorder("=")
        pixels = images if images.ndim == 4 else images[..., None]
        return cls(pixels, dtype, _WHITE.get(dtype))

    @property
    def images(self) -> np.ndarray:
        """The pixels, with no axis for a single channel."""
        return self.pixels[..., 0] if self.pixels.shape[3] == 1 else self.pixels

    def page(self, i: int) -> "Stack":
        """Return one of the images, without the description of the whole stack."""
        page = self.rearranged(lambda values: values[i : i + 1])
        return replace(page, tags=self.tags | {"description": None})

    def rearranged(self, move: Callable[[np.ndarray], np.ndarray]) -> "Stack":
        """Apply a crop, flip or the like to ``pixels``, ``alpha`` and ``missing``."""
        alpha = None if self.alpha is None else move(self.alpha)
        missing = None if self.missing is None else move(self.missing)
        return replace(self, pixels=move(self.pixels), alpha=alpha, missing=missing)

    def with_images(self, images: Images) -> "Stack":
        """Return the stack with processed images. Its missing pixels stay missing."""
        pixels = np.reshape(images, self.pixels.shape)
        if self.missing is not None:
            exact = pixels.astype(float_dtype(pixels.dtype), copy=False)
            pixels = np.where(self.missing, np.nan, exact)
        return replace(self, pixels=pixels)

    def as_stored(self) -> "Stack":
        """Round the pixels to ``dtype``, and give missing ones the no-data value."""
        pixels = to_stored(self.pixels, self.dtype, self.nodata, self.missing)
        return replace(self, pixels=pixels, missing=None)

    def with_alpha(self, *, premultiplied: bool = False) -> "Stack":
        """Move the last channel to ``alpha``."""
        white = self.white or full_scale(self.dtype)
        pixels, alpha = self.pixels[..., :-1], self.pixels[..., -1:] / np.float32(white)
        if premultiplied:
            pixels = quantise(pixels / np.where(alpha > 0, alpha, 1), self.dtype)
        return replace(self, pixels=pixels, alpha=alpha, white=white)

    def over_white(self) -> "Stack":
        """Blend the images onto a white background."""
        if self.alpha is None:
            return self
        if self.alpha.min() == 1:
            return replace(self, alpha=None)
        blend = self.pixels * self.alpha + (1 - self.alpha) * (self.white or 1)
        return replace(self, pixels=quantise(blend, self.pixels.dtype), alpha=None)

    def to_gray(self) -> "Stack":
        """Return the luminance, in the units and type that the images have."""
        if (n_channels := self.pixels.shape[3]) == 1:
            return self
        if n_channels != 3:
            message = "{as_gray} needs grey or RGB images; got {} channels."
            raise ParameterError(message, n_channels, as_gray=True)
        weights = _LUMINANCE.astype(np.promote_types(self.dtype, np.float32))
        grey = quantise(np.einsum("...c,c", self.pixels, weights), self.pixels.dtype)
        missing = None if self.missing is None else self.missing.max(3, keepdims=True)
        tags = self.tags | {"description": None}  # It would still count three channels.
        return replace(self, pixels=grey[..., None], tags=tags, missing=missing)


def grey_if_neutral(pixels: np.ndarray) -> np.ndarray:
    """Return a palette image with one channel, if it uses only greys."""
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def merge_stacks(
    files: dict[str, list[Stack]], among: dict[str, list[Stack]] | None = None
) -> Images:
    """Turn the stacks of some files into one set of images, as ``load_images`` does.

    Parameters
    ----------
    files : dict of str to list of Stack
        Each file's stacks, under the name that errors should give it.
    among : dict of str to list of Stack, optional
        If the files are a batch of a larger set, a file of each type and channel count
        in that set. Every batch then gets the same type and channels.

    Returns
    -------
    ndarray or list of ndarray
        The images, blended onto white, with one type and channel count.
    """
    kinds = [(name, stack) for name, own in (among or files).items() for stack in own]
    channels = {stack.pixels.shape[3]: name for name, stack in kinds}
    dtypes = {stack.pixels.dtype for _, stack in kinds}
    if is_scaled := is_mixed({stack.dtype for _, stack in kinds}):
        dtypes = {x if x.kind == "f" else np.dtype(np.float32) for x in dtypes}
    arrays = [
        _from_0_to_1(stack, name) if is_scaled else stack.pixels
        for name, own in files.items()
        for stack in map(Stack.over_white, own)
    ]
    if len(channels) > 1 and channels.keys() != {1, 3}:
        counts = ", ".join(f"{name} has {n}" for n, name in channels.items())
        raise ValueError(
            f"The images differ in their channels: {counts}. Expected one count, or a "
            "mix of grey and RGB. Load them separately."
        )
    if len(channels) > 1:
        arrays = [np.broadcast_to(x, (*x.shape[:3], 3)) for x in arrays]
    elif 1 in channels:
        arrays = [x[..., 0] for x in arrays]
    dtype = np.result_type(*dtypes).newbyteorder("=")
    if len({x.shape[1:] for x in arrays}) > 1 or is_ambiguous(arrays[0].shape):
        return [np.ascontiguousarray(image, dtype) for x in arrays for image in x]
    whole = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    return np.ascontiguousarray(whole, dtype)


def is_mixed(dtypes: set[np.dtype]) -> bool:
    """Tell whether images differ in depth, so that only 0–1 is a scale for them all."""
    return len(dtypes) > 1 and any(dtype.kind != "f" for dtype in dtypes)


def _from_0_to_1(stack: Stack, name: str) -> np.ndarray:
    if stack.dtype.kind != "f" and stack.dtype.itemsize <= 2:
        return stack.pixels / np.float32(stack.white or full_scale(stack.dtype))
    if stack.dtype.kind != "f" or white_level(stack.pixels) > 1:
        raise ValueError(
            f"The images have mixed types, and {name} holds {stack.dtype} values up "
            f"to {np.nanmax(stack.pixels):g}, so no scale suits all. Expected 1, 8 or "
            "16 bits, or floats from 0 to 1. Load them separately."
        )
    return stack.pixels
