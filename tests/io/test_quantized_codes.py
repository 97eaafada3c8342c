import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from skimage.data import astronaut, camera
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import skpatchcode as spc
from skpatchcode._entropy.contexts import read_matrix, write_matrix
from skpatchcode._entropy.streams import Reader, Writer
from skpatchcode.io import is_codes_file, load_codes, load_metadata, save_codes
from skpatchcode.io._containers import PACKED, open_container, write_container
from skpatchcode.metrics import bits_per_pixel
from tests.common import assert_same, dense

DATA = Path(__file__).parent / "data"
GREY = [camera()[100:137, 200:250], camera()[300:324, 250:280]]
COLOUR = astronaut()[100:140, 180:260].reshape(2, 20, 80, 3) / 255
VOLUMES = [camera()[100:170, 200:209].reshape(7, 10, 9)]


def codec(size=4, atoms=None, encoder="omp", laplacian=False, dense=False, **chopping):
    return spc.make_codec(
        encoder,
        laplacian=laplacian,
        chopper=spc.PatchChopper(size, **chopping),
        dictionary=spc.DCTDictionary(None) if atoms is None else atoms,
        quantize=True,
        sparse_output=not dense,
    )


def learner():
    return spc.RandomPatchDictionary(20, random_state=0)


CASES = {
    "grey": (codec(), GREY),
    "colour": (codec((4, 5), spc.DCTDictionary(75), stride=3), COLOUR),
    "16-bit": (codec(dense=True, remove_mean=False), [GREY[0] * np.uint16(257)]),
    "contrast": (codec(laplacian=True, method="contrast"), COLOUR),
    "flat": (codec(method="contrast"), [np.full((9, 9), 7.0), GREY[0] / 1]),
    "no patches": (codec(method="contrast"), [np.zeros((9, 9))]),
    "learned": (codec(4, learner(), "threshold", stride=6), GREY),
    "signals": (codec((8,), laplacian=True, stride=9), [x[5] for x in COLOUR]),
    "volumes": (codec((2, 3, 4), laplacian=True, stride=(3, 2, 4)), VOLUMES),
    "dictionary step": (
        make_pipeline(
            spc.PatchChopper(4),
            spc.DCTDictionary(30),
            spc.OMPEncoder(),
            spc.CodeQuantizer(1e-3),
        ),
        GREY,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_quantised_codes_come_back_exactly(tmp_path, name):
    pipeline, images = CASES[name]
    codes, path = pipeline.fit_transform(images), tmp_path / "codes"
    save_codes(path, codes, pipeline, metadata={"é": 1})
    loaded_codes, loaded = load_codes(path)
    assert_same(loaded_codes, codes)
    assert type(loaded_codes.data) is type(codes.data)
    assert (loaded_codes.mark, loaded_codes.stacked) == (codes.mark, codes.stacked)
    assert_same(loaded.transform(images), codes)
    assert_same(
        loaded.inverse_transform(loaded_codes), pipeline.inverse_transform(codes)
    )
    assert is_codes_file(path)
    assert load_metadata(path) == {"é": 1}
    n_bytes = bits_per_pixel(codes) * codes.image_shapes.prod(axis=1).sum() / 8
    assert 0 < path.stat().st_size - n_bytes < (3000 if name == "learned" else 250)


@pytest.mark.parametrize("seed", range(20))
def test_any_matrix_of_integers_survives_the_entropy_coder(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 200, 2)
    values = rng.normal(size=shape) * 2 ** rng.uniform(0, rng.choice([1, 8, 48]), shape)
    values = (values * (rng.random(shape) < rng.random() ** 4)).astype(np.int64)
    widths, writer = np.full(shape[0], rng.integers(1, 9)), Writer()
    write_matrix(writer, sparse.csr_array(values), widths, [1, 4, 16])
    matrix = read_matrix(Reader(writer.finish()), int(shape[1]), widths, [1, 4, 16])
    np.testing.assert_array_equal(matrix.toarray(), values)


@pytest.mark.parametrize("name", ["colour", "contrast", "learned", "volumes"])
def test_version_2_files_still_decode(name):
    """These files were written once, from ``CASES``. Never write them again."""
    codes, pipeline = load_codes(DATA / f"version2_{name}.spc")
    with np.load(DATA / "version2_decoded.npz") as expected:
        np.testing.assert_array_equal(dense(codes.data), expected[f"{name} codes"])
        image = pipeline.inverse_transform(codes)[0]
        np.testing.assert_allclose(image, expected[name], atol=1e-4 * image.max())


@pytest.mark.parametrize(
    "edit",
    [
        lambda codes: replace(codes, data=codes.data * 0.9),
        lambda codes: replace(codes, positions=codes.positions // 2),
        spc.CodeQuantizer(1e-20).transform,
    ],
    ids=["codes", "positions", "too fine"],
)
def test_what_integers_cannot_hold_keeps_its_floats(tmp_path, edit):
    pipeline = codec()
    codes = edit(pipeline.fit_transform(GREY))
    save_codes(tmp_path / "a.spc", codes, pipeline)
    assert_same(load_codes(tmp_path / "a.spc")[0], codes)


@pytest.mark.parametrize("quantize", [True, False])
def test_omitted_atoms_are_named_by_their_checksum(tmp_path, quantize):
    atoms = (
        learner().set_params(n_components=99).fit(spc.PatchChopper(4).transform(GREY))
    )
    pipeline = spc.make_codec(
        chopper=spc.PatchChopper(4),
        dictionary=FrozenEstimator(atoms),
        quantize=quantize,
    )
    codes = pipeline.fit_transform(GREY)
    save_codes(whole := tmp_path / "whole.spc", codes, pipeline)
    save_codes(path := tmp_path / "a.spc", codes, pipeline, omit_atoms=True)
    assert path.stat().st_size < whole.stat().st_size - 3000
    for dictionary in (pipeline, atoms, atoms.components_.tolist()):
        loaded_codes, loaded = load_codes(path, dictionary=dictionary)
        assert_same(
            loaded.inverse_transform(loaded_codes), pipeline.inverse_transform(codes)
        )
    with pytest.raises(ValueError, match=r"a\.spc was saved without its atoms"):
        load_codes(path)
    with pytest.raises(ValueError, match="other atoms"):
        load_codes(path, dictionary=atoms.components_[::-1])


def test_codes_of_other_dct_atoms_are_not_saved(tmp_path):
    codes = codec().fit_transform(GREY)
    with pytest.raises(ValueError, match="other atoms"):
        save_codes(tmp_path / "a.spc", codes, codec(4, spc.DCTDictionary(16)).fit(GREY))


def blank_images(count, side):
    writer = Writer()
    writer.integers(np.array([count]))
    writer.integers(np.full(2 * count, side))
    writer.symbols(np.zeros(16 * count))
    return writer.finish()


@pytest.mark.parametrize(
    ("packed", "form", "metadata", "message"),
    [
        (blank_images(1, 20_000), {}, {}, "limit is 175,000,000"),
        (blank_images(99, 13_000), {}, {}, "limit is 4,294,967,296"),
        (blank_images(3, 13_000), {}, {}, "limit is 2 GiB"),
        (blank_images(1, 4000), {"n_codes": 10**5}, {}, "8,589,934,592 entries"),
        (blank_images(1, 99), {"n_codes": 10**6, "is_sparse": False}, {}, "2 GiB"),
        (zlib.compress(bytes(2**24), wbits=-15), {}, {}, "inflate more"),
        (b"", {}, {"a": " " * 2**26}, "limit is 64 MiB"),
    ],
    ids=["pixels", "values", "patches", "entries", "dense", "symbols", "header"],
)
def test_a_small_file_that_inflates_is_refused(
    tmp_path, monkeypatch, packed, form, metadata, message
):
    with open_container(DATA / "version2_colour.spc") as (header, _):
        header["codes"]["quantized"] |= form
    with monkeypatch.context() as patch, open(tmp_path / "a.spc", "wb") as file:
        patch.setattr("skpatchcode.io._containers._MAX_HEADER_BYTES", 2**27)
        arrays = {PACKED: np.frombuffer(packed, np.uint8)}
        write_container(file, header | {"metadata": metadata}, arrays, "a.spc")
    assert (tmp_path / "a.spc").stat().st_size < 70_000
    with pytest.raises(ValueError, match=message):
        load_codes(tmp_path / "a.spc")


def test_a_newer_compact_file_asks_for_an_upgrade(tmp_path):
    (tmp_path / "a.spc").write_bytes(b"\x89SPC\x03 and anything")
    with pytest.raises(ValueError, match=r"version 3 .* Upgrade"):
        load_codes(tmp_path / "a.spc")
