"""``skpatchcode compare``."""

from pathlib import Path
from typing import Annotated

import typer

from . import _options as o
from ._messages import report


def compare(
    reference: Annotated[
        Path, typer.Argument(metavar="REFERENCE", help="The original images.")
    ],
    others: Annotated[
        list[Path],
        typer.Argument(metavar="OTHER...", help="Images, or files of codes."),
    ],
    reading: o.InputOptions,
    dictionary: o.OmittedAtoms = None,
    as_json: o.Json = False,
    progress: o.Progress = None,
) -> None:
    """Measure images or files of codes against the originals.

    Folders are paired by name. An array's layout options apply to the reference.
    """
    from ._measuring import measure_against

    results = [
        measure_against(reference, path, reading, progress, dictionary)
        for path in others
    ]
    report(results if len(results) > 1 else results[0], as_json)
