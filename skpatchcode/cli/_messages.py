"""Results on stdout, and errors and warnings on stderr."""

import json
import math
import shlex
import sys
from typing import Any

import typer

from .. import ParameterError
from .._core.errors import as_python
from ._options import OPTION_NAMES, option_for

#: The errors that are reported in one line. Any other is a bug, and gets its traceback.
USER_ERRORS = (ValueError, OSError, MemoryError)

_FORMATS = {
    "snr": ("SNR", "{:.2f} dB"),
    "snrl": ("SNRL", "{:.2f} dB"),
    "seconds_per_image": ("time per image", "{:.3g} s"),
}


def report(results: dict[str, Any] | list[dict[str, Any]], as_json: bool) -> None:
    """Print one or several results, as JSON or as a block of lines for each."""
    blocks = results if isinstance(results, list) else [results]
    if as_json:
        blocks = [{key: _finite(x) for key, x in block.items()} for block in blocks]
        typer.echo(json.dumps(blocks if isinstance(results, list) else blocks[0]))
    else:
        typer.echo("\n\n".join(map(_block, blocks)))


def print_problem(heading: str, problem: object) -> None:
    """Print a problem in one line, with options in place of parameters' names."""
    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}."
    elif isinstance(problem, MemoryError):
        problem = f"Out of memory. Pass fewer or smaller images. {problem}"
    elif isinstance(problem, ParameterError):  # "or None" is no advice for an option.
        values = ("" if str(x) == " or None" else x for x in problem.values)
        error = ParameterError(problem.template, *values, **problem.settings)
        problem = error.worded(_as_option)
    typer.echo(_printable(f"{heading}: {problem}"), err=True)


def _as_option(name: str, value: object) -> str:
    if option_for(name) not in OPTION_NAMES:
        return as_python(name, value)
    flag = "--" + option_for(name).replace("_", "-")
    text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return flag if value is ... or value is True else f"{flag} {shlex.quote(text)}"


def _block(result: dict[str, Any]) -> str:
    lines = []
    for key, value in result.items():
        plain = "{:.4g}" if isinstance(value, float) else "{}"
        label, template = _FORMATS.get(key, (key.replace("_", " "), plain))
        if value is not None:
            lines.append(f"{label:<18} {_printable(template.format(value))}")
    return "\n".join(lines)


def _printable(text: str) -> str:
    """Escape control characters, which a file's name could send to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _finite(value: object) -> object:
    """JSON has no infinities: an exact copy gets null, and -∞ the lowest number."""
    if isinstance(value, float) and not math.isfinite(value):
        return -sys.float_info.max if value < 0 else None
    return value
