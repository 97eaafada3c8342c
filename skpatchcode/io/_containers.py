"""The two forms that a file of codes has: a ZIP archive, and a compact one.

Each holds named arrays and a JSON header, with these keys:

- ``format`` is "skpatchcode", and ``version`` is 1 or 2.
- ``codes`` and ``pipeline`` are values, as ``_tree`` describes them.
- ``metadata`` is any object.
- ``atoms``, from version 2, is null or says what the array "atoms" would hold, which is
  then absent. Either ``dct`` has its parameters and an optional ``checksum``, or
  ``checksum`` and ``dtype`` identify the atoms that the user must give.

The ZIP archive has ``header.json``, and each array as a ``.npy`` member. The compact
form has ``_MAGIC``, the version as a byte, and the little-endian CRC-32 of the rest:
the header, deflated raw with ``_PRIMER`` as its dictionary, then the array ``PACKED``.
"""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import write_array

from ._limits import FileError, check_bytes, reading
from ._npy import npz_variables

Header = dict[str, Any]
ReadArray = Callable[[str], np.ndarray]

VERSION = 2
#: The one array that a compact file has.
PACKED = "codes.packed"
_MAGIC = b"\x89SPC"
_HEADER = "header.json"
_MAX_HEADER_BYTES = 64 * 2**20
# zlib's preset dictionary is a typical header. It is part of the format: never edit it.
_PRIMER = Path(__file__).with_name("header_primer.txt").read_bytes()


def write_container(
    file: IO[bytes], header: Header, arrays: Mapping[str, np.ndarray], name: object
) -> None:
    """Write the header and the arrays, compactly if packed codes are the only one."""
    header = {"format": "skpatchcode", "version": VERSION} | header
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    _check_header_size(name, len(text))
    check_bytes(name, sum(array.nbytes for array in arrays.values()))
    if arrays.keys() == {PACKED}:
        deflate = zlib.compressobj(9, wbits=-15, zdict=_PRIMER)
        body = deflate.compress(text) + deflate.flush() + arrays[PACKED].tobytes()
        file.write(_MAGIC + bytes([VERSION]) + _checksum(body) + body)
        return
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_HEADER, "w") as member:
            member.write(text)
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


@contextmanager
def open_container(path: str | PathLike[str]) -> Iterator[tuple[Header, ReadArray]]:
    """Yield a file's header and a reader of its arrays. Errors then name the file."""
    path = Path(path).expanduser()
    with path.open("rb") as file, reading(path, "a file of codes"):
        if file.read(len(_MAGIC)) == _MAGIC:
            check_bytes(path, path.stat().st_size)
            text, packed = _read_compact(path, file)
            yield _parse(path, text), {PACKED: packed}.__getitem__
            return
        if not zipfile.is_zipfile(file):
            raise ValueError("it is truncated, or was not written by save_codes")
        with zipfile.ZipFile(file) as archive:
            if _HEADER not in archive.namelist():
                raise ValueError(f"it has no {_HEADER}, so save_codes did not write it")
            _check_header_size(path, archive.getinfo(_HEADER).file_size)
            with archive.open(_HEADER) as member:
                header = _parse(path, member.read(_MAX_HEADER_BYTES))
            yield header, _array_reader(path, archive)


def is_container(path: Path) -> bool:
    """Tell whether a file starts as one of codes does, or has such a header."""
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) == _MAGIC:
            return True
    if not zipfile.is_zipfile(path):
        return False
    with reading(path, "a ZIP file"), zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()


def _read_compact(path: Path, file: IO[bytes]) -> tuple[bytes, np.ndarray]:
    version, checksum, body = file.read(1), file.read(4), file.read()
    _check_version(path, int.from_bytes(version))
    if checksum != _checksum(body):
        raise ValueError("it is truncated or damaged, as its checksum shows")
    inflate = zlib.decompressobj(-15, _PRIMER)
    text = inflate.decompress(body, _MAX_HEADER_BYTES + 1)
    _check_header_size(path, len(text))
    return text, np.frombuffer(inflate.unused_data, np.uint8)


def _array_reader(path: Path, archive: zipfile.ZipFile) -> ReadArray:
    variables = npz_variables(archive)
    check_bytes(path, sum(variable.n_bytes for variable in variables.values()))

    @cache
    def read_array(name: str) -> np.ndarray:
        if name not in variables or variables[name].kind != "numbers":
            raise ValueError(f"it lacks the array of numbers {name!r}")
        array = np.asarray(variables[name].read(), order="C")
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    return read_array


def _parse(path: Path, text: bytes) -> Header:
    match header := json.loads(text):
        case {"format": "skpatchcode", "version": int(version)} if version > 0:
            _check_version(path, version)
            keys = "codes", "pipeline", "metadata"
            if all(isinstance(header.get(key), dict) for key in keys):
                return header
    raise ValueError("its header lacks the version, codes, pipeline or metadata")


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")


def _check_version(path: Path, version: int) -> None:
    if version > VERSION:
        raise FileError(
            f"{path} is in version {version} of the format, which is newer than the "
            f"version {VERSION} read here. Upgrade skpatchcode."
        )


def _check_header_size(path: object, n_bytes: int) -> None:
    if n_bytes > _MAX_HEADER_BYTES:
        raise FileError(
            f"{path} has a header of {n_bytes / 2**20:,.1f} MiB or more; the limit is "
            f"{_MAX_HEADER_BYTES // 2**20} MiB. Save less metadata."
        )
