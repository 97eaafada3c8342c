"""The masks of ``skpatchcode inpaint``."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..io import ARRAY_SUFFIXES, Stack, read_stacks
from ._files import InputFiles, pair_names
from ._options import InputOptions


class MaskFiles:
    """No mask, one for all the files, or a folder with one for each."""

    def __init__(self, path: Path | None, files: InputFiles) -> None:
        self.names, self.inputs, self.paths = files.names, [], {}
        if path is None:
            return
        masks = InputFiles(path, InputOptions())
        self.inputs = masks.inputs
        if files.is_folder:  # The masks may lie among the images.
            own = {mask.resolve() for mask in masks.paths.values()}
            self.names = [x for x in self.names if files.paths[x].resolve() not in own]
        if not self.names:
            raise ValueError(f"{path} is the input itself. Give a separate mask.")
        pairs = dict.fromkeys(self.names, masks.names[0])
        if masks.is_folder:
            pairs = pair_names(self.names, masks.names, path, allow_more=True)
        self.paths = {name: masks.paths[mask] for name, mask in pairs.items()}

    def apply(self, name: str, stacks: list[Stack]) -> list[Stack]:
        """Return a file's images with NaN where they are to be filled.

        No-data outside the mask stays missing. Without a mask, all of it is filled.
        """
        if not (path := self.paths.get(name)):
            if not any(np.isnan(stack.pixels).any() for stack in stacks):
                raise ValueError(f"{name} has no NaN. Mark what to fill with --mask.")
            return [replace(stack, missing=None) for stack in stacks]
        holes = _read(path, stacks[0].pixels.shape[1:3])
        count = sum(len(stack.pixels) for stack in stacks)
        if len(holes) not in (1, count):
            raise ValueError(f"{path} holds {len(holes)} masks, for {count} images.")
        holed, remaining = [], iter(holes * (count // len(holes)))
        for stack in stacks:
            masked = np.zeros(stack.pixels.shape, bool)
            for image, hole in zip(masked, remaining, strict=False):
                if hole.shape != image.shape[:2]:
                    got, wanted = ("{}×{}".format(*x.shape) for x in (hole, image))
                    raise ValueError(f"{path} is {got}, but {name} is {wanted}.")
                image[hole] = True
            pixels = np.where(masked, np.float32("nan"), stack.pixels)
            missing = None if stack.missing is None else stack.missing & ~masked
            holed.append(replace(stack, pixels=pixels, missing=missing))
        return holed


def _read(path: Path, size: tuple[int, ...]) -> list[np.ndarray]:
    """Return where each page is non-zero or, on a transparent layer, painted."""
    shape = size if path.suffix.lower() in ARRAY_SUFFIXES else None
    holes: list[np.ndarray] = []
    for stack in map(Stack.as_stored, read_stacks(path, image_shape=shape)):
        marks = (
            stack.pixels if stack.alpha is None or stack.alpha.all() else stack.alpha
        )
        holes.extend(np.count_nonzero(marks, axis=3) > 0)
    return holes
