"""The order of imports, which docs/contributing.md describes."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skpatchcode

ROOT = Path(skpatchcode.__file__).parent
LAYERS = [
    *(["_kernels"], ["_core"], ["_solvers"], ["_tiling"], ["_steps"]),
    *(
        ["base", "_features", "_restoration", "interest", "_entropy"],
        ["metrics"],
        ["io"],
    ),
    *(["plotting"], ["gui"], ["cli"], ["__main__"]),
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}
#: The private names of other parts that the command line and the GUI may import.
APP_EXCEPTIONS = {
    "_core.errors.as_python": "describes a parameter that has no option or control",
    "_core.levels.white_level": "tells a file's scale, and which pixels are white",
    "_core.levels.value_range": "is the peak of encode's PSNR, which no step offers",
    "_core.patches.join_patches": "lets encode hold one batch of images at a time",
    "_core.threads.stop_signal": "stops a computation from the GUI's Stop button",
    "io._atomic.replacing": "writes the CSV of points as safely as any image",
    "io._coded_files.check_codes_size": "refuses too large a folder before coding it",
    "io._codes.count_bytes": "sizes the trials of encode --bpp without writing them",
    "_core.missing.fill_missing": "serves the background models that refuse NaN",
}
NAMEDTUPLE_MEMBERS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}


def imports(file):
    """Yield the dotted name of all that a file imports, inside functions too."""
    package = ".".join(file.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def part_of(name):
    """Return the top-level part that a name is, or that defines it."""
    first = name.split(".")[1]
    stub = imports(ROOT / "__init__.pyi")
    return next((own.split(".")[1] for own in stub if own.endswith(f".{first}")), first)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def file_of(name):
    """Return the file that runs when a dotted name is imported."""
    stub = {own.split(".")[-1]: own for own in imports(ROOT / "__init__.pyi")}
    path = ROOT.joinpath(*stub.get(name.partition(".")[2], name).split(".")[1:])
    while not (path.with_suffix(".py").is_file() or path.is_dir()):
        path = path.parent
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def test_every_part_has_a_layer():
    parts = {file.relative_to(ROOT).parts[0] for file in ROOT.rglob("*.py")}
    assert {part.removesuffix(".py") for part in parts} == {"__init__", *RANK}


@pytest.mark.parametrize("part", RANK)
def test_imports_point_to_earlier_layers(part):
    files = [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]
    names = {name for file in files for name in imports(file)}
    used = {part_of(name) for name in names if name.startswith("skpatchcode.")}
    assert {other for other in used - {part} if RANK[other] >= RANK[part]} == set()


def test_the_apps_import_public_names():
    private = {
        name.removeprefix("skpatchcode.")
        for app in ("cli", "gui")
        for file in (ROOT / app).rglob("*.py")
        for name in imports(file)
        if name.startswith("skpatchcode.") and part_of(name) != app
        if any(map(is_private, name.split(".")))
    }
    assert private == APP_EXCEPTIONS.keys()


def test_no_files_import_each_other_in_a_circle():
    graph = {
        file: {file_of(x) for x in imports(file) if x.startswith("skpatchcode.")}
        for file in ROOT.rglob("*.py")
    }
    TopologicalSorter(graph).prepare()  # Its error lists the files of a circle.


@pytest.mark.parametrize("part", ["cli", "gui", "io", "_features"])
def test_no_object_uses_anothers_private_members(part):
    uses = [
        f"{file.name}:{node.lineno}: {ast.unparse(node)}"
        for file in (ROOT / part).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute)
        and is_private(node.attr)
        and node.attr not in NAMEDTUPLE_MEMBERS
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    ]
    assert uses == []


def test_the_solvers_load_no_scikit_learn():
    files = list((ROOT / "_solvers").rglob("*.py"))
    assert not [name for file in files for name in imports(file) if "sklearn" in name]
    modules = [f"skpatchcode._solvers.{f.stem}" for f in ROOT.glob("_solvers/[!_]*.py")]
    program = f"import sys, {', '.join(modules)}; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_all_that_is_imported_is_declared():
    project = tomllib.loads((ROOT.parent / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][name] for name in ("gui", "gpu", "dask")]
    lines = [line for own in (project["dependencies"], *extras) for line in own]
    declared = {re.match(r"[\w-]+", line)[0] for line in lines} | {"skpatchcode"}
    used = {name.split(".")[0] for file in ROOT.rglob("*.py") for name in imports(file)}
    known = packages_distributions()
    names = {known.get(name, [name])[0] for name in used - sys.stdlib_module_names}
    assert {name.lower().replace("_", "-") for name in names} <= declared
