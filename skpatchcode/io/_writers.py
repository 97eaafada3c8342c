"""Writing images to one file, in any format."""

import io
import zipfile
from dataclasses import replace
from os import PathLike
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.lib import format as npy
from PIL import Image
from scipy.io import savemat

from .._core.images import Images
from .._core.levels import value_range, white_level
from ._array_files import ARRAY_SUFFIXES
from ._atomic import replacing
from ._limits import check_bytes
from ._stack import Stack
from ._stored import full_scale, quantise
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
_JPEG_QUALITY = 95
#: Inches in TIFF's resolution units: the inch and the centimetre.
_INCHES = {2: 1, 3: 1 / 2.54}


def write_stacks(path: str | PathLike[str], stacks: list[Stack]) -> None:
    """Write images to one file, with their depth, alpha, tags and no-data value.

    Parameters
    ----------
    path : str or path-like
        The extension chooses the format, as for :func:`save_images`. What the format
        cannot hold of the alpha and the tags is left out.
    stacks : list of Stack
        From :func:`read_stacks`, perhaps through :meth:`Stack.with_images`.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    check_format(path, stacks)
    if suffix in ARRAY_SUFFIXES:
        write_arrays(path, _as_arrays(suffix, [stack.over_white() for stack in stacks]))
        return
    stacks = [_with_valid_profile(_rounded(stack), suffix) for stack in stacks]
    with replacing(path) as file:
        if suffix in TIFF:
            write_tiff(file, stacks)
        else:
            file.write(_picture(_PILLOW[suffix], stacks[0]))


def write_arrays(path: Path, values: Images) -> None:
    """Write an array as it is, or a list as a MATLAB cell array."""
    suffix = path.suffix.lower()
    if suffix == ".mat":  # The most that a variable of this format holds.
        check_bytes(path, sum(part.nbytes for part in values))
    elif isinstance(values, list):
        raise _mixed_sizes(path)
    with replacing(path) as file:
        if suffix == ".mat":
            images = np.fromiter(values, object) if isinstance(values, list) else values
            savemat(file, {"images": images})
        elif suffix == ".npz":  # NumPy 2.0's savez leaves it open after an error.
            with (
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
                archive.open("images.npy", "w", force_zip64=True) as member,
            ):
                npy.write_array(member, np.asarray(values))
        else:
            array = np.ascontiguousarray(values)  # np.save would copy it to this file.
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
            file.write(array.data)


def check_format(path: Path, stacks: list[Stack]) -> None:
    """Refuse a format that cannot hold these images."""
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(
            f"Cannot write {path}: expected a folder, or one of {', '.join(_SUFFIXES)}."
            " If it is to be a folder, create it first."
        )
    if suffix in (".npy", ".npz") and not _are_alike(stacks):
        raise _mixed_sizes(path)
    if suffix in _PILLOW and any(
        stack.missing is not None and stack.missing.any() for stack in stacks
    ):
        raise ValueError(f"{path} cannot mark the no-data pixels. Write .tif or .npy.")
    if suffix in _PILLOW and stacks and not _is_one_picture(stacks):
        raise ValueError(
            f"{path} can hold one grey or RGB image; got "
            f"{sum(len(stack.pixels) for stack in stacks)} of shape "
            f"{stacks[0].images.shape[1:]}. Write a folder, .tif, .npy or .mat."
        )


def holds_exactly(suffix: str, stacks: list[Stack]) -> bool:
    """Tell whether a picture format keeps these images' depth, channels and values."""
    first = stacks[0]
    if not _is_one_picture(stacks) or first.nodata is not None:
        return suffix in TIFF
    return suffix in TIFF or {
        ".png": first.dtype in (bool, np.uint8, np.uint16),
        ".bmp": first.dtype in (bool, np.uint8) and first.alpha is None,
        ".webp": first.dtype == np.uint8 and first.pixels.shape[3] == 3,
    }.get(suffix, False)


def _is_one_picture(stacks: list[Stack]) -> bool:
    count, _, _, n_channels = stacks[0].pixels.shape
    return len(stacks) == count == 1 and n_channels in (1, 3)


