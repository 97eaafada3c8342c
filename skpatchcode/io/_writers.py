"""The one writer of images, for every format."""

import io
from dataclasses import replace
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image
from scipy.io import savemat

from .._core.levels import value_range, white_level
from ._array_files import ARRAY_SUFFIXES
from ._atomic import replacing
from ._limits import check_bytes
from ._stack import Stack, full_scale, quantise
from ._tiff import write_tiff

TIFF = (".tif", ".tiff")
_PILLOW = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".webp": "WEBP",
}
_SUFFIXES = (*_PILLOW, *TIFF, *ARRAY_SUFFIXES)
#: Inches in TIFF's resolution units: the inch and the centimetre.
_INCHES = {2: 1, 3: 1 / 2.54}


def write_file(path: Path, stacks: list[Stack]) -> None:
    """Write images in the format that the extension names."""
    suffix = path.suffix.lower()
    check_format(path, [image.shape for stack in stacks for image in stack.images])
    if suffix == ".mat":  # The most that a variable of this format holds.
        check_bytes(path, sum(stack.pixels.nbytes for stack in stacks))
    with replacing(path) as file:
        if suffix in ARRAY_SUFFIXES:
            _write_arrays(file, suffix, stacks)
        elif suffix in TIFF:
            write_tiff(file, list(map(_rounded, stacks)))
        else:
            file.write(_picture(_PILLOW[suffix], _rounded(stacks[0])))


def check_format(path: Path, shapes: list[tuple[int, ...]]) -> None:
    """Refuse a format that cannot hold images of these shapes."""
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(
            f"Cannot write {path}: expected a folder, or one of {', '.join(_SUFFIXES)}."
            " If it is to be a folder, create it first."
        )
    if suffix in (".npy", ".npz") and len(set(shapes)) > 1:
        raise ValueError(
            f"{path} cannot hold images of mixed sizes. Write a folder, .tif or .mat."
        )
    if suffix in _PILLOW and shapes and not _is_one_picture(shapes):
        raise ValueError(
            f"{path} can hold one grey or RGB image; got {len(shapes)} of shape "
            f"{shapes[0]}. Write a folder, .tif, .npy or .mat."
        )


def holds_exactly(suffix: str, stacks: list[Stack]) -> bool:
    """Tell whether a picture format keeps these images' depth, channels and values."""
    first = stacks[0]
    if not _is_one_picture([x.shape for stack in stacks for x in stack.pixels]):
        return suffix in TIFF
    return suffix in TIFF or {
        ".png": first.dtype in (bool, np.uint8, np.uint16),
        ".bmp": first.dtype in (bool, np.uint8) and first.alpha is None,
        ".webp": first.dtype == np.uint8 and first.pixels.shape[3] == 3,
    }.get(suffix, False)


def _is_one_picture(shapes: list[tuple[int, ...]]) -> bool:
    return len(shapes) == 1 and shapes[0][2:] in ((), (1,), (3,))


def _write_arrays(file: IO[bytes], suffix: str, stacks: list[Stack]) -> None:
    stacks = [stack.over_white() for stack in stacks]
    if len({stack.pixels.shape[1:] for stack in stacks}) > 1:  # A cell array.
        images = (image for stack in stacks for image in stack.images)
        savemat(file, {"images": np.fromiter(images, object)})
        return
    array = stacks[0].pixels
    array = np.concatenate([x.pixels for x in stacks]) if len(stacks) > 1 else array
    if suffix == ".mat":
        savemat(file, {"images": np.moveaxis(array, 0, -1)})
        return
    if array.shape[3] == 1 and array.shape[2] > 4:  # Or it would be read as one image.
        array = array[..., 0]
    if suffix == ".npy":
        np.save(file, array)
    else:
        np.savez_compressed(file, images=array)


def _rounded(stack: Stack) -> Stack:
    pixels = quantise(stack.pixels, stack.dtype)
    if stack.dtype == bool and (pixels.shape[3] > 1 or stack.alpha is not None):
        return replace(Stack.of(pixels * np.uint8(255)), alpha=stack.alpha)
    return replace(stack, pixels=pixels)


def _picture(form: str, stack: Stack) -> bytes | bytearray:
    """Return the file of one image, in whole numbers of 1, 8 or 16 bits."""
    stack = stack if form in ("PNG", "WEBP") else stack.over_white()
    pixels, white = stack.pixels[0], stack.white or white_level(stack.pixels)
    if stack.dtype.kind not in "bu":
        _check_unsigned(pixels, white)
    if stack.dtype != bool:
        dtype = np.dtype(np.uint16 if form == "PNG" and white != 255 else np.uint8)
        if dtype != stack.dtype:  # Whole numbers that fit keep their values.
            fits = 255 <= white <= full_scale(dtype)
            scale = np.float32(1 if fits else full_scale(dtype) / white)
            pixels = quantise(pixels * scale, dtype)
        if stack.alpha is not None:
            alpha = quantise(stack.alpha[0] * full_scale(dtype), dtype)
            pixels = np.dstack([pixels, alpha])
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    options: dict[str, object] = {"quality": 95, "lossless": True, "exact": True}
    if inches := _INCHES.get(stack.tags.get("resolutionunit", 0)):
        options["dpi"] = [count / inches for count in stack.tags["resolution"]]
    is_deep = pixels.dtype == np.uint16
    picture = Image.new("L", (1, 1)) if is_deep else Image.fromarray(pixels)
    picture.save(buffer := io.BytesIO(), form, **options)
    data = buffer.getvalue()
    if is_deep:  # Pillow lacks 16-bit colour, and imagecodecs lacks metadata.
        deep, header = imagecodecs.png_encode(pixels), 33
        return deep[:header] + data[header : data.rindex(b"IDAT") - 4] + deep[header:]
    return data


def _check_unsigned(pixels: np.ndarray, white: float) -> None:
    if not np.isfinite(pixels).all():
        raise ValueError("An image has NaN or infinite values. Write .tif or .npy.")
    low, high = value_range([pixels])
    # A reconstruction overshoots both ends, but integers are signed on purpose.
    if low < (-white / 2 if pixels.dtype.kind == "f" else 0):
        raise ValueError(
            f"The values run from {low:g} to {high:g}, and this format holds no "
            "negative ones. Write .tif or .npy."
        )
