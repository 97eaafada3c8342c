"""The variables of NumPy's files."""

import math
import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ._variable import Variable


def npy_variable(open_file: Callable[[], IO[bytes]]) -> Variable:
    """Describe one array in ``.npy`` form. Pickled arrays cannot be read from it."""
    with open_file() as file:
        if npy.read_magic(file) == (1, 0):
            shape, _, dtype = npy.read_array_header_1_0(file)
        else:
            shape, _, dtype = npy.read_array_header_2_0(file)
    if min(shape, default=0) < 0:
        raise ValueError(f"an array declares the shape {shape}")
    if dtype.kind not in "biufUS":
        return Variable("other", shape)

    def read() -> np.ndarray:
        with open_file() as file:
            array = npy.read_array(file, allow_pickle=False)
            if file.read(1):  # Reaching the end also checks a ZIP member's checksum.
                raise ValueError("an array has more bytes than its header declares")
        return array

    n_bytes = math.prod(shape) * dtype.itemsize
    return Variable("text" if dtype.kind in "US" else "numbers", shape, n_bytes, read)


def npz_variables(archive: zipfile.ZipFile) -> dict[str, Variable]:
    """Describe the arrays of an open ``.npz`` file."""
    return {
        name.removesuffix(".npy"): npy_variable(partial(archive.open, name))
        for name in archive.namelist()
        if name.endswith(".npy")
    }
