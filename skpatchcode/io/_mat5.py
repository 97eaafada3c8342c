"""The variables of MAT-files up to version 7.

SciPy reads the values. Its listing stops at a cell array's own size and knows nothing
of its contents or of a struct's fields, so the headers are walked here.
"""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.exceptions import ComplexWarning
from scipy.io import loadmat, whosmat

from ._limits import check_parts
from ._variable import Variable

_COMPRESSED, _UTF8 = 15, 16
_CELL, _STRUCT, _CHAR, _OPAQUE = 1, 2, 4, 17
_COMPLEX = 0x800
#: Bytes per entry of the numeric classes: double, single, int8, uint8 ... uint64.
_ITEM_SIZES = dict(enumerate((8, 4, 1, 1, 2, 2, 4, 4, 8, 8), start=6))
#: The types that values can be stored in: integers, floats and Unicode.
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_BLOCK = 2**16


def mat4_variables(path: Path) -> dict[str, Variable]:
    """Describe a version 4 file, which holds only matrices."""
    kinds = {"double": "numbers", "char": "text"}
    return {
        name: Variable(
            kinds.get(kind, "other"),  # type: ignore[arg-type]
            tuple(map(int, shape)),
            8 * math.prod(map(int, shape)),
            partial(_read, path, name),
        )
        for name, shape, kind in whosmat(path)
    }


def mat5_variables(path: Path) -> dict[str, Variable]:
    """Describe a version 5, 6 or 7 file. A struct's fields are named ``name.field``."""
    variables = {}
    with path.open("rb") as file:
        endian = "<" if file.read(128)[126:] == b"IM" else ">"
        while tag := file.read(8):
            kind, n_bytes = struct.unpack(endian + "II", tag)
            start = file.tell()
            if kind != _COMPRESSED:
                file.seek(start - 8)
            found = dict(_Headers(file, endian, kind == _COMPRESSED).matrix())
            # SciPy reads a struct whole, so each field costs as much as all of them.
            total = sum(variable.n_bytes for variable in found.values())
            for name, variable in found.items():
                if name:  # The unnamed one is the private storage of objects.
                    if variable.read is list:  # The default means no reader yet.
                        variable = replace(variable, read=partial(_read, path, name))
                    variables[name] = replace(variable, n_bytes=total)
            file.seek(start + n_bytes)
    return variables


def _read(path: Path, name: str) -> np.ndarray | list[np.ndarray]:
    root, *fields = name.split(".")
    # mat_dtype: MATLAB stores a double in the smallest type that holds its values.
    # It also drops imaginary parts, of fields that are not asked for, with a warning.
    with warnings.catch_warnings(action="ignore", category=ComplexWarning):
        found = loadmat(path, variable_names=[root], mat_dtype=True, spmatrix=False)
    value = found[root]
    for field in fields:
        value = value[field].item()
    return list(value.ravel("F")) if value.dtype == object else value


def _rows(text: bytes, n_rows: int) -> np.ndarray:
    return np.array([text[i::n_rows].decode(errors="replace") for i in range(n_rows)])


class _Headers:
    """A forward reader of one variable, which inflates no further than it must."""

    def __init__(self, file: IO[bytes], endian: str, compressed: bool) -> None:
        self.file, self.endian = file, endian
        self.inflater = zlib.decompressobj() if compressed else None
        self.buffer = b""
        self.buffer_start = self.position = self.n_cells = 0

    def matrix(self, name: str | None = None) -> Iterator[tuple[str, Variable]]:
        """Yield the array that starts here or, for a single struct, its fields."""
        _, n_bytes = self._integers(self._read(8))
        end = self.position + n_bytes
        flags = self._integers(self._element())[0] if n_bytes else _OPAQUE
        kind = flags & 0xFF
        shape = () if kind == _OPAQUE else self._integers(self._element())
        own_name = self._element().decode("latin1") if n_bytes else ""
        name = own_name if name is None else name
        size = math.prod(shape)
        if kind == _STRUCT and size == 1:
            (width,), names = self._integers(self._element()), self._element()
            for start in range(0, len(names), width):
                field = names[start : start + width].partition(b"\0")[0]
                yield from self.matrix(f"{name}.{field.decode('latin1')}")
        elif kind == _CELL:
            self.n_cells += size
            check_parts(f"The variable {name!r}", self.n_cells)
            cells = tuple(cell for _ in range(size) for _, cell in self.matrix(name))
            total = sum(cell.n_bytes for cell in cells)
            yield name, Variable("cell", shape, total, cells=cells)
        elif kind == _CHAR:
            text = Variable("text", shape[:-1], 4 * size)
            # Octave counts UTF-8 bytes as entries, and SciPy decodes them by column.
            if self._check_values(size) == (_UTF8, size) and size <= 256 * _BLOCK:
                text = replace(text, read=partial(_rows, self._read(size), shape[0]))
            yield name, text
        elif kind in _ITEM_SIZES and not flags & _COMPLEX:
            self._check_values(size)
            yield name, Variable("numbers", shape, size * _ITEM_SIZES[kind])
        else:
            yield name, Variable("other", shape, n_bytes)
        self.position = end

    def _check_values(self, count: int) -> tuple[int, int]:
        """Check the tag of an array's values: SciPy crashes on an unknown type."""
        kind, n_bytes = self._integers(self._read(8))
        if kind & 0xFFFF not in _VALUE_TYPES or (kind >> 16 or n_bytes) > 8 * count + 8:
            raise ValueError("a variable's header is damaged")
        return kind, n_bytes

    def _element(self) -> bytes:
        """Read a header field; one of up to four bytes is packed into its tag."""
        tag = self._read(8)
        kind, n_bytes = self._integers(tag)
        if kind >> 16:
            return tag[4 : 4 + (kind >> 16)]
        if n_bytes > 16 * _BLOCK:
            raise ValueError("a variable's header is damaged")
        return self._read(n_bytes + -n_bytes % 8)[:n_bytes]

    def _integers(self, data: bytes) -> tuple[int, ...]:
        return struct.unpack(f"{self.endian}{len(data) // 4}I", data)

    def _read(self, n_bytes: int) -> bytes:
        while self.buffer_start + len(self.buffer) < self.position + n_bytes:
            passed = min(self.position - self.buffer_start, len(self.buffer))
            self.buffer = self.buffer[passed:] + self._next_block()
            self.buffer_start += passed
        start = self.position - self.buffer_start
        self.position += n_bytes
        return self.buffer[start : start + n_bytes]

    def _next_block(self) -> bytes:
        if self.inflater is None:
            block = stored = self.file.read(_BLOCK)
        else:
            stored = self.inflater.unconsumed_tail or self.file.read(_BLOCK)
            block = self.inflater.decompress(stored, _BLOCK)
        if not block and (not stored or (self.inflater and self.inflater.eof)):
            raise ValueError("it ends early")
        return block
