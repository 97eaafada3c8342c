"""The conventions by which an array is a set of images."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._core.parameters import check_int, check_option
from ._limits import FileError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """What the user said about an array's layout; None leaves it to convention."""

    image_shape: Shape | None = None
    order: Literal["C", "F"] | None = None
    sample_axis: int | None = None

    def __post_init__(self) -> None:
        if self.order is not None:
            check_option("order", self.order, ("C", "F"))
        check_int("sample_axis", self.sample_axis, -4, optional=True)
        if self.image_shape is not None:
            if np.shape(self.image_shape) not in ((2,), (3,)):
                raise ValueError(
                    "image_shape must be (height, width) or (height, width, channels); "
                    f"got {self.image_shape!r}."
                )
            for side in self.image_shape:
                check_int("Each entry of image_shape", side)
            object.__setattr__(self, "image_shape", tuple(map(int, self.image_shape)))

    def arrange(
        self, array: np.ndarray, source: str, *, matlab: bool, counts: Collection[int]
    ) -> np.ndarray:
        """Return an array as a stack; ``counts`` are the lengths of its labels."""
        source = f"{source} has shape {array.shape}"
        axis = self._sample_axis(array.shape, source, matlab, counts)
        stack = array[None] if axis is None else np.moveaxis(array, axis, 0)
        if stack.ndim == 2:
            shape = self.image_shape or _square(stack.shape[1])
            if shape is None:
                raise _ambiguous(source, array.shape, axis or 0)
            order = self.order or ("F" if matlab else "C")
            stack = stack.reshape(len(stack), *shape, order=order)
        if stack.ndim not in (3, 4):
            raise FileError(f"{source}; expected images of two or three axes each.")
        if stack.ndim == 4 and stack.shape[1] in (1, 3) and stack.shape[3] > 4:
            stack = np.moveaxis(stack, 1, 3)  # Channels first, as in PyTorch and CIFAR.
        return stack[..., 0] if stack.shape[3:] == (1,) else stack

    def _sample_axis(
        self, shape: Shape, source: str, matlab: bool, counts: Collection[int]
    ) -> int | None:
        """Return the axis that counts images, or None if the array is one image."""
        last = len(shape) - 1
        axes: list[int | None] = [last, 0] if matlab and last > 1 else [0, last]
        counted = [axis for axis, length in enumerate(shape) if length in counts]
        if counted == axes[1:]:
            axes.reverse()
        if self.sample_axis is not None:
            if not -len(shape) <= self.sample_axis <= last:
                raise FileError(f"{source}, so it has no axis {self.sample_axis}.")
            axes = [self.sample_axis % len(shape)]
        if self.image_shape is not None:
            if self.sample_axis is None:
                axes.insert(0, None)
            for axis in axes:
                if _holds(
                    [n for i, n in enumerate(shape) if i != axis], self.image_shape
                ):
                    return axis
            raise FileError(
                f"{source}, which does not hold images of shape {self.image_shape}. "
                + _choices(shape, axes[-2:][0] or 0)
            )
        if self.sample_axis is not None:
            return axes[0]
        if _is_one_image(shape, counts, self.order):
            return None
        is_known_set = len(counted) == 1 or (last == 1 and self.order is not None)
        if not is_known_set and _is_doubtful(shape, matlab):
            raise _ambiguous(source, shape, 0)
        return axes[0]


def _holds(sample: list[int], image_shape: Shape) -> bool:
    """Tell whether one sample is such an image, flat or not."""
    return sample in (
        [math.prod(image_shape)],
        [*image_shape],
        [*image_shape, 1],
        [*image_shape, 3],
    )


def _is_one_image(shape: Shape, counts: Collection[int], order: str | None) -> bool:
    if len(shape) != 2:
        return len(shape) == 1 or shape[2:] in ((1,), (3,))
    if any(n in counts for n in shape):
        return False
    if shape[0] == shape[1]:
        return order is None or _square(shape[1]) is None
    return not any(_factorings(n) for n in shape)


def _is_doubtful(shape: Shape, matlab: bool) -> bool:
    """Tell whether the convention would probably misread an array without labels."""
    match shape:
        case (height, width):  # A photograph's proportions.
            return height != width and min(shape) >= max(256, max(shape) / 2)
        case (_, width, 4):  # One RGBA image would become strips, four pixels wide.
            return not matlab and width > 16
        case (_, _, third, fourth) if matlab:  # (N, H, W, C), saved from Python.
            return third > 16 and fourth in (1, 3)
        case (_, second, third, fourth):  # (H, W, C, N), taken from MATLAB.
            return fourth > 16 and third in (1, 3) and second not in (1, 3)
    return False


def _square(length: int) -> Shape | None:
    side = math.isqrt(length)
    return (side, side) if side * side == length else None


def _factorings(length: int) -> list[Shape]:
    """Return the few squarest image shapes with this many values."""
    sides = [n for n in range(math.isqrt(length), 1, -1) if length % n == 0][:2]
    shapes: list[Shape] = []
    for side in sides:
        shapes += dict.fromkeys([(length // side, side), (side, length // side)])
    if length % 3 == 0 and length > 3 and (square := _square(length // 3)):
        shapes.insert(0, (*square, 3))
    return shapes


def _choices(shape: Shape, axis: int) -> str:
    if len(shape) > 2:
        choices = [f"sample_axis={i} ({shape[i]} images)" for i in (0, len(shape) - 1)]
    else:
        length = math.prod(shape) // (shape[axis] if len(shape) == 2 else 1)
        choices = [f"image_shape={option}" for option in _factorings(length)]
        if len(shape) == 2 and shape[axis] > 1 and (square := _square(shape[axis])):
            choices.append(
                f"sample_axis={1 - axis} (images of {square[0]}×{square[1]})"
            )
    if len(shape) in (2, 3):
        choices.append(f"image_shape={shape} (one image)")
    return f"Choose one: {', '.join(choices)}." if choices else ""


def _ambiguous(source: str, shape: Shape, axis: int) -> FileError:
    return FileError(
        f"{source}, which can be read in several ways. {_choices(shape, axis)}"
    )
