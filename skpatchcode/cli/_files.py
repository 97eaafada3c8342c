"""What the commands read and where they may write."""

import math
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from os.path import splitext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer
from tqdm import tqdm

import skpatchcode as spc

from .._core.images import Images
from ..io._array_files import ARRAY_SUFFIXES
from ..io._folders import find_files
from ..io._layout import Layout
from ..io._limits import reading
from ..io._load import read_file
from ..io._save_images import Output
from ..io._stack import Stack, full_scale, is_mixed, merge, quantise
from ._messages import PROBLEMS, complain
from ._options import Reading

_DTYPES = ("bool", "uint8", "uint16", "int8", "int16", "float32", "float64")
_ORIGINALS = "skpatchcode.originals"
_TAGS = ("description", "planarconfig", "resolution", "resolutionunit")


class Atoms(NamedTuple):
    """Saved atoms, and the patches that they suit."""

    rows: Any
    patch_size: tuple[int, int]
    laplacian: bool


class Files:
    """A file of images, or a folder of them, less an output folder within it."""

    def __init__(
        self, path: Path, options: Reading, output: Path | None = None
    ) -> None:
        path, self.options = path.expanduser(), options
        self.layout = Layout(options.image_shape, options.order, options.sample_axis)
        self.paths, self.is_folder = find_files(path), path.is_dir()
        top, skipped = path.resolve(), output and output.expanduser().resolve()
        if skipped and skipped.is_dir() and top in skipped.parents:
            self.paths = {
                name: file
                for name, file in self.paths.items()
                if skipped not in (top / name).parents
            }
        self.names = list(self.paths)
        self.inputs = [path, *self.paths.values()]

    def read(self, name: str) -> list[Stack]:
        """Return the images of one file."""
        options = self.options
        return read_file(self.paths[name], options.variable, self.layout, options.gray)

    def read_all(self) -> Images:
        """Return all the images as one set."""
        return merge({name: self.read(name) for name in self.names})


class CodedFiles:
    """The files that a file of codes rebuilds."""

    def __init__(
        self, path: Path, progress: bool = False, dictionary: Path | None = None
    ) -> None:
        self.path, atoms = path, None
        if dictionary and dictionary.suffix.lower() == ".npy":
            with reading(dictionary, "an array"):
                atoms = np.load(dictionary.expanduser())
        elif dictionary:
            atoms = spc.io.load_codes(dictionary)[1]
        self.codes, self.pipeline = spc.io.load_codes(path, dictionary=atoms)
        params = self.pipeline.get_params()
        self.steps = list(params.values())
        if not any(isinstance(step, spc.PatchChopper) for step in self.steps):
            raise ValueError(
                f"{path} holds no images: its pipeline has no PatchChopper."
            )
        self.patches = self.codes
        for step in self.steps:
            if isinstance(step, spc.PatchVectorizer):
                self.patches = step.inverse_transform(self.codes)
        # Files saved from Python may use these keys for something else.
        metadata, count = spc.io.load_metadata(path), len(self.patches)
        names = metadata.get("filenames")
        if not isinstance(names, list) or list(map(type, names)) != [str] * count:
            names = [""] * count
        self.dtype = metadata["dtype"] if metadata.get("dtype") in _DTYPES else None
        self.originals = metadata.get(_ORIGINALS)
        self.rows: dict[str, list[int]] = {}
        for i, name in enumerate(names):
            self.rows.setdefault(name, []).append(i)
        self.names = list(self.rows)
        self.is_folder = self.originals is not None and len(self.names) > 1
        verbose = progress and len(self.names) == 1
        self.pipeline.set_params(
            **{k: verbose for k in params if k.endswith("__verbose")}
        )

    def read(self, name: str) -> list[Stack]:
        """Return the images of one file, as floats in its units and channels."""
        images = self._decode(self.codes[self.rows[name]])
        if self.originals is None:
            return [Stack.of(image[None], self.dtype) for image in images]
        stacks = []
        with reading(self.path, "a file of codes"):
            for own in self.originals[name]:
                stack = Stack.of(np.asarray(images[: own["count"]]), own["dtype"])
                images, pixels = images[own["count"] :], stack.pixels * own["scale"]
                if own["channels"] < pixels.shape[3]:
                    pixels = pixels.mean(axis=3, keepdims=True)
                tags = {key: own[key] for key in _TAGS if key in own}
                stack = replace(stack, pixels=pixels, white=own["white"], tags=tags)
                stacks.append(
                    _unblended(stack, own["alpha"]) if "alpha" in own else stack
                )
        return stacks

    def read_all(self) -> Images:
        """Return exactly what the pipeline decodes, as images."""
        return self._decode(self.codes)

    def _decode(self, codes: Any) -> Images:
        images = self.pipeline.inverse_transform(codes)
        for step in self.steps:
            if isinstance(step, spc.RowsToImages):
                images = step.transform(images)
        return images


def describe_stack(stack: Stack) -> dict[str, Any]:
    """Return what a file of codes keeps of a stack, beside its pixels."""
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


