"""Loading images and their labels."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .._core.errors import ParameterError
from .._core.images import Images, is_ambiguous
from .._core.threads import thread_map, threads_if_large
from ._array_files import ARRAY_SUFFIXES, ArrayFile, open_arrays
from ._folders import find_images, folder_labels
from ._layout import Layout
from ._limits import FileError
from ._pictures import read_picture
from ._stack import Stack, grey_if_neutral, merge_stacks
from ._volumes import (
    array_stacks,
    check_n_axes,
    picture_stacks,
    picture_volumes,
    refuse_signals,
)


class Dataset(NamedTuple):
    """Images with their labels and the files they came from.

    Attributes
    ----------
    images : ndarray or list of ndarray
        As :func:`load_images` returns them.
    target : ndarray or None
        One label per image, or None where there are no labels.
    filenames : list of str
        For each image, its file's name, or its path within the folder.
    """

    images: Images
    target: np.ndarray | None
    filenames: list[str]


def load_images(
    path: str | PathLike[str],
    variable: str | None = None,
    *,
    image_shape: tuple[int, ...] | None = None,
    order: Literal["C", "F"] | None = None,
    sample_axis: int | None = None,
    n_axes: int = 2,
    as_gray: bool = False,
    progress: bool = False,
) -> Images:
    """Read a picture, a folder of them, or a ``.mat``, ``.npy`` or ``.npz`` file.

    Pictures come out upright, as grey or RGB, with transparency blended onto white.
    Values keep their type and units, except that a mix of depths becomes floats in 0–1.
    A mix of grey and colour becomes colour. Pixels that have a TIFF's declared no-data
    value become NaN, in floats. Nothing is unpickled.

    Parameters
    ----------
    path : str or path-like
        A folder is read with its subfolders, in natural order. Hidden files, and those
        that are not pictures, are skipped.
    variable : str, optional
        Which array of a ``.mat`` or ``.npz`` file; needed if several can be images. A
        struct's field is ``"name.field"``.
    image_shape : tuple of int, optional
        (height, width) or (height, width, channels) of the images in an array. By
        default, flat images are square.
    order : {"C", "F"}, optional
        Whether flat images run row by row or column by column. By default ``"F"`` in a
        ``.mat`` file, and ``"C"`` in NumPy's.
    sample_axis : int, optional
        The axis of an array that counts images. By default the first, except in a
        ``.mat`` array of three or four axes, where it is the last. An (H, W, 3) array
        and a square matrix are one image. Labels as long as only the first or only the
        last axis make that the one.
    n_axes : {1, 2, 3}, default=2
        1 reads signals from an array file. 3 reads volumes: from an array file, from
        each picture's pages, or from each folder of single slices.
    as_gray : bool, default=False
        Whether to convert colour to luminance, in the same type and units.
    progress : bool, default=False
        Whether to show a progress bar while a folder is read.

    Returns
    -------
    ndarray or list of ndarray
        An (n, H, W) or (n, H, W, C) array, also for one image, or a list if the sizes
        differ.

    Raises
    ------
    ValueError
        If a file is damaged, past a size limit, or ambiguous; then the message lists
        the choices.

    Examples
    --------
    >>> from skimage.data import data_dir
    >>> from skpatchcode.io import load_images
    >>> load_images(f"{data_dir}/astronaut.png").shape
    (1, 512, 512, 3)
    """
    return load_dataset(
        path,
        False,
        variable=variable,
        image_shape=image_shape,
        order=order,
        sample_axis=sample_axis,
        n_axes=n_axes,
        as_gray=as_gray,
        progress=progress,
    ).images


def load_dataset(
    path: str | PathLike[str],
    target: str | Literal[False] | None = None,
    *,
    variable: str | None = None,
    image_shape: tuple[int, ...] | None = None,
    order: Literal["C", "F"] | None = None,
    sample_axis: int | None = None,
    n_axes: int = 2,
    as_gray: bool = False,
    progress: bool = False,
) -> Dataset:
    """Read images with their labels and file names.

    Parameters
    ----------
    path : str or path-like
        Anything that :func:`load_images` reads.
    target : str or False, optional
        The variable that holds the labels. By default it is the one vector with an
        entry per image; in a folder, the labels are the subfolders' names. False looks
        for no labels.
    variable, image_shape, order, sample_axis, n_axes, as_gray, progress
        As for :func:`load_images`.

    Returns
    -------
    Dataset
        The named tuple ``(images, target, filenames)``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from skpatchcode.io import load_dataset
    >>> with TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/digits.npz", *load_digits(return_X_y=True))
    ...     images, labels, _ = load_dataset(f"{folder}/digits.npz")
    >>> images.shape, labels[:3]
    ((1797, 8, 8), array([0, 1, 2]))
    """
    path, layout = Path(path).expanduser(), Layout(image_shape, order, sample_axis)
    files = find_images(path)
    check_n_axes(n_axes, bool(image_shape or order))
    if not _is_array_file(path):
        if target or n_axes == 1:
            raise FileError(
                f"Only .mat, .npy and .npz files hold signals or a target; got {path}."
            )
        found = _read_pictures(files, variable, layout, as_gray, progress)
        if n_axes == 3:
            names, volumes = map(list, zip(*picture_volumes(found), strict=True))
            images = _stacked(volumes, n_axes)
        else:
            images = merge_stacks(found)
            names = [name for name in found for x in found[name] for _ in x.pixels]
        return Dataset(images, folder_labels(names) if target is None else None, names)
    with open_arrays(path) as file:
        variable = variable or file.choose_images(target, layout.image_shape, n_axes)
        if n_axes == 2:
            images = merge_stacks({path.name: _images(file, variable, layout, as_gray)})
        else:
            stacks = array_stacks(file, variable, n_axes, sample_axis)
            images = _stacked([x for stack in stacks for x in stack.images], n_axes)
        if target is None:
            target = file.choose_labels(len(images), variable)
        labels = _labels(file, target, len(images)) if target else None
    return Dataset(images, labels, [path.name] * len(images))


def list_variables(path: str | PathLike[str]) -> dict[str, tuple[int, ...]]:
    """List the variables of a file that can be images, without reading their values.

    Parameters
    ----------
    path : str or path-like
        A ``.mat``, ``.npz`` or ``.npy`` file. A picture or a folder has no variables.

    Returns
    -------
    dict of str to tuple of int
        Each name that :func:`load_images` takes as ``variable``, with its shape as
        MATLAB or NumPy shows it. Vectors, text and objects are left out.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import numpy as np
    >>> from skpatchcode.io import list_variables
    >>> with TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/set.npz", faces=np.zeros((10, 1024)), y=np.arange(10))
    ...     list_variables(f"{folder}/set.npz")
    {'faces': (10, 1024)}
    """
    path = Path(path).expanduser()
    path.stat()
    if not _is_array_file(path):
        return {}
    with open_arrays(path) as file:
        return {name: variable.shape for name, variable in file.candidates().items()}


def read_stacks(
    path: str | PathLike[str],
    variable: str | None = None,
    *,
    image_shape: tuple[int, ...] | None = None,
    order: Literal["C", "F"] | None = None,
    sample_axis: int | None = None,
    n_axes: int = 2,
    as_gray: bool = False,
) -> list[Stack]:
    """Read one file with its depth, alpha, tags and no-data value, to write it back.

    Parameters
    ----------
    path, variable, image_shape, order, sample_axis, n_axes, as_gray
        As for :func:`load_images`, but the path cannot be a folder.

    Returns
    -------
    list of Stack
        The file's images in their order. A stack holds one or several of one shape.
        With ``n_axes`` of 1 or 3, its ``images`` are a list of signals or volumes,
        which a :class:`StackWriter` writes back in the file's own arrangement.
    """
    path, layout = Path(path).expanduser(), Layout(image_shape, order, sample_axis)
    check_n_axes(n_axes, bool(image_shape or order))
    if not _is_array_file(path):
        if n_axes == 1:
            raise FileError(f"Only .mat, .npy and .npz files hold signals; got {path}.")
        stacks = _read_pictures({"": path}, variable, layout, as_gray, False)[""]
        return stacks if n_axes == 2 else picture_stacks(path.name, stacks)
    if as_gray and n_axes != 2:
        message = "{as_gray} does not apply to an array with {n_axes}. Leave it out."
        raise ParameterError(message, as_gray=True, n_axes=n_axes)
    with open_arrays(path) as file:
        if n_axes == 2 and not (image_shape or order):
            refuse_signals(file, variable)
        name = variable or file.choose_images(None, layout.image_shape, n_axes)
        if n_axes == 2:
            return _images(file, name, layout, as_gray)
        return array_stacks(file, name, n_axes, sample_axis)


def _read_pictures(
    files: dict[str, Path],
    variable: str | None,
    layout: Layout,
    as_gray: bool,
    progress: bool,
) -> dict[str, list[Stack]]:
    paths = list(files.values())
    if variable or layout != Layout():
        raise FileError(
            "A variable, image shape, order or sample axis applies only to .mat, .npy "
            f"and .npz files; got {paths[0]}. Leave it out."
        )

    def read(path: Path) -> list[Stack]:
        return [stack.to_gray() if as_gray else stack for stack in read_picture(path)]

    results = thread_map(read, paths, threads_if_large(None, paths[0].stat().st_size))
    names = tqdm(files, "Reading", unit="file", leave=False) if progress else files
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # It warns of bad EXIF, too.
        return dict(zip(names, results, strict=True))


def _stacked(samples: list[np.ndarray], n_axes: int) -> Images:
    is_one_kind = len({(x.shape, x.dtype) for x in samples}) == 1
    is_list = not is_one_kind or is_ambiguous((1, *samples[0].shape), n_axes)
    return samples if is_list else np.stack(samples)


def _is_array_file(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES and not path.is_dir()


def _images(file: ArrayFile, name: str, layout: Layout, as_gray: bool) -> list[Stack]:
    stacks = map(Stack.of, _arranged(file, name, layout))
    return [stack.to_gray() if as_gray else stack for stack in stacks]


def _arranged(file: ArrayFile, name: str, layout: Layout) -> list[np.ndarray]:
    """Return a variable as stacks of images."""
    source = f"{name!r} in {file.path}"
    values = file.read(name)
    arrays = values if isinstance(values, list) else [values]
    if not arrays or not all(x.dtype.kind in "biuf" and x.size > 1 for x in arrays):
        raise FileError(f"{source} holds text, single numbers or nothing, not images.")
    if isinstance(values, list):  # A matrix in a cell is one image.
        source = f"A cell of {source}"
        return [
            x[None]
            if x.ndim == 2 and layout == Layout()
            else layout.arrange(x, source, matlab=True, counts=())
            for x in values
        ]
    if (table := file.colormap(name)) and table != name and values.shape[2:3] != (3,):
        colours = np.asarray(file.read(table))
        # MATLAB's indices count from 1 in floats, and from 0 in integers.
        first = int(values.dtype.kind == "f" or values.max() == len(colours))
        if np.isin(values, np.arange(len(colours)) + first).all():
            frames = values.reshape(*values.shape[:2], -1).astype(np.intp) - first
            return [grey_if_neutral(colours[np.moveaxis(frames, 2, 0)])]
    counts = {labels.size for labels in file.labels().values()} - {1, values.size}
    return [layout.arrange(values, source, matlab=file.is_matlab, counts=counts)]


def _labels(file: ArrayFile, name: str, n_images: int) -> np.ndarray:
    values = file.read(name)
    if isinstance(values, list) and not file.variables[name].holds_labels:
        raise FileError(f"Each cell of {name!r} in {file.path} must hold one label.")
    labels = (
        np.array([v.item() for v in values]) if isinstance(values, list) else values
    )
    if labels.size == n_images:
        labels = labels.ravel()
    elif labels.ndim == 2 and n_images in labels.shape:  # Several outputs, or one-hot.
        labels = labels if len(labels) == n_images else labels.T
    else:
        raise FileError(
            f"{name!r} in {file.path} has shape {labels.shape}; expected one label for "
            f"each of the {n_images} images."
        )
    # MATLAB pads the rows of a character matrix with spaces.
    return np.char.rstrip(labels) if labels.dtype.kind == "U" else labels
