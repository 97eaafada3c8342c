"""What the commands read and where they may write."""

import math
from collections.abc import Callable, Collection, Iterable
from os.path import splitext
from pathlib import Path
from typing import Any, NamedTuple

import typer
from tqdm import tqdm

import skpatchcode as spc

from ..io import (
    ARRAY_SUFFIXES,
    PICTURE_SUFFIXES,
    Images,
    Stack,
    StackWriter,
    find_images,
    merge_stacks,
    read_stacks,
)
from ._messages import USER_ERRORS, print_problem
from ._options import InputOptions, patch_sides


class SavedDictionary(NamedTuple):
    """Atoms from a file, and the patches that they suit."""

    rows: Any
    patch_size: tuple[int, ...]
    laplacian: bool


class InputFiles:
    """A file of images, or a folder of them. An output folder within it is skipped."""

    def __init__(
        self,
        path: Path,
        options: InputOptions,
        output: Path | None = None,
        n_axes: int = 2,
    ) -> None:
        path, self.options, self.n_axes = path.expanduser(), options, n_axes
        self.paths, self.is_folder = _find(path, n_axes), path.is_dir()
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
        return read_stacks(
            self.paths[name],
            options.variable,
            image_shape=options.image_shape,
            order=options.order,
            sample_axis=options.sample_axis,
            n_axes=self.n_axes,
            as_gray=options.gray,
        )

    def read_all(self) -> Images:
        """Return all the images as one set."""
        return merge_stacks({name: self.read(name) for name in self.names})


def _find(path: Path, n_axes: int) -> dict[str, Path]:
    """List the input files. For signals and volumes, a folder's arrays count too."""
    if n_axes == 2 or not path.is_dir():
        return find_images(path)
    suffixes = {*ARRAY_SUFFIXES, *(PICTURE_SUFFIXES if n_axes == 3 else ())}
    files = (
        x for x in path.rglob("*") if x.suffix.lower() in suffixes and not x.is_dir()
    )
    names = sorted(file.relative_to(path).as_posix() for file in files)
    if not (found := {x: path / x for x in names if "/." not in f"/{x}"}):
        raise ValueError(
            f"{path} holds no files for --axes {n_axes}. Expected .npy, .npz or .mat, "
            "or for volumes .tif."
        )
    return found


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
    """Work on each file, report those that fail, and return the exit status."""
    n_failed = 0
    for name in tqdm(names, unit="file", disable=not progress or len(names) == 1):
        try:
            work(name)
        except USER_ERRORS as error:
            named = "" if name in str(error) else f": {name}"
            with tqdm.external_write_mode():
                left_out = f": left out {name}" if len(names) > 1 else named
                print_problem(f"error{left_out}", error)
            n_failed += 1
    if n_failed == len(names):
        raise typer.Exit(1)
    return min(n_failed, 1)


def write_each(
    names: list[str],
    make: Callable[[str], list[Stack]],
    path: Path,
    folder_format: str | None,
    force: bool,
    inputs: list[Path],
    progress: bool | None,
    n_axes: int = 2,
) -> tuple[dict[str, Any], int]:
    """Make and write the images of each file. Return a report and the exit status."""
    output, counts = StackWriter(path, folder_format, names, inputs), []

    def write(name: str) -> None:
        stacks = make(name)
        count = sum(len(stack.images) for stack in stacks)
        # The images of an array have no names of their own.
        is_array = n_axes == 2 and count > 1 and name.lower().endswith(ARRAY_SUFFIXES)
        output.add("" if is_array else name, stacks)
        counts.append(count)

    status = for_each(names, write, progress)
    if not output.is_folder:  # It may have been created meanwhile.
        check_output(path, force)
    n_files = len(output.close())
    return {"output": str(path), "images": sum(counts), "files": n_files}, status


def check_output(output: Path, force: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse to write over an input. Without ``force``, refuse any other file too."""
    output = output.expanduser()
    if not output.exists():
        return
    paths = (path.expanduser() for path in inputs if path)
    if any(path.exists() and output.samefile(path) for path in paths):
        raise FileExistsError(f"{output} is an input. Choose another output.")
    if not force and (not output.is_dir() or any(output.iterdir())):
        raise FileExistsError(f"{output} exists. Add --force to write over it.")


def read_atoms(
    path: Path, patch_size: int | tuple[int, ...] | None, image: Any, n_axes: int = 2
) -> SavedDictionary:
    """Return the atoms of a file, checked against the patches of an image."""
    size = patch_sides(patch_size, n_axes)
    if path.suffix.lower() == ".npy":
        shape = size + image.shape[n_axes:]
        for stored in spc.io.list_variables(path).values():
            _check_length(path, math.prod(stored[1:]), shape)
        layout: Any = {"image_shape": shape} if n_axes == 2 else {"n_axes": 1}
        atoms = spc.io.load_images(path, sample_axis=0, **layout)
        return SavedDictionary([atom.ravel() for atom in atoms], size, False)
    codes, pipeline = spc.io.load_codes(path)
    parts = [pipeline, *pipeline.get_params().values()]
    holders = [part for part in parts if hasattr(part, "components_")]
    if not holders:
        raise ValueError(f"{path} holds no dictionary.")
    rows = holders[-1].components_
    if patch_size is None and isinstance(codes, spc.Patches):
        size = codes.patch_shape[:n_axes]
    _check_length(path, rows.shape[1], size + image.shape[len(size) :])
    laplacian = any(isinstance(part, spc.LaplacianPreprocessor) for part in parts)
    return SavedDictionary(rows, size, laplacian)


def _check_length(path: Path, length: int, patch_shape: tuple[int, ...]) -> None:
    if length != math.prod(patch_shape):
        raise ValueError(
            f"The atoms in {path} have {length} values, but these patches are "
            f"{'×'.join(map(str, patch_shape))}. Use the atoms' --patch-size, and "
            "--gray if they are grey."
        )
