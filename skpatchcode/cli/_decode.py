"""``skpatchcode decode``."""

from pathlib import Path
from typing import Annotated

import typer

from . import _options as o
from ._messages import report


def decode(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file of codes.")],
    output: o.ImageOutput,
    dictionary: o.OmittedAtoms = None,
    folder_format: o.Format = None,
    force: o.Force = False,
    as_json: o.Json = False,
    progress: o.Progress = None,
) -> int:
    """Rebuild images from a file of codes.

    Pictures get the names, depths and channels of the originals.
    Array files get the exact floats.
    """
    from ..io import ARRAY_SUFFIXES, CodedFiles, Stack, save_images
    from ._files import check_output, write_each

    check_output(output, force, [file, dictionary])
    source = CodedFiles(file, dictionary, progress=bool(progress))
    if (n_axes := len(source.patches.patch_size)) != 2:
        count = len(samples := source.read_all())
        files = save_images(output, samples, dtype=source.dtype, n_axes=n_axes)
        report({"output": str(output), "images": count, "files": len(files)}, as_json)
        return 0
    names, read = source.names, source.read
    if output.suffix.lower() in ARRAY_SUFFIXES and not output.is_dir():
        names, read = [""], lambda name: [Stack.of(x[None]) for x in source.read_all()]
    results, status = write_each(
        names, read, output, folder_format, force, [file], progress
    )
    report(results, as_json)
    return status
