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
    """An error that names parameters, which an app can put in its own words.

    Parameters
    ----------
    template : str
        The message. In it, ``{name}`` is a parameter, ``{index}`` is the number of an
        image in its set, and ``{}`` is one of ``values``.
    *values : object
        Whatever else the message shows, such as users' text or another such error.
    **settings : object
        The values to show beside the parameters' names.

    Examples
    --------
    >>> error = ParameterError("{} is small: cut {stride}, or set {grid}.", "a", grid=1)
    >>> str(error)
    'a is small: cut stride, or set grid=1.'
    >>> error.worded(lambda name, value: f"--{name}")
    'a is small: cut --stride, or set --grid.'
    """

    __module__ = "skpatchcode"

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
