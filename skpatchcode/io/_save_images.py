"""Writing images to a file or a folder, each under its own name."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from .._core.images import Images, check_layout
from .._core.levels import white_level
from .._core.parameters import check_option
from ._array_files import ARRAY_SUFFIXES
from ._folders import PICTURE_SUFFIXES
from ._stack import Stack
from ._stored import is_nodata
from ._volumes import SampleStack, check_n_axes
from ._writers import TIFF, check_format, holds_exactly, write_arrays, write_stacks


def save_images(
    path: str | PathLike[str],
    images: Images,
    *,
    dtype: DTypeLike | None = None,
    names: Sequence[str] | None = None,
    folder_format: str | None = None,
    n_axes: int = 2,
    nodata: float | None = None,
) -> list[Path]:
    """Write images to a file or a folder, replacing each file atomically.

    Parameters
    ----------
    path : str or path-like
        The extension chooses the format. ``.npy``, ``.npz`` and ``.mat`` hold a set,
        with its values unchanged. ``.tif`` holds a page per image. ``.png`` holds one
        image of 8 or 16 bits; ``.jpg``, ``.bmp`` and ``.webp`` one of 8. A folder, or a
        name with no extension, gets a file per image.
    images : ndarray or list of ndarray
        A set of images; write ``[image]`` for one.
    dtype : dtype, optional
        The type to round and clip pictures to, such as that of the originals of a
        reconstruction. Floats that are left for a format of integers are taken to run
        from 0 to 1, 255, 511 or so on, whichever suits the bulk of the set's values.
    names : sequence of str, optional
        For a folder, each image's file name. Neighbours with one picture's name are
        the pages of one TIFF. By default, images are numbered from 0.
    folder_format : {"png", "tif", "jpg", "bmp", "webp"}, optional
        For a folder, the files' format. By default the first that holds the images
        unchanged, of the name's own, PNG and TIFF.
    n_axes : {1, 2, 3}, default=2
        1 writes signals, to an array file. 3 writes volumes, to an array file or as a
        TIFF stack each.
    nodata : int or float, optional
        The value that TIFF files store for NaN, and declare as their no-data value. No
        other pixel is rounded or clipped to it. Array files keep NaN.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from skimage.data import camera
    >>> from skpatchcode.io import load_images, save_images
    >>> with TemporaryDirectory() as folder:
    ...     _ = save_images(folder, [camera() * 1.5], dtype="uint8")
    ...     print(load_images(folder).max())
    255
    """
    check_n_axes(n_axes)
    path, images = Path(path).expanduser(), check_layout(images, n_axes)
    suffix = check_image_path(path, images, n_axes=n_axes)
    if names is not None and len(names) != len(images) and not suffix:
        raise ValueError(f"Got {len(names)} names for {len(images)} images.")
    chosen = suffix or f".{folder_format or 'tif'}"
    if nodata is not None and chosen not in (*TIFF, *ARRAY_SUFFIXES):
        raise ValueError(f"A {chosen} file cannot declare nodata. Write .tif.")
    as_stacks = partial(_as_stacks, dtype=dtype, nodata=nodata)
    if n_axes != 2:
        return _save_samples(path, suffix, images, n_axes, as_stacks, names)
    stacks = as_stacks(images if suffix else list(images))
    if folder_format and not all(stack.white for stack in stacks):
        white = white_level(images)  # A dark image shares the scale of its set.
        stacks = [replace(stack, white=stack.white or white) for stack in stacks]
    names = [""] * len(stacks) if names is None or suffix else list(map(str, names))
    output = StackWriter(path, folder_format, names)
    for name, pairs in groupby(zip(names, stacks, strict=True), lambda pair: pair[0]):
        output.add(name, [stack for _, stack in pairs])
    return output.close()


def check_image_path(
    path: str | PathLike[str], images: Images, *, n_axes: int = 2
) -> str:
    """Check, before long work, that :func:`save_images` can write such images there.

    Parameters
    ----------
    path, images, n_axes
        As for :func:`save_images`. Only the images' shapes matter.

    Returns
    -------
    str
        The format's extension in lower case, or ``""`` for a folder.
    """
    path = Path(path).expanduser()
    if suffix := "" if path.is_dir() else path.suffix.lower():
        check_format(path, _as_stacks(images if n_axes == 2 else []))
        if n_axes != 2 and suffix not in ARRAY_SUFFIXES + TIFF * (n_axes == 3):
            raise _cannot_hold(path)
    return suffix


class StackWriter:
    """Write the images of many files to a folder as they come, or all to one file.

    Parameters
    ----------
    path, folder_format
        As for :func:`save_images`.
    names : iterable of str, optional
        All the names that will be added, so that none takes another's file.
    inputs : iterable of Path, optional
        Files that must not be written over.
    """

    __module__ = "skpatchcode.io"

    def __init__(
        self,
        path: str | PathLike[str],
        folder_format: str | None = None,
        names: Iterable[str] = (),
        inputs: Iterable[Path] = (),
    ) -> None:
        self.path, self._format = Path(path).expanduser(), folder_format
        self.is_folder = not check_image_path(path, [])
        if folder_format and not self.is_folder:
            raise ValueError(
                f"{path} is not a folder: its extension chooses the format."
            )
        if folder_format:
            check_option(
                "folder_format", folder_format, ("png", "tif", "jpg", "bmp", "webp")
            )
        self._stems = Counter(_split_name(name)[0].casefold() for name in set(names))
        self._repeats: Counter[str] = Counter()
        self._inputs = {_identity(path) for path in inputs if path.exists()}
        self._written: list[Path] = []
        self._taken: set[str] = set()
        self._pending: list[list[Stack]] = []

    def add(self, name: str, stacks: list[Stack]) -> None:
        """Add the images of one file. With an empty name, they are numbered."""
        if not self.is_folder:
            self._pending.append(stacks)
            return
        stem, own = _split_name(name)
        count = sum(len(stack.pixels) for stack in stacks)
        suffix = f".{self._format}" if self._format else None
        if isinstance(stacks[0], SampleStack):
            suffix = suffix or (own if own.lower() in ARRAY_SUFFIXES + TIFF else ".tif")
        elif count > 1 and not (
            own.lower() in PICTURE_SUFFIXES and self._format in (None, "tif")
        ):
            pages = (
                stack.page(i) for stack in stacks for i in range(len(stack.pixels))
            )
            for number, page in zip(_numbers(count), pages, strict=True):
                self.add(name or number, [page])
            return
        suffix = suffix or next(
            x for x in (own, ".png", TIFF[0]) if holds_exactly(x.lower(), stacks)
        )
        if suffix.lower() != own.lower() and self._stems[stem.casefold()] > 1:
            stem += own  # a.jpg and a.png become a.jpg.png and a.png.
        stem = stem or "0"
        target = self.path / (stem + suffix)
        # Some drives ignore case.
        while str(target).casefold() in self._taken and target.exists():
            self._repeats[stem] += 1
            if (
                numbered := f"{stem}-{self._repeats[stem] + 1}"
            ).casefold() not in self._stems:
                target = self.path / (numbered + suffix)
        self._write(target, stacks)

    def close(self) -> list[Path]:
        """Write the output if it is a single file. Return all the files written."""
        stacks = [stack for own in self._pending for stack in own]
        if (
            len(self._pending) > 1
        ):  # One file's description would hide the others' pages.
            stacks = [replace(x, tags=x.tags | {"description": None}) for x in stacks]
        if stacks:
            self._write(self.path, stacks)
        return self._written

    def _write(self, target: Path, stacks: list[Stack]) -> None:
        if self._inputs and target.exists() and _identity(target) in self._inputs:
            raise FileExistsError(f"{target} is an input. Choose another output.")
        samples = [stack for stack in stacks if isinstance(stack, SampleStack)]
        if len(samples) == len(stacks):
            _write_samples(target, samples)
        else:
            write_stacks(target, stacks)
        self._written.append(target)
        self._taken.add(str(target).casefold())


def _split_name(name: str) -> tuple[str, str]:
    """Return a name's stem, which stays inside a folder, and any known extension."""
    parts = os.path.splitdrive(name)[1].replace(os.sep, "/").split("/")
    parts = [part.lstrip(".") for part in parts]
    name = "/".join(filter(None, parts)) or (name and "image")
    stem, suffix = os.path.splitext(name)
    is_known = suffix.lower() in PICTURE_SUFFIXES or suffix.lower() in ARRAY_SUFFIXES
    return (stem, suffix) if is_known else (name, "")


