"""``skpatchcode denoise``."""

from itertools import groupby
from statistics import median
from typing import Annotated

import skpatchcode as spc

from . import _options as o
from ._messages import report
from ._options import option


def denoise(
    source: o.Input,
    output: o.ImageOutput,
    reading: o.Reading,
    form: o.Format = None,
    sigma: Annotated[
        float | None,
        option(
            "The noise's standard deviation, in each file's units.",
            min=0,
            show_default="estimated",
        ),
    ] = None,
    patch_size: o.PatchSize = None,
    stride: Annotated[
        int, option("The patches' step; larger is faster.", "Patches", min=1)
    ] = 1,
    dictionary: o.SavedAtoms = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    force: o.Force = False,
    as_json: o.Json = False,
    progress: o.Progress = None,
) -> int:
    """Remove noise from images. Each file is treated alone, and keeps its form."""
    from ..io._stack import Stack
    from ._files import Files, check_free, read_atoms, write_each

    files, sigmas = Files(source, reading, output), []
    check_free(output, force, [*files.inputs, dictionary])
    denoiser = spc.SparseDenoiser(
        sigma=sigma,
        patch_size=patch_size or 8,
        stride=stride,
        n_jobs=jobs,
        random_state=seed,
    )

    def restore(name: str) -> list[Stack]:
        restored = []
        for _, alike in groupby(
            files.read(name), lambda x: (x.dtype, x.pixels.shape[3])
        ):
            stacks = list(alike)
            images = [image for stack in stacks for image in stack.images]
            spc.io.check_image_path(output, images)
            if dictionary:
                atoms, size, was_filtered = read_atoms(
                    dictionary, patch_size, images[0]
                )
                if was_filtered:
                    raise ValueError(
                        f"The atoms in {dictionary} describe Laplacians, not images. "
                        "Encode without --laplacian."
                    )
                denoiser.set_params(dictionary=atoms, patch_size=size)
            results = iter(denoiser.fit_transform(images))
            restored += [stack.filled(results) for stack in stacks]
            sigmas.append(denoiser.sigma_)
        return restored

    results, status = write_each(
        files.names, restore, output, form, force, files.inputs, progress
    )
    report(results | {"sigma": median(sigmas)}, as_json)
    return status
