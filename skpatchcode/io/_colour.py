"""Conversions between the ways of storing a pixel."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike
from skimage.color import gray2rgb, rgb2gray
from skimage.util import img_as_float32

from .._core.images import Images, is_ambiguous


def full_scale(dtype: np.dtype) -> int:
    """Return the value of white in a picture file of this type."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def quantise(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return the nearest values that a type can hold."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f" or dtype == values.dtype:
        return values.astype(dtype, copy=False)
    low = -full_scale(dtype) - 1 if dtype.kind == "i" else 0
    rounded = np.rint(
        values, dtype=np.promote_types(dtype, np.result_type(values, 1.0))
    )
    return rounded.clip(low, full_scale(dtype), out=rounded).astype(dtype)


def _bands(pixels: np.ndarray) -> Iterator[slice]:
    """Cut the first axis into parts whose floats fit the cache."""
    step = max(2**16 // pixels[0].size, 1)
    return (slice(start, start + step) for start in range(0, len(pixels), step))


def over_white(pixels: np.ndarray, *, premultiplied: bool = False) -> np.ndarray:
    """Blend an image whose last channel is opacity onto a white background."""
    white = full_scale(pixels.dtype)
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    if (alpha == white).all():
        return colour
    blended = np.empty_like(colour)
    for band in _bands(pixels):
        opacity = alpha[band] / np.float32(white)
        ink = colour[band] if premultiplied else colour[band] * opacity
        blended[band] = quantise(ink + white * (1 - opacity), pixels.dtype)
    return blended


def cmyk_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Return the colours that ideal inks leave on white paper."""
    white = full_scale(pixels.dtype)
    paper = 1 - pixels[..., 3:4] / np.float32(white)
    return quantise((white - pixels[..., :3]) * paper, pixels.dtype)


def grey_if_neutral(pixels: np.ndarray) -> np.ndarray:
    """Return a palette image with one channel, if it uses only greys."""
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def to_gray(image: np.ndarray) -> np.ndarray:
    """Return an image's luminance, in the units and type that it has."""
    if image.ndim == 2:
        return image
    if image.shape[2] != 3:
        raise ValueError(
            f"as_gray=True needs grey or RGB images; got {image.shape[2]} channels."
        )
    grey = np.empty(image.shape[:2], image.dtype)
    for band in _bands(image):
        floats = image[band].astype(np.promote_types(image.dtype, np.float32))
        luminance = rgb2gray(floats.reshape(-1, 3)).reshape(grey[band].shape)
        grey[band] = quantise(luminance, image.dtype)
    return grey


def as_one_set(images: Images, *, as_gray: bool = False) -> Images:
    """Give images one type and channel count, and stack them if their sizes agree."""
    if as_gray and isinstance(images, np.ndarray):
        rows = images.reshape(-1, *images.shape[2:])  # As one tall image.
        images = to_gray(rows).reshape(images.shape[:3])
    elif as_gray:
        images = [to_gray(image) for image in images]
    if isinstance(images, list):
        images = _with_common_channels(_with_common_depth(images))
        if len({image.shape for image in images}) > 1:
            return [np.ascontiguousarray(image) for image in images]
        images = np.stack(images) if len(images) > 1 else images[0][None]
    stack = np.ascontiguousarray(images, images.dtype.newbyteorder("="))
    return list(stack) if is_ambiguous(stack.shape) else stack


def _with_common_depth(images: list[np.ndarray]) -> list[np.ndarray]:
    dtypes = {image.dtype.newbyteorder("=") for image in images}
    if len(dtypes) > 1 and any(dtype.kind != "f" for dtype in dtypes):
        images = [_from_0_to_1(image, i) for i, image in enumerate(images)]
        dtypes = {image.dtype for image in images}
    dtype = np.result_type(*dtypes)
    return [image.astype(dtype, copy=False) for image in images]


def _from_0_to_1(image: np.ndarray, index: int) -> np.ndarray:
    if image.dtype.kind != "f" and image.itemsize <= 2:
        return img_as_float32(image)
    if image.dtype.kind != "f" or (image >= 2).any():
        raise ValueError(
            f"The images have mixed types, and image {index} holds {image.dtype} "
            f"values up to {np.nanmax(image):g}, so no scale suits all. Expected 1, 8 "
            "or 16 bits, or floats from 0 to 1. Load them separately."
        )
    return image


def _with_common_channels(images: list[np.ndarray]) -> list[np.ndarray]:
    channels = {image.shape[2] if image.ndim == 3 else 1 for image in images}
    if channels == {1, 3}:
        return [gray2rgb(image) if image.ndim == 2 else image for image in images]
    if len(channels) > 1:
        raise ValueError(
            f"The images have {sorted(channels)} channels; expected one count, or a "
            "mix of grey and RGB. Load them separately."
        )
    return images
