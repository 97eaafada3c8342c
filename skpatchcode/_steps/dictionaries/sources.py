"""Where atoms come from: the step before, an array, a learner, or the rows."""

import hashlib
import warnings
from numbers import Integral
from os import PathLike, fspath
from typing import Any, TypeAlias

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, check_memory

from ..._core.parameters import Seed
from ..._core.patches import Patches
from ..._core.values import check_finite_rows, float_dtype
from ..._solvers.atoms import check_gram_size
from .base import Dictionary
from .random import RandomPatchDictionary, draw_atoms

#: What a ``dictionary`` parameter may be.
AtomSource: TypeAlias = ArrayLike | BaseEstimator | None
#: What a ``memory`` parameter may be.
Cache: TypeAlias = str | PathLike[str] | joblib.Memory | None


def find_atoms(
    X: Any,
    rows: np.ndarray,
    dictionary: Any,
    random_state: Seed,
    for_gram: bool = True,
    memory: Cache = None,
) -> np.ndarray:
    """Take atoms from the step before, else from ``dictionary``, else from the rows.

    ``X`` is ``Patches``, or else the rows again. With ``for_gram``, too many atoms for
    a Gram matrix are refused before they are made.
    """
    if isinstance(X, Patches) and X.atoms is not None:
        if dictionary is not None:
            raise ValueError(
                "The encoder has two dictionaries: the step before it and its own "
                "dictionary parameter. Remove one."
            )
        atoms = X.atoms
    elif hasattr(dictionary, "fit"):
        for name in ("n_components", "n_clusters") if for_gram else ():
            if isinstance(count := getattr(dictionary, name, None), Integral):
                check_gram_size(int(count))
        atoms = _learn(dictionary, X, rows, random_state, memory)
    elif np.isscalar(dictionary):
        raise ValueError(
            "dictionary must be an array of atoms, an estimator such as "
            f"RandomPatchDictionary(256), or None; got {dictionary!r}."
        )
    elif dictionary is not None:
        atoms = dictionary
    else:
        atoms = draw_atoms(X, RandomPatchDictionary().n_components, random_state)
    return check_atoms(atoms, rows.shape[1])


def check_atoms(atoms: Any, n_features: int) -> np.ndarray:
    """Return a float copy of a finite matrix with an atom of this length per row."""
    if np.ndim(atoms) != 2 or np.shape(atoms)[1] != n_features:
        raise ValueError(
            f"The dictionary has shape {np.shape(atoms)}, but the input has "
            f"{n_features} features: expected (n_atoms, {n_features}), one atom "
            "per row."
        )
    atoms = check_array(atoms, input_name="dictionary")
    check_finite_rows(atoms)
    return np.array(atoms, float_dtype(atoms.dtype), order="C")


def warn_if_fitted(dictionary: Any) -> None:
    """Warn that a fitted estimator is about to lose what it has learned."""
    if not hasattr(dictionary, "fit") or isinstance(dictionary, FrozenEstimator):
        return
    try:
        check_is_fitted(dictionary, ["components_", "cluster_centers_"], all_or_any=any)
    except NotFittedError:
        return
    warnings.warn(
        f"The dictionary, a fitted {type(dictionary).__name__}, will be cloned and "
        "fitted again. To keep its atoms, wrap it in sklearn.frozen.FrozenEstimator.",
        stacklevel=3,
    )


def _learn(
    dictionary: Any, X: Any, rows: np.ndarray, random_state: Seed, memory: Cache
) -> np.ndarray:
    warn_if_fitted(dictionary)
    learner = clone(dictionary)
    if not isinstance(learner, FrozenEstimator):
        if learner.get_params().get("random_state", 0) is None:
            learner.set_params(random_state=random_state)
        if "missing" in learner.get_params() and np.isnan(rows.min(initial=0)):
            learner.set_params(missing="ignore")  # The caller has let the NaN through.
        if memory is None:
            learner = _fit_learner(learner, X, rows)
        else:
            folder = fspath(memory) if isinstance(memory, PathLike) else memory
            # joblib's own hash of the rows would take longer than coding them.
            digest = hashlib.sha256(np.ascontiguousarray(rows).data).hexdigest()
            layout = vars(X) | {"data": None} if isinstance(X, Patches) else None
            fit = check_memory(folder).cache(_fit_learner, ignore=["X", "rows"])
            key = digest, rows.shape, rows.dtype.str, layout
            learner = fit(learner, X, rows, key)
    for name in ("components_", "cluster_centers_"):
        if hasattr(learner, name):
            return getattr(learner, name)
    raise ValueError(
        f"The dictionary {dictionary!r} has neither components_ nor cluster_centers_. "
        "Pass an array of atoms, or an estimator that learns them; fit one before "
        "you freeze it."
    )


def _fit_learner(
    learner: BaseEstimator, X: Any, rows: np.ndarray, key: object = None
) -> BaseEstimator:
    """Fit a learner. For a cache, ``key`` stands for the samples."""
    learner.fit(X if isinstance(learner, Dictionary) else rows.copy())
    return learner
