"""``skpatchcode denoise`` and ``skpatchcode inpaint``."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any

import skpatchcode as spc

from . import _options as o
from ._messages import report
from ._options import option

if TYPE_CHECKING:
    from ..io._stack import Stack


@dataclass(frozen=True)
class Job:
    """What to restore, where to put it, and on which patches."""

    source: o.Input
    output: o.ImageOutput
    form: o.Format = None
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
    job: Job,
    reading: o.Reading,
) -> int:
    """Remove noise from images. Each file is treated alone, and keeps its form."""
    from ._files import Files

    files, sigmas = Files(job.source, reading, job.output), []
    denoiser = spc.SparseDenoiser(sigma=sigma, stride=stride)

    def make(name: str) -> list["Stack"]:
        stacks = _restored(denoiser, files.read(name), job, len(files.names) == 1)
        sigmas.append(denoiser.sigma_)
        return stacks

    results, status = _write(files.names, make, job, files.inputs)
    report(results | {"sigma": median(sigmas)}, job.as_json)
    return status


def inpaint(
    mask: Annotated[
        Path | None,
        option(
            "A picture or array that is non-zero where pixels are to be filled, or a "
            "folder of them, named like the images.",
            show_default="only NaN is filled",
        ),
    ] = None,
    sigma: Annotated[
        float, option("White noise to remove from the known pixels.", min=0)
    ] = 0,
    *,
    job: Job,
    reading: o.Reading,
) -> int:
    """Fill missing pixels. Each file is treated alone, and keeps its form."""
    from ._files import Files
    from ._masks import Masks

    files = Files(job.source, reading, job.output)
    masks, inpainter = Masks(mask, files), spc.SparseInpainter(sigma=sigma)

    def make(name: str) -> list["Stack"]:
        holed = masks.apply(name, files.read(name))
        return _restored(inpainter, holed, job, len(masks.names) == 1)

    results, status = _write(masks.names, make, job, files.inputs + masks.inputs)
    report(results, job.as_json)
    return status


def _write(
    names: list[str], make: Callable[[str], list["Stack"]], job: Job, inputs: list[Path]
) -> tuple[dict[str, Any], int]:
    from ._files import check_free, write_each

    check_free(job.output, job.force, [*inputs, job.dictionary])
    return write_each(
        names, make, job.output, job.form, job.force, inputs, job.progress
    )


def _restored(
    restorer: "spc.SparseDenoiser | spc.SparseInpainter",
    stacks: list["Stack"],
    job: Job,
    is_only_file: bool,
) -> list["Stack"]:
    """Fit and restore one file's images, a run of one depth and colour at a time."""
    from ._files import read_atoms

    restorer.set_params(
        patch_size=job.patch_size or 8,
        n_jobs=job.jobs,
        verbose=bool(job.progress) and is_only_file,
        random_state=job.seed,
    )
    restored = []
    for _, run in groupby(stacks, lambda stack: (stack.dtype, stack.pixels.shape[3])):
        alike = list(run)
        images = [image for stack in alike for image in stack.images]
        spc.io.check_image_path(job.output, images)
        if job.dictionary:
            atoms = read_atoms(job.dictionary, job.patch_size, images[0])
            if atoms.laplacian:
                raise ValueError(
                    f"The atoms in {job.dictionary} describe Laplacians, not images. "
                    "Encode without --laplacian."
                )
            restorer.set_params(dictionary=atoms.rows, patch_size=atoms.patch_size)
        results = iter(restorer.fit_transform(images))
        restored += [stack.filled(results) for stack in alike]
    return restored
