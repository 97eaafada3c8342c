"""Images as a file holds them, and as the one set that estimators take."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.errors import ParameterError
from .._core.images import Images, is_ambiguous
from .._core.levels import white_level

# The luminance of red, green and blue (ITU-R BT.709), as scikit-image rounds it.
_LUMINANCE = np.array([0.2125, 0.7154, 0.0721])
_WHITE: dict[np.dtype, int] = {
    np.dtype(bool): 1,
    np.dtype(np.uint8): 255,
    np.dtype(np.uint16): 65535,
}


@dataclass(frozen=True)
class Stack:
    """Images of one shape from one file, with what it takes to write them as it did."""

    #: (n, height, width, channels). After processing they are floats, in their units.
    pixels: np.ndarray
    #: The type that the file stores.
    dtype: np.dtype
    #: The value of white, or None where only the pixels can tell.
    white: float | None = None
    #: (n, height, width, 1), from 0 to 1.
    alpha: np.ndarray | None = None
    #: Axes, pixel size and the like, named as in ``TiffWriter.write``, and ``exif``.
    tags: dict[str, Any] = field(default_factory=dict)
    #: The lengths of the axes that the pages run through, such as {"Z": 9, "C": 2}.
    axes: dict[str, int] = field(default_factory=dict)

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
        """Return one of the images, without the description of them all."""
        alpha = None if self.alpha is None else self.alpha[i : i + 1]
        tags = self.tags | {"description": None}
        return replace(self, pixels=self.pixels[i : i + 1], alpha=alpha, tags=tags)

    def filled(self, images: Iterator[np.ndarray]) -> "Stack":
        """Return the stack with the next few of these images in place of its own."""
        pixels = np.stack(list(islice(images, len(self.pixels))))
        return replace(self, pixels=pixels.reshape(self.pixels.shape))

    def with_alpha(self, *, premultiplied: bool = False) -> "Stack":
        """Take the last channel for opacity."""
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
        grey = quantise(np.einsum("...c,c", self.pixels, weights), self.dtype)
        tags = self.tags | {"description": None}  # It would still count three channels.
        return replace(self, pixels=grey[..., None], tags=tags)


def full_scale(dtype: np.dtype) -> int:
    """Return the greatest value of an integer type, and 1 for any other."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def quantise(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return the nearest values that a type can hold."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f" or dtype == values.dtype:
        return values.astype(dtype, copy=False)
    low = -full_scale(dtype) - 1 if dtype.kind == "i" else 0
    rounded = np.rint(values, dtype=np.result_type(dtype, values, np.float32))
    return rounded.clip(low, full_scale(dtype), out=rounded).astype(dtype)


def grey_if_neutral(pixels: np.ndarray) -> np.ndarray:
    """Return a palette image with one channel, if it uses only greys."""
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def merge(
    files: dict[str, list[Stack]], among: dict[str, list[Stack]] | None = None
) -> Images:
    """Give images one type and channel count, and stack them if their sizes agree.

    If they are part of a set, ``among`` has a file of each kind that is in it.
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
    return np.ascontiguousarray(
        np.concatenate(arrays) if len(arrays) > 1 else arrays[0], dtype
    )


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
