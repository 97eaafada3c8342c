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
    reading: o.InputOptions,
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
    from ._files import InputFiles, check_output, for_each

    files = InputFiles(source, reading)
    if output:
        check_output(output, force, files.inputs)
    model = getattr(spc.interest, f"{background}Background")() if background else None
    detector = spc.InterestPointDetector(model, selection=selection)
    if fraction is not None:
        detector.set_params(fraction=fraction)
    found: list[dict[str, Any]] = []

    def detect(name: str) -> None:
        images = (x for stack in files.read(name) for x in stack.over_white().images)
        results = [_detect(detector, image, max_points) for image in images]
        found.extend({"file": name, **result} for result in results)

    status = for_each(files.names, detect, progress)
    if output:
        check_output(output, force)  # It may have been created meanwhile.
        with replacing(output) as file:
            file.write(_table(found).encode())
        n_points = sum(len(own["points"]) for own in found)
        summary = {"output": str(output), "images": len(found), "points": n_points}
        report(summary, as_json)
    elif as_json:
        report(found, as_json)
    else:
        typer.echo(_table(found), nl=False)
    return status


def _detect(
    detector: "spc.InterestPointDetector", image: Any, max_points: int | None
) -> dict[str, list[Any]]:
    """Return the strongest points and their scores, with none on a missing pixel."""
    import numpy as np
    from sklearn.utils import get_tags

    from .._core.missing import fill_missing

    takes_nan = get_tags(detector).input_tags.allow_nan
    found = detector.detect(image if takes_nan else fill_missing(image))
    is_valid = ~np.isnan(np.atleast_3d(image)[tuple(found.points.T)]).any(axis=1)
    return {
        "points": found.points[is_valid][:max_points].tolist(),
        "scores": found.scores[is_valid][:max_points].tolist(),
    }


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
