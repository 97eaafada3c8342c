"""Writing a file so that it is either whole or not there."""

import errno
import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, NoReturn


class _Draft(io.BufferedRandom):
    def fileno(self) -> NoReturn:
        """Hide the descriptor: Pillow and NumPy write to it, and miss short writes."""
        raise io.UnsupportedOperation


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a hidden file beside ``path``, which takes its place once it is complete."""
    target = Path(path).expanduser().resolve()
    is_taken = target.exists()
    if is_taken and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; expected a file's name.")
    mode = target.stat().st_mode & 0o777 if is_taken else 0o666
    if is_taken and not (mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "It is write-protected", os.fspath(path))
    draft = target.with_name(f".skpatchcode-{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        raw = io.FileIO(draft, "x+", opener=partial(os.open, mode=mode))
        with _Draft(raw) as file:
            yield file
            if is_taken:
                with suppress(OSError):  # Undoes the umask. Some drives have no modes.
                    draft.chmod(mode)
                file.flush()
                os.fsync(raw)  # Or a power cut could lose the old file and the new.
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or error, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
