"""Writing images in forms that :func:`load_images` reads back."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import IO

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import DTypeLike
from PIL import Image
from scipy.io import savemat

from .._core.images import Images, check_layout
from .._core.parameters import check_option
from ._array_files import ARRAY_SUFFIXES
from ._atomic import replacing
from ._colour import full_scale, quantise
from ._limits import check_bytes

_TIFF = (".tif", ".tiff")
_EIGHT_BIT = {".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".webp": "WEBP"}
_SUFFIXES = (".png", *_TIFF, *_EIGHT_BIT, *ARRAY_SUFFIXES)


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
        from 0 to 1, 255 or 65535, whichever suits the set's largest value.
    names : sequence of str, optional
        For a folder, each image's file name; the extension is replaced. By default,
        images are numbered from 0.
    folder_format : {"png", "tif", "jpg", "bmp", "webp"}, optional
        For a folder, the files' format. By default PNG, or TIFF for what PNG cannot
        hold unchanged.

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
    if folder_format and suffix:
        raise ValueError(f"{path} is not a folder: its extension chooses the format.")
    if suffix == ".mat":  # The most that a variable of this format holds.
        check_bytes(path, sum(image.nbytes for image in images))
    if suffix in ARRAY_SUFFIXES:
        with replacing(path) as file:
            _write_arrays(file, suffix, images)
        return [path]
    pictures = [_picture(image, dtype) for image in images]
    if suffix:
        groups = {path: pictures}
    else:
        fits_png = pictures[0].shape[2:] in ((), (3,))
        is_whole = pictures[0].dtype in (bool, np.uint8, np.uint16)
        form = folder_format or ("png" if fits_png and is_whole else "tif")
        check_option("folder_format", form, ("png", "tif", "jpg", "bmp", "webp"))
        suffix = check_image_path(path / f"image.{form}", pictures[:1])
        files = _file_names(names, len(pictures), suffix)
        groups = {path / name: [x] for name, x in zip(files, pictures, strict=True)}
    white = 1 if suffix in _TIFF else _white(pictures)
    for target, pages in groups.items():
        with replacing(target) as file:
            if suffix in _TIFF:
                _write_tiff(file, pages)
            else:
                _write_picture(file, suffix, pages[0], white)
    return list(groups)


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
    path, shapes = Path(path).expanduser(), [image.shape for image in images]
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix and suffix not in _SUFFIXES:
        raise ValueError(
            f"Cannot write {path}: expected a folder, or one of {', '.join(_SUFFIXES)}."
            " If it is to be a folder, create it first."
        )
    if suffix in (".npy", ".npz") and len(set(shapes)) > 1:
        raise ValueError(
            f"{path} cannot hold images of mixed sizes. Write a folder, .tif or .mat."
        )
    is_single = len(shapes) == 1 and shapes[0][2:] in ((), (1,), (3,))
    if suffix in (".png", *_EIGHT_BIT) and not is_single:
        raise ValueError(
            f"{path} can hold one grey or RGB image; got {len(shapes)} of shape "
            f"{shapes[0]}. Write a folder, .tif, .npy or .mat."
        )
    return suffix


def _file_names(names: Sequence[str] | None, count: int, suffix: str) -> Iterator[Path]:
    """Yield distinct paths that stay inside the folder, whatever the names are."""
    if names is None:
        names = [str(i).zfill(len(str(count - 1))) for i in range(count)]
    if len(names) != count:
        raise ValueError(f"Got {len(names)} names for {count} images.")
    taken: dict[str, int] = {}
    for name in names:
        given = PureWindowsPath(name)  # Takes both kinds of slash, and drive letters.
        parts = [part.lstrip(".") for part in given.parts[bool(given.anchor) :]]
        first = stem = (
            str(Path(*parts or ["image"]).with_suffix("")) if any(parts) else "image"
        )
        while stem.casefold() in taken:
            taken[first.casefold()] += 1
            stem = f"{first}-{taken[first.casefold()]}"
        taken[stem.casefold()] = 1
        yield Path(stem + suffix)


def _write_arrays(file: IO[bytes], suffix: str, images: Images) -> None:
    if suffix == ".mat":
        savemat(file, {"images": _matlab_images(images)})
        return
    stack = np.asarray(images)
    if stack.ndim == 3 and stack.shape[2] <= 4:  # Or it would be read as one image.
        stack = stack[..., None]
    if suffix == ".npy":
        np.save(file, stack)
    else:
        np.savez_compressed(file, images=stack)


def _matlab_images(images: Images) -> np.ndarray:
    """Return an (H, W, C, N) array, or a cell array if the sizes differ."""
    if len({image.shape for image in images}) == 1:
        stack = np.asarray(images)
        return np.moveaxis(stack.reshape(*stack.shape[:3], -1), 0, -1)
    return np.fromiter(images, object)


def _picture(image: np.ndarray, dtype: DTypeLike | None) -> np.ndarray:
    image = image if dtype is None else quantise(image, dtype)
    if image.shape[2:] == (1,):
        return image[..., 0]
    # One-bit pictures have one channel.
    return image * np.uint8(255) if image.dtype == bool and image.ndim == 3 else image


def _write_tiff(file: IO[bytes], pages: list[np.ndarray]) -> None:
    with tifffile.TiffWriter(file) as tiff:
        for page in pages:
            tiff.write(
                page,
                photometric="rgb" if page.shape[2:] == (3,) else "minisblack",
                planarconfig="contig" if page.ndim == 3 else None,
                metadata=None,
                contiguous=page.dtype != bool,  # Like pages then share one header.
            )


def _write_picture(
    file: IO[bytes], suffix: str, image: np.ndarray, white: float
) -> None:
    if image.dtype in (bool, np.uint8, np.uint16):
        white = full_scale(image.dtype)
    if suffix == ".png" and white != 255 and image.dtype != bool:
        file.write(imagecodecs.png_encode(_scaled(image, white, np.uint16)))
    else:
        pixels = image if image.dtype == bool else _scaled(image, white, np.uint8)
        form = _EIGHT_BIT.get(suffix, "PNG")
        Image.fromarray(pixels).save(file, form, quality=95, lossless=True)


def _white(images: list[np.ndarray]) -> float:
    """Return one value of white for all the images whose type does not give it."""
    unscaled = [x for x in images if x.dtype not in (bool, np.uint8, np.uint16)]
    ends = np.array([0, *(end for x in unscaled for end in (x.min(), x.max()))])
    if not np.isfinite(ends).all():
        raise ValueError("An image has NaN or infinite values. Write .tif or .npy.")
    low, peak = float(ends.min()), float(ends.max())
    white = next((white for white in (1, 255, 65535) if peak < 2 * white), peak)
    # A reconstruction overshoots both ends, but these types are signed on purpose.
    if low < (0 if images[0].dtype in (np.int8, np.int16) else -white / 2):
        raise ValueError(
            f"The values run from {low:g} to {peak:g}, and this format holds no "
            "negative ones. Write .tif or .npy."
        )
    return white


def _scaled(image: np.ndarray, white: float, dtype: DTypeLike) -> np.ndarray:
    if image.dtype != dtype:
        image = quantise(image * (full_scale(np.dtype(dtype)) / white), dtype)
    return np.ascontiguousarray(image)
