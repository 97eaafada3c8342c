"""Writing images to a file or a folder, each under its own name."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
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
from ._writers import TIFF, check_format, holds_exactly, write_file


def save_images(
    path: str | PathLike[str],
    images: Images,
    *,
    dtype: DTypeLike | None = None,
    names: Sequence[str] | None = None,
    folder_format: str | None = None,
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
    path, images = Path(path).expanduser(), check_layout(images)
    suffix = check_image_path(path, images)
    is_one_stack = isinstance(images, np.ndarray) and bool(suffix)
    parts = [images] if is_one_stack else [image[None] for image in images]
    stacks = [Stack.of(np.asarray(part), dtype) for part in parts]
    if not all(stack.white for stack in stacks):  # A dark image shares its set's scale.
        white = white_level(images)
        stacks = [replace(stack, white=stack.white or white) for stack in stacks]
    if names is not None and len(names) != len(images) and not suffix:
        raise ValueError(f"Got {len(names)} names for {len(images)} images.")
    names = [""] * len(stacks) if names is None or suffix else list(map(str, names))
    output = Output(path, folder_format, names)
    for name, pairs in groupby(zip(names, stacks, strict=True), lambda pair: pair[0]):
        output.add(name, [stack for _, stack in pairs])
    return output.close()


def check_image_path(path: str | PathLike[str], images: Images) -> str:
    """Check, before long work, that :func:`save_images` can write such images there.

    Parameters
    ----------
    path, images
        As for :func:`save_images`. Only the images' shapes matter.

    Returns
    -------
    str
        The format's extension in lower case, or ``""`` for a folder.
    """
    path = Path(path).expanduser()
    if suffix := "" if path.is_dir() else path.suffix.lower():
        check_format(path, [image.shape for image in images])
    return suffix


class Output:
    """A folder, which is written as files come, or one file, written at the end."""

    def __init__(
        self,
        path: Path,
        form: str | None,
        names: Iterable[str],
        inputs: Iterable[Path] = (),
    ) -> None:
        self.path, self.form, self.is_folder = (
            path,
            form,
            not check_image_path(path, []),
        )
        if form and not self.is_folder:
            raise ValueError(
                f"{path} is not a folder: its extension chooses the format."
            )
        if form:
            check_option("folder_format", form, ("png", "tif", "jpg", "bmp", "webp"))
        self.stems = Counter(split_name(name)[0].casefold() for name in set(names))
        self.uses: Counter[str] = Counter()
        self.inputs = set(map(_identity, inputs))
        self.written: dict[tuple[int, int] | None, Path] = {}
        self.held: list[Stack] = []

    def add(self, name: str, stacks: list[Stack]) -> None:
        """Take the images of one file. Without a name, they are numbered."""
        if not self.is_folder:
            self.held += stacks
            return
        stem, own = split_name(name)
        count = sum(len(stack.pixels) for stack in stacks)
        if count > 1 and not (
            own.lower() in PICTURE_SUFFIXES and self.form in (None, "tif")
        ):
            pages = (
                stack.page(i) for stack in stacks for i in range(len(stack.pixels))
            )
            for i, page in enumerate(pages):
                self.add(name or str(i).zfill(len(str(count - 1))), [page])
            return
        suffix = f".{self.form}" if self.form else None
        suffix = suffix or next(
            x for x in (own, ".png", TIFF[0]) if holds_exactly(x.lower(), stacks)
        )
        if suffix != own and self.stems[stem.casefold()] > 1:
            stem += own  # So a.jpg and a.png become a.jpg.png and a.png.
        stem = stem or "0"
        target = self.path / (stem + suffix)
        while _identity(target) in self.written:  # Some drives ignore case.
            self.uses[stem] += 1
            target = self.path / f"{stem}-{self.uses[stem] + 1}{suffix}"
        self._write(target, stacks)

    def close(self) -> list[Path]:
        """Write what is held, and return all the files written."""
        if self.held:
            self._write(self.path, self.held)
        return list(self.written.values())

    def _write(self, target: Path, stacks: list[Stack]) -> None:
        if _identity(target) in self.inputs:
            raise FileExistsError(f"{target} is an input. Choose another output.")
        write_file(target, stacks)
        self.written[_identity(target)] = target


def split_name(name: str) -> tuple[str, str]:
    """Return a name's stem, which stays inside a folder, and any known extension."""
    given = Path(name)
    parts = [part.lstrip(".") for part in given.parts[bool(given.anchor) :]]
    name = "/".join(filter(None, parts)) or (name and "image")
    stem, suffix = os.path.splitext(name)
    is_known = suffix.lower() in PICTURE_SUFFIXES or suffix.lower() in ARRAY_SUFFIXES
    return (stem, suffix) if is_known else (name, "")


def _identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None
