"""``skpatchcode compare``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import skpatchcode as spc

from . import _options as o
from ._files import decode_file, read_input
from ._messages import report


def compare(
    reference: Annotated[
        Path, typer.Argument(metavar="REFERENCE", help="The original images.")
    ],
    others: Annotated[
        list[Path],
        typer.Argument(metavar="OTHER...", help="Images, or files of codes."),
    ],
    variable: o.Variable = None,
    image_shape: o.ImageShape = None,
    order: o.Order = None,
    sample_axis: o.SampleAxis = None,
    gray: o.Gray = False,
    as_json: o.Json = False,
    progress: o.Progress = None,
) -> None:
    """Measure images or files of codes against the originals.

    The options that lay out an array apply to the reference.
    """
    originals, _ = read_input(
        reference, variable, image_shape, order, sample_axis, gray, progress
    )
    results = [_measure(originals, path, gray, bool(progress)) for path in others]
    report(results if len(results) > 1 else results[0], as_json)


def _measure(originals: Any, path: Path, gray: bool, progress: bool) -> dict[str, Any]:
    sizes = {}
    if spc.io.is_codes_file(path):
        images, codes = decode_file(path, progress)
        sizes = {
            "bytes": path.expanduser().stat().st_size,
            "compression_ratio": spc.metrics.compression_ratio(codes),
            "storage_ratio": spc.metrics.storage_ratio(codes),
        }
    else:
        images = spc.io.load_images(path, as_gray=gray, progress=progress)
        _check_units(originals, images, path)
    return {
        "file": str(path),
        "images": len(images),
        "snr": spc.metrics.snr(originals, images),
        "snrl": spc.metrics.snrl(list(originals), list(images)),
        **sizes,
    }


def _check_units(originals: Any, images: Any, path: Path) -> None:
    """Refuse images that are plainly on another scale than the reference."""
    wanted, got = originals[0].dtype, images[0].dtype
    if wanted == got or "u" not in (wanted.kind, got.kind):
        return
    whole, other = (images, originals) if got.kind == "u" else (originals, images)
    if other[0].dtype.kind in "bu" or _peak(other) < 2 < _peak(whole) / 4:
        raise ValueError(
            f"{path} holds {got} values up to {_peak(images):.5g}, on another scale "
            f"than the reference's {wanted} up to {_peak(originals):.5g}. Compare with "
            "the file of codes, or with a .tif or .npy output."
        )


def _peak(images: Any) -> float:
    return max(float(image.max()) for image in images)
