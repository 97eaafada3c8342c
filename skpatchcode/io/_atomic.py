"""Writing a file so that it is either whole or not there."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from typing import IO, NoReturn


class _PartFile(io.BufferedRandom):
    def fileno(self) -> NoReturn:
        """Hide the descriptor: Pillow and NumPy write to it, and miss short writes."""
        raise io.UnsupportedOperation


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a hidden file beside ``path``, which takes its place once it is complete."""
    target = os.path.expanduser(path)
    if exists := os.path.lexists(target):
        target = os.path.realpath(target)
        exists = os.path.exists(target)
    if exists and not os.path.isfile(target):
        raise ValueError(f"{path} is a folder or a device; expected a file's name.")
    mode = os.stat(target).st_mode & 0o777 if exists else 0o666
    if exists and not (mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "It is write-protected", os.fspath(path))
    folder = os.path.dirname(target) or "."
    part = os.path.join(folder, f".skpatchcode-{os.urandom(8).hex()}.part")
    try:
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        raw = io.FileIO(part, "x+", opener=partial(os.open, mode=mode))
        with _PartFile(raw) as file:
            yield file
            if exists:
                with suppress(OSError):  # Undoes the umask. Some drives have no modes.
                    os.chmod(part, mode)
                file.flush()
                os.fsync(raw)  # Without this, a power cut could lose both files.
        os.replace(part, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(part)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
