"""Files of codes that remember the name, depth, alpha and tags of each original."""

import math
import zlib
from base64 import b64decode, b64encode
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._core.images import Images
from .._core.parameters import check_patch_size
from .._core.pipelines import find_step
from .._steps.chopper import PatchChopper
from .._steps.rows import RowsToImages
from .._steps.vectorizer import PatchVectorizer
from .._tiling.grid import grid_shape
from ._codes import load_codes, load_metadata
from ._limits import reading
from ._stack import Stack, is_mixed
from ._stored import full_scale, quantise
from ._tree import check_sizes

_DTYPES = ("bool", "uint8", "uint16", "int8", "int16", "float32", "float64")
_ORIGINALS = "skpatchcode.originals"
_TAGS = ("description", "planarconfig", "resolution", "resolutionunit")


class CodedFiles:
    """The image files that a file of codes rebuilds, as ``skpatchcode decode`` does.

    Parameters
    ----------
    path : str or path-like
        A file of codes whose pipeline has a :class:`~skpatchcode.PatchChopper`.
    dictionary : str or path-like, optional
        If the atoms were omitted, the ``.npy`` file or file of codes that has them.
    progress : bool, default=False
        Whether to show a progress bar while a single file is decoded.

    Attributes
    ----------
    names : list of str
        The names of the original files; one empty name if they were not saved.
    is_folder : bool
        Whether several files were coded.
    patches : Patches
        The codes.
    dtype : str or None
        The type of the original images, if it was saved.
    """

    __module__ = "skpatchcode.io"

    def __init__(
        self,
        path: str | PathLike[str],
        dictionary: str | PathLike[str] | None = None,
        *,
        progress: bool = False,
    ) -> None:
        self._path, atoms = Path(path), None
        if dictionary and Path(dictionary).suffix.lower() == ".npy":
            with reading(Path(dictionary), "an array"):
                atoms = np.load(Path(dictionary).expanduser())
        elif dictionary:
            atoms = load_codes(dictionary)[1]
        self._codes, self._pipeline = load_codes(path, dictionary=atoms)
        if not find_step(self._pipeline, PatchChopper):
            message = f"{path} holds no images: its pipeline has no PatchChopper."
            raise ValueError(message)
        self.patches = self._codes
        if vectorizer := find_step(self._pipeline, PatchVectorizer):
            self.patches = vectorizer.inverse_transform(self._codes)
        # Files saved from Python may use these keys for something else.
        metadata, count = load_metadata(path), len(self.patches)
        names = metadata.get("filenames")
        if not isinstance(names, list) or list(map(type, names)) != [str] * count:
            names = [""] * count
        self.dtype = metadata["dtype"] if metadata.get("dtype") in _DTYPES else None
        self._originals = metadata.get(_ORIGINALS)
        self._rows: dict[str, list[int]] = {}
        for i, name in enumerate(names):
            self._rows.setdefault(name, []).append(i)
        self.names = list(self._rows)
        self.is_folder = self._originals is not None and len(self.names) > 1
        verbose = progress and len(self.names) == 1
        switches = [k for k in self._pipeline.get_params() if k.endswith("__verbose")]
        self._pipeline.set_params(**dict.fromkeys(switches, verbose))

    def read(self, name: str) -> list[Stack]:
        """Return the images of one file, as floats in its units and channels."""
        images = self._decode(self._codes[self._rows[name]])
        if self._originals is None:
            return [Stack.of(image[None], self.dtype) for image in images]
        stacks = []
        with reading(self._path, "a file of codes"):
            for own in self._originals[name]:
                stack = Stack.of(np.asarray(images[: own["count"]]), own["dtype"])
                images, pixels = images[own["count"] :], stack.pixels * own["scale"]
                if own["channels"] < pixels.shape[3]:
                    pixels = pixels.mean(axis=3, keepdims=True)
                tags = {key: own[key] for key in _TAGS if key in own}
                stack = replace(stack, pixels=pixels, white=own["white"], tags=tags)
                if "alpha" in own:
                    stack = _unblended(stack, own["alpha"])
                stacks.append(stack)
        return stacks

    def read_all(self) -> Images:
        """Return exactly what the pipeline decodes, as images."""
        return self._decode(self._codes)

    @staticmethod
    def describe_stack(stack: Stack) -> dict[str, Any]:
        """Return what a file of codes keeps of a stack, apart from its pixels."""
        original = {
            "count": len(stack.pixels),
            "channels": stack.pixels.shape[3],
            "dtype": stack.dtype.name,
            "white": stack.white,
            "scale": stack.white or full_scale(stack.dtype),
            **{key: stack.tags[key] for key in _TAGS if stack.tags.get(key)},
        }
        if stack.alpha is not None:
            alpha = quantise(stack.alpha * 65535, "<u2").tobytes()
            original["alpha"] = b64encode(zlib.compress(alpha)).decode()
        return original

    @staticmethod
    def metadata(files: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
        """Return ``metadata`` for :func:`save_codes`, from each file's descriptions.

        The codes must be those of :func:`merge_stacks` of the same files.
        """
        stacks = [(name, stack) for name, own in files.items() for stack in own]
        if not (is_scaled := is_mixed({np.dtype(x["dtype"]) for _, x in stacks})):
            files = {name: [x | {"scale": 1} for x in files[name]] for name in files}
        return {
            "filenames": [name for name, x in stacks for _ in range(x["count"])],
            "dtype": "float32" if is_scaled else stacks[0][1]["dtype"],
            _ORIGINALS: files,
        }

    def _decode(self, codes: Any) -> Images:
        images = self._pipeline.inverse_transform(codes)
        reshaper = find_step(self._pipeline, RowsToImages)
        return reshaper.transform(images) if reshaper else images


def _unblended(stack: Stack, text: str) -> Stack:
    """Restore the alpha, and undo the blending onto white that came before coding."""
    shape = *stack.pixels.shape[:3], 1
    data = zlib.decompressobj().decompress(b64decode(text), 2 * math.prod(shape))
    alpha = np.frombuffer(data, "<u2").reshape(shape) / np.float32(65535)
    white = stack.white or 1
    colours = white - (white - stack.pixels) / np.where(alpha > 0, alpha, 1)
    return replace(stack, pixels=colours, alpha=alpha)


def check_codes_size(images: Images, patch_size: Any, stride: Any) -> None:
    """Refuse, before they are coded, more images than one file of codes may rebuild."""
    size, stride = check_patch_size(patch_size, stride)
    shapes = [image.shape[:2] for image in images]
    count = sum(np.maximum(grid_shape(x, size, stride), 0).prod() for x in shapes)
    check_sizes(np.array(shapes), count, size + max(x.shape[2:] for x in images))
