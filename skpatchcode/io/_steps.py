"""Which estimators a file of codes can hold, and what it keeps of each.

These names are part of the file format. A step is its class, its parameters and the
public attributes listed here; no private state is stored.
"""

from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._core.parameters import check_flag, check_int, check_real
from .._core.patches import check_patches
from .._core.values import check_finite_rows
from .._steps.dictionaries.base import Dictionary

_BACKGROUNDS = ("Evidence", "HMC", "MLP", "PCA", "RBF", "SVR", "Scanline")

#: For each class, the module that offers it and the attributes that ``fit`` gives it.
_STEPS: dict[str, tuple[str, tuple[str, ...]]] = {
    "Pipeline": ("sklearn.pipeline", ()),
    "FrozenEstimator": ("sklearn.frozen", ()),
    "RowsToImages": ("skpatchcode", ()),
    "LaplacianPreprocessor": ("skpatchcode", ()),
    "PatchChopper": ("skpatchcode", ()),
    "PerPatch": ("skpatchcode", ("transformer_", "n_features_in_", "takes_codes_")),
    "PatchVectorizer": ("skpatchcode", ("layout_",)),
    "RandomPatchDictionary": ("skpatchcode", ("components_",)),
    "DCTDictionary": ("skpatchcode", ("components_", "patch_shape_")),
    "KSVDDictionary": ("skpatchcode", ("components_", "error_", "n_iter_")),
    "OMPEncoder": ("skpatchcode", ("components_",)),
    "CGSparseCoder": ("skpatchcode", ("components_", "l1_penalty_", "n_iter_")),
    "SoftThresholdEncoder": ("skpatchcode", ("components_", "alpha_")),
    "InterestPointDetector": ("skpatchcode", ()),
} | {f"{name}Background": ("skpatchcode.interest", ()) for name in _BACKGROUNDS}

#: Parameters that suit one machine or one run.
_NOT_SAVED = ("n_jobs", "device", "verbose", "memory")


def describe_step(step: BaseEstimator) -> dict[str, Any]:
    """Return the class's name, the parameters and the fitted attributes."""
    if not _is_known(step):
        raise TypeError(
            f"Cannot save {type(step).__name__}: a file of codes holds only "
            "skpatchcode's own steps. Save this pipeline with joblib.dump instead."
        )
    name, params = type(step).__name__, step.get_params(deep=False)
    fitted = {key: getattr(step, key) for key in _STEPS[name][1] if hasattr(step, key)}
    learner = params.get("dictionary")
    if fitted and hasattr(learner, "fit") and not isinstance(learner, Dictionary):
        params["dictionary"] = fitted["components_"]
    if name == "PerPatch" and fitted:  # The unfitted one may hold a foreign learner.
        params["transformer"] = fitted["transformer_"]
    if fitted and "feature_names_in_" in vars(step):
        fitted["feature_names_in_"] = list(step.feature_names_in_)
    if fitted and "patch_shape_in_" in vars(step):
        fitted["patch_shape_in_"] = step.patch_shape_in_
    params = {key: value for key, value in params.items() if key not in _NOT_SAVED}
    return {"class": name, "params": params, "fitted": fitted}


def build_step(name: str, params: dict[str, Any], fitted: dict[str, Any]) -> Any:
    """Return the estimator that ``describe_step`` described."""
    if name not in _STEPS:
        raise ValueError(f"{name!r} is not a step that this version knows")
    if unwanted := params.keys() & _NOT_SAVED:
        raise ValueError(f"{name} may not set {sorted(unwanted)}")
    step = _class(name)(**params)
    if not fitted:
        return step
    state, optional = dict(fitted), {"feature_names_in_", "patch_shape_in_"}
    if (expected := set(_STEPS[name][1])) != state.keys() - optional:
        raise ValueError(f"{name} has {sorted(state)}; expected {sorted(expected)}")
    for key, value in fitted.items():
        _check_attribute(step, key, value)
    if "components_" in state:
        state["n_features_in_"] = state["components_"].shape[1]
    if "feature_names_in_" in state:
        state["feature_names_in_"] = np.array(state["feature_names_in_"], object)
    step.__setstate__(step.__getstate__() | state)
    return step


def _class(name: str) -> type:
    return getattr(import_module(_STEPS[name][0]), name)


def _is_known(step: object) -> bool:
    name = type(step).__name__
    return name in _STEPS and type(step) is _class(name)


def _check_attribute(step: object, key: str, value: Any) -> None:
    if key == "components_":
        is_matrix = isinstance(value, np.ndarray) and value.ndim == 2 and value.size
        if not is_matrix or value.dtype not in (np.float32, np.float64):
            raise ValueError("components_ must be a matrix of floats")
        check_finite_rows(value)
    elif key in ("alpha_", "l1_penalty_"):
        check_real(key, value, "[0, inf)")
    elif key in ("n_features_in_", "n_iter_"):
        check_int(key, value, 0)
    elif key == "takes_codes_":
        check_flag(key, value)
    elif key == "layout_":
        check_patches(value, step)
