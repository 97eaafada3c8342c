"""Pairing images with their originals, and measuring them a file at a time."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

import skpatchcode as spc

from .._core.images import Images
from .._core.levels import white_level
from ..io._stack import merge
from ..metrics._quality import decibels, measure
from ._files import CodedFiles, Files, pair_names
from ._options import Reading


def measure_against(
    reference: Path,
    path: Path,
    reading: Reading,
    progress: bool | None,
    dictionary: Path | None,
) -> dict[str, object]:
    """Return the quality of some images, and the size of any codes that they are."""
    originals, sizes = Files(reference, reading, path), {}
    other: Files | CodedFiles
    if spc.io.is_codes_file(path):
        other = CodedFiles(path, bool(progress), dictionary)
        n_bytes, shapes = path.expanduser().stat().st_size, other.patches.image_shapes
        sizes = {
            "bytes": n_bytes,
            "bits_per_pixel": 8 * n_bytes / int(shapes.prod(axis=1).sum()),
            "compression_ratio": spc.metrics.compression_ratio(other.patches),
            "storage_ratio": spc.metrics.storage_ratio(other.patches),
        }
    else:
        other = Files(path, Reading(gray=reading.gray))
    norms: dict[int, list[np.ndarray]] = {0: [], 2: []}  # Plain, and Laplacian.

    def add(wanted: Images, got: Images, source: Path) -> None:
        if not sizes:
            _check_units(wanted, got, source)
        # So that 16-bit files do not outweigh 8-bit ones. Powers of two are exact.
        unit = 2.0 ** (8 * wanted[0].itemsize) if wanted[0].dtype.kind in "iu" else 1
        try:
            for n_filtered, parts in norms.items():
                parts.append(measure(wanted, got, n_filtered=n_filtered) / unit)
        except ValueError as error:
            raise ValueError(f"{source} cannot be compared. {error}") from None

    if originals.is_folder and other.is_folder:
        pairs = pair_names(originals.names, other.names, path)
        for name, own in tqdm(pairs.items(), unit="file", disable=not progress):
            add(
                merge({name: originals.read(name)}),
                merge({own: other.read(own)}),
                path / own,
            )
    else:
        add(originals.read_all(), other.read_all(), path)
    plain, filtered = map(np.hstack, norms.values())
    return {
        "file": str(path),
        "images": plain.shape[1],
        "snr": decibels(plain),
        "snrl": decibels(filtered),
        **sizes,
    }


def _check_units(originals: Images, images: Images, path: Path) -> None:
    """Refuse images that are plainly on another scale than the reference."""
    wanted, got = originals[0].dtype, images[0].dtype
    if wanted == got:
        return
    whites = white_level(originals), white_level(images)
    if max(whites) >= 64 * min(whites) or {wanted.kind, got.kind} == {"u"}:
        raise ValueError(
            f"{path} holds {got} values up to {whites[1]:g}, on another scale than the "
            f"reference's {wanted} up to {whites[0]:g}. Compare with the file of "
            "codes, or with a .tif or .npy output."
        )
