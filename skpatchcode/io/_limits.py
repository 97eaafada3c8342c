"""The size limits on files, and the errors that the readers raise."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._core.errors import ParameterError

#: Pixels in one picture.
MAX_PIXELS = 175_000_000
#: Bytes that one picture file, variable or file of codes takes once it is decoded.
MAX_BYTES = 2 * 2**30
#: Pages or frames in one picture file, or cells in one variable.
MAX_PARTS = 1_000_000
#: A parameter, its value, and what that would give.
Choice = tuple[str, object, str]


class FileError(ValueError):
    """A file that cannot be used, with a message that is ready for the user."""


def ambiguity_error(problem: str, choices: Sequence[Choice]) -> ParameterError:
    """Return the error for a file that can be read in several ways."""
    offers = [
        ParameterError("{" + name + "}{}", note and f" ({note})", **{name: value})
        for name, value, note in choices
    ]
    listed = f" Choose one: {', '.join(['{}'] * len(offers))}." if offers else ""
    return ParameterError("{}" + listed, problem, *offers)


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into an error that names it."""
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        if isinstance(error, FileError) and str(path) in str(error):
            raise
        if not isinstance(error, ValueError):
            reason = f"it is damaged or inconsistent ({reason})"
        raise FileError(f"{path} cannot be read as {expected}: {reason}.") from error


def check_bytes(source: object, n_bytes: int) -> None:
    """Refuse data that would take too much memory."""
    if n_bytes > MAX_BYTES:
        raise FileError(
            f"{source} declares {n_bytes / 2**30:,.2f} GiB of values; the limit is "
            f"{MAX_BYTES // 2**30} GiB. Split it into several files."
        )


def check_parts(source: object, n_parts: int) -> None:
    """Refuse too many pages, frames or cells."""
    if n_parts > MAX_PARTS:
        raise FileError(
            f"{source} declares {n_parts:,} pages or cells; the limit is "
            f"{MAX_PARTS:,}. Split it into several files."
        )


def check_picture(source: object, size: Sequence[int]) -> None:
    """Refuse a picture of too many pixels."""
    if math.prod(size) > MAX_PIXELS:
        raise FileError(
            f"{source} declares {'×'.join(map(str, size))} pixels; the limit is "
            f"{MAX_PIXELS:,}. Crop it or scale it down."
        )
