"""The conventions by which an array is a set of images."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._core.errors import ParameterError
from .._core.parameters import check_int, check_option
from ._limits import Choice, FileError, ambiguity_error

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """The user's options for an array's layout. None means the convention."""

    image_shape: Shape | None = None
    order: Literal["C", "F"] | None = None
    sample_axis: int | None = None

    def __post_init__(self) -> None:
        if self.order is not None:
            check_option("order", self.order, ("C", "F"))
        check_int("sample_axis", self.sample_axis, -4, optional=True)
        if self.image_shape is not None:
            if np.shape(self.image_shape) not in ((2,), (3,)):
                message = "{image_shape} must be a height, a width and any channels; "
                raise ParameterError(message + "got {!r}.", self.image_shape)
            for side in self.image_shape:
                check_int("Each entry of image_shape", side)
            object.__setattr__(self, "image_shape", tuple(map(int, self.image_shape)))

    def arrange(
        self, array: np.ndarray, source: str, *, matlab: bool, counts: Collection[int]
    ) -> np.ndarray:
        """Return an array as a stack; ``counts`` are the lengths of its labels."""
        source, last = f"{source} has shape {array.shape}", array.ndim - 1
        axes = [last, 0] if matlab and last > 1 else [0, last]
        counted = [axis for axis, length in enumerate(array.shape) if length in counts]
        if counted == axes[1:]:
            axes.reverse()
        if self.sample_axis is not None:
            if not -array.ndim <= self.sample_axis <= last:
                raise FileError(f"{source}, so it has no axis {self.sample_axis}.")
            axes = [self.sample_axis % array.ndim]
        readings = [np.moveaxis(array, axis, 0) for axis in axes]
        if self.sample_axis is None:
            readings += [array[None], np.moveaxis(array, 0, -1)]
        stack: np.ndarray | None = readings[0]
        problem, shape = "can be read in several ways", self.image_shape
        if shape:
            stack = _with_shape(shape, readings, "F" if matlab else "C")
            problem = f"does not hold images of shape {shape}"
        elif self.sample_axis is None and not (last == 1 and self.order):
            has_one_count = len({array.shape[i] for i in counted}) == 1
            if _is_one_image(array, bool(counted)):
                stack = array[None]
            elif not has_one_count and _may_be_misread(array, matlab):
                stack = None
        if stack is not None and stack.ndim == 2:
            shape = shape or _square(stack.shape[1])
            order = self.order or ("F" if matlab else "C")
            stack = stack.reshape(len(stack), *shape, order=order) if shape else None
        if stack is None:
            choices = _choices(array, axes[0])
            raise ambiguity_error(f"{source}, which {problem}.", choices)
        if stack.ndim not in (3, 4):
            raise FileError(f"{source}; expected images of two or three axes each.")
        if stack.ndim == 4 and stack.shape[1] in (1, 3) and stack.shape[3] > 4:
            return np.moveaxis(stack, 1, 3)  # Channels first, as in PyTorch and CIFAR.
        return stack


def _with_shape(
    shape: Shape, readings: list[np.ndarray], order: Literal["C", "F"]
) -> np.ndarray | None:
    """Return the first reading with images of this shape, or else with flat ones."""
    for stack in readings:
        if stack.shape[1:] in (shape, (*shape, 1), (*shape, 3)):
            return stack
    for stack in readings:
        if stack.shape[-1] == math.prod(shape):
            return stack.reshape(-1, stack.shape[-1], order=order)
    return None


def _is_one_image(array: np.ndarray, has_labels: bool) -> bool:
    match array.shape:
        case (_, _) if has_labels:
            return False
        case (height, width) if height == width:
            side = math.isqrt(width)  # It may be as many images as each has pixels.
            return side**2 != width or not _is_closer(array, (1, side), (0, 1), 0.5)
        case (height, width) if _factorings(height) or _factorings(width):
            return not _square(width) and _is_picture(array)
        case (_, _):  # Neither side can be the length of a flattened image.
            return True
    return array.ndim == 1 or array.shape[2:] in ((1,), (3,))


def _is_picture(matrix: np.ndarray) -> bool:
    """Tell whether near pixels are more alike than far ones, down and across.

    In a flattened image of width W, pixels W apart are neighbours too. So each divisor
    of a side is tried as the far distance.
    """
    return all(
        _is_closer(matrix, (axis, 2), (axis, lag), 1)
        for axis, side in enumerate(matrix.shape)
        for lag in [side // 2, *(n for n in range(8, side // 2) if side % n == 0)]
    )


def _may_be_misread(array: np.ndarray, matlab: bool) -> bool:
    """Tell whether the convention would probably misread an array without labels."""
    match array.shape:
        case (height, width):
            if height == width or min(height, width) >= max(256, height / 2, width / 2):
                return True  # A photograph's proportions.
            # In one picture, a row is more like the next row than like itself shifted.
            return _is_closer(array, (0, 1), (1, math.isqrt(width)), 1)
        case (_, width, 4) if not matlab:  # One RGBA image would become strips.
            return width > 16
        case (_, _, _):
            sides, across = ((0, 1), 2) if matlab else ((1, 2), 0)
            height, width = (array.shape[axis] for axis in sides)
            if height == width:
                return False
            # A cube in the other program's layout is smooth from one image to the next.
            short, long = sorted([array.shape[across], array.shape[1]])
            is_cube = short == long or 2 * array.shape[2 - across] <= short >= long / 2
            if is_cube and _is_closer(array, (across, 1), (across, 3), 0.85):
                return True
            if min(height, width) < 8:
                return False
            # In real images, neighbouring pixels are alike along both sides.
            if all(_is_closer(array, (axis, 1), (axis, 3), 1) for axis in sides):
                return False
            may_be_flat = matlab and height * width > 10_000 and bool(_square(height))
            return may_be_flat or any(
                _is_closer(array, (axis, 1), (axis, 3), 0.85) for axis in sides
            )
        case (_, _, third, fourth) if matlab:  # (N, H, W, C), saved from Python.
            return third > 16 and fourth in (1, 3)
        case (_, second, third, fourth):  # (H, W, C, N), taken from MATLAB.
            return fourth > 16 and third in (1, 3) and second not in (1, 3)
    return False


def _is_closer(array: np.ndarray, near: Shape, far: Shape, share: float) -> bool:
    """Compare the mean absolute differences at two offsets, each an (axis, lag).

    Return whether that at ``near`` is clearly below ``share`` times that at ``far``.
    """
    n_long = max(sum(length > 16 for length in array.shape), 1)
    step = int((array.size / 2**13) ** (1 / n_long)) | 1
    changes = []
    for axis, lag in near, far:
        lines = np.moveaxis(array, axis, 0)
        some = tuple(slice(None, None, step if n > 16 else 1) for n in lines.shape)
        with np.errstate(invalid="ignore"):
            change = lines[lag:][some].astype(float) - lines[:-lag][some]
        if not len(change := change[np.isfinite(change)]):
            return False
        changes.append(np.abs(change).mean())
    # Independent values scatter the ratio by about 1 / √n.
    return changes[0] < changes[1] * (share - 6 / math.sqrt(len(change)))


def _square(length: int) -> Shape | None:
    side = math.isqrt(length)
    return (side, side) if side * side == length else None


def _factorings(length: int) -> list[Shape]:
    """Return the few squarest image shapes with this many values."""
    sides = [n for n in range(math.isqrt(length), 1, -1) if length % n == 0][:2]
    shapes = [shape for n in sides for shape in ((length // n, n), (n, length // n))]
    square = _square(length // 3) if length % 3 == 0 and length > 3 else None
    return list(dict.fromkeys([(*square, 3), *shapes] if square else shapes))


def _choices(array: np.ndarray, axis: int) -> list[Choice]:
    shape = array.shape
    choices: list[Choice] = []
    if array.ndim > 2:
        for end in 0, array.ndim - 1:
            choices.append(("sample_axis", end, f"{shape[end]} images"))
            if square := _square(shape[end]):
                count = array.size // shape[end]
                choices.append(("image_shape", square, f"{count} images"))
    else:
        choices += [("image_shape", size, "") for size in _factorings(shape[axis - 1])]
        if array.ndim == 2 and shape[axis] > 1 and (square := _square(shape[axis])):
            choices.append(("sample_axis", 1 - axis, "images of {}×{}".format(*square)))
    return choices + [("image_shape", shape, "one image")] * (array.ndim in (2, 3))
