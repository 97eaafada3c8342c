"""Which pages of a TIFF file are its images, and which axes they run through."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from ._limits import check_parts

# The formats whose metadata says how the pages form arrays.
_DESCRIBED = ("shaped", "ome", "imagej", "stk", "lsm", "fluoview", "sis", "scn")
# The slide scanners' formats, whose first series is the scan.
_SLIDES = ("svs", "qpi", "ndpi", "bif", "philips", "avs")
# What an OME slide calls the pictures that come with its scans.
_SLIDE_EXTRAS = ("label", "macro", "overview", "thumbnail")
# The tags that differ between the pages of one stack.
_PER_PAGE_TAGS = ("StripOffsets", "PageNumber")
# The bytes in the header of a page with 15 tags; ImageJ and tifffile write fewer.
_HEADER = 2 + 15 * 12 + 4


class _Stream(io.BufferedReader):
    def fileno(self) -> NoReturn:
        """Hide the descriptor, or tifffile would open the files that metadata names."""
        raise io.UnsupportedOperation


@contextmanager
def open_series(path: Path) -> Iterator[list[TiffPageSeries]]:
    """Open a file, and give its full-size images as series of pages of one shape."""
    # In these two formats tifffile would search for files, or guess where pages lie.
    with (
        _Stream(io.FileIO(path)) as file,
        TiffFile(file, is_mmstack=False, is_scanimage=False) as tiff,
    ):
        yield _imagej_stack(tiff) or _checked_series(tiff, path)


def page_axes(series: TiffPageSeries) -> dict[str, int]:
    """Return the lengths of the axes that the pages run through.

    Depth and channels are named Z and C. The other axes get numbers.
    """
    lengths = series.shape[: series.ndim - series.keyframe.ndim]
    if series.kind not in (*_DESCRIBED, *_SLIDES):
        return {}
    return {
        axis if axis in "ZC" else str(i): length
        for i, (axis, length) in enumerate(zip(series.axes, lengths, strict=False))
    }


def count_pages(series: TiffPageSeries) -> int:
    """Return the number of planes, which may all lie behind a single page header."""
    return series.size // series.keyframe.size


def _imagej_stack(tiff: TiffFile) -> list[TiffPageSeries]:
    """Return an ImageJ stack that fills its file, so that its headers need no check."""
    if (count := (tiff.imagej_metadata or {}).get("images", 1)) <= 1 or tiff.is_ome:
        return []
    series = tiff.series[0]
    spare = tiff.filehandle.size - series.nbytes
    if series.kind == "imagej":
        return [series] if spare < series.keyframe.nbytes + _HEADER * count else []
    if len(tiff.pages) == 1 and spare > 2 * series.nbytes:
        raise ValueError("it breaks off within its stack")
    return []


def _checked_series(tiff: TiffFile, path: Path) -> list[TiffPageSeries]:
    """Return tifffile's series if they hold every image, or else a series per page."""
    check_parts("it", len(tiff.pages))
    # The last page's link must be zero. At a broken link, tifffile only logs.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ValueError(f"it breaks off after {len(tiff.pages)} pages")
    if any(getattr(tiff, f"is_{kind}") for kind in _SLIDES) and not tiff.is_ome:
        return tiff.series[:1]
    found: list[TiffPageSeries] = []
    # tifffile raises these where the metadata and the pages disagree.
    with suppress(LookupError, RuntimeError, ValueError):
        if _has_series(tiff, path):
            found = [series for series in tiff.series if _is_whole(series)]
    levels = [x for series in found for x in series.levels if _is_image(x.keyframe)]
    if (count := sum(map(count_pages, levels))) < len(tiff.pages):
        tiff.pages.useframes = False
        pages = list(filter(_is_image, (frame.aspage() for frame in tiff.pages)))
        if count < len(pages):
            return [TiffPageSeries([page]) for page in pages]
    is_slide = any(map(_is_pyramid, found))
    return [series for series in found if not (is_slide and _is_extra(series))]


def _is_pyramid(series: TiffPageSeries) -> bool:
    return series.is_pyramidal or bool(series.keyframe.subifds)


def _is_extra(series: TiffPageSeries) -> bool:
    name = series.name.lower().removesuffix(" image")
    return name in _SLIDE_EXTRAS and not _is_pyramid(series)


def _is_image(page: TiffPage) -> bool:
    return not (page.is_reduced or page.is_mask or page.is_subifd)


def _is_whole(series: TiffPageSeries) -> bool:
    """Tell whether a series is an image, with none of its planes in another file."""
    return _is_image(series.keyframe) and not (series.kind == "ome" and None in series)


def _has_series(tiff: TiffFile, path: Path) -> bool:
    """Tell whether tifffile's series can be relied on.

    Without metadata it reorders pages, and takes any half-size one for a reduced level.
    Tiled pages that are halved twice over are no coincidence.
    """
    if any(getattr(tiff, f"is_{kind}") for kind in _DESCRIBED):
        return tiff.series[0].kind in _DESCRIBED
    if tiff.pages.first.is_tiled:
        return len(tiff.series) == 1 and len(tiff.series[0].levels) > 2
    is_stack = len(tiff.pages) > 2 and tiff.pages.first.is_contiguous
    return is_stack and tiff.is_uniform and _are_alike(tiff.series[0], path)


def _are_alike(series: TiffPageSeries, path: Path) -> bool:
    """Tell whether the later pages are evenly spaced, and have the same short tags.

    ``is_uniform`` looks at four pages only. Comparing the bytes of all is far quicker
    than parsing them. The first page may have more tags than the others.
    """
    pages = [page for page in series.pages if page][1:]
    second, positions = pages[0].aspage(), [0, 1]  # These bytes count the tags.
    size = second.parent.tiff.tagsize
    for tag in second.tags.values():
        if tag.name not in _PER_PAGE_TAGS and 0 < tag.valueoffset - tag.offset < size:
            start = tag.offset - second.offset
            positions += range(start, start + size)
    places = np.add.outer([page.offset for page in pages], positions)
    tags = np.memmap(path, mode="r").take(places, mode="clip")
    is_even = len(set(np.diff([page.dataoffsets[0] for page in pages]))) == 1
    return is_even and second.colormap is None and bool((tags == tags[0]).all())
