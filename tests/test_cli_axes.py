"""``denoise`` and ``inpaint`` on signals and volumes, and on files without noise."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import loadmat, savemat

import skpatchcode as spc
from skpatchcode.cli import main
from skpatchcode.io import load_images, save_codes, save_images

assert_same = partial(np.testing.assert_array_equal, strict=True)
DENOISE = "denoise --sigma 10 --stride 2"


def wave(*shape, noise=10, dtype=float):
    clean = 120 + 60 * np.sin(np.indices(shape).sum(axis=0) / 9)
    return (clean + np.random.default_rng(0).normal(0, noise, shape)).astype(dtype)


def denoised(samples, size, dtype=None, atoms=None):
    denoiser = spc.SparseDenoiser(
        atoms, sigma=10, patch_size=size, stride=2, random_state=0
    )
    result = np.array(denoiser.fit_transform(list(samples)))
    return result.round().astype(dtype) if dtype else result


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Return the stderr of a command, whose stdout must be JSON if it succeeds."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        got = main([*line.split(), "--json"])
        out, err = capsys.readouterr()
        assert got == status, err
        assert status or json.loads(out)["files"]
        return err

    return run


def test_signals_keep_their_arrangement_and_type(run):
    signals = wave(3, 300, dtype=np.int16)
    one, all_three = (
        denoised(signals[:1], (64,), "i2")[0],
        denoised(signals, (16,), "i2"),
    )
    np.save("one.npy", signals[0])
    np.savez("rows.npz", x=signals, rate=8000)
    savemat("column.mat", {"x": signals[0][:, None], "rate": 8000})
    savemat("columns.mat", {"x": signals.T})
    assert run(f"{DENOISE} one.npy -o a.npy --axes 1") == ""
    assert_same(np.load("a.npy"), one)
    run(f"{DENOISE} column.mat -o a.mat --axes 1")
    assert_same(loadmat("a.mat", spmatrix=False)["images"], one[:, None])
    run(f"{DENOISE} rows.npz -o a.npz --axes 1 --patch-size 16")
    assert_same(load_images("a.npz", n_axes=1), all_three)
    run(f"{DENOISE} columns.mat -o b.mat --axes 1 --patch-size 16 --sample-axis 1")
    assert_same(loadmat("b.mat", spmatrix=False)["images"], all_three.T)


def test_cells_of_signals(run):
    save_images("a.mat", signals := [wave(90), wave(120)], n_axes=1)
    run(f"{DENOISE} a.mat -o b.mat --axes 1")
    for result, signal in zip(load_images("b.mat", n_axes=1), signals, strict=True):
        assert np.std(result - wave(len(signal), noise=0)) < 7


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.parametrize(
    ("axes", "shape"),
    [("ZYX", (6, 12, 14)), ("TZCYX", (2, 5, 2, 12, 14)), ("ZYXS", (5, 12, 14, 3))],
)
def test_a_stack_comes_back_as_it_was_arranged(run, kind, axes, shape):
    tifffile.imwrite(
        "a.tif",
        wave(*shape, dtype="u1"),
        metadata={"axes": axes},
        resolution=(4, 2),
        **kind,
    )
    run(f"{DENOISE} a.tif -o b.tif --axes 3")
    expected = denoised(load_images("a.tif", n_axes=3), (4, 4, 4), "u1")
    assert_same(load_images("b.tif", n_axes=3), expected)
    with tifffile.TiffFile("a.tif") as a, tifffile.TiffFile("b.tif") as b:
        assert (b.series[0].axes, b.series[0].shape) == (axes, shape)
        assert b.pages[0].description == a.pages[0].description
        assert b.pages[0].resolution == (4, 2)


def test_channels_before_depth(run):
    array = wave(2, 6, 12, 14, dtype="u2")
    tifffile.imwrite("a.tif", array, ome=True, metadata={"axes": "CZYX"})
    run(f"{DENOISE} a.tif -o b.tif --axes 3 --patch-size 2x4x6")
    (expected,) = denoised([np.moveaxis(array, 0, -1)], (2, 4, 6), "u2")
    assert_same(tifffile.imread("b.tif"), np.moveaxis(expected, -1, 0))


def test_a_folder_of_volumes(run):
    volume = wave(6, 12, 14, dtype="u1")
    Path("in/deep").mkdir(parents=True)
    np.save("in/deep/a.npy", volume)
    np.save("in/.hidden.npy", volume)
    savemat("in/b.mat", {"x": volume})
    first, *others = map(Image.fromarray, volume)
    first.save("in/c.tif", save_all=True, append_images=others, compression="tiff_lzw")
    run(f"{DENOISE} in -o out --axes 3")
    written = sorted(x.as_posix() for x in Path("out").rglob("*.*"))
    assert written == ["out/b.mat", "out/c.tif", "out/deep/a.npy"]
    run(f"{DENOISE} in/deep/a.npy -o a.tif --axes 3")
    for name in *written, "a.tif":
        assert_same(load_images(name, n_axes=3), denoised([volume], (4, 4, 4), "u1"))
    run(f"{DENOISE} in/c.tif -o c.npy --axes 3")
    assert_same(np.load("c.npy"), denoised([volume], (4, 4, 4))[0])


@pytest.mark.parametrize("is_one_series", [True, False])
def test_no_data_in_a_volume(run, is_one_series):
    volume, mask = wave(6, 12, 14, noise=1, dtype="i2"), np.zeros((6, 12, 14), bool)
    volume[1:3, :4, :4], mask[2:4, 3:6, 3:6] = -9999, True
    for part in [volume] if is_one_series else volume:
        tifffile.imwrite(
            "a.tif", part, extratags=[(42113, "s", 0, "-9999")], append=True
        )
    run(f"{DENOISE} a.tif -o b.tif --axes 3")
    assert_same(np.isnan(load_images("b.tif")), volume == -9999)
    np.save("mask.npy", mask)
    run("inpaint a.tif --mask mask.npy -o c.tif --axes 3")
    filled = tifffile.imread("c.tif")
    assert_same(filled[~mask], volume[~mask])
    assert np.abs(filled - wave(6, 12, 14, noise=0))[mask].max() < 8


def test_one_mask_serves_each_time_and_channel(run):
    clean, mask = (
        wave(2, 5, 2, 12, 14, noise=0, dtype="u1"),
        np.zeros((5, 12, 14), "u1"),
    )
    mask[1:3, 4:6, 3:9] = 255
    hole = np.broadcast_to(mask[:, None] > 0, clean.shape)
    tifffile.imwrite("a.tif", clean * ~hole, imagej=True)
    tifffile.imwrite("mask.tif", mask)
    run("inpaint a.tif --mask mask.tif -o b.tif --axes 3")
    errors = np.abs(tifffile.imread("b.tif") - clean.astype(float))
    assert not errors[~hole].any()
    assert errors.max() < 8


def test_gaps_in_signals(run):
    clean, gaps = wave(2, 300, noise=0).T, np.zeros((300, 2), bool)
    gaps[50:55, 0] = gaps[200:204, 1] = True
    np.save("nan.npy", np.where(gaps, np.nan, clean))
    np.save("zero.npy", clean * ~gaps)
    np.save("mask.npy", gaps)
    for source in "nan.npy", "zero.npy --mask mask.npy":
        run(f"inpaint {source} -o b.npy -f --axes 1 --sample-axis 1")
        assert_same(np.load("b.npy")[~gaps], clean[~gaps])
        np.testing.assert_allclose(np.load("b.npy"), clean, atol=3)


@pytest.mark.parametrize("atoms", ["atoms.spc", "atoms.npy --patch-size 8"])
def test_saved_atoms_for_signals(run, atoms):
    rows = np.linalg.qr(np.vander(np.arange(8.0), increasing=True))[0].T
    codec = spc.make_codec(chopper=spc.PatchChopper((8,)), dictionary=rows)
    save_codes("atoms.spc", codec.fit_transform([wave(96)]), codec)
    np.save("atoms.npy", rows)
    np.save("a.npy", wave(96))
    run(f"{DENOISE} a.npy -o b.npy --axes 1 --dictionary {atoms}")
    expected = denoised([wave(96)], (8,), atoms=rows)[0]
    np.testing.assert_allclose(np.load("b.npy"), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("denoise signal.npy -o b.npy", 1, "Give --axes 1 for a signal"),
        ("inpaint both.npz --variable x -o b.npy", 1, "Give --axes 1 for a signal"),
        ("denoise signal.npy -o b.tif --axes 1", 1, "Write .npy"),
        ("denoise volume.npy -o b.png --axes 3", 1, "Write .npy"),
        ("denoise a.png -o b.npy --axes 1", 1, "files hold signals"),
        ("denoise a.png -o b.tif --axes 3", 1, "must be in one file"),
        ("denoise both.npz --variable y -o b.npy --axes 1", 1, "--sample-axis"),
        (
            "denoise both.npz -o b.npy --axes 3",
            1,
            "no volumes of numbers: it has shape",
        ),
        ("denoise volume.npy -o b.npy --axes 3 --order C", 1, "with --axes 2"),
        ("denoise volume.npy -o b.npy --axes 3 --gray", 1, "--gray does not apply"),
        (
            "denoise volume.npy -o b.npy --axes 3 --patch-size 4x4",
            2,
            "each of --axes 3",
        ),
        ("denoise volume.npy -o b.npy --axes 4", 2, "--axes"),
        ("inpaint volume.npy -o b.npy --axes 3 --mask a.png", 1, "is 1×12×14, but"),
    ],
)
def test_errors_name_the_cure(run, line, status, message):
    np.save("signal.npy", wave(256))
    np.save("volume.npy", wave(6, 12, 14))
    np.savez("both.npz", x=wave(256), y=wave(256, 2))
    save_images("a.png", [wave(12, 14, dtype="u1")])
    assert message in run(line, status)
    assert not list(Path().glob("b.*"))


def test_denoise_says_when_it_removes_nothing(run):
    drawing = np.kron(np.eye(4, dtype="u1") * 255, np.ones((12, 12), "u1"))
    save_images("in", [drawing, drawing, wave(48, 48, dtype="u1")], names=list("abc"))
    for source, which in ("in/a.png", "a.png"), ("in", "2 of 3 files"):
        err = run(f"denoise {source} -o out -f --stride 4")
        assert err.startswith(f"warning: Nothing was removed from {which}. No noise")
        assert "--sigma" in err
    assert run("denoise in/c.png -o out -f --stride 4") == ""
    assert "Raise --sigma" in run("denoise in/c.png -o out -f --stride 4 --sigma 0.01")
