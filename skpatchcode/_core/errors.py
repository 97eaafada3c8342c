"""Errors that carry the names of parameters as data, for each app to word."""

from collections.abc import Callable
from functools import partial
from string import Formatter

#: Words a parameter, given its name and its value, or ``...`` for the name alone.
Wording = Callable[[str, object], str]


def as_python(name: str, value: object) -> str:
    """Word a parameter as a programmer writes it, and an ``index`` as its number."""
    if name == "index":
        return str(value)
    return name if value is ... else f"{name}={value!r}"


class ParameterError(ValueError):
    """A message in which ``{name}`` is a parameter and ``{}`` is one of ``values``.

    A parameter that is among ``settings`` is shown with that value. ``{index}`` is the
    number of an image in its set. Users' text goes in ``values`` alone; so may
    another such error, as a part of the message.

    Examples
    --------
    >>> error = ParameterError("{} is small: cut {stride}, or set {grid}.", "a", grid=1)
    >>> str(error)
    'a is small: cut stride, or set grid=1.'
    >>> error.worded(lambda name, value: f"--{name}")
    'a is small: cut --stride, or set --grid.'
    """

    def __init__(self, template: str, /, *values: object, **settings: object) -> None:
        self.template, self.values, self.settings = template, values, settings
        super().__init__(self.worded(as_python))

    def worded(self, wording: Wording) -> str:
        """Return the message with the parameters in an app's own words."""
        fields = {field or "" for _, field, _, _ in Formatter().parse(self.template)}
        words = {
            name: wording(name, self.settings.get(name, ...))
            for name in filter(str.isidentifier, fields)
        }
        values = (
            value.worded(wording) if isinstance(value, ParameterError) else value
            for value in self.values
        )
        return self.template.format(*values, **words)

    def as_warning(self, category: type[Warning]) -> Warning:
        """Return a warning with this message, whose ``__cause__`` an app can word."""
        warning = category(str(self))
        warning.__cause__ = self
        return warning

    def __reduce__(self) -> tuple[Callable[..., "ParameterError"], tuple[object, ...]]:
        return partial(type(self), **self.settings), (self.template, *self.values)
