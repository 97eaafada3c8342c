"""The ``skpatchcode`` command.

The commands import the library, and ``_files``, only once they run,
so that ``--help`` does not wait for scikit-learn.
"""

import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from ._compare import compare
from ._decode import decode
from ._encode import encode
from ._gui import gui
from ._messages import USER_ERRORS, print_problem
from ._options import with_groups
from ._points import points
from ._restore import denoise, inpaint

app = typer.Typer(
    add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)
for command in (encode, decode, compare, denoise, inpaint, points, gui):
    app.command()(with_groups(command))


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.")
    ] = False,
) -> None:
    """Code images as sparse patches, restore them, and find interest points."""
    if version:
        from importlib import metadata

        typer.echo(metadata.version("skpatchcode"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An error is one line on stderr."""
    for decoder in ("tifffile", "imagecodecs"):  # They log what they then raise.
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_problem(
            "warning", getattr(message, "__cause__", None) or message
        )
        try:
            return app(arguments, prog_name="skpatchcode", standalone_mode=False) or 0
        except typer.TyperException as error:
            print_problem("error", " ".join(error.format_message().splitlines()))
            return error.exit_code
        except USER_ERRORS as error:
            print_problem("error", error)
            return 1
