"""``skpatchcode points``."""

import csv
import io
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import skpatchcode as spc

from . import _options as o
from ._messages import report
from ._options import option


def points(
    source: o.Input,
    reading: o.Reading,
    output: Annotated[
        Path | None,
        option("A CSV file.", None, "--output", "-o", show_default="stdout"),
    ] = None,
    background: Annotated[
        Literal["RBF", "PCA", "MLP", "SVR", "Evidence", "HMC"] | None,
        option(
            "The smooth model.", "Detector", show_default="rbf", case_sensitive=False
        ),
    ] = None,
    selection: Annotated[
        Literal["peaks", "regions"],
        option("A point per peak of the residual, or per region.", "Detector"),
    ] = "peaks",
    fraction: Annotated[
        float | None,
        option(
            "The share of pixels that points come from.", "Detector", show_default="0.1"
        ),
    ] = None,
    max_points: Annotated[
        int | None, option("Most points per image.", "Detector", min=1)
    ] = None,
    force: o.Force = False,
    as_json: o.Json = False,
    progress: o.Progress = None,
) -> int:
    """List interest points, strongest first. Images, rows and columns count from 0."""
    from ..io._atomic import replacing
    from ._files import Files, check_free, for_each

    files = Files(source, reading)
    if output:
        check_free(output, force, files.inputs)
    model = getattr(spc.interest, f"{background}Background")() if background else None
    if model is not None and "random_state" in model.get_params():
        model.set_params(random_state=0)
    detector = spc.InterestPointDetector(
        model, selection=selection, max_points=max_points
    )
    if fraction is not None:
        detector.set_params(fraction=fraction)
    found = []

    def detect(name: str) -> None:
        images = (x for stack in files.read(name) for x in stack.over_white().images)
        for own in list(map(detector.detect, images)):
            places, scores = own.points.tolist(), own.scores.tolist()
            found.append({"file": name, "points": places, "scores": scores})

    status = for_each(files.names, detect, progress)
    if output:
        check_free(output, force)  # Again: the work may have taken a while.
        with replacing(output) as file:
            file.write(_table(found).encode())
        n_points = sum(len(own["points"]) for own in found)
        report(
            {"output": str(output), "images": len(found), "points": n_points}, as_json
        )
    elif as_json:
        report(found, as_json)
    else:
        typer.echo(_table(found), nl=False)
    return status


def _table(found: list[dict[str, Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["image", "file", "row", "column", "score"])
    for i, own in enumerate(found):
        # A spreadsheet would take such a name for a formula.
        name = "./" * own["file"].startswith(tuple("=+-@\t\r")) + own["file"]
        for point, score in zip(own["points"], own["scores"], strict=True):
            writer.writerow([i, name, *point, f"{score:.6g}"])
    # A file's name may hold bytes that are not text.
    return text.getvalue().encode(errors="backslashreplace").decode()
