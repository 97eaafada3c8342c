"""Choosing and reading a variable of a ``.mat``, ``.npz`` or ``.npy`` file."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import h5py
import numpy as np
from scipy.io.matlab import MatReadError, matfile_version

from ._limits import FileError, ambiguity_error, check_bytes, reading
from ._mat5 import mat4_variables, mat5_variables
from ._mat73 import mat73_variables
from ._npy import npy_variable, npz_variables
from ._variable import Variable

#: The extensions of files that hold arrays, not pictures.
ARRAY_SUFFIXES = (".mat", ".npy", ".npz")


@dataclass(frozen=True)
class ArrayFile:
    """An open file of named arrays."""

    path: Path
    variables: dict[str, Variable]

    @property
    def is_matlab(self) -> bool:
        """Whether MATLAB's conventions apply."""
        return self.path.suffix.lower() == ".mat"

    def candidates(self) -> dict[str, Variable]:
        """Return the variables that can be images."""
        found = {name: v for name, v in self.variables.items() if v.holds_images}
        tables = {table for name in found if (table := self.colormap(name)) != name}
        return {n: v for n, v in found.items() if n not in tables} or found

    def colormap(self, image: str) -> str | None:
        """Return the table of an indexed MATLAB image: for X2, map2 or else map."""
        number = image.removeprefix(image.rstrip("0123456789"))
        for suffix, stem in product((number, ""), ("map", "cmap", "colormap")):
            v = self.variables.get(stem + suffix)
            if self.is_matlab and v and v.shape[1:] == (3,) and not v.cells:
                return stem + suffix
        return None

    def labels(self) -> dict[str, Variable]:
        """Return the variables that can be labels."""
        return {name: v for name, v in self.variables.items() if v.holds_labels}

    def choose_images(
        self, target: object, image_shape: tuple[int, ...] | None, n_axes: int = 2
    ) -> str:
        """Return the name of the one variable that can be the images."""
        found = {name: v for name, v in self.candidates().items() if name != target}
        if not found and n_axes == 1:  # Signals are vectors.
            found = {
                name: v
                for name, v in self.variables.items()
                if v.kind in ("numbers", "cell") and v.size > 1 and name != target
            }
        if not found and image_shape:  # One flat image looks like labels.
            size = math.prod(image_shape)
            found = {name: v for name, v in self.labels().items() if v.size == size}
        if not found:
            raise FileError(
                f"{self.path} holds no images: expected a full, real array of two to "
                f"five axes, or a cell array of them. {self._contents()}"
            )
        return self._only("variable", found, "images")

    def choose_labels(self, n_images: int, variable: str) -> str | None:
        """Return the name of the one vector with an entry per image, if any."""
        found = {
            name: v
            for name, v in self.labels().items()
            if v.size == n_images and name != variable
        }
        return self._only("target", found, "labels") if found else None

    def read(self, name: str) -> np.ndarray | list[np.ndarray]:
        """Return a variable's values; those of a cell array as a list."""
        if name not in self.variables:
            raise FileError(f"{self.path} has no variable {name!r}. {self._contents()}")
        variable = self.variables[name]
        if any(v.kind == "other" for v in (variable, *variable.cells)):
            raise FileError(
                f"{name!r} in {self.path} is sparse, complex, empty, pickled or an "
                "object. Save it as a full array of real numbers."
            )
        check_bytes(f"{name!r} in {self.path}", variable.n_bytes)
        with reading(self.path, f"a {self.path.suffix.lower()} file"):
            return variable.read()

    def _only(self, option: str, found: dict[str, Variable], role: str) -> str:
        if len(found) > 1:
            raise ambiguity_error(
                f"{self.path} has several variables that can be the {role}.",
                [(option, name, _size(v)) for name, v in found.items()],
            )
        return next(iter(found))

    def _contents(self) -> str:
        listed = [f"{name!r} ({_size(v)})" for name, v in self.variables.items()]
        return f"It has {', '.join(listed) or 'no variables'}."


def _size(variable: Variable) -> str:
    notes = {"numbers": "", "other": "sparse, complex, empty, pickled or an object"}
    size = "×".join(map(str, variable.shape))
    return f"{size} {notes.get(variable.kind, variable.kind)}".strip() or "scalar"


@contextmanager
def open_arrays(path: Path) -> Iterator[ArrayFile]:
    """Open a file and read its headers."""
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        with reading(path, f"a {suffix} file"):
            if suffix == ".npy":
                variables = {path.stem: npy_variable(lambda: path.open("rb"))}
            elif suffix == ".npz":
                variables = npz_variables(stack.enter_context(zipfile.ZipFile(path)))
            elif (version := _mat_version(path)) == 2:
                file = stack.enter_context(h5py.File(path, locking=False))
                variables = dict(mat73_variables(file))
            else:
                variables = mat5_variables(path) if version else mat4_variables(path)
        yield ArrayFile(path, variables)


def _mat_version(path: Path) -> int:
    with path.open("rb") as file:
        try:
            return matfile_version(file)[0]
        except (ValueError, IndexError, MatReadError):
            raise FileError(
                f"{path} does not start like a MAT-file. If it comes from Octave, "
                "whose own format is text, write it with save -v7."
            ) from None
