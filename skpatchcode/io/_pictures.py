"""Picture files, read upright, in their colours and in the units that they store."""

import io
import re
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
# Sides under 256, 8-bit grey or RGB, no interlacing, and then at once the pixels.
_SMALL_PNG = re.compile(
    rb"\x89PNG.{8}IHDR(\0{3}.){2}\x08[\0\2]\0{3}.{8}IDAT", re.DOTALL
)
# libjpeg would fill a file that lacks this marker with grey.
_JPEG_END = b"\xff\xd9"


def read_picture(path: Path) -> list[Stack]:
    """Return the pages or frames of a picture file, whatever its extension says."""
    with reading(path, "an image"), open(path, "rb", buffering=0) as file:
        start = file.read(2)
        is_tiff = start in (b"II", b"MM")
        stacks = read_tiff(path) if is_tiff else _frames(start + file.readall())
        return list(map(_upright, stacks))


def _upright(stack: Stack) -> Stack:
    """Undo an EXIF or TIFF orientation, which says where row 0 and column 0 belong."""
    if (orientation := stack.tags.pop("orientation", None)) not in range(2, 9):
        return stack
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    if orientation > 4 and "resolution" in stack.tags:
        stack.tags["resolution"] = stack.tags["resolution"][::-1]

    def turn(x: np.ndarray) -> np.ndarray:
        return (x.swapaxes(1, 2) if orientation > 4 else x)[:, ::rows, ::columns]

    return stack.rearranged(turn)


def _frames(data: bytes) -> Iterator[Stack]:
    # On a thumbnail, Pillow's look at the header would take longer than decoding.
    if _SMALL_PNG.match(data) and b"eXIf" not in data:
        yield Stack.of(imagecodecs.png_decode(data)[None])
        return
    try:
        picture = Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError:
        raise ValueError(f"it passes the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        yield _deep_jpeg(data)
        return
    # The further frames of a camera's JPEG are previews and depth maps.
    n_frames = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
    check_parts("it", n_frames)
    check_picture("it", picture.size[::-1])
    check_bytes("it", n_frames * picture.height * picture.width * 4)
    whole = _plain_frame(data, picture) if n_frames == 1 else None
    if not whole and picture.format == "PNG":  # Pillow's decoder skips the checksums.
        Image.open(io.BytesIO(data)).verify()
    whole = whole or _deep_frames(data, picture, n_frames)
    for frame in range(1 if whole else n_frames):
        picture.seek(frame)
        stack = whole or _frame(picture)
        if stack.pixels.shape[3] in (2, 4):
            stack = stack.with_alpha()
        if picture.format == "GIF" or picture.mode == "P":
            stack = replace(stack, pixels=grey_if_neutral(stack.pixels))
        if picture.format == "PNG" and b"eXIf" in data:  # It may follow the pixels.
            picture.load()
        stack.tags.update(_tags(picture))
        yield stack


def _tags(picture: Image.Image) -> dict[str, object]:
    tags: dict[str, object] = {}
    info = picture.info
    if min(info.get("dpi", [0])) > 0:
        tags = {"resolution": tuple(map(float, info["dpi"])), "resolutionunit": 2}
    if info.get("icc_profile"):
        tags["iccprofile"] = info["icc_profile"]
    if info.keys().isdisjoint({"exif", "xmp", "Raw profile type exif"}):
        return tags
    with suppress(Exception):  # Damaged metadata does not spoil the pixels.
        if exif := Image.Image.getexif(picture):  # PNG's own method decodes them again.
            tags["orientation"] = exif.pop(ExifTags.Base.Orientation, None)
            tags["exif"] = exif.tobytes()
    return tags


def _frame(picture: Image.Image) -> Stack:
    """Return the current frame as grey or RGB, with an alpha channel if it has one."""
    if picture.has_transparency_data:
        picture = picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA")
    elif picture.mode not in ("1", "L", "F", "RGB"):
        picture = picture.convert("RGB")
    pixels = np.array(picture)[None]
    # Pillow stores True as 255.
    return Stack.of(pixels.view(np.uint8) != 0 if picture.mode == "1" else pixels)


def _plain_frame(data: bytes, picture: ImageFile.ImageFile) -> Stack | None:
    """Decode the commonest files with imagecodecs, which takes half Pillow's time."""
    if picture.mode not in ("L", "RGB") or "transparency" in picture.info:
        return None
    if picture.format == "PNG" and picture.tile[0].args == picture.mode:
        # libpng is the faster, but logs warnings about interlacing and colour profiles.
        is_bare = picture.info.keys() <= {"dpi"}
        decode = imagecodecs.png_decode if is_bare else imagecodecs.spng_decode
        return Stack.of(decode(data)[None])
    if picture.format == "JPEG" and data.endswith(_JPEG_END):
        return Stack.of(imagecodecs.jpeg8_decode(data)[None])
    return None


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
    elif picture.format == "AVIF":
        flags = data[data.index(b"av1C") + 6]  # AV1 in ISOBMFF, section 2.3.3.
        if not flags & 0x40:
            return None
        pixels, white = imagecodecs.avif_decode(data), 4095 if flags & 0x20 else 1023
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
    if data.rfind(_JPEG_END) < header.end():
        raise ValueError("it ends early")
    return replace(Stack.of(imagecodecs.jpeg8_decode(data)[None]), white=2**bits - 1)
