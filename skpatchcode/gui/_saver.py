"""Handing files to the browser."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from nicegui import ui

from ._work import Progress, Worker

#: Writes a file at a path.
Writer = Callable[[Path], object]


def saver(progress: Progress) -> Callable[[tuple[str, Writer]], None]:
    """Return a function that downloads a file, given its name and its writer."""
    worker = Worker(progress, "Saving", _write, lambda file: ui.download.content(*file))
    return worker.submit


def _write(request: tuple[str, Writer]) -> tuple[bytes, str]:
    name, write = request
    with TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return path.read_bytes(), name
