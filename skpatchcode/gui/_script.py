"""A run as a Python script. File and variable names are quoted with ``repr``."""

from collections.abc import Iterable

from ._settings import Settings
from ._source import PHOTOGRAPHS, Data, Source
from ._widgets import Values

_FILES = "from importlib.resources import files"


def script(data: Data, settings: Settings) -> str:
    """Return a script that repeats a run."""
    n_test = settings.dictionary.n_test
    steps = [step for _, step in settings.dictionary.learner().steps]
    names = sorted(type(step).__name__ for step in steps)
    imports, load = _load(data.source)
    if data.codable is not data.images:
        imports.add("import numpy as np")
        load += "\nimages = [np.where(np.isnan(x), 0, x) for x in images]"
    split = f"test, train = images[:{n_test}], images[{n_test}:]"
    if n_test == len(data.images):
        split = "test = images\n" + _photographs("train", data.images[0].ndim == 2)
        imports.add(_FILES)

    options = ["dictionary=atoms", *_keywords(settings.codec_options())]
    lines = [
        *(["\n".join(sorted(imports)) + "\n"] if imports else []),
        "from sklearn.pipeline import make_pipeline\n",
        f"from skpatchcode import {', '.join(names)}, make_codec",
        "from skpatchcode.io import load_images",
        "from skpatchcode.metrics import evaluate_codec\n",
        load,
        f"{split}\n",
        _call("learner = make_pipeline", map(_one_line, steps)),
        "atoms = learner.fit(train)[-1].components_\n",
        _call("codec = make_codec", [repr(settings.encoder), *options]),
        "report = evaluate_codec(codec.fit(train), test)",
        "print(report.snr, report.snrl, report.bits_per_pixel, report.rank)",
    ]
    return "\n".join(lines)


def _load(source: Source) -> tuple[set[str], str]:
    """Return the lines that read the images, after the imports that they need."""
    if source.path is None:
        return {_FILES}, _photographs("images", source.options.get("as_gray", False))

    def load_images(path: str) -> str:
        return _call("images = load_images", [path, *_keywords(source.options)])

    if source.upload and len(source.upload.names) > 1:
        lines = [
            "# Run this where the uploaded files are. A folder is read as one set.",
            _call("names = ", map(repr, source.upload.names)),
            "with TemporaryDirectory() as folder:",
            "    for name in names:",
            "        copy(name, folder)",
            "    " + load_images("folder"),
        ]
        imports = {"from shutil import copy", "from tempfile import TemporaryDirectory"}
        return imports, "\n".join(lines)
    load = load_images(repr(source.path.name if source.upload else str(source.path)))
    if source.upload:
        load = f"# Run this where the uploaded file is.\n{load}"
    if source.is_transposed:
        load += "\nimages = [image.swapaxes(0, 1) for image in images]"
    return set(), load


def _photographs(target: str, as_gray: bool) -> str:
    return (
        _call("names = ", map(repr, PHOTOGRAPHS))
        + "\npaths = [files('skimage.data') / name for name in names]\n"
        + f"{target} = [load_images(path, as_gray={as_gray})[0] for path in paths]"
    )


def _keywords(options: Values) -> list[str]:
    return [f"{name}={_one_line(value)}" for name, value in options.items()]


def _one_line(value: object) -> str:
    return " ".join(line.strip() for line in repr(value).split("\n"))


def _call(start: str, arguments: Iterable[str]) -> str:
    items = list(arguments)
    line = f"{start}({', '.join(items)})"
    if len(line) <= 88:
        return line
    return f"{start}(\n" + "".join(f"    {item},\n" for item in items) + ")"