def _write_samples(path: Path, stacks: list[SampleStack]) -> None:
    """Write signals or volumes as their file had them, if this format can."""
    samples, first = [x for stack in stacks for x in stack.images], stacks[0]
    suffix = check_image_path(path, samples, n_axes=first.n_axes)
    if suffix in TIFF and not any(stack.is_array for stack in stacks):
        write_stacks(path, list(stacks))
    elif suffix not in TIFF and first.is_array and len(stacks) == 1:
        write_arrays(path, first.as_stored().pixels)
    elif suffix == ".mat" and all(stack.is_array for stack in stacks):
        write_arrays(path, [stack.as_stored().pixels for stack in stacks])
    elif suffix not in TIFF and len(samples) == 1 and samples[0].ndim == first.n_axes:
        write_arrays(path, samples[0])
    else:
        as_stacks = partial(_as_stacks, dtype=first.dtype)
        _save_samples(path, suffix, samples, first.n_axes, as_stacks, None)


def _save_samples(
    path: Path,
    suffix: str,
    samples: Images,
    n_axes: int,
    as_stacks: Callable[[Images], list[Stack]],
    names: Sequence[str] | None,
) -> list[Path]:
    """Write signals or volumes."""
    if suffix in ARRAY_SUFFIXES:
        if len({sample.shape for sample in samples}) == 1:
            last = suffix == ".mat" and n_axes == 3
            samples = np.moveaxis(np.asarray(samples), 0, -1 if last else 0)
        write_arrays(path, samples)
        return [path]
    if n_axes == 1 or (suffix and len(samples) > 1):
        raise _cannot_hold(path)
    stems = (
        _numbers(len(samples))
        if names is None or suffix
        else [_split_name(x)[0] for x in names]
    )
    output = StackWriter(path, None, stems)
    for stem, volume in zip(stems, samples, strict=True):
        output.add(f"{stem}.tif", as_stacks(volume))
    return output.close()


def _cannot_hold(path: Path) -> ValueError:
    return ValueError(
        f"{path} cannot hold these signals or volumes. Write .npy, .npz or .mat; for "
        "volumes also a folder, or one to a .tif."
    )


def _numbers(count: int) -> list[str]:
    return [str(i).zfill(len(str(count - 1))) for i in range(count)]


def _as_stacks(
    images: Images, dtype: DTypeLike | None = None, nodata: float | None = None
) -> list[Stack]:
    parts = [images] if isinstance(images, np.ndarray) else [x[None] for x in images]
    stacks = [Stack.of(part, dtype) for part in parts]
    if nodata is None:
        return stacks
    return [_with_nodata(stack, np.asarray(nodata).item()) for stack in stacks]


def _with_nodata(stack: Stack, nodata: float) -> Stack:
    missing = np.isnan(stack.pixels)
    if stack.pixels.dtype == stack.dtype:  # Nothing is rounded, so the value is meant.
        missing |= is_nodata(stack.pixels, nodata)
    return replace(stack, nodata=nodata, missing=missing)


def _identity(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_dev, status.st_ino
