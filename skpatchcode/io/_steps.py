"""Which estimators a file of codes can hold, and what it keeps of each.

A step is its class's name, its parameters and its public fitted attributes.
"""

import re
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._core.values import check_finite_rows
from .._steps.dictionaries.base import Dictionary
from .._steps.encoders.base import Encoder
from .._steps.per_patch import PerPatch
from ._user_encoders import (
    UndefinedEncoder,
    find_encoder,
    full_name,
    is_linear,
    undefined_error,
)

#: Parameters that depend on the machine or on the run, and not on the model.
_NOT_SAVED = {"n_jobs", "device", "verbose", "memory"}
_FITTED = re.compile(r"[A-Za-z]\w*_")


def describe_step(step: BaseEstimator) -> dict[str, Any]:
    """Return the class's name, the parameters and the fitted attributes."""
    name, params = type(step).__name__, step.get_params(deep=False)
    if isinstance(step, UndefinedEncoder):
        raise undefined_error(step.name)
    if type(step) is _find_class(name):
        identity: dict[str, Any] = {"class": name}
    elif isinstance(step, Encoder):
        identity = {"class": full_name(type(step)), "linear": is_linear(step)}
    else:
        raise TypeError(
            f"Cannot save {name}: a file of codes holds only skpatchcode's own steps "
            "and subclasses of Encoder. Save this pipeline with joblib.dump instead."
        )
    # An estimator that cannot decode is a parameter of some step, which fits it again.
    state = vars(step) if hasattr(step, "inverse_transform") else {}
    fitted = {key: state[key] for key in sorted(state) if _FITTED.fullmatch(key)}
    learner = params.get("dictionary")
    if learner is not None and not isinstance(learner, Dictionary):
        params["dictionary"] = fitted.get("components_", learner)
    if isinstance(step, PerPatch):  # Unfitted, it may hold another library's learner.
        params["transformer"] = fitted.get("transformer_", step.transformer)
    if "feature_names_in_" in fitted:
        fitted["feature_names_in_"] = list(step.feature_names_in_)
    params = {key: value for key, value in params.items() if key not in _NOT_SAVED}
    return identity | {"params": params, "fitted": fitted}


def build_step(
    name: str, params: dict[str, Any], fitted: dict[str, Any], linear: bool
) -> BaseEstimator:
    """Return the estimator that ``describe_step`` described."""
    if (kind := _find_class(name) or find_encoder(name)) is None:
        if not linear:
            raise undefined_error(name)
        kind, params = UndefinedEncoder, {"name": name}
    unwanted = [key for key in fitted if not _FITTED.fullmatch(key)]
    if unwanted := unwanted + sorted(params.keys() & _NOT_SAVED):
        raise ValueError(f"{name} may not set {unwanted}")
    step, state = kind(**params), dict(fitted)
    if "components_" in state:
        atoms = state["components_"]
        if np.ndim(atoms) != 2 or atoms.dtype not in (np.float32, np.float64):
            raise ValueError("components_ must be a matrix of floats")
        check_finite_rows(atoms)
        state["n_features_in_"] = atoms.shape[1]
    if "feature_names_in_" in state:
        state["feature_names_in_"] = np.array(state["feature_names_in_"], object)
    if state:
        step.__setstate__(step.__getstate__() | state)
    return step


def _find_class(name: str) -> type[BaseEstimator] | None:
    """Return a public estimator or one of scikit-learn's containers, by name."""
    for module in map(import_module, ("skpatchcode", "skpatchcode.interest")):
        kind = getattr(module, name) if name in module.__all__ else None
        if isinstance(kind, type) and issubclass(kind, BaseEstimator):
            return kind
    return {"Pipeline": Pipeline, "FrozenEstimator": FrozenEstimator}.get(name)
