"""``skpatchcode encode``."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer

import skpatchcode as spc

from . import _options as o
from ._messages import report
from ._options import option, option_for

_LEARNERS = {
    "random": "RandomPatchDictionary",
    "dct": "DCTDictionary",
    "ksvd": "KSVDDictionary",
}


@dataclass(frozen=True)
class EncoderOptions:
    """The options that go to whichever encoder has their parameters."""

    ratio: Annotated[
        float | None,
        option(
            "Non-zeros per image value.",
            "Encoder",
            show_default="omp: enough for 35 dB; else about 0.1",
        ),
    ] = None
    nonzeros: Annotated[int | None, option("omp: most atoms per patch.", "Encoder")] = (
        None
    )
    tolerance: Annotated[
        float | None, option("omp: stop at this share of a patch's norm.", "Encoder")
    ] = None
    max_residual: Annotated[
        float | None, option("omp: stop at this norm of the error.", "Encoder")
    ] = None
    selection: Annotated[
        Literal["correlation", "residual"] | None,
        option("omp: how the next atom is chosen.", "Encoder", show_default="residual"),
    ] = None
    l1_penalty: Annotated[
        float | None, option("cg: the weight of the L1 norm.", "Encoder")
    ] = None
    dumping_factor: Annotated[
        float | None,
        option("cg: share of a code's norm that may be dropped.", "Encoder"),
    ] = None
    alpha: Annotated[float | None, option("threshold: its level.", "Encoder")] = None
    split_sign: Annotated[
        bool | None,
        option("threshold: keep negative responses too.", "Encoder", "--split-sign"),
    ] = None


def encode(
    source: o.Input,
    output: Annotated[
        Path,
        option(
            "The file of codes (.spc), or a .mat file for MATLAB.",
            None,
            "--output",
            "-o",
        ),
    ],
    sparsity: EncoderOptions,
    reading: o.InputOptions,
    bpp: Annotated[
        float | None, option("The most bits per pixel, for the whole file.", "Size")
    ] = None,
    quantize: Annotated[
        bool, option("Round the codes, which makes the file far smaller.", "Size")
    ] = True,
    omit_atoms: Annotated[
        bool,
        option(
            "Leave out those of --dictionary; decode then needs it.",
            "Size",
            "--omit-atoms",
        ),
    ] = False,
    encoder: Annotated[
        str,
        option(
            "omp (matching pursuit), cg (L1) or threshold.", "Encoder", metavar="NAME"
        ),
    ] = "omp",
    patch_size: Annotated[
        int | None,
        option(
            "A patch's side.",
            "Patches",
            show_default="the dictionary's, or 16 for a budget on the DCT, or 8",
        ),
    ] = None,
    chop: Annotated[
        Literal["grid", "contrast", "points"],
        option("On a grid, on peaks of contrast, or on interest points.", "Patches"),
    ] = "grid",
    stride: Annotated[
        int | None, option("grid: its step.", "Patches", show_default="no overlap")
    ] = None,
    decay: Annotated[
        float | None, option("contrast: width of the damping around a peak.", "Patches")
    ] = None,
    threshold: Annotated[
        float | None,
        option(
            "contrast: stop at this share of the first peak.",
            "Patches",
            show_default="0.1",
        ),
    ] = None,
    laplacian: Annotated[
        bool | None,
        option(
            "Filter first, to favour edges.",
            "Patches",
            show_default="no, or the dictionary's",
        ),
    ] = None,
    dictionary: o.SavedAtoms = None,
    learner: Annotated[
        Literal["random", "dct", "ksvd"] | None,
        option(
            "How new atoms are made.",
            "Dictionary",
            show_default="dct for omp without --atoms, else random",
        ),
    ] = None,
    atoms: Annotated[
        int | None,
        option("How many.", "Dictionary", show_default="256; for omp's dct, a basis"),
    ] = None,
    sampling: Annotated[
        Literal["uniform", "contrast"] | None,
        option(
            "random: which patches are likely.", "Dictionary", show_default="uniform"
        ),
    ] = None,
    candidates: Annotated[
        int | None,
        option("random: draw so many, then drop the redundant.", "Dictionary"),
    ] = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    force: o.Force = False,
    as_json: o.Json = False,
    progress: o.Progress = None,
) -> int:
    """Code images, save the codes, and report their size and quality."""
    from .._core.patches import join_patches
    from ..base import ENCODERS
    from ..io import PICTURE_SUFFIXES
    from ..io._codes import count_bytes
    from ._batches import Batches
    from ._files import InputFiles, check_output, read_atoms
    from ._rate_control import code_to_quality, code_to_size, measure_codes

    if encoder not in ENCODERS:
        _refuse("--encoder", f"expected one of {', '.join(ENCODERS)}; got {encoder!r}.")
    limits = _given(**vars(sparsity))
    parameters = {option_for(name): name for name in ENCODERS[encoder]().get_params()}
    _refuse_unused(limits.keys() - parameters.keys(), f"--encoder {encoder}")
    damping = _given(decay=decay, threshold=threshold)
    _refuse_unused(damping if chop != "contrast" else (), f"--chop {chop}")
    _refuse_unused(_given(stride=stride) if chop != "grid" else (), f"--chop {chop}")
    drawing = _given(sampling=sampling, candidates=candidates)
    if learner in ("dct", "ksvd"):
        _refuse_unused(drawing, f"--learner {learner}")
    if dictionary:
        _refuse_unused(drawing | _given(learner=learner, atoms=atoms), "--dictionary")
    is_export = output.suffix.lower() == ".mat"
    is_quantized = quantize and not is_export
    for_codes = _given(bpp=bpp, omit_atoms=omit_atoms or None)
    _refuse_unused(for_codes if is_export else (), "a .mat output")
    if bpp is not None:
        _refuse_unused(limits.keys() & {"ratio", "l1_penalty", "alpha"}, "--bpp")
        if not 0 < bpp < math.inf:
            _refuse("--bpp", f"expected a number above 0, such as 0.8; got {bpp:g}.")
    if omit_atoms and not dictionary:
        _refuse("--omit-atoms", "it needs --dictionary, or the atoms would be lost.")
    if (ratio := sparsity.ratio or 0) > 1 and encoder != "threshold":
        expected = "non-zeros per image value, such as 0.05 for 5%"
        _refuse("--ratio", f"expected {expected}; got {ratio:g}.")
    if output.suffix.lower() in {*PICTURE_SUFFIXES, ".npy"}:
        cure = "Name it .spc, then decode it."
        _refuse("--output", f"{output} would hold codes, not images. {cure}")
    files = InputFiles(source, reading)
    check_output(output, force, [*files.inputs, dictionary])
    batches = Batches(files, progress)
    images = batches.placeholders

    is_omp, source_of_atoms = encoder == "omp", None
    limits = {"selection": "residual"} | limits if is_omp else limits
    is_plain = is_omp and chop == "grid" and stride is None
    is_budget = is_plain and limits.keys() <= {"selection", "ratio"}
    size: Any = 8 if patch_size is None else patch_size
    if dictionary:
        image = max(images, key=lambda each: each.ndim)
        source_of_atoms, size, was_filtered = read_atoms(dictionary, patch_size, image)
        laplacian = was_filtered if laplacian is None else laplacian
    elif is_omp and learner in ("dct", None) and atoms is None and not drawing:
        learner, source_of_atoms = "dct", spc.DCTDictionary(None)
        if is_budget and patch_size is None and all(map(_suits_large_patches, images)):
            size = 16
    elif learner or drawing or atoms is not None:
        settings = _given(
            n_components=atoms, sampling=sampling, n_candidates=candidates
        )
        source_of_atoms = getattr(spc, _LEARNERS[learner or "random"])(**settings)
    batches.require(size, stride)
    metadata = batches.describe()
    method = spc.InterestPointDetector(n_jobs=jobs) if chop == "points" else chop
    codec = spc.make_codec(
        encoder,
        laplacian=bool(laplacian),
        chopper=spc.PatchChopper(
            size, method=method, stride=stride, n_jobs=jobs, **damping
        ),
        dictionary=source_of_atoms,
        quantize=is_quantized,
        random_state=seed,
        n_jobs=jobs,
        verbose=progress,
        **{parameters[name]: value for name, value in limits.items()},
    )
    learns = not (is_omp and (dictionary or learner == "dct"))
    # The quantiser learns nothing, and fitting it would cost a pass of the encoder.
    steps = codec[: len(codec) - is_quantized]
    steps.fit(batches.sample(size, seed) if learns else batches.get(0))
    steps[-1].set_params(verbose=progress and len(batches) == 1)
    start = time.perf_counter()
    if bpp is not None:
        count = partial(
            count_bytes, pipeline=codec, metadata=metadata, omit_atoms=omit_atoms
        )
        parts = code_to_size(codec, batches, bpp, count)
    elif is_budget and sparsity.ratio is None:
        parts = code_to_quality(codec, batches)
    else:
        parts = list(map(codec.transform, batches))
    seconds = time.perf_counter() - start
    quality = measure_codes(codec, batches, parts)
    codes = join_patches(parts)
    del parts

    check_output(output, force)  # It may have been created meanwhile.
    if is_export:
        spc.io.export_mat(output, codes, codec)
    else:
        spc.io.save_codes(
            output, codes, codec, metadata=metadata, omit_atoms=omit_atoms
        )
    n_bytes = output.expanduser().stat().st_size
    origin = "DCT" if learner == "dct" else "these images, which flatters their SNR"
    report(
        {
            "output": str(output),
            "bytes": n_bytes,
            "bits_per_pixel": 8 * n_bytes / int(codes.image_shapes.prod(axis=1).sum()),
            "images": len(codes),
            "patches": codes.data.shape[0],
            "compression_ratio": spc.metrics.compression_ratio(codes),
            "storage_ratio": spc.metrics.storage_ratio(codes),
            "snr": quality.snr,
            "snrl": quality.snrl,
            "seconds_per_image": seconds / len(codes),
            "atoms_from": str(dictionary or origin),
        },
        as_json,
    )
    return batches.status


def _suits_large_patches(image: Any) -> bool:
    """Tell whether 16×16 patches overlap little at the borders, and need few atoms."""
    return min(image.shape[:2]) >= 128 and math.prod(image.shape[2:]) <= 4


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(flag: str, reason: str) -> NoReturn:
    raise typer.BadParameter(reason, param_hint=flag)


def _refuse_unused(names: Collection[str], choice: str) -> None:
    if names:
        flag = "--" + min(names).replace("_", "-")
        _refuse(flag, f"it does not apply with {choice}. Leave one out.")
