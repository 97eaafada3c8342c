"""Saving codes with the pipeline that decodes them."""

from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from .._core.matrices import to_sparse
from .._core.patches import Patches, refuse_unused_atoms
from .._core.pipelines import find_step
from .._core.values import check_finite_rows, float_dtype
from .._steps.encoders.base import Encoder
from .._steps.per_patch import PerPatch
from .._steps.rows import RowsToImages
from .._steps.vectorizer import PatchVectorizer
from ._atomic import replacing
from ._atoms import check_given_atoms, dct_from, name_atoms
from ._containers import (
    Header,
    ReadArray,
    is_container,
    open_container,
    write_container,
)
from ._old_pickles import mend_pipeline
from ._tree import Packer, unpack

# The name by which a pipeline refers to atoms that are not among the file's arrays.
_ATOMS = "atoms"
# Saving and loading decode one image as a check, if it has at most this many values.
_MAX_CHECKED_VALUES = 2**16


def save_codes(
    path: str | PathLike[str],
    codes: Any,
    pipeline: BaseEstimator,
    *,
    metadata: dict[str, Any] | None = None,
    omit_atoms: bool = False,
) -> None:
    """Write codes, and all that decoding them needs, to one file without pickles.

    ``Patches`` from a :class:`~skpatchcode.CodeQuantizer` are entropy-coded, and DCT
    atoms are stored as their parameters. The file is replaced atomically.

    Parameters
    ----------
    path : str or path-like
        Any name; ``.spc`` is the customary extension.
    codes : Patches or matrix
        What ``pipeline.transform`` returned.
    pipeline : Pipeline or encoder
        Fitted, and made of this library's steps and subclasses of ``Encoder``. An
        encoder's ``dictionary`` may be any learner: its atoms are saved in its place.
    metadata : dict, optional
        Anything that JSON can hold, for :func:`load_metadata`.
    omit_atoms : bool, default=False
        Whether to store only the atoms' checksum. :func:`load_codes` then needs them.

    Raises
    ------
    TypeError
        If a step is neither one of this library's nor an encoder.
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
    if not hasattr(pipeline, "inverse_transform"):
        raise TypeError(
            "Expected a pipeline whose steps can all decode; this "
            f"{type(pipeline).__name__} has no inverse_transform."
        )
    _check_decodes(codes, pipeline)
    header, arrays, atoms = _pack(codes, pipeline, metadata, omit_atoms)
    _build(header, arrays.__getitem__, atoms)  # Check that the file would load.
    with replacing(path) as file:
        write_container(file, header, arrays, path)


def count_bytes(
    codes: Patches, pipeline: BaseEstimator, metadata: dict[str, Any], omit_atoms: bool
) -> int:
    """Return the size of the file that :func:`save_codes` would write."""
    header, arrays, _ = _pack(codes, pipeline, metadata, omit_atoms)
    write_container(file := BytesIO(), header, arrays, "The file")
    return file.tell()


def load_codes(
    path: str | PathLike[str], *, dictionary: ArrayLike | BaseEstimator | None = None
) -> tuple[Any, Any]:
    """Read a file that :func:`save_codes` wrote.

    Parameters
    ----------
    path : str or path-like
        The file. Nothing in it is unpickled, imported or run, so import the class of
        an encoder of your own first.
    dictionary : array or estimator, default=None
        For a file saved with ``omit_atoms``: the atoms, or a fitted codec, encoder or
        dictionary that has them. Other files have no use for it.

    Returns
    -------
    codes : Patches or matrix
        As they were saved.
    pipeline : Pipeline or encoder
        Fitted: it decodes these codes, and encodes other images with the same atoms.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, past a size limit or of a newer format,
        or if it needs atoms or an encoder's class and the right ones are missing.
    """
    with open_container(path) as (header, read_array):
        if (entry := header.get(_ATOMS)) is None:
            return _build(header, read_array, None)
        if "dct" in entry:
            return _build(header, read_array, dct_from(entry["dct"]))
        checksum, dtype = entry["checksum"], float_dtype(np.dtype(entry["dtype"]))
    # This is outside the block, which would report wrong atoms as a damaged file.
    atoms = check_given_atoms(path, checksum, dictionary).astype(dtype)
    with open_container(path) as (header, read_array):
        return _build(header, read_array, atoms)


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
    with open_container(path) as (header, _):
        return header["metadata"]


def is_codes_file(path: str | PathLike[str]) -> bool:
    """Tell whether a path is meant for :func:`load_codes`, even if damaged.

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
    return path.suffix.lower() == ".spc" or (path.is_file() and is_container(path))