def describe(files: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """Return the metadata by which ``CodedFiles`` undoes ``merge``."""
    stacks = [(name, stack) for name, own in files.items() for stack in own]
    if not (is_scaled := is_mixed({np.dtype(x["dtype"]) for _, x in stacks})):
        files = {name: [x | {"scale": 1} for x in own] for name, own in files.items()}
    return {
        "filenames": [name for name, x in stacks for _ in range(x["count"])],
        "dtype": "float32" if is_scaled else stacks[0][1]["dtype"],
        _ORIGINALS: files,
    }


def _unblended(stack: Stack, text: str) -> Stack:
    """Give back the alpha of images that were coded over white."""
    shape = *stack.pixels.shape[:3], 1
    data = zlib.decompressobj().decompress(b64decode(text), 2 * math.prod(shape))
    alpha = np.frombuffer(data, "<u2").reshape(shape) / np.float32(65535)
    white = stack.white or 1
    colours = white - (white - stack.pixels) / np.where(alpha > 0, alpha, 1)
    return replace(stack, pixels=colours, alpha=alpha)


def pair_names(
    names: list[str], others: list[str], path: Path, *, allow_more: bool = False
) -> dict[str, str]:
    """Pair a.jpg with a.jpg, or else a.jpg.png with a.jpg, or else a.jpg with a.png."""

    def stem(name: str) -> str:
        return splitext(name)[0]

    pairs: dict[str, str] = {}
    for key, other_key in (str, str), (str, stem), (stem, str), (stem, stem):
        free = {other_key(x): x for x in set(others) - set(pairs.values())}
        for name in names:
            if name not in pairs and key(name) in free:
                pairs[name] = free.pop(key(name))
    for problem, unpaired in (
        ("lacks", set(names) - pairs.keys()),
        (
            "has no original for",
            () if allow_more else set(others) - set(pairs.values()),
        ),
    ):
        if unpaired:
            listed = ", ".join(sorted(unpaired)[:5]) + ", ..." * (len(unpaired) > 5)
            raise ValueError(f"{path} {problem} {listed}. Folders are paired by name.")
    return {name: pairs[name] for name in names}


def for_each(
    names: Collection[str], work: Callable[[str], object], progress: bool | None
) -> int:
    """Work on each file, past those that fail. Return the exit status."""
    n_failed = 0
    for name in tqdm(names, unit="file", disable=not progress or len(names) == 1):
        try:
            work(name)
        except PROBLEMS as error:
            named = "" if name in str(error) else f": {name}"
            with tqdm.external_write_mode():
                left_out = f": left out {name}" if len(names) > 1 else named
                complain(f"error{left_out}", error)
            n_failed += 1
    if n_failed == len(names):
        raise typer.Exit(1)
    return min(n_failed, 1)


def write_each(
    names: list[str],
    make: Callable[[str], list[Stack]],
    path: Path,
    form: str | None,
    force: bool,
    inputs: list[Path],
    progress: bool | None,
) -> tuple[dict[str, Any], int]:
    """Make and write the images of each file. Return a report and the exit status."""
    output, counts = Output(path.expanduser(), form, names, inputs), []

    def write(name: str) -> None:
        stacks = make(name)
        count = sum(len(stack.pixels) for stack in stacks)
        # The images of an array have no names of their own.
        is_array = count > 1 and name.lower().endswith(ARRAY_SUFFIXES)
        output.add("" if is_array else name, stacks)
        counts.append(count)

    status = for_each(names, write, progress)
    if not output.is_folder:  # Again: the work may have taken a while.
        check_free(path, force)
    n_files = len(output.close())
    return {"output": str(path), "images": sum(counts), "files": n_files}, status


def check_free(output: Path, force: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to write over an input, or unforced over anything but an empty folder."""
    output = output.expanduser()
    if not output.exists():
        return
    paths = (path.expanduser() for path in inputs if path)
    if any(path.exists() and output.samefile(path) for path in paths):
        raise FileExistsError(f"{output} is an input. Choose another output.")
    if not force and (not output.is_dir() or any(output.iterdir())):
        raise FileExistsError(f"{output} exists. Add --force to write over it.")


def read_atoms(path: Path, patch_size: int | None, image: Any) -> Atoms:
    """Return the atoms of a file, checked against the patches of an image."""
    size = (patch_size or 8,) * 2
    if path.suffix.lower() == ".npy":
        shape = size + image.shape[2:]
        for stored in spc.io.list_variables(path).values():
            _check_length(path, math.prod(stored[1:]), shape)
        atoms = spc.io.load_images(path, image_shape=shape, sample_axis=0)
        return Atoms([atom.ravel() for atom in atoms], size, False)
    codes, pipeline = spc.io.load_codes(path)
    parts = [pipeline, *pipeline.get_params().values()]
    holders = [part for part in parts if hasattr(part, "components_")]
    if not holders:
        raise ValueError(f"{path} holds no dictionary.")
    rows = holders[-1].components_
    if patch_size is None and isinstance(codes, spc.Patches):
        size = codes.patch_shape[0], codes.patch_shape[1]
    _check_length(path, rows.shape[1], size + image.shape[2:])
    laplacian = any(isinstance(part, spc.LaplacianPreprocessor) for part in parts)
    return Atoms(rows, size, laplacian)


def _check_length(path: Path, length: int, patch_shape: tuple[int, ...]) -> None:
    if length != math.prod(patch_shape):
        raise ValueError(
            f"The atoms in {path} have {length} values, but these patches are "
            f"{'×'.join(map(str, patch_shape))}. Use the atoms' --patch-size, and "
            "--gray if they are grey."
        )
