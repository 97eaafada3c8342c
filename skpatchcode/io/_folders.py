"""Which files of a folder are its images, and in what order."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ._limits import FileError

#: What a folder is searched for. HEIC and JPEG XL are not read, but they are
#: photographs, so such a file is an error: skipping it would silently lose data.
PICTURE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif"}
    | {".webp", ".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".j2k", ".avif"}
    | {".heic", ".heif", ".jxl"}
)


def find_images(path: str | os.PathLike[str]) -> dict[str, Path]:
    """List the files that :func:`load_images` would read, in its order.

    Parameters
    ----------
    path : str or path-like
        A file, or a folder to search with its subfolders.

    Returns
    -------
    dict of str to Path
        Each file, under its path within the folder.
    """
    if not (path := Path(path).expanduser()).is_dir():
        path.stat()  # This raises the same FileNotFoundError for every format.
        return {path.name: path}
    if not (names := list(_pictures_in(path, ()))):
        raise FileError(
            f"{path} holds no image files. Expected names that end in .png, .jpg, "
            ".tif or the like; give a .mat, .npy or .npz file by its own path."
        )
    return {name: path / name for name in names}


def folder_labels(names: list[str]) -> np.ndarray | None:
    """Return each file's subfolder, skipping levels that all the files share."""
    parents = [name.split("/")[:-1] for name in names]
    if not any(parents):
        return None
    if not all(parents):
        raise FileError(
            f"{names[parents.index([])]} has no label: it lies outside the subfolders. "
            "Move it into one, or write target=False."
        )
    levels = list(zip(*parents, strict=False))
    return np.array(next((x for x in levels if len(set(x)) > 1), levels[-1]))


def _pictures_in(folder: Path, above: tuple[Path, ...]) -> Iterator[str]:
    """Yield the names of pictures, following links but not in circles."""
    if (place := folder.resolve()) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: _natural_key(entry.name)):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            below = _pictures_in(Path(entry), (*above, place))
            yield from (f"{entry.name}/{name}" for name in below)
        elif os.path.splitext(entry)[1].lower() in PICTURE_SUFFIXES and (
            entry.is_file() or not os.path.exists(entry)  # A broken link is an error.
        ):
            yield entry.name


def _natural_key(name: str) -> tuple[list[str | int], str]:
    """Order names as file managers do: ``img2`` before ``IMG10``."""
    parts = re.split(r"(\d+)", os.path.splitext(name)[0].casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
