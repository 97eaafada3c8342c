"""Look inside an encoder, which may be a pipeline, nested or frozen."""

from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline

from .._core.pipelines import flatten_steps
from .._steps.dictionaries.base import Dictionary
from .._steps.encoders.base import Encoder
from .._steps.encoders.threshold import SoftThresholdEncoder


def last_step(encoder: Any) -> Any:
    """Return the estimator that makes the codes, or None if there is none."""
    return next(reversed(flatten_steps(encoder)), None)


def with_last_step(encoder: Any, last: Any) -> Pipeline:
    """Return the same fitted steps, but for another last one."""
    return make_pipeline(*flatten_steps(encoder)[:-1], last)


def has_split_signs(encoder: Any) -> bool:
    """Tell whether the encoder's own codes are positive parts, then negative parts."""
    last = last_step(encoder)
    return isinstance(last, SoftThresholdEncoder) and bool(last.split_sign)


def is_native(encoder: Any) -> bool:
    """Tell whether all steps are this library's: thread-safe, and blind to labels."""
    return all(
        isinstance(step, Dictionary | Encoder) for step in flatten_steps(encoder)
    )
