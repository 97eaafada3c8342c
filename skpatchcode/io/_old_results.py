"""Bring stored pipelines and results up to today's way of handing atoms on."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._core.patches import Patches
from .._core.pipelines import flatten_steps
from .._steps.codec import join_dictionary
from .._steps.dictionaries.base import Dictionary
from .._steps.dictionaries.l1 import L1Dictionary
from .._steps.encoders.base import Encoder
from .._steps.encoders.cg import CGSparseCoder
from .._steps.encoders.omp import OMPEncoder
from .._steps.per_patch import PerPatch


class StoredResult:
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


def encode_later(step: Dictionary, X: Any, *_: object) -> Any:
    """Return the codes that a stored result had yet to compute."""
    if not isinstance(X, Patches):
        return step.transform(X)
    return _encoder_like(step).transform(X)


def upgrade(value: Any) -> Any:
    """Return a loaded object with such results computed, and its pipelines mended."""
    if isinstance(value, StoredResult):
        return value.compute()
    if type(value) in (list, tuple):
        return type(value)(map(upgrade, value))
    if isinstance(value, Pipeline):
        return _mend(join_dictionary(value)) if value.__sklearn_is_fitted__() else value
    if isinstance(value, dict | BaseEstimator) and not isinstance(value, PerPatch):
        parts = value if isinstance(value, dict) else vars(value)
        parts.update({key: upgrade(part) for key, part in parts.items()})
    return value


def _mend(pipeline: Pipeline) -> Pipeline:
    """Add an encoder after each dictionary step that coded ``Patches`` by itself."""
    after = None
    for i, (name, step) in reversed(list(enumerate(pipeline.steps))):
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
