"""The input of ``skpatchcode encode``, read a few files at a time."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from tqdm import tqdm

from .._core.images import Images, check_fits_patch, check_pixels
from .._tiling.grid import Size, grid_shape
from ..io._stack import Stack, merge
from ..io._tree import check_sizes
from ._files import Files, describe, describe_stack, for_each

# Values in a batch: enough for every thread, and tens of megabytes while it is coded.
_BATCH = 2**21
# Values to learn from. As 8×8 patches, they are four of K-SVD's default samples.
_SAMPLE = 2**23


class Batches:
    """The files that can be coded, as sets of images of one type and channel count."""

    def __init__(self, files: Files, progress: bool | None) -> None:
        self._progress, self._read = progress, lru_cache(1)(files.read)
        #: Each file's stacks, with pixels that have their shape and take no memory.
        self._outlines: dict[str, list[Stack]] = {}
        self._originals: dict[str, list[dict[str, Any]]] = {}
        self.get = lru_cache(1)(self._get)
        self.status = for_each(files.names, self._note, progress)

    @property
    def blanks(self) -> list[np.ndarray]:
        """An image of each one's shape."""
        return [x for own in self._outlines.values() for s in own for x in s.images]

    def require(self, patch_size: Size, stride: Size) -> None:
        """Leave out files with an image smaller than a patch, and refuse too many."""
        outlines, self._outlines = self._outlines, {}

        def check(name: str) -> None:
            check_fits_patch([x for s in outlines[name] for x in s.images], patch_size)
            self._outlines[name] = outlines[name]

        self.status |= for_each(outlines, check, False)
        shapes = [image.shape[:2] for image in self.blanks]
        count = sum(math.prod(grid_shape(x, patch_size, stride)) for x in shapes)
        check_sizes(np.array(shapes), count, patch_size + self.get(0)[0].shape[2:])

    def describe(self) -> dict[str, Any]:
        """Return the metadata of the file of codes."""
        return describe({name: self._originals[name] for name in self._outlines})

    def sample(self, patch_height: int, seed: int) -> Images:
        """Return all the images or, if they are many, some bands of them."""
        if len(self) == 1:
            return self.get(0)
        share = _SAMPLE / sum(image.size for image in self.blanks)
        rng = np.random.default_rng(seed)
        bands: list[np.ndarray] = []
        for image in (image for images in self for image in images):
            count = len(image) // (8 * patch_height) if share < 1 else 1
            bands += [
                band.copy()
                for band in np.array_split(image, max(count, 1))
                if rng.random() < share or not bands
            ]
        return bands

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Images]:
        return map(self.get, self.numbers())

    def numbers(self) -> Iterator[int]:
        """Count the batches, under a progress bar."""
        is_quiet = not self._progress or len(self) == 1
        yield from tqdm(range(len(self)), unit="batch", leave=False, disable=is_quiet)

    def _note(self, name: str) -> None:
        stacks = self._read(name)
        for stack in stacks:
            if stack.dtype.kind == "f":
                check_pixels(stack.pixels)
        self._originals[name] = list(map(describe_stack, stacks))
        self._outlines[name] = [
            Stack.of(np.broadcast_to(x.dtype.type(), x.pixels.shape)) for x in stacks
        ]

    def _get(self, i: int) -> Images:
        return merge({name: self._read(name) for name in self._groups[i]}, self._kinds)

    @cached_property
    def _groups(self) -> list[list[str]]:
        groups: list[list[str]] = []
        total = math.inf
        for name, stacks in self._outlines.items():
            size = sum(stack.pixels.size for stack in stacks)
            if (total := total + size) > _BATCH:
                groups.append([])
                total = size
            groups[-1].append(name)
        return groups

    @cached_property
    def _kinds(self) -> dict[str, list[Stack]]:
        """One file for each type and channel count."""
        names = {
            (stack.dtype, stack.pixels.shape[3]): name
            for name, stacks in self._outlines.items()
            for stack in stacks
        }
        return {name: self._outlines[name] for name in names.values()}
