"""``skpatchcode denoise`` and ``skpatchcode inpaint``."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, islice
from operator import lt
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any, Literal

import skpatchcode as spc

from . import _options as o
from ._messages import print_problem, report
from ._options import option

if TYPE_CHECKING:
    from ..io import Stack


@dataclass(frozen=True)
class RestoreOptions:
    """What to restore, where to put it, and on which patches."""

    source: o.Input
    output: o.ImageOutput
    folder_format: o.Format = None
    axes: o.Axes = 2
    patch_size: o.PatchSides = None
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

    files = InputFiles(options.source, reading, options.output, options.axes)
    denoiser, sigmas = spc.SparseDenoiser(sigma=sigma, stride=stride), []
    unchanged: list[str] = []

    def make(name: str) -> list["Stack"]:
        noisy = files.read(name)
        stacks = _restored(denoiser, noisy, options, len(files.names) == 1)
        sigmas.append(denoiser.sigma_)
        if all(map(_is_same, noisy, stacks)):
            unchanged.append(name)
        return stacks

    results, status = _write(files.names, make, options, files.inputs)
    if unchanged and sigma != 0:
        which = (
            f"{len(unchanged)} of {len(files.names)} files"
            if unchanged[1:]
            else unchanged[0]
        )
        advice = (
            "Raise --sigma, which is in each file's units."
            if sigma
            else "No noise was found; if there is some, give its level as --sigma."
        )
        print_problem("warning", f"Nothing was removed from {which}. {advice}")
    report(results | {"sigma": median(sigmas)}, options.as_json)
    return status


def inpaint(
    mask: Annotated[
        Path | None,
        option(
            "A picture or array that marks the pixels to fill, such as white on black, "
            "or a folder of them, named like the images.",
            show_default="NaN and no-data are filled",
        ),
    ] = None,
    marks: Annotated[
        Literal["light", "dark", "nonzero"] | None,
        option(
            "Which of the mask's pixels to fill. Opaque counts as light.",
            show_default="those that stand out",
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

    files = InputFiles(options.source, reading, options.output, options.axes)
    masks, inpainter = MaskFiles(mask, files, marks), spc.SparseInpainter(sigma=sigma)

    def make(name: str) -> list["Stack"]:
        holed = masks.apply(name, files.read(name))
        return _restored(inpainter, holed, options, len(masks.names) == 1)

    results, status = _write(masks.names, make, options, files.inputs + masks.inputs)
    report(results, options.as_json)
    return status


def _is_same(a: "Stack", b: "Stack") -> bool:
    """Tell whether two stacks have the same values in the file's type."""
    import numpy as np

    return np.array_equal(a.as_stored().pixels, b.as_stored().pixels, equal_nan=True)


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
        options.axes,
    )


def _restored(
    restorer: "spc.SparseDenoiser | spc.SparseInpainter",
    stacks: list["Stack"],
    options: RestoreOptions,
    is_only_file: bool,
) -> list["Stack"]:
    """Restore one file's images. Neighbours of one depth and colour share a fit."""
    from ._files import read_atoms

    n_axes, size = options.axes, o.patch_sides(options.patch_size, options.axes)
    restorer.set_params(
        patch_size=size,
        n_jobs=options.jobs,
        verbose=bool(options.progress) and is_only_file,
        random_state=options.seed,
    )
    restored = []
    for _, run in groupby(
        stacks, lambda stack: (stack.dtype, stack.images[0].shape[n_axes:])
    ):
        alike = list(run)
        images = [image for stack in alike for image in stack.images]
        spc.io.check_image_path(options.output, images, n_axes=n_axes)
        if options.dictionary:
            atoms = read_atoms(
                options.dictionary, options.patch_size, images[0], n_axes
            )
            if atoms.laplacian:
                raise ValueError(
                    f"The atoms in {options.dictionary} describe Laplacians, not "
                    "images. Encode without --laplacian."
                )
            restorer.set_params(dictionary=atoms.rows, patch_size=atoms.patch_size)
        elif n_axes != 2 and any(map(lt, images[0].shape, size)):
            raise ValueError(
                f"With --axes {n_axes}, the file holds {len(images)} of shape "
                f"{images[0].shape}, too small for patches of {size}. Lower "
                "--patch-size, or give an array's --sample-axis. The slices of a "
                "volume must be in one file."
            )
        results = iter(restorer.fit_transform(images))
        restored += [x.with_images(list(islice(results, len(x.images)))) for x in alike]
    return restored
