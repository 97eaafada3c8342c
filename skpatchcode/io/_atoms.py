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


def name_atoms(atoms: np.ndarray, codes: object, omit: bool) -> dict[str, Any] | None:
    """Return the header's entry for the atoms, or None if they are to be stored."""
    is_first_flat = np.allclose(atoms[0], atoms.shape[1] ** -0.5)
    if isinstance(codes, Patches) and is_first_flat:
        entry = {
            "patch_size": list(codes.patch_size),
            "patch_shape": list(codes.patch_shape),
            "dtype": atoms.dtype.name,
        }
        for count in [None] * (len(atoms) == atoms.shape[1]) + [len(atoms)]:
            if np.array_equal(atoms, dct_from(entry | {"n_components": count})):
                return {"dct": entry | {"n_components": count}}
    if omit:
        return {
            "checksum": Atoms(atoms, atoms.dtype).checksum,
            "dtype": atoms.dtype.name,
        }
    return None


def dct_from(entry: dict[str, Any]) -> np.ndarray:
    """Return the DCT atoms that a header's entry describes."""
    check_bytes("Its patch", 64 * np.prod(entry["patch_shape"], dtype=float))
    patch = np.zeros(entry["patch_shape"], float_dtype(np.dtype(entry["dtype"])))
    patches = PatchChopper(tuple(entry["patch_size"])).transform([patch])
    return DCTDictionary(entry["n_components"]).fit(patches).components_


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
