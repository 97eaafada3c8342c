"""Atoms that a file of codes names, but does not hold: the DCT's, or the user's own."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._core.errors import ParameterError
from .._core.patches import Patches
from .._core.pipelines import flatten_steps
from .._core.values import float_dtype
from .._solvers.atoms import Atoms
from .._steps.chopper import PatchChopper
from .._steps.dictionaries.dct import DCTDictionary
from ._limits import check_bytes

# Rounding changes the checksum of DCT atoms by about 1, and a moved atom by thousands.
_CHECKSUM_TOLERANCE = 10


def name_atoms(atoms: np.ndarray, codes: object, omit: bool) -> dict[str, Any] | None:
    """Return the header's entry for the atoms, or None if they are to be stored."""
    is_first_flat = np.allclose(atoms[0], atoms.shape[1] ** -0.5)
    if isinstance(codes, Patches) and is_first_flat:
        entry: dict[str, Any] = {
            "patch_size": list(codes.patch_size),
            "patch_shape": list(codes.patch_shape),
            "dtype": atoms.dtype.name,
        }
        is_square = len(atoms) == atoms.shape[1]
        for count in [None, len(atoms)] if is_square else [len(atoms)]:
            entry["n_components"] = count
            if np.array_equal(atoms, dct_from(entry)):
                return {"dct": entry | {"checksum": _tolerant_checksum(atoms)}}
    if omit:
        return {"checksum": Atoms(atoms, float).checksum, "dtype": atoms.dtype.name}
    return None


def dct_from(entry: dict[str, Any]) -> np.ndarray:
    """Return the DCT atoms that a header's entry describes."""
    check_bytes("Its patch", 64 * np.prod(entry["patch_shape"], dtype=float))
    patch = np.zeros(entry["patch_shape"], float_dtype(np.dtype(entry["dtype"])))
    patches = PatchChopper(tuple(entry["patch_size"])).transform([patch])
    atoms = DCTDictionary(entry["n_components"]).fit(patches).components_
    found = _tolerant_checksum(atoms)
    if abs(found - entry.get("checksum", found)) > _CHECKSUM_TOLERANCE:
        raise ValueError(
            "the DCT atoms that were rebuilt here are not those it was coded with, as "
            "their checksum shows. Decode it with the installation that wrote it"
        )
    return atoms


def _tolerant_checksum(atoms: np.ndarray) -> int:
    """Return a sum of the values with pseudo-random weights, in millionths.

    A hash would not do, since the last bits of cosines differ between machines.
    """
    weights = np.arange(1, max(atoms.shape) + 1) ** 2 * np.sqrt(2) % 1 - 0.5
    return round(1e6 * float(weights[: len(atoms)] @ atoms @ weights[: atoms.shape[1]]))


def check_given_atoms(
    path: object, checksum: object, dictionary: ArrayLike | BaseEstimator | None
) -> np.ndarray:
    """Return the atoms that a file left out, from an array or a fitted estimator."""
    if dictionary is None:
        raise ParameterError(
            "{} was saved without its atoms, whose checksum is {}. Pass them as "
            "{dictionary}.",
            str(path),
            checksum,
        )
    if isinstance(dictionary, BaseEstimator):
        steps = [x for x in flatten_steps(dictionary) if hasattr(x, "components_")]
        dictionary = steps[-1].components_ if steps else ()
    atoms = np.asarray(dictionary, float)
    if (found := Atoms(atoms, float).checksum) != checksum:
        raise ParameterError(
            "{} was coded with other atoms than those of {dictionary}: their checksum "
            "is {}, not {}.",
            str(path),
            checksum,
            found,
        )
    return atoms
