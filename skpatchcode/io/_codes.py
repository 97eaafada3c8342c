"""Saving codes with the pipeline that decodes them."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import write_array
from scipy import sparse
from sklearn.base import BaseEstimator

from .._core.matrices import to_sparse
from .._core.patches import Patches
from .._core.pipelines import find_step
from .._core.values import check_finite_rows
from .._steps.encoders.base import Encoder
from .._steps.vectorizer import PatchVectorizer
from ._atomic import replacing
from ._limits import FileError, check_bytes, reading
from ._npy import npz_variables
from ._tree import Packer, unpack

Header = dict[str, Any]
VERSION = 1
_HEADER = "header.json"
_MAX_HEADER_BYTES = 64 * 2**20


def save_codes(
    path: str | PathLike[str],
    codes: Any,
    pipeline: Any,
    *,
    metadata: dict[str, Any] | None = None,
) -> None:
    """Write codes, and all that decoding them needs, to one file without pickles.

    The file is replaced atomically: an interrupted run leaves the old one whole.

    Parameters
    ----------
    path : str or path-like
        Any name; ``.spc`` is the customary extension.
    codes : Patches or matrix
        What ``pipeline.transform`` returned.
    pipeline : Pipeline or encoder
        Fitted, and made of this library's steps. An encoder's ``dictionary`` may be
        any learner: its atoms are then saved in its place.
    metadata : dict, optional
        Anything that JSON can hold, for :func:`load_metadata`.

    Raises
    ------
    TypeError
        If a step is not one of this library's.
    ValueError
        If the pipeline cannot decode the codes, or another fit made them.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from skimage.data import camera
    >>> from skpatchcode import make_codec
    >>> from skpatchcode.io import load_codes, save_codes
    >>> codec = make_codec(random_state=0)
    >>> with TemporaryDirectory() as folder:
    ...     save_codes(f"{folder}/camera.spc", codec.fit_transform([camera()]), codec)
    ...     codes, codec = load_codes(f"{folder}/camera.spc")
    >>> codec.inverse_transform(codes)[0].shape
    (512, 512)
    """
    packer = Packer()
    header = {
        "format": "skpatchcode",
        "version": VERSION,
        "codes": packer.pack(codes, "codes"),
        "pipeline": packer.pack(pipeline, "pipeline"),
        "metadata": dict(metadata or {}),
    }
    text = json.dumps(header, indent=1, allow_nan=False).encode()
    # Nothing is written that load_codes would refuse.
    _check_header_size(path, len(text))
    check_bytes(path, sum(array.nbytes for array in packer.arrays.values()))
    _build(header, packer.arrays.__getitem__)
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_HEADER, "w") as member:
            member.write(text)
        for name, array in packer.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


def load_codes(path: str | PathLike[str]) -> tuple[Any, Any]:
    """Read a file that :func:`save_codes` wrote.

    Parameters
    ----------
    path : str or path-like
        The file. Nothing in it is unpickled or run.

    Returns
    -------
    codes : Patches or matrix
        As they were saved.
    pipeline : Pipeline or encoder
        Fitted: it decodes these codes, and encodes other images with the same atoms.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, past a size limit, or of a newer format.
    """
    with _open(path) as (archive, header):
        variables = npz_variables(archive)
        check_bytes(path, sum(variable.n_bytes for variable in variables.values()))

        @cache
        def read_array(name: str) -> np.ndarray:
            if name not in variables or variables[name].kind != "numbers":
                raise ValueError(f"it lacks the array of numbers {name!r}")
            array = np.asarray(variables[name].read(), order="C")
            return array.astype(array.dtype.newbyteorder("="), copy=False)

        return _build(header, read_array)


def load_metadata(path: str | PathLike[str]) -> dict[str, Any]:
    """Read only the metadata of a file that :func:`save_codes` wrote.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    dict
        Empty if none was saved. The ``skpatchcode encode`` command saves the images'
        ``"filenames"`` and ``"dtype"``.
    """
    with _open(path) as (_, header):
        return header["metadata"]


def is_codes_file(path: str | PathLike[str]) -> bool:
    """Tell whether a path is one for :func:`load_codes`, sound or not.

    Parameters
    ----------
    path : str or path-like
        Any file or folder.

    Returns
    -------
    bool
        True if it is named ``.spc`` or has the header of a file of codes.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() == ".spc":
        return True
    if not zipfile.is_zipfile(path):
        return False
    with reading(path, "a ZIP file"), zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()


@contextmanager
def _open(path: str | PathLike[str]) -> Iterator[tuple[zipfile.ZipFile, Header]]:
    path = Path(path).expanduser()
    with path.open("rb") as file, reading(path, "a file of codes"):
        if not zipfile.is_zipfile(file):
            raise ValueError("it is truncated, or was not written by save_codes")
        with zipfile.ZipFile(file) as archive:
            yield archive, _read_header(path, archive)


def _read_header(path: Path, archive: zipfile.ZipFile) -> Header:
    if _HEADER not in archive.namelist():
        raise ValueError(f"it has no {_HEADER}, so it was not written by save_codes")
    _check_header_size(path, archive.getinfo(_HEADER).file_size)
    with archive.open(_HEADER) as member:
        header = json.loads(member.read(_MAX_HEADER_BYTES))
    match header:
        case {"format": "skpatchcode", "version": int(version)} if version > VERSION:
            raise FileError(
                f"{path} is in version {version} of the format, which is newer than "
                f"the version {VERSION} read here. Upgrade skpatchcode."
            )
        case {"codes": dict(), "pipeline": {"step": _}, "metadata": dict()}:
            if (header.get("format"), header.get("version")) == ("skpatchcode", 1):
                return header
    raise ValueError("its header lacks the version, codes, pipeline or metadata")


def _check_header_size(path: object, n_bytes: int) -> None:
    if n_bytes > _MAX_HEADER_BYTES:
        raise FileError(
            f"{path} has a header of {n_bytes / 2**20:,.1f} MiB; the limit is "
            f"{_MAX_HEADER_BYTES // 2**20} MiB. Save less metadata."
        )


def _build(header: Header, read_array: Callable[[str], np.ndarray]) -> tuple[Any, Any]:
    """Return the codes and the pipeline, after trying the one on the other."""
    codes, pipeline = (unpack(header[key], read_array) for key in ("codes", "pipeline"))
    if not hasattr(pipeline, "inverse_transform"):
        raise TypeError(
            "Expected a pipeline whose steps can all decode; this "
            f"{type(pipeline).__name__} has no inverse_transform."
        )
    if vectorizer := find_step(pipeline, PatchVectorizer):
        vectorizer.layout_ = _marked(vectorizer.layout_, pipeline)
    if isinstance(codes, Patches):
        codes = _marked(codes, pipeline)
        sample = codes[codes.image_sizes.argmin()]
    elif sparse.issparse(codes):
        arrays = codes.data, codes.indices, codes.indptr
        codes = to_sparse(arrays, codes.shape[1], bare=True)
        sample = codes[:1]
    else:
        sample = codes[:1]
        check_finite_rows(codes)
    pipeline.inverse_transform(sample)
    return codes, pipeline


def _marked(codes: Patches, pipeline: BaseEstimator) -> Patches:
    """Give codes that have no mark, as in version 1, that of their encoder."""
    encoder = find_step(pipeline, Encoder)
    if codes.mark or not (encoder and codes.is_coded):
        return codes
    return replace(codes, mark=encoder._coder().mark)