def _pack(
    codes: Any,
    pipeline: BaseEstimator,
    metadata: dict[str, Any] | None,
    omit_atoms: bool,
) -> tuple[Header, dict[str, np.ndarray], np.ndarray | None]:
    """Return a file's header and arrays, and the atoms if they are not among them."""
    refuse_unused_atoms(codes)
    packer, encoder = Packer(), _sole_encoder(pipeline)
    if omit_atoms and encoder is None:
        raise ValueError("omit_atoms needs a pipeline with an encoder and no PerPatch.")
    entry = atoms = None
    if encoder and (entry := name_atoms(encoder.components_, codes, omit_atoms)):
        packer.leave_out(atoms := encoder.components_, _ATOMS)
        if isinstance(codes, Patches):  # The mark depends on how cosines are rounded.
            codes = replace(codes, mark=None)
    header = {
        "codes": packer.pack(codes, "codes"),
        _ATOMS: entry,
        "pipeline": packer.pack(pipeline, "pipeline"),
        "metadata": dict(metadata or {}),
    }
    return header, packer.arrays, atoms


def _build(
    header: Header, read_array: ReadArray, atoms: np.ndarray | None
) -> tuple[Any, Any]:
    """Return the codes and the pipeline, after checking that it decodes them."""

    def read(name: str) -> np.ndarray:
        return atoms if name == _ATOMS and atoms is not None else read_array(name)

    codes, pipeline = (unpack(header[key], read) for key in ("codes", "pipeline"))
    pipeline = mend_pipeline(pipeline)
    if vectorizer := find_step(pipeline, PatchVectorizer):
        vectorizer.layout_ = _restore_mark(vectorizer.layout_, pipeline)
    if isinstance(codes, Patches):
        codes = _restore_mark(codes, pipeline)
    elif sparse.issparse(codes):
        arrays = codes.data, codes.indices, codes.indptr
        codes = to_sparse(arrays, codes.shape[1], bare=True)
    else:
        check_finite_rows(codes)
    _check_decodes(codes, pipeline)
    return codes, pipeline


def _check_decodes(codes: Any, pipeline: BaseEstimator) -> None:
    """Decode the smallest image or, if that is large, one patch as an image."""
    needs_whole_image = find_step(pipeline, RowsToImages)
    if not isinstance(codes, Patches):
        sample = (codes.tocsr() if sparse.issparse(codes) else codes)[:1]
    elif needs_whole_image or codes.image_sizes.min() <= _MAX_CHECKED_VALUES:
        sample = codes[codes.image_sizes.argmin()]
    else:
        names = "data", "positions", "means", "background"
        parts = {name: getattr(codes, name) for name in names}
        first = {name: part[:1] for name, part in parts.items() if part is not None}
        first["positions"] = first["positions"] * 0
        first["indptr"] = np.array([0, len(first["positions"])])
        shapes = np.array([codes.patch_size])
        sample = replace(codes, image_shapes=shapes, step_sizes=None, **first)
    pipeline.inverse_transform(sample)


def _sole_encoder(pipeline: BaseEstimator) -> Encoder | None:
    """Return the encoder, unless a PerPatch step also adds to the codes' mark."""
    encoder = find_step(pipeline, Encoder)  # type: ignore[type-abstract]
    return None if find_step(pipeline, PerPatch) else encoder


def _restore_mark(codes: Patches, pipeline: BaseEstimator) -> Patches:
    """Give the encoder's mark to codes that were saved without one."""
    encoder = _sole_encoder(pipeline)
    if codes.mark or not (encoder and codes.is_coded):
        return codes
    return replace(codes, mark=encoder.get_coder().mark)
