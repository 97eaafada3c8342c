"""The order of imports, which docs/contributing.md describes."""

import ast
import re
import subprocess
import sys
import tomllib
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


def test_every_part_has_a_layer():
    parts = {file.relative_to(ROOT).parts[0] for file in ROOT.rglob("*.py")}
    assert {part.removesuffix(".py") for part in parts} == {"__init__", *RANK}


@pytest.mark.parametrize("part", RANK)
def test_imports_point_to_earlier_layers(part):
    files = [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]
    names = {name for file in files for name in imports(file)}
    used = {part_of(name) for name in names if name.startswith("skpatchcode.")}
    assert {other for other in used - {part} if RANK[other] >= RANK[part]} == set()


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
