"""Signals and volumes: samples with one or three axes, where images have two."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from .._core.errors import ParameterError
from .._core.images import Images
from ._array_files import ArrayFile
from ._limits import FileError
from ._stack import Stack, merge_stacks


@dataclass(frozen=True, kw_only=True)
class SampleStack(Stack):
    """A stack whose ``images`` are signals or volumes.

    Its ``pixels`` stay as the file has them: pages, or an array of any shape.
    ``split`` gives the samples in them, as views.
    """

    n_axes: int
    is_array: bool
    split: Callable[[np.ndarray], list[np.ndarray]]

    @property
    def images(self) -> list[np.ndarray]:  # type: ignore[override]
        """The signals or volumes, with any channels last."""
        return self.split(self.pixels)

    def with_images(self, images: Images) -> Stack:
        """Return the stack with processed samples, each in its own place."""
        pixels = np.empty(self.pixels.shape, images[0].dtype)
        for view, image in zip(self.split(pixels), images, strict=True):
            view[...] = image
        return super().with_images(pixels)


def check_n_axes(n_axes: int, has_image_layout: bool = False) -> None:
    """Require the number of axes of signals, images or volumes."""
    if n_axes not in (1, 2, 3):
        raise ValueError(f"n_axes must be 1, 2 or 3; got {n_axes!r}.")
    if n_axes != 2 and has_image_layout:
        message = "{image_shape} and {order} apply only to images, with {n_axes}."
        raise ParameterError(message, n_axes=2)


def refuse_signals(file: ArrayFile, variable: str | None) -> None:
    """Refuse to take vectors for images, since they may well be signals."""
    own = [v for name, v in file.variables.items() if variable in (None, name)]
    sizes = [x.size for v in own for x in v.cells or [v] if x.kind == "numbers"]
    if max(sizes, default=0) > 1 and not any(v.holds_images for v in own):
        raise ParameterError(
            "{} holds no images, but a vector of {} numbers. Give {n_axes} for a "
            "signal, or {image_shape} for a flattened image.",
            *(file.path, max(sizes)),
            n_axes=1,
        )


def array_stacks(
    file: ArrayFile, name: str, n_axes: int, sample_axis: int | None
) -> list[Stack]:
    """Return the signals or volumes of a variable, with a stack for each cell."""
    values, is_matlab = file.read(name), file.is_matlab
    arrays, is_cell = (values, True) if isinstance(values, list) else ([values], False)
    default = -1 if is_matlab and n_axes == 3 else 0

    def split(array: np.ndarray) -> list[np.ndarray]:
        if n_axes == 1 and is_matlab and array.size == max(array.shape):
            return [array.ravel()]  # It keeps vectors as matrices.
        if is_cell or array.ndim <= n_axes:
            return [array]
        return list(
            np.moveaxis(array, default if sample_axis is None else sample_axis, 0)
        )

    kind = "signals" if n_axes == 1 else "volumes"
    for array in arrays:
        is_numbers = array.dtype.kind in "biuf" and array.size
        if not is_numbers or split(array)[0].ndim - n_axes not in (0, 1):
            raise FileError(
                f"{name!r} in {file.path} holds no {kind} of numbers: "
                f"it has shape {array.shape} and type {array.dtype}."
            )
    stack = partial(SampleStack, n_axes=n_axes, is_array=True, split=split)
    return [stack(x, x.dtype.newbyteorder("=")) for x in arrays]


def picture_stacks(name: str, stacks: list[Stack]) -> list[Stack]:
    """Return the pages of one file as stacks of volumes."""
    return [
        SampleStack(
            **vars(_joined(name, part)),
            n_axes=3,
            is_array=False,
            split=partial(_arranged, axes=axes),
        )
        for part, axes in _parts(name, stacks)
    ]


def picture_volumes(files: dict[str, list[Stack]]) -> list[tuple[str, np.ndarray]]:
    """Return each file's volumes with its name, or one volume of all their slices."""
    if all(sum(len(stack.pixels) for stack in own) == 1 for own in files.values()):
        folders: dict[str, list[str]] = {}
        for name in files:
            folders.setdefault(name.rpartition("/")[0], []).append(name)
        files = {own[0]: [files[name][0] for name in own] for own in folders.values()}
    return [
        (name, volume)
        for name, own in files.items()
        for part, axes in _parts(name, own)
        for volume in _arranged(np.asarray(merge_stacks({name: part})), axes)
    ]


def _parts(
    name: str, stacks: list[Stack]
) -> Iterator[tuple[list[Stack], dict[str, int]]]:
    """Yield each stack with its axes. Pages without any are slices of one volume."""
    for has_axes, run in groupby(stacks, _has_axes):
        for part in [[stack] for stack in run] if has_axes else [list(run)]:
            if len({stack.pixels.shape[1:3] for stack in part}) > 1:
                raise FileError(
                    f"The slices from {name} on differ in size, so are no volume."
                )
            depth = sum(len(stack.pixels) for stack in part)
            yield part, part[0].axes if has_axes else {"Z": depth}


def _joined(name: str, slices: list[Stack]) -> Stack:
    """Return slices as one stack, with the tags of the first."""
    if len(slices) == 1:
        return slices[0]
    if len({(x.dtype, x.pixels.shape[3], str(x.nodata)) for x in slices}) > 1:
        raise FileError(
            f"The slices of {name} differ in depth, channels or no-data value. Save "
            "them all alike."
        )

    def join(field: str, default: float, n_channels: int) -> np.ndarray | None:
        parts = [getattr(x, field) for x in slices]
        if all(part is None for part in parts):
            return None
        shapes = [(*x.pixels.shape[:3], n_channels) for x in slices]
        pairs = zip(parts, shapes, strict=True)
        return np.concatenate(
            [np.full(s, default) if x is None else x for x, s in pairs]
        )

    return replace(
        slices[0].page(0),
        pixels=np.concatenate([x.pixels for x in slices]),
        alpha=join("alpha", 1, 1),
        missing=join("missing", False, slices[0].pixels.shape[3]),
    )


def _has_axes(stack: Stack) -> bool:
    return math.prod(stack.axes.values()) == len(stack.pixels) > 1


def _arranged(pages: np.ndarray, axes: dict[str, int]) -> list[np.ndarray]:
    # Depth is Z, or else the last axis but C. Any others, such as time, count volumes.
    pages = pages[..., 0] if pages.shape[3:] == (1,) else pages
    array, names = pages.reshape(*axes.values(), *pages.shape[1:]), list(axes)
    if "C" in names and len(names) > 1 and pages.ndim == 3:
        array = np.moveaxis(array, names.index("C"), -1)
        names.remove("C")
    last = len(names) - 1
    array = np.moveaxis(array, names.index("Z") if "Z" in names else last, last)
    return [array[index] for index in np.ndindex(array.shape[:last])]
