"""Picture files, read upright, in their colours and in the units that they store."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from ._limits import MAX_PIXELS, check_bytes, check_parts, check_picture, reading
from ._stack import Stack, grey_if_neutral
from ._tiff import read_tiff

_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
# A JPEG frame header with 9 to 16 bits, a height and a width (ITU-T T.81, B.2.2).
_DEEP_JPEG = re.compile(rb"\xff[\xc1-\xc3]\0[\x0b\x11]([\x09-\x10])(..)(..)", re.DOTALL)


def read_picture(path: Path) -> list[Stack]:
    """Return the pages or frames of a picture file, whatever its extension says."""
    with reading(path, "an image"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # Of large size, or bad EXIF.
        with path.open("rb") as file:
            data = None if file.peek(2)[:2] in (b"II", b"MM") else file.read()
        return list(map(_upright, read_tiff(path) if data is None else _frames(data)))


def _upright(stack: Stack) -> Stack:
    """Undo an EXIF or TIFF orientation, which says where row 0 and column 0 belong."""
    orientation = stack.tags.pop("orientation", None)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1

    def turn(x: np.ndarray) -> np.ndarray:
        x = x.swapaxes(1, 2) if orientation in (5, 6, 7, 8) else x
        return x[:, ::rows, ::columns]

    alpha = None if stack.alpha is None else turn(stack.alpha)
    return replace(stack, pixels=turn(stack.pixels), alpha=alpha)


def _frames(data: bytes) -> Iterator[Stack]:
    try:
        # Pillow's PNG decoder trusts the chunks' lengths, and skips their checksums.
        Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS).verify()
    except Image.DecompressionBombError:
        raise ValueError(f"it passes the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        yield _deep_jpeg(data)
        return
    picture = Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    # The further frames of a camera's JPEG are previews and depth maps.
    n_frames = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
    check_parts("it", n_frames)
    check_picture("it", picture.size[::-1])
    check_bytes("it", n_frames * picture.height * picture.width * 4)
    deep = _deep_frames(data, picture, n_frames)
    for frame in range(1 if deep else n_frames):
        picture.seek(frame)
        stack = deep or _frame(picture)
        if stack.pixels.shape[3] in (2, 4):
            stack = stack.with_alpha()
        if picture.format == "GIF" or picture.mode == "P":
            stack = replace(stack, pixels=grey_if_neutral(stack.pixels))
        if min(dpi := picture.info.get("dpi", [0])) > 0:
            stack.tags.update(resolution=tuple(map(float, dpi)), resolutionunit=2)
        with suppress(Exception):  # Damaged metadata does not spoil the pixels.
            stack.tags["orientation"] = picture.getexif()[ExifTags.Base.Orientation]
        yield stack


def _frame(picture: Image.Image) -> Stack:
    """Return the current frame as grey or RGB, with an alpha channel if it has one."""
    if picture.has_transparency_data:
        picture = picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA")
    elif picture.mode not in ("1", "L", "F", "RGB"):
        picture = picture.convert("RGB")
    pixels = np.array(picture)[None]
    # Pillow stores True as 255.
    return Stack.of(pixels.view(np.uint8) != 0 if picture.mode == "1" else pixels)


def _deep_frames(data: bytes, picture: ImageFile.ImageFile, n: int) -> Stack | None:
    """Decode the files whose values Pillow would cut to 8 bits, or stretch to 16."""
    width, height = picture.size
    if picture.format == "PNG" and ";16" in str(picture.tile[0].args):
        pixels, white = imagecodecs.apng_decode(data), 65535
    elif picture.format == "JPEG2000":
        # The first component's depth is in the SIZ segment (ITU-T T.800, A.5.1).
        bits = data[data.index(b"\xff\x4f\xff\x51") + 42] % 128 + 1
        if bits <= 8:
            return None
        pixels, white = imagecodecs.jpeg2k_decode(data), 2**bits - 1
    elif picture.format == "PPM" and picture.mode in ("I", "RGB"):
        codec, _, offset, options = picture.tile[0]
        white = 65535 if picture.mode == "I" else 255
        white = options[1] if isinstance(options, tuple) and codec != "raw" else white
        if white < 256:
            return None
        count = height * width * len(picture.mode)
        if codec == "ppm_plain":
            pixels = np.fromstring(data[offset:], np.uint16, count, sep=" ")
        else:
            pixels = np.frombuffer(data, ">u2", count, offset).astype(np.uint16)
    else:
        return None
    return replace(Stack.of(pixels.reshape(n, height, width, -1)), white=white)


def _deep_jpeg(data: bytes) -> Stack:
    """Decode a JPEG of over 8 bits, which Pillow does not recognise."""
    header = _DEEP_JPEG.search(data) if data.startswith(b"\xff\xd8") else None
    if header is None:
        raise ValueError(
            "its start is damaged, or in no known format. Expected TIFF, "
            f"{', '.join(_PILLOW_FORMATS)}, or a file named .npy, .npz or .mat"
        )
    bits, *size = map(int.from_bytes, header.groups())
    check_picture("it", size)
    if data.rfind(b"\xff\xd9") < header.end():  # libjpeg would fill the rest with grey.
        raise ValueError("it ends early")
    return replace(Stack.of(imagecodecs.jpeg8_decode(data)[None]), white=2**bits - 1)
