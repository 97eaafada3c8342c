"""Files of codes from encoders that are written on ``skpatchcode.base``."""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from scipy.io import loadmat
from skimage.data import camera
from sklearn.pipeline import make_pipeline

import skpatchcode as spc
from skpatchcode.io import export_mat, load_codes, save_codes
from tests.common import assert_same

IMAGES = camera()[100:148, 200:232].reshape(2, 24, 32)
MANUAL = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text("utf-8")
SOURCE = re.search(r"```python\n(from dataclasses.*?)```", MANUAL, re.DOTALL)[1]
SOURCE += '''

@dataclass(frozen=True)
class Scaled(TopK):
    gain: float

    def decode(self, codes, out):
        super().decode(codes, out)
        out *= self.gain


class ScaledEncoder(TopKEncoder):
    """It has a decoder of its own, which needs a fitted attribute."""

    def fit(self, X, y=None):
        self.G_ = 2.0
        return super().fit(X)

    def make_coder(self, atoms):
        return Scaled(atoms, self.k, self.G_)


class DoubledEncoder(TopKEncoder):
    """Its coder has other atoms than ``components_``."""

    def make_coder(self, atoms):
        return TopK(type(atoms)(2 * atoms.source, atoms.dtype), self.k)
'''


@pytest.fixture
def define(monkeypatch):
    """Run source code as a module. Its classes are hidden when the test ends."""
    made = []

    def run(name, source=SOURCE):
        module = ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
        made.append(module)
        return module

    def forget():
        for module in made:
            for key, value in vars(module).items():
                if key.endswith("Encoder") and value.__module__ == module.__name__:
                    value.__name__ = "Forgotten"

    run.forget = forget
    yield run
    forget()


def save(path, encoder, *later, **options):
    codec = make_pipeline(spc.PatchChopper(4), encoder, *later)
    save_codes(path, codes := codec.fit_transform(IMAGES), codec, **options)
    return codes, codec


def atoms():
    return 3 * np.random.default_rng(0).normal(size=(20, 16))


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("later", [[], [spc.CodeQuantizer()], [spc.PatchVectorizer()]])
@pytest.mark.parametrize("dictionary", [atoms(), spc.DCTDictionary(20), None])
@pytest.mark.parametrize("name", ["TopKEncoder", "ScaledEncoder"])
def test_it_comes_back_and_encodes_alike(tmp_path, define, name, dictionary, later):
    kind = getattr(define("mine"), name)
    codes, codec = save(tmp_path / "a.spc", kind(dictionary, 3, 0), *later)
    loaded_codes, loaded = load_codes(tmp_path / "a.spc")
    assert (type(loaded[1]), loaded[1].k) == (kind, 3)
    assert_same(loaded.transform(IMAGES), codes)
    assert_same(loaded.inverse_transform(loaded_codes), codec.inverse_transform(codes))


def test_its_atoms_can_be_omitted(tmp_path, define):
    encoder = define("mine").TopKEncoder(atoms())
    codes, codec = save(tmp_path / "a.spc", encoder, omit_atoms=True)
    loaded_codes, loaded = load_codes(tmp_path / "a.spc", dictionary=codec)
    assert_same(loaded.inverse_transform(loaded_codes), codec.inverse_transform(codes))


def test_a_fresh_process_imports_nothing_until_the_user_does(tmp_path, define):
    (tmp_path / "mine.py").write_text(SOURCE)
    encoder = define("mine").ScaledEncoder(atoms())
    codes, codec = save(tmp_path / "a.spc", encoder, spc.CodeQuantizer())
    script = """
import sys, numpy
from skpatchcode.io import load_codes
try:
    load_codes("a.spc")
except ValueError as error:
    print(error, "mine" in sys.modules)
import mine
codes, codec = load_codes("a.spc")
numpy.save("a.npy", codec.inverse_transform(codes))
"""
    result = python(tmp_path, "-c", script)
    assert re.search("mine:ScaledEncoder.*Import.* False", result.stdout), result.stderr
    assert_same(np.load(tmp_path / "a.npy"), codec.inverse_transform(codes))


def test_the_command_decodes_without_the_class(tmp_path, define):
    encoder = define("mine").TopKEncoder(atoms())
    codes, codec = save(tmp_path / "a.spc", encoder, spc.CodeQuantizer())
    result = python(tmp_path, "-m", "skpatchcode", "decode", "a.spc", "-o", "a.npy")
    assert result.returncode == 0, result.stderr
    assert_same(np.load(tmp_path / "a.npy"), codec.inverse_transform(codes))


def test_without_the_class_it_exports_but_neither_encodes_nor_saves(tmp_path, define):
    save(tmp_path / "a.spc", define("mine").TopKEncoder(atoms()))
    define.forget()
    codes, codec = load_codes(tmp_path / "a.spc")
    export_mat(tmp_path / "a.mat", codes, codec)
    assert loadmat(tmp_path / "a.mat", spmatrix=False)["dictionary"].shape == (16, 20)
    with pytest.raises(ValueError, match=r"mine:TopKEncoder.*Import"):
        codec.transform(IMAGES)
    with pytest.raises(ValueError, match=r"mine:TopKEncoder.*Import"):
        save_codes(tmp_path / "b.spc", codes, codec)


@pytest.mark.parametrize("name", ["ScaledEncoder", "DoubledEncoder"])
def test_another_modules_class_of_that_name_is_not_used(tmp_path, define, name):
    save(tmp_path / "a.spc", getattr(define("mine"), name)(atoms()))
    define.forget()
    define("yours")
    with pytest.raises(ValueError, match=rf"a\.spc.*mine:{name}.*Import"):
        load_codes(tmp_path / "a.spc")


def test_of_two_classes_of_one_name_the_saved_one_is_used(tmp_path, define):
    for module in [define("__main__"), define("mine"), define("yours")]:
        save(tmp_path / "a.spc", module.TopKEncoder(atoms()))
        assert type(load_codes(tmp_path / "a.spc")[1][1]) is module.TopKEncoder


def test_a_class_may_move_from_a_script_to_one_module(tmp_path, define):
    save(tmp_path / "a.spc", define("__main__").TopKEncoder(atoms()))
    define.forget()
    mine = define("mine")
    assert type(load_codes(tmp_path / "a.spc")[1][1]) is mine.TopKEncoder
    define("yours")
    with pytest.raises(ValueError, match="'mine:TopKEncoder', 'yours:TopKEncoder'"):
        load_codes(tmp_path / "a.spc")


def test_the_later_definition_in_a_notebook_is_used(tmp_path, define):
    parent = "import skpatchcode\nclass TopKEncoder(skpatchcode.OMPEncoder): pass"
    define("__main__", parent)
    first, second = define("__main__"), define("__main__")
    save(tmp_path / "a.spc", first.TopKEncoder(atoms()))
    assert type(load_codes(tmp_path / "a.spc")[1][1]) is second.TopKEncoder


def test_a_subclass_is_not_taken_for_the_librarys_class(tmp_path, define):
    source = "import skpatchcode\nclass OMPEncoder(skpatchcode.OMPEncoder): pass"
    kind = define("__main__", source).OMPEncoder
    save(tmp_path / "a.spc", kind(atoms()))
    assert type(load_codes(tmp_path / "a.spc")[1][1]) is kind
    define.forget()
    assert type(load_codes(tmp_path / "a.spc")[1][1]) is not spc.OMPEncoder
