"""Run the code of the README and the manual, and check that the API page is whole."""

import doctest
import re
import textwrap
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import numpy as np
import pytest
import sklearn
from matplotlib import pyplot as plt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^( *)(```+)python\b.*\n((?:.*\n)*?)\1\2 *$", re.MULTILINE)
API_ENTRY = re.compile(r"^(?:   |\| `)(\w+)", re.MULTILINE)
EXTRAS = {
    "dask.md": ["dask", "distributed"],
    "gpu.md": ["torch", "triton"],
    "gui.md": ["nicegui"],
}


def python_blocks(text):
    """Return each block, padded so that tracebacks give the page's line numbers."""
    return [
        "\n" * text.count("\n", 0, block.start(3)) + textwrap.dedent(block[3])
        for block in PYTHON_BLOCK.finditer(text)
    ]


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture
def fresh_session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    with sklearn.config_context(), plt.rc_context():
        yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.usefixtures("fresh_session")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in read(page)], ids=lambda p: p.name
)
def test_page_runs(page):
    for module in EXTRAS.get(page.name, []):
        pytest.importorskip(module, exc_type=ModuleNotFoundError)
    if page.name == "gpu.md" and not import_module("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    blocks = python_blocks(read(page))
    assert len(blocks) == read(page).count("```python"), "a block is not closed"
    namespace = {"__name__": "__main__"}
    for block in blocks:
        exec(compile(block, str(page), "exec"), namespace)


def test_blocks_keep_their_order_and_line_numbers():
    text = "```python\na\n```\n```sh\nb\n```\n- item\n  ```python\n  c\n  ```\n"
    assert python_blocks(text) == ["\na\n", "\n" * 8 + "c\n"]


@pytest.mark.parametrize("package", ["", ".interest", ".io", ".metrics", ".plotting"])
def test_api_page_lists_every_public_name(package):
    module = import_module(f"skpatchcode{package}")
    listed = API_ENTRY.findall(read(ROOT / "docs" / "api.md"))
    public = {name for name in module.__all__ if not ismodule(getattr(module, name))}
    assert public <= set(listed)


@pytest.mark.parametrize("package", ["", ".interest"])
def test_examples_of_public_classes(package):
    """pytest passes these over, since their ``__module__`` is the public one."""
    module, runner = import_module(f"skpatchcode{package}"), doctest.DocTestRunner()
    for name in module.__all__:
        if getattr(item := getattr(module, name), "__module__", "") == module.__name__:
            scope = {"np": np, name: item}
            for test in doctest.DocTestFinder().find(item, name, False, scope):
                runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0
