"""A file that names DCT atoms decodes alike, whatever the maths library."""

import hashlib
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from skimage.data import camera

import skpatchcode as spc
from skpatchcode._steps.dictionaries import dct
from skpatchcode.io import load_codes, save_codes

STORED = Path(__file__).parent / "data" / "c0ebcfe"
VOLUME = camera()[100:228, 200:208].reshape(1, 8, 16, 8)


class OtherHypot:
    """Stands for the hypot of another maths library, whose last bit may differ."""

    def __call__(self, a, b):
        return np.sqrt(a * a + b * b)

    def reduce(self, values, axis):
        return reduce(self, np.moveaxis(values, axis, 0))


def use_another_maths_library(monkeypatch):
    cos = np.cos
    monkeypatch.setattr(np, "hypot", OtherHypot())
    monkeypatch.setattr(np, "cos", lambda x: np.nextafter(cos(x), 2))


def save_volume(path, dtype):
    codec = spc.make_codec(
        chopper=spc.PatchChopper((8, 8, 8)), dictionary=spc.DCTDictionary()
    )
    save_codes(path, codes := codec.fit_transform(VOLUME.astype(dtype)), codec)
    return codec.inverse_transform(codes)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_new_file_decodes_alike_elsewhere(tmp_path, monkeypatch, dtype):
    expected = save_volume(tmp_path / "a.spc", dtype)
    use_another_maths_library(monkeypatch)
    codes, codec = load_codes(tmp_path / "a.spc")
    np.testing.assert_allclose(codec.inverse_transform(codes), expected, atol=1e-3)


def test_a_file_from_x86_decodes_alike_elsewhere(monkeypatch):
    use_another_maths_library(monkeypatch)
    codes, codec = load_codes(STORED / "dct_volumes.spc")
    with np.load(STORED / "decoded.npz") as decoded:
        expected = decoded["dct_volumes"]
    np.testing.assert_allclose(codec.inverse_transform(codes), expected, atol=1e-3)


def test_every_count_keeps_the_atoms_that_it_had_on_x86(monkeypatch):
    """The digest is that of commit c0ebcfe with glibc 2.36. It must never change."""
    use_another_maths_library(monkeypatch)
    signs = hashlib.sha256()
    shapes = (6, 12), (10, 10), (13, 15), (4, 4, 4, 1), (6, 6, 6, 1), (3, 5, 10, 1)
    for shape in shapes:
        rows = np.zeros((1, np.prod(shape)))
        for count in range(1, 2 * rows.size):
            atoms = spc.DCTDictionary(count, patch_shape=shape).fit(rows).components_
            signs.update((atoms > 1e-6).tobytes())
    assert signs.hexdigest()[:16] == "2fe93ea2ebe19631"


@pytest.mark.parametrize("first", [1, 100, 254])
def test_two_swapped_atoms_are_noticed(tmp_path, monkeypatch, first):
    save_volume(tmp_path / "a.spc", "f4")
    order, make = np.arange(256), dct.dct_atoms
    order[[first, first + 1]] = first + 1, first
    monkeypatch.setattr(dct, "dct_atoms", lambda *args: make(*args)[order])
    with pytest.raises(ValueError, match=r"a\.spc .* DCT atoms .* checksum"):
        load_codes(tmp_path / "a.spc")
