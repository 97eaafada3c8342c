"""The one reading of a pipeline's steps."""

from typing import TypeVar

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

Step = TypeVar("Step")


def flatten_steps(step: object, *, thaw: bool = True) -> list[BaseEstimator]:
    """List a pipeline's estimators in order, with nested and, if asked, frozen ones."""
    if thaw and isinstance(step, FrozenEstimator):
        return flatten_steps(step.estimator)
    if isinstance(step, Pipeline):
        inner = (flatten_steps(each, thaw=thaw) for _, each in step.steps)
        return [leaf for leaves in inner for leaf in leaves]
    return [] if step is None or step == "passthrough" else [step]


def find_step(pipeline: object, kind: type[Step]) -> Step | None:
    """Return a pipeline's last step of this class, if it has one."""
    steps = reversed(flatten_steps(pipeline))
    return next((step for step in steps if isinstance(step, kind)), None)
