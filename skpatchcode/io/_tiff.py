"""Reading and writing TIFF files."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage, TiffPageSeries

from ._limits import check_bytes, check_parts, check_picture
from ._stack import Stack, grey_if_neutral
from ._stored import full_scale, is_nodata, quantise
from ._tiff_series import count_pages, open_series, page_axes

#: GeoTIFF's tags for the pixel size and the position on Earth.
_GEOTIFF = (33550, 33922, 34264, 34735, 34736, 34737)
_GDAL_NODATA = 42113


def read_tiff(path: Path) -> list[Stack]:
    """Return the full-size pages, as stored: their orientation is among their tags."""
    with open_series(path) as found:
        if not found:
            raise ValueError("it has no full-size page")
        for page in (series.keyframe for series in found):
            check_picture(path, (page.imagelength, page.imagewidth))
        check_parts(path, sum(map(count_pages, found)))
        check_bytes(path, sum(x.nbytes * _values_per_sample(x.keyframe) for x in found))
        return list(map(_stack, found, _descriptions(found)))


def write_tiff(file: IO[bytes], stacks: list[Stack]) -> None:
    """Write a page per image, under the description that gives a stack its axes."""
    is_big = sum(stack.pixels.nbytes for stack in stacks) > 2**31
    with tifffile.TiffWriter(file, bigtiff=is_big) as tiff:
        for stack in stacks:
            pixels, n_colours = stack.pixels, stack.pixels.shape[3]
            extra = ["unspecified"] * (0 if n_colours == 3 else n_colours - 1)
            if stack.alpha is not None:
                alpha = quantise(stack.alpha * full_scale(stack.dtype), stack.dtype)
                pixels, extra = np.concatenate([pixels, alpha], 3), ["unassalpha"]
            tags = {"planarconfig": "contig", **stack.tags}
            tags.pop("exif", None)
            tags["description"] = (tags.get("description") or "").encode()
            if stack.nodata is not None:
                nodata = (_GDAL_NODATA, "s", 0, str(stack.nodata), False)
                tags["extratags"] = [*tags.get("extratags", []), nodata]
            if pixels.shape[3] == 1:
                pixels, tags["planarconfig"] = pixels[..., 0], None
            elif tags["planarconfig"] == "separate":
                pixels = np.moveaxis(pixels, 3, 1)
            # We write the pixels ourselves, since tifffile would copy them first. Only
            # one-bit images go through it, to be packed.
            is_packed = pixels.dtype == bool
            location = tiff.write(
                pixels if is_packed else None,
                shape=pixels.shape,
                dtype=pixels.dtype,
                returnoffset=True,
                photometric="rgb" if n_colours == 3 else "minisblack",
                extrasamples=extra or None,
                metadata=None,
                **tags,
            )
            if location and not is_packed:
                file.seek(location[0])
                file.write(np.ascontiguousarray(pixels).data)
                file.seek(0, os.SEEK_END)


def _descriptions(found: list[TiffPageSeries]) -> list[str]:
    """Return the texts that give the series their axes when they are written back."""
    if found[0].kind in ("ome", "scn"):  # Their XML refers to the pages by number.
        numbers = [page.index for series in found for page in series if page]
        if numbers != list(range(len(numbers))):
            return [json.dumps({"shape": x.shape, "axes": x.axes}) for x in found]
    # A truncated stack has a single header, but we write one for each page.
    return [x.keyframe.description.replace(', "truncated": true', "") for x in found]


def _values_per_sample(page: TiffPage) -> int:
    """Return how many values each stored one becomes."""
    return 3 if page.photometric == PHOTOMETRIC.PALETTE else 1


def _stack(series: TiffPageSeries, description: str) -> Stack:
    """Read the pages of a series as images."""
    page, values = series.keyframe, series.asarray()
    if values.dtype.kind == "c":
        raise ValueError("its values are complex. Save their magnitude instead")
    n_planes, _, height, width, n_samples = page.shaped
    extra = page.extrasamples[0] if page.extrasamples else None
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4:
        # OpenCV leaves alpha unlabelled; tifffile takes any axis of four for RGBA.
        if extra is None:
            extra = EXTRASAMPLE.UNASSALPHA
        elif extra == EXTRASAMPLE.UNASSALPHA and page.is_shaped:
            extra = extra if (values.dtype, n_planes) == (np.uint8, 1) else None
            n_planes = 1
    planes = values.reshape(-1, n_planes, page.imagedepth, height, width, n_samples)
    pixels = np.moveaxis(planes, 1, 4).reshape(-1, height, width, n_planes * n_samples)
    stack = Stack.of(pixels)
    if stack.dtype == np.uint16:
        stack = replace(stack, white=2**page.bitspersample - 1)
    is_alpha = extra in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
    if is_alpha and len(page.extrasamples) <= 1:
        stack = stack.with_alpha(premultiplied=extra == EXTRASAMPLE.ASSOCALPHA)
    colours = _colours(page, stack.pixels)
    if colours.dtype != stack.dtype:
        stack = replace(Stack.of(colours), alpha=stack.alpha)
    geotiff = [page.tags[code] for code in _GEOTIFF if code in page.tags]
    tags = {
        "orientation": page.tags.valueof("Orientation"),
        "iccprofile": page.iccprofile,
        "planarconfig": "separate" if n_planes > 1 else "contig",
        "extratags": [(x.code, x.dtype, x.count, x.value, True) for x in geotiff],
    }
    if page.photometric not in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
        tags["description"] = description  # It must match the samples that we write.
    if min(page.resolution) > 0:
        tags |= {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    stack = replace(stack, pixels=colours, tags=tags, axes=page_axes(series))
    samples = pixels if stack.alpha is None else pixels[..., :-1]
    return _with_nodata(stack, page, samples)


def _with_nodata(stack: Stack, page: TiffPage, samples: np.ndarray) -> Stack:
    """Mark as missing the pixels whose stored samples are the declared value."""
    # tifffile's own ``nodata`` is 0 both without the tag and for a value out of range.
    text = str(page.tags.valueof(_GDAL_NODATA)).strip().replace(",", ".")
    try:
        nodata = int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return stack
    if not (missing := is_nodata(samples, nodata)).any():
        return replace(stack, nodata=nodata)
    if missing.shape != stack.pixels.shape:  # A palette or inks have become RGB.
        missing = np.broadcast_to(missing.any(3, keepdims=True), stack.pixels.shape)
    return replace(stack, nodata=nodata, missing=missing).with_images(stack.pixels)


def _colours(page: TiffPage, pixels: np.ndarray) -> np.ndarray:
    """Turn stored samples into grey, RGB or bands."""
    white = 2 ** int(np.max(page.bitspersample)) - 1 if pixels.dtype.kind == "u" else 1
    match page.photometric:
        case PHOTOMETRIC.PALETTE:
            palette = np.asarray(page.colormap).T
            shift = 8 if palette.max() > 255 else 0
            palette = (palette >> shift).astype(np.uint8)
            return grey_if_neutral(palette.take(pixels[..., 0], axis=0))
        case PHOTOMETRIC.SEPARATED if pixels.shape[3] == 4:  # Ideal inks, white paper.
            paper = 1 - pixels[..., 3:] / np.float32(white)
            return quantise((white - pixels[..., :3]) * paper, pixels.dtype)
        case PHOTOMETRIC.MINISWHITE:
            pixels = ~pixels if pixels.dtype.kind in "bi" else white - pixels
        case PHOTOMETRIC.YCBCR if page.compression in (6, 7):
            pass  # The JPEG decoder has made it RGB.
        case space if space not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
            name = PHOTOMETRIC(space).name
            raise ValueError(f"its colour space is {name}. Save it as grey or RGB")
    return pixels * np.uint8(255 // white) if page.bitspersample in (2, 4) else pixels
