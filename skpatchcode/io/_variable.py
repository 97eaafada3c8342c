"""What the header of a stored array says about it, before it is read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Variable:
    """A named array in a file.

    ``shape`` is as the program that saved it shows it. A cell array has the headers of
    its contents in ``cells``, in column-major order, and ``read`` gives it as a list.
    """

    kind: Literal["numbers", "text", "cell", "other"]
    shape: tuple[int, ...] = ()
    n_bytes: int = 0
    read: Callable[[], np.ndarray | list[np.ndarray]] = list
    cells: tuple["Variable", ...] = ()

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    @property
    def holds_images(self) -> bool:
        """Whether it is a matrix or more of numbers, or a cell array of such."""
        if self.kind == "cell":
            return bool(self.cells) and all(
                cell.kind == "numbers" and cell.holds_images for cell in self.cells
            )
        is_vector = self.size <= max(self.shape, default=1)
        return self.kind == "numbers" and len(self.shape) <= 5 and not is_vector

    @property
    def holds_labels(self) -> bool:
        """Whether it is a vector of numbers or of strings."""
        is_vector = self.size == max(self.shape, default=0)
        is_flat = all(cell.kind != "cell" and cell.size == 1 for cell in self.cells)
        return is_vector and self.kind != "other" and is_flat
