"""Reading and writing TIFF files."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage, TiffPageSeries

from ._limits import check_bytes, check_parts, check_picture
from ._stack import Stack, full_scale, grey_if_neutral, quantise

#: GeoTIFF's pixel size, place on Earth and no-data value.
_GEOTIFF = (33550, 33922, 34264, 34735, 34736, 34737, 42113)
# The tags in which like pages differ.
_OWN_TAGS = ("StripOffsets", "PageNumber")
# The bytes in the header of a page with 15 tags; ImageJ and tifffile write fewer.
_HEADER = 2 + 15 * 12 + 4


def read_tiff(path: Path) -> list[Stack]:
    """Return the full-size pages, as stored: their orientation is among their tags."""
    # These formats would have tifffile read further files, or guess where pages lie.
    with tifffile.TiffFile(
        path, is_ome=False, is_mmstack=False, is_scanimage=False
    ) as tiff:
        parts = [
            (page, part)
            for page, part in _parts(tiff)
            if not (page.is_reduced or page.is_mask)
        ]
        if not parts:
            raise ValueError("it has no full-size page")
        for page, _ in parts:
            check_picture(path, (page.imagelength, page.imagewidth))
        check_parts(path, sum(part.size // page.size for page, part in parts))
        check_bytes(path, sum(part.nbytes * _growth(page) for page, part in parts))
        return [
            replace(_stack(page, part.asarray()), axes=_axes(page, part))
            for page, part in parts
        ]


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
            if pixels.shape[3] == 1:
                pixels, tags["planarconfig"] = pixels[..., 0], None
            elif tags["planarconfig"] == "separate":
                pixels = np.moveaxis(pixels, 3, 1)
            # tifffile would copy the pixels to write them. It packs only bits here.
            is_packed = pixels.dtype == bool
            place = tiff.write(
                pixels if is_packed else None,
                shape=pixels.shape,
                dtype=pixels.dtype,
                returnoffset=True,
                photometric="rgb" if n_colours == 3 else "minisblack",
                extrasamples=extra or None,
                metadata=None,
                **tags,
            )
            if place and not is_packed:
                file.seek(place[0])
                file.write(np.ascontiguousarray(pixels).data)
                file.seek(0, os.SEEK_END)


def _parts(tiff: tifffile.TiffFile) -> list[tuple[TiffPage, TiffPage | TiffPageSeries]]:
    """Return the runs of like pages, each with the page that describes it."""
    if (count := (tiff.imagej_metadata or {}).get("images", 1)) > 1:
        run = tiff.series[0]
        spare = tiff.filehandle.size - run.nbytes
        # There is room for the pages' headers and no more, so they need no reading.
        if run.kind == "imagej" and spare < run.keyframe.nbytes + _HEADER * count:
            return [(run.keyframe, run)]
        if run.kind != "imagej" and len(tiff.pages) == 1 and spare > 2 * run.nbytes:
            raise ValueError("it breaks off within its stack")
    check_parts("it", len(tiff.pages))
    # The last page links to nothing. At a broken link, tifffile only logs.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(4) != bytes(4):
        raise ValueError(f"it breaks off after {len(tiff.pages)} pages")
    # Without metadata, tifffile's series reorder pages, and drop half-size ones.
    if tiff.is_shaped or tiff.is_imagej or tiff.is_stk:
        if sum(run.size // run.keyframe.size for run in tiff.series) >= len(tiff.pages):
            return [(run.keyframe, run) for run in tiff.series]
    elif len(tiff.pages) > 2 and tiff.is_uniform and tiff.pages.first.is_contiguous:
        with suppress(RuntimeError):  # "Uniform" is a guess from four pages.
            if _are_alike(run := tiff.series[0]):
                return [(run.keyframe, run)]
    tiff.pages.useframes = False
    return [(page, page) for page in (frame.aspage() for frame in tiff.pages)]


def _are_alike(run: TiffPageSeries) -> bool:
    """Tell whether the later pages are evenly spaced, and have the same short tags.

    Comparing their bytes is far quicker than parsing them. The first page may have more
    tags, and ``is_uniform`` has compared it with the second.
    """
    pages = [page for page in run.pages if page][1:]
    model, places = pages[0].aspage(), [0, 1]  # These bytes count the tags.
    size = model.parent.tiff.tagsize
    for tag in model.tags.values():
        if tag.name not in _OWN_TAGS and 0 < tag.valueoffset - tag.offset < size:
            places += range(tag.offset - model.offset, tag.offset - model.offset + size)
    file = np.memmap(model.parent.filehandle.path, mode="r")
    tags = file.take(np.add.outer([page.offset for page in pages], places), mode="clip")
    is_even = len(set(np.diff([page.dataoffsets[0] for page in pages]))) == 1
    return is_even and model.colormap is None and bool((tags == tags[0]).all())


def _axes(page: TiffPage, part: TiffPage | TiffPageSeries) -> dict[str, int]:
    """Return the axes that a run's pages go through. Unnamed ones get numbers."""
    if page.is_ome and (order := re.search(r'Order="XY(\w+)"', page.description)):
        sizes = dict(re.findall(r'\bSize([ZCT])="(\d+)"', page.description))
        return {x: int(sizes[x]) for x in order[1][::-1] if sizes.get(x, "1") != "1"}
    lengths = part.shape[: part.ndim - page.ndim]
    return {
        x if x in "ZC" else str(i): n
        for i, (x, n) in enumerate(zip(part.axes, lengths, strict=False))
    }


def _growth(page: TiffPage) -> int:
    """Return how many values each stored one becomes."""
    return 3 if page.photometric == PHOTOMETRIC.PALETTE else 1


def _stack(page: TiffPage, values: np.ndarray) -> Stack:
    """Turn the values of pages that are like this one into images."""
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
    if extra in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA) and (
        len(page.extrasamples) <= 1
    ):
        stack = stack.with_alpha(premultiplied=extra == EXTRASAMPLE.ASSOCALPHA)
    colours = _colours(page, stack.pixels)
    if colours.dtype != stack.dtype:
        stack = replace(Stack.of(colours), alpha=stack.alpha)
    places = [page.tags[code] for code in _GEOTIFF if code in page.tags]
    tags = {
        "orientation": page.tags.valueof("Orientation"),
        "planarconfig": "separate" if n_planes > 1 else "contig",
        "extratags": [(x.code, x.dtype, x.count, x.value, True) for x in places],
    }
    if page.photometric not in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
        # It holds the axes and their spacing. Each page will be written with a header.
        tags["description"] = page.description.replace(', "truncated": true', "")
        tags["iccprofile"] = page.iccprofile
    if min(page.resolution) > 0:
        tags |= {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    return replace(stack, pixels=colours, tags=tags)


def _colours(page: TiffPage, pixels: np.ndarray) -> np.ndarray:
    """Turn stored samples into grey, RGB or bands."""
    white = 2 ** int(np.max(page.bitspersample)) - 1 if pixels.dtype.kind == "u" else 1
    match page.photometric:
        case PHOTOMETRIC.PALETTE:
            palette = np.asarray(page.colormap).T
            palette = (palette >> 8 if palette.max() > 255 else palette).astype(
                np.uint8
            )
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
