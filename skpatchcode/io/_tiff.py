"""Reading and writing TIFF files."""

from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage, TiffPageSeries

from ._limits import check_bytes, check_parts, check_picture
from ._stack import Stack, full_scale, grey_if_neutral, quantise


def read_tiff(path: Path) -> list[Stack]:
    """Return the full-size pages, as stored: their orientation is among their tags."""
    # These formats would have tifffile read further files.
    with tifffile.TiffFile(path, is_ome=False, is_mmstack=False) as tiff:
        check_parts(path, len(tiff.pages))
        # The last page links to nothing. At a broken link, tifffile only logs.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(4) != bytes(4):
            raise ValueError(f"it breaks off after {len(tiff.pages)} pages")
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
        return [_stack(page, part.asarray()) for page, part in parts]


def write_tiff(file: IO[bytes], stacks: list[Stack]) -> None:
    """Write a page per image, under the description that gives a stack its axes."""
    with tifffile.TiffWriter(file) as tiff:
        for stack in stacks:
            pixels, n_colours = stack.pixels, stack.pixels.shape[3]
            extra = ["unspecified"] * (0 if n_colours == 3 else n_colours - 1)
            if stack.alpha is not None:
                alpha = quantise(stack.alpha * full_scale(stack.dtype), stack.dtype)
                pixels, extra = np.concatenate([pixels, alpha], 3), ["unassalpha"]
            tags = {"planarconfig": "contig", **stack.tags}
            tags["description"] = (tags.get("description") or "").encode()
            if pixels.shape[3] == 1:
                pixels, tags["planarconfig"] = pixels[..., 0], None
            elif tags["planarconfig"] == "separate":
                pixels = np.moveaxis(pixels, 3, 1)
            tiff.write(
                pixels,
                photometric="rgb" if n_colours == 3 else "minisblack",
                extrasamples=extra or None,
                metadata=None,
                **tags,
            )


def _parts(tiff: tifffile.TiffFile) -> list[tuple[TiffPage, TiffPage | TiffPageSeries]]:
    """Return the runs of like pages, each with the page that describes it."""
    # Without such metadata, tifffile's series reorder pages, and drop half-size ones.
    runs = tiff.series if tiff.is_shaped or tiff.is_imagej or tiff.is_stk else []
    if sum(run.size // run.keyframe.size for run in runs) >= len(tiff.pages):
        return [(run.keyframe, run) for run in runs]
    return [(page, page) for page in (frame.aspage() for frame in tiff.pages)]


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
    tags = {
        "orientation": page.tags.valueof("Orientation"),
        "planarconfig": "separate" if n_planes > 1 else "contig",
    }
    if page.photometric not in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
        tags["description"] = page.description  # It holds the axes, and their spacing.
    if min(page.resolution) > 0:
        tags |= {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    return replace(stack, pixels=colours, tags=tags)


def _colours(page: TiffPage, pixels: np.ndarray) -> np.ndarray:
    """Turn stored samples into grey, RGB or bands."""
    white = 2**page.bitspersample - 1 if pixels.dtype.kind == "u" else 1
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
