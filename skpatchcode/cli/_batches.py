"""The input of ``skpatchcode encode``, read a few files at a time."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

import numpy as np
from tqdm import tqdm

from .. import PatchChopper
from ..io import CodedFiles, Images, Stack, merge_stacks
from ..io._coded_files import check_codes_size
from ._files import InputFiles, for_each

# Values in a batch: enough for every thread, and tens of megabytes while it is coded.
_BATCH = 2**21
# Values to learn from. As 8×8 patches, they are four of K-SVD's default samples.
_SAMPLE = 2**23


class Batches:
    """The files that can be coded, as sets of images of one type and channel count."""

    def __init__(self, files: InputFiles, progress: bool | None) -> None:
        self._progress = progress
        # A codec takes no NaN, so missing pixels are coded as the no-data value.
        self._read = lru_cache(1)(
            lambda name: list(map(Stack.as_stored, files.read(name)))
        )
        #: Each file's stacks, with pixels that have their shape and take no memory.
        self._empty_stacks: dict[str, list[Stack]] = {}
        self._originals: dict[str, list[dict[str, Any]]] = {}
        self.get = lru_cache(1)(self._get)
        self.status = for_each(files.names, self._inspect, progress)

    @property
    def placeholders(self) -> list[np.ndarray]:
        """For each image, an array of its shape that takes no memory."""
        return [x for own in self._empty_stacks.values() for s in own for x in s.images]

    def require(self, patch_size: Any, stride: int | None) -> None:
        """Refuse too many images, and leave out files with one smaller than a patch."""
        check_codes_size(self.placeholders, patch_size, stride)
        files, self._empty_stacks = self._empty_stacks, {}

        def check(name: str) -> None:
            PatchChopper(patch_size).fit([x for s in files[name] for x in s.images])
            self._empty_stacks[name] = files[name]

        self.status |= for_each(files, check, False)

    def describe(self) -> dict[str, Any]:
        """Return the metadata of the file of codes."""
        return CodedFiles.metadata({x: self._originals[x] for x in self._empty_stacks})

    def sample(self, patch_size: Any, seed: int) -> Images:
        """Return all the images or, if they are many, random strips of them."""
        if len(self) == 1:
            return self.get(0)
        share = _SAMPLE / sum(image.size for image in self.placeholders)
        height = 8 * np.max(patch_size) if share < 1 else math.inf

        def split(image: np.ndarray) -> list[np.ndarray]:
            return np.array_split(image, max(int(len(image) // height), 1))

        count = sum(len(split(image)) for image in self.placeholders)
        is_chosen = np.random.default_rng(seed).permutation(count) < share * count
        strips = (x for images in self for image in images for x in split(image))
        return [strip.copy() for strip in compress(strips, is_chosen)]

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Images]:
        return map(self.get, self.numbers())

    def numbers(self) -> Iterator[int]:
        """Yield the batches' numbers, and show a progress bar."""
        is_quiet = not self._progress or len(self) == 1
        yield from tqdm(range(len(self)), unit="batch", leave=False, disable=is_quiet)

    def _inspect(self, name: str) -> None:
        stacks = self._read(name)
        for i, image in enumerate(x for stack in stacks for x in stack.pixels):
            if image.dtype.kind == "f" and not np.isfinite(image).all():
                raise ValueError(f"Image {i} contains NaN or infinity.")
        self._originals[name] = list(map(CodedFiles.describe_stack, stacks))
        self._empty_stacks[name] = [
            Stack.of(np.broadcast_to(x.dtype.type(), x.pixels.shape)) for x in stacks
        ]

    def _get(self, i: int) -> Images:
        files = {name: self._read(name) for name in self._groups[i]}
        return merge_stacks(files, self._kinds)

    @cached_property
    def _groups(self) -> list[list[str]]:
        groups: list[list[str]] = []
        total = math.inf
        for name, stacks in self._empty_stacks.items():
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
            for name, stacks in self._empty_stacks.items()
            for stack in stacks
        }
        return {name: self._empty_stacks[name] for name in names.values()}