def _are_alike(stacks: list[Stack]) -> bool:
    return len({stack.pixels.shape[1:] for stack in stacks}) <= 1


def _mixed_sizes(path: Path) -> ValueError:
    return ValueError(f"{path} cannot hold mixed sizes. Write a folder, .tif or .mat.")


def _as_arrays(suffix: str, stacks: list[Stack]) -> Images:
    if not _are_alike(stacks):
        return [image for stack in stacks for image in stack.images]
    array = stacks[0].pixels
    array = np.concatenate([x.pixels for x in stacks]) if len(stacks) > 1 else array
    if suffix == ".mat":
        return np.moveaxis(array, 0, -1)
    # Narrow images keep their channel axis, or they would be read as one image.
    return array[..., 0] if array.shape[3] == 1 and array.shape[2] > 4 else array


def _rounded(stack: Stack) -> Stack:
    """Round to the file's type. One bit can hold neither colour nor alpha."""
    stack = stack.as_stored()
    if stack.dtype == bool and (stack.pixels.shape[3] > 1 or stack.alpha is not None):
        return replace(Stack.of(stack.pixels * np.uint8(255)), alpha=stack.alpha)
    return stack


def _with_valid_profile(stack: Stack, suffix: str) -> Stack:
    """Drop an ICC profile that is for another colour space than the file will have."""
    is_rgb = stack.pixels.shape[3] == 3 or suffix == ".webp"  # WebP has no grey.
    space = (stack.tags.get("iccprofile") or b"")[16:20]  # ICC.1, section 7.2.6.
    if space in (b"", b"RGB " if is_rgb else b"GRAY"):
        return stack
    return replace(stack, tags=stack.tags | {"iccprofile": None})


def _picture(kind: str, stack: Stack) -> bytes | bytearray:
    """Return the file of one image, in whole numbers of 1, 8 or 16 bits."""
    stack = stack if kind in ("PNG", "WEBP") else stack.over_white()
    pixels, white = stack.pixels[0], stack.white or white_level(stack.pixels)
    if stack.dtype.kind not in "bu":
        _check_unsigned(pixels, white)
    if stack.dtype != bool:
        dtype = np.dtype(np.uint16 if kind == "PNG" and white != 255 else np.uint8)
        if dtype != stack.dtype:  # Whole numbers that fit keep their values.
            fits = 255 <= white <= full_scale(dtype)
            scale = np.float32(1 if fits else full_scale(dtype) / white)
            pixels = quantise(pixels * scale, dtype)
        if stack.alpha is not None:
            alpha = quantise(stack.alpha[0] * full_scale(dtype), dtype)
            pixels = np.dstack([pixels, alpha])
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    tags = stack.tags
    metadata = {"icc_profile": tags.get("iccprofile"), "exif": tags.get("exif")}
    if inches := _INCHES.get(tags.get("resolutionunit", 0)):
        metadata["dpi"] = [count / inches for count in tags["resolution"]]
    metadata = {key: value for key, value in metadata.items() if value}

    def by_pillow(picture: Image.Image) -> bytes:
        buffer = io.BytesIO()
        picture.save(
            buffer, kind, quality=_JPEG_QUALITY, lossless=True, exact=True, **metadata
        )
        return buffer.getvalue()

    # imagecodecs starts sooner, and has 16-bit colour. Pillow deflates twice as fast,
    # and writes metadata.
    if kind == "JPEG" and not metadata and stack.dtype != bool:
        return imagecodecs.jpeg8_encode(pixels, _JPEG_QUALITY)
    is_large_8_bit = pixels.itemsize == 1 and pixels.size > 64**2
    if kind != "PNG" or stack.dtype == bool or is_large_8_bit:
        return by_pillow(Image.fromarray(pixels))
    data = imagecodecs.png_encode(pixels)
    if not metadata:
        return data
    # Copy the metadata chunks from a one-pixel PNG, to just after the 33-byte header.
    tiny, header = by_pillow(Image.new("L", (1, 1))), 33
    return data[:header] + tiny[header : tiny.rindex(b"IDAT") - 4] + data[header:]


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
