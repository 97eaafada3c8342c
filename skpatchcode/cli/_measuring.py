"""Pairing images with their originals, and measuring them a file at a time."""

from pathlib import Path

from tqdm import tqdm

from .._core.levels import white_level
from ..io import CodedFiles, Images, is_codes_file, merge_stacks
from ..metrics import RunningSNR, compression_ratio, storage_ratio
from ._files import InputFiles, pair_names
from ._options import InputOptions


def measure_against(
    reference: Path,
    path: Path,
    reading: InputOptions,
    progress: bool | None,
    dictionary: Path | None,
) -> dict[str, object]:
    """Return the quality of some images, and their size if they are a file of codes."""
    originals, sizes = InputFiles(reference, reading, path), {}
    other: InputFiles | CodedFiles
    if is_codes_file(path):
        other = CodedFiles(path, dictionary, progress=bool(progress))
        n_bytes, shapes = path.expanduser().stat().st_size, other.patches.image_shapes
        sizes = {
            "bytes": n_bytes,
            "bits_per_pixel": 8 * n_bytes / int(shapes.prod(axis=1).sum()),
            "compression_ratio": compression_ratio(other.patches),
            "storage_ratio": storage_ratio(other.patches),
        }
    else:
        other = InputFiles(path, InputOptions(gray=reading.gray))
    quality = RunningSNR()

    def add(wanted: Images, got: Images, source: Path, unit: float = 1) -> None:
        if not sizes:
            _check_units(wanted, got, source)
        try:
            quality.update(wanted, got, unit=unit)
        except ValueError as error:
            raise ValueError(f"{source} cannot be compared. {error}") from None

    if originals.is_folder and other.is_folder:
        pairs = pair_names(originals.names, other.names, path)
        for name, own in tqdm(pairs.items(), unit="file", disable=not progress):
            stacks, got = originals.read(name), merge_stacks({own: other.read(own)})
            # Each file counts on its own scale, or 16 bits would outweigh 8.
            dtype, *others = {stack.dtype for stack in stacks}
            unit = 256**dtype.itemsize if dtype.kind in "iu" and not others else 1
            add(merge_stacks({name: stacks}), got, path / own, unit)
    else:
        add(originals.read_all(), other.read_all(), path)
    return {
        "file": str(path),
        "images": quality.n_images,
        "snr": quality.snr,
        "snrl": quality.snrl,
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
