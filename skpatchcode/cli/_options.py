"""The arguments and options that several commands share."""

import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

#: The names of all the commands' options.
OPTION_NAMES: set[str] = set()
_RENAMED = {
    "as_gray": "gray",
    "compression_ratio": "ratio",
    "target_ratio": "ratio",
    "n_nonzero_coefs": "nonzeros",
    "max_relative_residual": "tolerance",
    "n_components": "atoms",
    "n_candidates": "candidates",
    "n_jobs": "jobs",
    "n_axes": "axes",
}


def option_for(parameter: str) -> str:
    """Return the name of the option that would set one of the library's parameters."""
    return _RENAMED.get(parameter, parameter)


def with_groups(command: Callable[..., object]) -> Callable[..., object]:
    """Give a command an option for each field of the dataclasses that it takes."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }

    @wraps(command)
    def run(**options: object) -> object:
        for name, group in groups.items():
            options[name] = group(*(options.pop(field.name) for field in fields(group)))
        return command(**options)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (
            inspect.signature(groups[name]).parameters.values()
            if name in groups
            else [own[name]]
        )
    ]
    OPTION_NAMES.update(parameter.name for parameter in parameters)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def option(help: str, panel: str | None = None, *names: str, **settings: Any) -> Any:
    """Declare an option, under a heading of ``--help``."""
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


def parse_sizes(text: str) -> tuple[int, ...]:
    """Parse ``8``, ``112x92`` or ``32x32x3``."""
    if not re.fullmatch(r"\d+([x×,] ?\d+){0,2}", text, re.IGNORECASE):
        raise typer.BadParameter(f"expected sizes such as 112x92; got {text!r}.")
    return tuple(map(int, re.findall(r"\d+", text)))


def patch_sides(given: int | tuple[int, ...] | None, n_axes: int) -> tuple[int, ...]:
    """Return a patch's side along each axis. By default it holds 64 values."""
    sides = (
        (given,) if isinstance(given, int) else given or (round(64 ** (1 / n_axes)),)
    )
    if len(sides) not in (1, n_axes):
        raise typer.BadParameter(
            f"expected one side, or one for each of --axes {n_axes}; got {len(sides)}.",
            param_hint="--patch-size",
        )
    return sides * (n_axes // len(sides))


def _default_progress(wanted: bool | None) -> bool:
    return sys.stderr.isatty() if wanted is None else wanted


Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT", help="A picture, a folder, or a .mat, .npy or .npz file."
    ),
]
ImageOutput = Annotated[
    Path,
    option(
        "A folder, or a .png, .tif, .jpg, .bmp, .webp, .npy, .npz or .mat file.",
        None,
        "--output",
        "-o",
    ),
]
Format = Annotated[
    Literal["png", "tif", "jpg", "bmp", "webp"] | None,
    option(
        "The files in a folder.",
        None,
        "--format",
        show_default="their own, or png",
    ),
]
Force = Annotated[bool, option("Replace an existing output.", None, "--force", "-f")]
Json = Annotated[bool, option("Print the results as JSON.", None, "--json")]
Progress = Annotated[
    bool | None,
    option(
        "Show progress bars.", show_default="in a terminal", callback=_default_progress
    ),
]
Seed = Annotated[int, option("Seeds the drawing of atoms.", min=0, max=2**32 - 1)]
Jobs = Annotated[int | None, option("Threads.", show_default="all cores")]

Axes = Annotated[
    int, option("1 for signals, 2 for images, 3 for volumes.", "Input", min=1, max=3)
]
PatchSides = Annotated[
    Any,
    option(
        "A patch's side, or one for each axis, such as 2x8x8.",
        "Patches",
        parser=parse_sizes,
        metavar="SIDES",
        show_default="64, 8 or 4 by --axes, or the dictionary's",
    ),
]
PatchSize = Annotated[
    int | None,
    option("A patch's side.", "Patches", min=1, show_default="8, or the dictionary's"),
]
OmittedAtoms = Annotated[
    Path | None, option("The file of atoms that encode --omit-atoms was given.")
]
SavedAtoms = Annotated[
    Path | None,
    option(
        "Reuse the atoms of a file of codes, or the rows of a .npy file.", "Dictionary"
    ),
]


@dataclass(frozen=True)
class InputOptions:
    """How to read the input."""

    variable: Annotated[
        str | None, option("Which array of a .mat or .npz file.", "Input")
    ] = None
    image_shape: Annotated[
        Any,
        option(
            "The images in an array, such as 112x92.",
            "Input",
            parser=parse_sizes,
            metavar="HxW[xC]",
        ),
    ] = None
    order: Annotated[
        Literal["C", "F"] | None,
        option(
            "Flat images run by rows (C) or by columns (F).",
            "Input",
            show_default="F in .mat, else C",
            case_sensitive=False,
        ),
    ] = None
    sample_axis: Annotated[
        int | None, option("The axis of an array that counts images, from 0.", "Input")
    ] = None
    gray: Annotated[
        bool, option("Convert colour to grey.", "Input", "--gray", "--grey")
    ] = False
