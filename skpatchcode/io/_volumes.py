"""Signals and volumes: samples with one or three axes, where images have two."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from .._core.images import Images
from ._array_files import ArrayFile
from ._limits import FileError
from ._stack import Stack, merge_stacks


def check_n_axes(n_axes: int) -> None:
    """Require the number of axes of signals, images or volumes."""
    if n_axes not in (1, 2, 3):
        raise ValueError(f"n_axes must be 1, 2 or 3; got {n_axes!r}.")


def array_samples(
    file: ArrayFile, name: str, n_axes: int, sample_axis: int | None
) -> list[np.ndarray]:
    """Return the signals or volumes of a variable."""
    values = file.read(name)
    arrays = values if isinstance(values, list) else [values]
    if n_axes == 1 and file.is_matlab:  # It keeps vectors as matrices.
        arrays = [x.ravel() if x.size == max(x.shape) else x for x in arrays]
    if not isinstance(values, list) and arrays[0].ndim > n_axes:
        default = -1 if file.is_matlab and n_axes == 3 else 0
        axis = default if sample_axis is None else sample_axis
        arrays = list(np.moveaxis(values, axis, 0))
    if any(x.ndim - n_axes not in (0, 1) or x.dtype.kind not in "biuf" for x in arrays):
        kind = "signals" if n_axes == 1 else "volumes"
        raise FileError(f"{name!r} in {file.path} holds no {kind} of numbers.")
    return arrays


def picture_volumes(files: dict[str, list[Stack]]) -> list[tuple[str, np.ndarray]]:
    """Return each file's volumes with its name, or one volume of all their slices."""
    if all(sum(len(stack.pixels) for stack in own) == 1 for own in files.values()):
        folders: dict[str, list[str]] = {}
        for name in files:
            folders.setdefault(name.rpartition("/")[0], []).append(name)
        files = {own[0]: [files[name][0] for name in own] for own in folders.values()}
    return [(name, x) for name, own in files.items() for x in _volumes(name, own)]


def _volumes(name: str, stacks: list[Stack]) -> Iterator[np.ndarray]:
    """Yield the volumes of each stack that has axes. Other pages are slices of one."""
    for has_axes, run in groupby(stacks, _has_axes):
        for part in [[stack] for stack in run] if has_axes else [list(run)]:
            pages = merge_stacks({name: part})
            if len({page.shape for page in pages}) > 1:
                raise FileError(
                    f"The slices from {name} on differ in size, so are no volume."
                )
            yield from _arranged(pages, part[0].axes if has_axes else {"Z": len(pages)})


def _has_axes(stack: Stack) -> bool:
    return math.prod(stack.axes.values()) == len(stack.pixels) > 1


def _arranged(pages: Images, axes: dict[str, int]) -> np.ndarray:
    # Depth is Z, or else the last axis but C. Any others, such as time, count volumes.
    array, names = np.reshape(pages, (*axes.values(), *pages[0].shape)), list(axes)
    if "C" in names and len(names) > 1 and pages[0].ndim == 2:
        array = np.moveaxis(array, names.index("C"), -1)
        names.remove("C")
    last = len(names) - 1
    array = np.moveaxis(array, names.index("Z") if "Z" in names else last, last)
    return array.reshape(-1, *array.shape[last:])
