"""Open the pickles of earlier releases, which name what has since moved or gone."""

import inspect
import sys
import threading
from dataclasses import replace
from os import PathLike
from types import ModuleType
from typing import Any, Self
from unittest.mock import patch

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import skpatchcode

from .._core.patches import Patches
from .._core.pipelines import flatten_steps
from .._steps.codec import join_dictionary
from .._steps.dictionaries.base import Dictionary
from .._steps.dictionaries.l1 import L1Dictionary
from .._steps.encoders.base import Encoder
from .._steps.encoders.cg import CGSparseCoder
from .._steps.encoders.omp import OMPEncoder
from .._steps.per_patch import PerPatch

_MOVED_MODULES = (
    *("_rows", "_laplacian", "_chopping.chopper", "_patches", "_per_patch"),
    *("_dictionaries.base", "_dictionaries.dct", "_dictionaries.ksvd"),
    *("_dictionaries.random", "_encoders.cg", "_encoders.omp", "_encoders.threshold"),
    *("_vectorizer", "_denoising.denoiser", "_pooling.features", "_pooling.fused"),
    *("_pooling.stepwise", "_pooling.whitening", "_kernels.toom_cook", "_codec"),
    "_steps.dictionaries.handover",
)
#: The private attributes that are kept. The others were caches.
_KEPT = {
    "_patch_shape": "patch_shape_in_",
    "_inertia": "atom_energies_",
    "_idle_rows": "idle_counts_",
    "_n_rows_seen": "n_samples_seen_",
    "_metadata_request": "_metadata_request",
    "_sklearn_output_config": "_sklearn_output_config",
}
_lock = threading.Lock()


def load_old_pickle(path: str | PathLike[str]) -> Any:
    """Load what an earlier release stored with ``joblib.dump`` or ``pickle.dump``.

    Every pickle of release 0.1 needs this. A later one needs it only if it holds what
    a dictionary step returned, or a pipeline that now raises an error about one.

    Dump the result again, and from then on ``joblib.load`` opens it. Like any pickle,
    the file can run code: open only those that you trust.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    object
        What was stored, with today's estimators and ``Patches`` in it.
    """
    names = [f"skpatchcode.{name}" for name in _MOVED_MODULES]
    with _lock, patch.object(Dictionary, "_encode_later", _encode_later, create=True):
        sys.modules.update({name: _MovedModule(name) for name in names})
        try:
            return _upgrade(joblib.load(path))
        finally:
            for name in names:
                del sys.modules[name]


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("WithAtoms", "PatchesWithAtoms"):
            return _StoredResult
        if name == "Decoded":
            return np.ndarray
        if name == "_select":
            return lambda whole, key: whole.compute()[key]
        today = getattr(skpatchcode, name, None)
        if today is None or inspect.isclass(today):
            return type(name, (_Stored,), {"today": today})
        return today


class _Stored:
    """An object being loaded, which then takes on today's class if it has one."""

    today: Any

    def __new__(cls, *fields: object) -> Self:  # A named tuple passes its fields.
        return super().__new__(cls)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if self.today is None:
            return
        state = {
            name: parameter.default
            for name, parameter in inspect.signature(self.today).parameters.items()
        }
        for name, value in stored.items():
            if not name.startswith("_") or name in _KEPT:
                state[_KEPT.get(name, name)] = value
        self.__class__ = self.today
        getattr(self, "__setstate__", self.__dict__.update)(state)


class _StoredResult:
    """What a dictionary step returned: its input and its atoms, and codes to come."""

    samples: Any
    components_: Any

    def compute(self) -> Any:
        """Return the array, frame or ``Patches`` that this stood for."""
        state, samples = vars(self), self.samples
        if "codes" in state:
            return state["codes"]
        if "_encode" in state:
            return state["_encode"]()
        is_patches = isinstance(samples, Patches)
        return replace(samples, atoms=self.components_) if is_patches else samples


def _encode_later(step: Dictionary, X: Any, *_: object) -> Any:
    """Return the codes that a stored result had yet to compute."""
    if not isinstance(X, Patches):
        return step.transform(X)
    return _encoder_like(step).transform(X)


def _upgrade(value: Any) -> Any:
    """Return a loaded object with such results computed, and its pipelines mended."""
    if isinstance(value, _StoredResult):
        return value.compute()
    if type(value) in (list, tuple):
        return type(value)(map(_upgrade, value))
    if isinstance(value, Pipeline):
        for step in flatten_steps(value, thaw=False):
            _upgrade(step)
        return mend_pipeline(value) if value.__sklearn_is_fitted__() else value
    if isinstance(value, dict | BaseEstimator) and not isinstance(value, PerPatch):
        parts = value if isinstance(value, dict) else vars(value)
        parts.update({key: _upgrade(part) for key, part in parts.items()})
    return value


def mend_pipeline(pipeline: Any) -> Any:
    """Join a matrix's dictionary to its encoder, and give that of ``Patches`` one."""
    pipeline, after = join_dictionary(pipeline), None
    for i, (name, step) in reversed(list(enumerate(getattr(pipeline, "steps", [])))):
        own = flatten_steps(step)
        is_last = own and isinstance(own[-1], Dictionary)
        took_patches = is_last and getattr(own[-1], "patch_shape_in_", None)
        if took_patches and not isinstance(after, Encoder):
            pipeline.steps.insert(i + 1, (f"{name}_codes", _encoder_like(own[-1])))
        after = own[0] if own else after
    return pipeline


def _encoder_like(step: Any) -> Encoder:
    """Return a fitted encoder that gives the codes of a dictionary step."""
    encoder: Encoder
    if isinstance(step, L1Dictionary):
        penalty = step.l1_penalty_ if step.l1_penalty is None else step.l1_penalty
        encoder = CGSparseCoder(l1_penalty=penalty, positive=step.positive_code)
    else:
        encoder = OMPEncoder(selection="residual")
        shared = step.get_params().keys() & encoder.get_params().keys()
        encoder.set_params(**{name: getattr(step, name) for name in shared})
    encoder.set_params(dictionary=step.components_, missing=step.missing)
    return encoder.fit(step.components_).set_params(dictionary=None)
