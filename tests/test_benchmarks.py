"""The benchmarks load without their peers, and have the commands that the docs give."""

import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "examples" / "benchmarks"
SCRIPTS = sorted({path.name for path in FOLDER.glob("*.py")} - {"harness.py"})
PEERS = ["bm3d", "cv2", "dictlearn", "orthogonal_matching_pursuit_gpu", "spams"]
COMMAND = re.compile(r"examples/benchmarks/(\w+\.py)([^`\n]*)")
DOCUMENTED = {
    "".join(command)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for command in COMMAND.findall(page.read_text(encoding="utf-8"))
}


@pytest.fixture
def show_help(monkeypatch, capsys):
    """Return a function that runs a command with ``--help``, and gives its output."""
    monkeypatch.syspath_prepend(FOLDER)
    # The restart would replace the process that runs the tests.
    monkeypatch.setattr(
        import_module("harness"), "restart_with_best_blas", lambda: None
    )
    for peer in PEERS:
        monkeypatch.setitem(sys.modules, peer, None)

    def run(command):
        script, *arguments = command.split()
        if script == "gpu.py":
            pytest.importorskip("torch", exc_type=ModuleNotFoundError)
        monkeypatch.setattr(sys, "argv", [script, *arguments, "--help"])
        with pytest.raises(SystemExit) as stopped:
            runpy.run_path(str(FOLDER / script), run_name="__main__")
        assert stopped.value.code == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("script", SCRIPTS)
def test_script_shows_its_help(script, show_help):
    assert show_help(script).lower().startswith("usage:")


@pytest.mark.parametrize("command", sorted(DOCUMENTED))
def test_documented_command_exists(command, show_help):
    """An unknown table or option is an error even with ``--help``."""
    assert "--help" in show_help(command)


@pytest.mark.parametrize(
    "command", ["encoders.py absent", "denoising.py speed --absent"]
)
def test_unknown_command_is_noticed(command, show_help):
    with pytest.raises(AssertionError):
        show_help(command)


def test_every_script_is_documented():
    assert {command.split()[0] for command in DOCUMENTED} >= set(SCRIPTS)
