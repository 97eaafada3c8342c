"""``skpatchcode denoise`` and ``skpatchcode inpaint``."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any

import skpatchcode as spc

from . import _options as o
from ._messages import report
from ._options import option

if TYPE_CHECKING:
    from ..io import Images, Stack


@dataclass(frozen=True)
class RestoreOptions:
    """What to restore, where to put it, and on which patches."""

    source: o.Input
    output: o.ImageOutput
    folder_format: o.Format = None
    patch_size: o.PatchSize = None
    dictionary: o.SavedAtoms = None
    seed: o.Seed = 0
    jobs: o.Jobs = None
    force: o.Force = False
    as_json: o.Json = False
    progress: o.Progress = None


def denoise(
    sigma: Annotated[
        float | None,
        option(
            "The standard deviation of white noise, in each file's units.",
            min=0,
            show_default="estimated",
        ),
    ] = None,
    stride: Annotated[
        int, option("The patches' step; larger is faster.", "Patches", min=1)
    ] = 1,
    *,
    options: RestoreOptions,
    reading: o.InputOptions,
) -> int:
    """Remove noise from images. Each file is treated alone, and keeps its format."""
    from ._files import InputFiles

    files, sigmas = InputFiles(options.source, reading, options.output), []
    denoiser = spc.SparseDenoiser(sigma=sigma, stride=stride)

    def make(name: str) -> list["Stack"]:
        stacks = _restored(denoiser, files.read(name), options, len(files.names) == 1)
        sigmas.append(denoiser.sigma_)
        return stacks

    results, status = _write(files.names, make, options, files.inputs)
    report(results | {"sigma": median(sigmas)}, options.as_json)
    return status


def inpaint(
    mask: Annotated[
        Path | None,
        option(
            "A picture or array that is non-zero where pixels are to be filled, or a "
            "folder of them, named like the images.",
            show_default="NaN and no-data are filled",
        ),
    ] = None,
    sigma: Annotated[
        float, option("White noise to remove from the known pixels.", min=0)
    ] = 0,
    *,
    options: RestoreOptions,
    reading: o.InputOptions,
) -> int:
    """Fill missing pixels. Each file is treated alone, and keeps its format."""
    from ._files import InputFiles
    from ._masks import MaskFiles

    files = InputFiles(options.source, reading, options.output)
    masks, inpainter = MaskFiles(mask, files), spc.SparseInpainter(sigma=sigma)

    def make(name: str) -> list["Stack"]:
        holed = masks.apply(name, files.read(name))
        return _restored(inpainter, holed, options, len(masks.names) == 1)

    results, status = _write(masks.names, make, options, files.inputs + masks.inputs)
    report(results, options.as_json)
    return status


def _write(
    names: list[str],
    make: Callable[[str], list["Stack"]],
    options: RestoreOptions,
    inputs: list[Path],
) -> tuple[dict[str, Any], int]:
    from ._files import check_output, write_each

    check_output(options.output, options.force, [*inputs, options.dictionary])
    return write_each(
        names,
        make,
        options.output,
        options.folder_format,
        options.force,
        inputs,
        options.progress,
    )


def _restored(
    restorer: "spc.SparseDenoiser | spc.SparseInpainter",
    stacks: list["Stack"],
    options: RestoreOptions,
    is_only_file: bool,
) -> list["Stack"]:
    """Restore one file's images. Neighbours of one depth and colour share a fit."""
    from ._files import read_atoms

    restorer.set_params(
        patch_size=options.patch_size or 8,
        n_jobs=options.jobs,
        verbose=bool(options.progress) and is_only_file,
        random_state=options.seed,
    )
    restored = []
    for _, run in groupby(stacks, lambda stack: (stack.dtype, stack.pixels.shape[3])):
        alike = list(run)
        images = [image for stack in alike for image in stack.images]
        spc.io.check_image_path(options.output, images)
        if options.dictionary:
            atoms = read_atoms(options.dictionary, options.patch_size, images[0])
            if atoms.laplacian:
                raise ValueError(
                    f"The atoms in {options.dictionary} describe Laplacians, not "
                    "images. Encode without --laplacian."
                )
            restorer.set_params(dictionary=atoms.rows, patch_size=atoms.patch_size)
        if isinstance(restorer, spc.SparseDenoiser):
            results = iter(_denoise_around_nan(restorer, images))
        else:
            results = iter(restorer.fit_transform(images))
        restored += [x.with_images(list(islice(results, len(x.pixels)))) for x in alike]
    return restored


def _denoise_around_nan(denoiser: "spc.SparseDenoiser", images: "Images") -> "Images":
    """Fill the missing pixels for the denoiser, which refuses NaN; then undo it."""
    import numpy as np

    from ..io._fill import fill_missing

    results = denoiser.fit_transform(list(map(fill_missing, images)))
    return [
        np.where(np.isnan(a), np.nan, b) for a, b in zip(images, results, strict=True)
    ]
