"""Checks of parameter values, with messages that say what is allowed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .errors import ParameterError

#: What ``random_state`` may be.
Seed: TypeAlias = int | np.random.RandomState | None


def check_int(name: str, value: Any, low: int = 1, *, optional: bool = False) -> None:
    """Require an integer of at least ``low``, or None if it is optional."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        _refuse(name, value, f"an integer of at least {low}", optional)


def check_real(name: str, value: Any, interval: str, *, optional: bool = False) -> None:
    """Require a number in an interval written like ``"[0, 1)"`` or ``"(0, inf)"``."""
    if value is None and optional:
        return
    low, high = map(float, interval[1:-1].split(","))
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan
    above = number >= low if interval[0] == "[" else number > low
    below = number <= high if interval[-1] == "]" else number < high
    if not (above and below):
        _refuse(name, value, f"a number in {interval}", optional)


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    """Require one of some strings."""
    if not isinstance(value, str) or value not in options:
        _refuse(name, value, "one of " + ", ".join(map(repr, options)))


def check_flag(name: str, value: Any) -> None:
    """Require True or False."""
    if not isinstance(value, bool | np.bool_):
        _refuse(name, value, "True or False")


def check_pair(name: str, value: Any) -> tuple[int, int]:
    """Return (rows, columns) from one positive integer or from two."""
    pair = _check_sides(name, value, 2)
    if len(pair) != 2:
        _refuse(name, value, "an integer or a (rows, columns) pair")
    return pair[0], pair[1]


def check_patch_size(
    patch_size: Any, stride: Any = None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return both with an entry per axis: two axes for an integer ``patch_size``.

    No stride means the patch's size.
    """
    size = _check_sides("patch_size", patch_size, 2)
    if not 1 <= len(size) <= 3:
        _refuse("patch_size", patch_size, "an integer, or a tuple of 1, 2 or 3")
    steps = size if stride is None else _check_sides("stride", stride, len(size))
    if len(steps) != len(size):
        _refuse("stride", stride, f"an integer, or a tuple of {len(size)}")
    return size, steps


def check_n_axes(n_axes: Any) -> None:
    """Require the number of axes of signals, images or volumes, or None."""
    check_int("n_axes", n_axes, optional=True)
    if n_axes not in (None, 1, 2, 3):
        _refuse("n_axes", n_axes, "1, 2 or 3", optional=True)


def _check_sides(name: str, value: Any, n_axes: int) -> tuple[int, ...]:
    is_sequence = isinstance(value, tuple | list) or np.ndim(value)
    sides = value if is_sequence else [value] * n_axes
    for side in sides:
        check_int(name, side)
    return tuple(map(int, sides))


def check_n_jobs(n_jobs: Any) -> None:
    """Require a thread count in scikit-learn's convention."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        _refuse("n_jobs", n_jobs, "a non-zero integer", optional=True)


def check_exclusive(**values: Any) -> None:
    """Require that at most one of the parameters is set."""
    given = {name: value for name, value in values.items() if value is not None}
    if len(given) > 1:
        names = " and ".join("{" + name + "}" for name in given)
        raise ParameterError(names + " conflict: set only one of them.", **given)


def _refuse(subject: str, value: object, expected: str, optional: bool = False) -> None:
    """Raise the error. The subject ends in the parameter: "Each of sigmas"."""
    words, space, name = subject.rpartition(" ")
    template = words + space + "{" + name + "} must be {}{}; got {!r}."
    raise ParameterError(template, expected, " or None" * optional, value)
