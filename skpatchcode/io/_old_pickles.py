"""Open the pickles of earlier releases, which name what has since moved or gone."""

import inspect
import sys
import threading
from os import PathLike
from types import ModuleType
from typing import Any, Self
from unittest.mock import patch

import joblib
import numpy as np

import skpatchcode

from .._steps.dictionaries.base import Dictionary
from ._old_results import StoredResult, encode_later, upgrade

_MOVED_MODULES = (
    *("_rows", "_laplacian", "_chopping.chopper", "_patches", "_per_patch"),
    *("_dictionaries.base", "_dictionaries.dct", "_dictionaries.ksvd"),
    *("_dictionaries.random", "_encoders.cg", "_encoders.omp", "_encoders.threshold"),
    *("_vectorizer", "_denoising.denoiser", "_pooling.features", "_pooling.fused"),
    *("_pooling.stepwise", "_pooling.whitening", "_kernels.toom_cook", "_codec"),
    "_steps.dictionaries.handover",
)
_REPLACED = {
    "WithAtoms": StoredResult,
    "PatchesWithAtoms": StoredResult,
    "Decoded": np.ndarray,
    "_select": lambda whole, key: whole.compute()[key],
}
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
    with _lock, patch.object(Dictionary, "_encode_later", encode_later, create=True):
        sys.modules.update({name: _MovedModule(name) for name in names})
        try:
            return upgrade(joblib.load(path))
        finally:
            for name in names:
                del sys.modules[name]


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in _REPLACED:
            return _REPLACED[name]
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
