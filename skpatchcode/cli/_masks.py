"""The masks of ``skpatchcode inpaint``."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from ..io import ARRAY_SUFFIXES, Stack, read_stacks
from ._files import InputFiles, pair_names
from ._messages import print_problem
from ._options import InputOptions

# Most of a mask's noise, and of JPEG's ringing, is within this share of its contrast.
_FAINT = 1 / 8
_LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif")


class MaskFiles:
    """No mask, one for all the files, or a folder with one for each."""

    def __init__(self, path: Path | None, files: InputFiles, marks: str | None) -> None:
        self.names, self.inputs, self.paths = files.names, [], {}
        self.files, self.marks = files, marks
        if path is None:
            return
        masks = InputFiles(path, InputOptions(), n_axes=files.n_axes)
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
        images = [image for stack in stacks for image in self._split(stack)]
        masks = self._read(path, stacks[0])
        if len(masks) not in (1, len(images)):
            raise ValueError(
                f"{path} holds {len(masks)} masks, for {len(images)} images."
            )
        for (mask, _), image in zip(cycle(masks), images):
            if mask.shape[:-1] != image.shape[:-1]:
                got, wanted = ("×".join(map(str, x.shape[:-1])) for x in (mask, image))
                raise ValueError(f"{path} is {got}, but {name} is {wanted}.")
        holes = [
            _find_holes(path, *mask, image, self.marks)
            for mask, image in zip(masks, images, strict=False)
        ]
        if not (share := np.mean([hole.mean() for hole in holes])):
            print_problem("warning", f"{path} marks nothing in {name}.")
        elif share > 1 / 2 and not self.marks:
            advice = "If its dark pixels are the marks, give --marks dark."
            print_problem("warning", f"{path} marks {share:.0%} of {name}. {advice}")
        holed, remaining = [], cycle(holes)
        for stack in stacks:
            own = [
                np.broadcast_to(next(remaining).T, x.T.shape).T for x in stack.images
            ]
            masked = replace(stack, missing=None).with_images(own).pixels
            pixels = np.where(masked, np.float32("nan"), stack.pixels)
            missing = None if stack.missing is None else stack.missing & ~masked
            holed.append(replace(stack, pixels=pixels, missing=missing))
        return holed

    def _read(
        self, path: Path, like: Stack
    ) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """Return each mask, and its opacity if it has transparent parts of its own."""
        n_axes, shape, axis = self.files.n_axes, None, None
        if path.suffix.lower() in ARRAY_SUFFIXES and n_axes == 2:
            shape = like.pixels.shape[1:3]
        elif path.suffix.lower() in ARRAY_SUFFIXES:
            axis = self.files.options.sample_axis
        masks: list[tuple[np.ndarray, np.ndarray | None]] = []
        for stack in read_stacks(
            path, image_shape=shape, sample_axis=axis, n_axes=n_axes
        ):
            colours, alpha = self._split(stack.as_stored()), stack.alpha
            shared = 1 if like.alpha is None else like.alpha
            if alpha is None or alpha.all() or np.array_equal(alpha, shared):
                masks += [(x, None) for x in colours]
            else:
                masks += zip(
                    colours, self._split(replace(stack, pixels=alpha)), strict=True
                )
        return masks

    def _split(self, stack: Stack) -> list[np.ndarray]:
        """Return the images, each with a last axis of channels."""
        return [x.reshape(*x.shape[: self.files.n_axes], -1) for x in stack.images]


def _find_holes(
    path: Path,
    mask: np.ndarray,
    alpha: np.ndarray | None,
    image: np.ndarray,
    marks: str | None,
) -> np.ndarray:
    """Return where a mask stands out from its ground: the image, or a plain colour."""
    if marks == "nonzero":
        return np.count_nonzero(mask if alpha is None else alpha, axis=-1) > 0
    mask, tones = mask.astype(float), image.mean(axis=-1)
    is_middle = (tones > np.fmin.reduce(tones, None)) & (
        tones < np.fmax.reduce(tones, None)
    )
    if not marks and _follows(mask.mean(axis=-1)[is_middle], tones[is_middle]):
        if alpha is None:
            return _painted(path, mask, image, is_middle)
        marks = "dark" if alpha.mean() > 1 / 2 else None  # The stroke was erased.
    levels = np.abs(mask if alpha is None else alpha)
    levels[~np.isfinite(levels)] = levels.max(initial=1, where=np.isfinite(levels))
    if marks == "dark":
        return _above_ground(path, levels.max() - levels)
    if (holes := _above_ground(path, levels)).all():
        raise ValueError(
            f"{path} marks every pixel, which leaves no known value. Draw what is to "
            "be filled in white on black."
        )
    # A mask may well mark most pixels, if most of them have a known neighbour.
    is_far = minimum_filter(holes, 9 if holes.ndim == 1 else 3)
    if not marks and holes.mean() > 1 / 2 and is_far.sum() > holes.sum() / 2:
        light, dark = ("light", "dark") if alpha is None else ("opaque", "transparent")
        others = _above_ground(path, levels.max() - levels)
        raise ValueError(
            f"Most of {path} is {light}, so it can be read in two ways. Choose one: "
            f"--marks dark (fills the {dark} {others.mean():.1%}), "
            f"--marks light (fills the {light} {holes.mean():.1%})."
        )
    return holes


def _above_ground(path: Path, levels: np.ndarray) -> np.ndarray:
    """Return what is above the darkest colour; with noise, halfway to the marks."""
    darkest = np.unravel_index(levels.sum(axis=-1).argmin(), levels.shape[:-1])
    if not (heights := (levels - levels[darkest]).max(axis=-1)).any():
        return levels.max(axis=-1) > 0
    distances = np.abs(heights - _median(heights))
    if path.suffix.lower() not in _LOSSY and not _is_noise(distances, heights):
        return heights > 0
    is_high = heights > heights.max() / 2
    return heights > (_median(heights[is_high]) + _median(heights[~is_high])) / 2


def _painted(
    path: Path, copy: np.ndarray, image: np.ndarray, is_middle: np.ndarray
) -> np.ndarray:
    """Return where a copy of the image was painted on."""
    if copy.shape[-1] == image.shape[-1] or 1 in (copy.shape[-1], image.shape[-1]):
        changes = np.nan_to_num(np.abs(copy - image)).max(axis=-1)
        if not (_median(changes[is_middle]) or _is_noise(changes, copy.sum(axis=-1))):
            return changes > 0
    raise ValueError(
        f"{path} is a copy of the image, but differs from it beyond any stroke, as "
        "after JPEG. Save it as PNG or TIFF in the image's depth and colours, or draw "
        "in white on black."
    )


def _is_noise(distances: np.ndarray, levels: np.ndarray) -> bool:
    """Tell whether what lies just off the ground is mostly faint and uneven.

    Labels are faint but even. A soft edge is uneven, but takes every level.
    """
    is_even = maximum_filter(levels, 2) == minimum_filter(levels, 2)
    is_even = maximum_filter(is_even, 2, origin=-1)  # Each pixel of an even 2×2.
    is_near = (distances > 0) & (distances < distances.max() / 2)
    is_faint = distances < _FAINT * distances.max()
    return bool((is_near & is_faint & ~is_even).sum() > is_near.sum() / 2)


def _follows(mask: np.ndarray, image: np.ndarray) -> bool:
    """Tell whether a mask, on its own scale, is closer to the image than to flat."""
    if not image.size:
        return False
    a, b = mask - _median(mask), image - _median(image)
    spread_a, spread_b = _median(np.abs(a)), _median(np.abs(b))
    return _median(np.abs(a * spread_b - b * spread_a)) < spread_a * spread_b


def _median(values: np.ndarray) -> float:
    """Return a median that is one of the values, so never between ground and mark."""
    return float(np.quantile(values, 0.5, method="lower"))
