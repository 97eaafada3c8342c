import contextlib
import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat
from skimage.data import astronaut, camera, coffee
from skimage.metrics import peak_signal_noise_ratio as psnr
from sklearn.pipeline import make_pipeline

import skpatchcode as spc
from skpatchcode.cli import main
from skpatchcode.io import load_codes, load_images, save_codes, save_images
from skpatchcode.metrics import snr

GREY = camera()[100:237, 180:330]
COLOUR = astronaut()[40:177, 150:300]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_images("grey.png", [GREY])


@pytest.fixture
def run(capsys):
    """Run a command that must succeed quietly, and return its JSON."""

    def run(line):
        status = main([*line.split(), "--json"])
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out)

    return run


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True)


@pytest.mark.parametrize(
    "image", [GREY, COLOUR, COLOUR * np.uint16(251)], ids=["grey", "colour", "16-bit"]
)
def test_encode_then_decode_in_another_process(run, image):
    save_images("été.PNG", [image])
    run("encode été.PNG -o a.spc --learner random --ratio 0.1")
    python("-m", "skpatchcode", "decode", "a.spc", "-o", "à plat.npy")
    run("decode a.spc -o out.png")
    codec = spc.make_codec(
        compression_ratio=0.1, selection="residual", quantize=True, random_state=0
    )
    expected = codec.inverse_transform(codec.fit_transform(image[None]))
    np.testing.assert_array_equal(np.load("à plat.npy"), expected, strict=True)
    rounded = expected.round().clip(0, np.iinfo(image.dtype).max).astype(image.dtype)
    np.testing.assert_array_equal(load_images("out.png"), rounded, strict=True)


@pytest.mark.parametrize(
    ("options", "params"),
    [
        (
            "--nonzeros 3 --tolerance 0.2 --max-residual 9 --selection residual "
            "--stride 4",
            {
                "n_nonzero_coefs": 3,
                "max_relative_residual": 0.2,
                "max_residual": 9,
                "selection": "residual",
                "stride": 4,
            },
        ),
        (
            "--encoder cg --l1-penalty 90 --dumping-factor 0.1 --laplacian "
            "--patch-size 5",
            {"l1_penalty": 90, "dumping_factor": 0.1, "ridge": 0.25, "patch_size": 5},
        ),
        (
            "--encoder threshold --ratio 0.05 --split-sign --chop contrast --decay 2 "
            "--threshold 0.2 --atoms 30",
            {"target_ratio": 0.05, "split_sign": True, "decay": 2, "threshold": 0.2},
        ),
        (
            "--chop points --atoms 9 --candidates 12 --sampling contrast --seed 7",
            {
                "n_components": 9,
                "n_candidates": 12,
                "sampling": "contrast",
                "random_state": 7,
                "fraction": 0.1,
            },
        ),
    ],
)
def test_options_reach_the_pipeline_and_statistics_are_the_librarys(
    run, options, params
):
    results = run(f"encode grey.png -o a.spc {options}")
    codes, codec = load_codes("a.spc")
    saved = [(key.split("__")[-1], value) for key, value in codec.get_params().items()]
    assert [item for item in params.items() if item not in saved] == []
    assert results["snr"] == snr([GREY], codec.inverse_transform(codes))
    assert results["compression_ratio"] == codes.data.nnz / GREY.size
    compared = run("compare grey.png a.spc")
    for key in ("snr", "snrl", "bytes", "compression_ratio", "storage_ratio"):
        assert compared[key] == results[key]


@pytest.mark.parametrize(
    "image",
    [GREY, COLOUR, COLOUR * np.uint16(251), np.float32(GREY / 99 - 1)],
    ids=["grey", "colour", "16-bit", "float"],
)
def test_by_default_a_picture_gets_35_db(run, image):
    save_images("in.tif", [image])
    assert run("encode in.tif -o a.spc")["atoms_from"] == "DCT"
    run("decode a.spc -o out.tif")
    (rebuilt,) = load_images("out.tif")
    assert rebuilt.dtype == image.dtype
    assert 34.8 < psnr(image, rebuilt, data_range=np.ptp(image)) < 36.5


def test_a_default_file_is_smaller_than_a_jpeg_that_is_no_better(run):
    save_images("in.png", [image := coffee()])
    n_bytes = run("encode in.png -o a.spc")["bytes"]
    run("decode a.spc -o out.png")
    Image.fromarray(image).save("a.jpg", quality=85, optimize=True)
    assert psnr(image, load_images("a.jpg")[0]) < psnr(image, load_images("out.png")[0])
    assert n_bytes < 0.75 * Path("a.jpg").stat().st_size


@pytest.mark.parametrize(
    "options",
    [
        "--bpp 0.4",
        "--bpp 3",
        "--bpp 1 --laplacian --chop contrast",
        "--bpp 2 --encoder cg --learner dct --atoms 64",
        "--bpp 3 --encoder threshold --atoms 30",
        "--bpp 4 --no-quantize",
    ],
)
def test_bpp_caps_the_whole_file_closely(run, options):
    results = run(f"encode grey.png -o a.spc {options}")
    rate, cap = 8 * Path("a.spc").stat().st_size / GREY.size, float(options.split()[1])
    assert 0.97 * cap < rate == results["bits_per_pixel"] <= cap
    assert run("compare grey.png a.spc")["snr"] == results["snr"]


def test_a_cap_that_cannot_be_met_gives_the_least(run, capsys):
    assert main(["encode", "grey.png", "-o", "a.spc", "--bpp", "0.01"]) == 1
    least = re.search(r"--bpp 0.01 .* least is ([\d.]+),", capsys.readouterr().err)[1]
    assert not Path("a.spc").exists()
    assert run(f"encode grey.png -o a.spc --bpp {least}")["bits_per_pixel"] <= float(
        least
    )
    save_images("flat.png", [np.full((200, 200), 7, np.uint8)])
    for options in ("", "--bpp 1"):
        assert run(f"encode flat.png -o b.spc -f {options}")["bytes"] < 300


@pytest.mark.parametrize("atoms", ["other.spc", "other.npy"])
def test_omitted_atoms_are_needed_to_decode(run, capsys, atoms):
    run("encode grey.png -o other.spc --atoms 99")
    run("encode grey.png -o wrong.spc --atoms 99 --seed 1")
    np.save("other.npy", load_codes("other.spc")[1][-2].components_)
    results = run(f"encode grey.png -o a.spc --dictionary {atoms} --omit-atoms --bpp 1")
    assert run(f"compare grey.png a.spc --dictionary {atoms}")["snr"] == results["snr"]
    run(f"decode a.spc -o a.png --dictionary {atoms}")
    for options, message in (
        ("", "Pass them as"),
        ("--dictionary wrong.spc", "those of"),
    ):
        assert main(f"decode a.spc -o b.png {options}".split()) == 1
        assert f"{message} --dictionary" in capsys.readouterr().err


def test_a_folder_keeps_its_names(run, tmp_path):
    save_images("in", [GREY, GREY[:99]], names=["cats/é 2", "dogs/é 10"])
    assert run("encode in -o a.spc --ratio 0.05")["compression_ratio"] <= 0.05
    run("decode a.spc -o out")
    run("decode a.spc -o small --format jpg")
    assert (tmp_path / "out/dogs/é 10.png").exists()
    assert (tmp_path / "small/cats/é 2.jpg").exists()
    same, decoded = run("compare in in out")
    assert same["snr"] is None
    assert decoded["snr"] == snr(load_images("in"), load_images("out"))


def test_saved_atoms_bring_their_patch_size_and_filter(run):
    save_images("other.png", [camera()[300:400, 200:300]])
    run("encode other.png -o other.spc --patch-size 5 --laplacian --atoms 40")
    assert (
        run("encode grey.png -o a.spc --dictionary other.spc")["atoms_from"]
        == "other.spc"
    )
    atoms, codec = load_codes("other.spc")[1][-2].components_, load_codes("a.spc")[1]
    np.testing.assert_array_equal(codec[-2].components_, atoms)
    assert isinstance(codec[0], spc.LaplacianPreprocessor)
    np.save("atoms.npy", atoms)
    run("encode grey.png -o b.mat --dictionary atoms.npy --patch-size 5")
    first = loadmat("b.mat", spmatrix=False)["dictionary"][:, 0]
    np.testing.assert_array_equal(first, atoms[0].reshape(5, 5).ravel("F"))


def test_array_options_and_the_dct(run):
    images = COLOUR[:60].reshape(3, 20, 150, 3)
    savemat("a.mat", {"X": images.reshape(3, -1).T, "other": np.eye(3)})
    layout = "--variable X --image-shape 20x150x3 --order C --sample-axis 1 --gray"
    run(f"encode a.mat -o a.spc {layout} --learner dct --nonzeros 64 --no-quantize")
    run("decode a.spc -o out")
    expected = images @ [0.2125, 0.7154, 0.0721]
    np.testing.assert_allclose(load_images("out"), expected, atol=0.51)


def test_decoding_a_file_saved_from_python(run):
    codec = make_pipeline(
        spc.RowsToImages(GREY.shape),
        spc.make_codec(random_state=0),
        spc.PatchVectorizer(),
    )
    codes = codec.fit_transform(GREY.reshape(1, -1))
    save_codes("codes", codes, codec, metadata={"filenames": 3, "dtype": "mine"})
    run("decode codes -o out.tif")
    expected = codec.inverse_transform(codes).reshape(1, *GREY.shape)
    np.testing.assert_array_equal(load_images("out.tif"), expected)
    assert run("compare grey.png codes")["snr"] == snr(GREY[None], expected)


def test_denoise(run):
    noise = np.random.default_rng(0).normal(0, 10, (2, *GREY.shape))
    save_images("noisy.tif", GREY + noise, dtype=np.uint8)
    results = run("denoise noisy.tif -o out --stride 4 --patch-size 6 --seed 3")
    denoiser = spc.SparseDenoiser(patch_size=6, stride=4, random_state=3)
    expected = denoiser.fit_transform(load_images("noisy.tif")).round().clip(0, 255)
    np.testing.assert_array_equal(load_images("out"), expected)
    assert results["sigma"] == pytest.approx(10, rel=0.3)

    run("encode grey.png -o a.spc --patch-size 5")
    run("denoise noisy.tif -o out.npy --sigma 12 --dictionary a.spc")
    denoiser = spc.SparseDenoiser(
        load_codes("a.spc")[1][-2].components_, sigma=12, patch_size=5
    )
    expected = denoiser.fit_transform(load_images("noisy.tif"))
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_gui_without_its_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "nicegui", None)
    assert main(["gui"]) == 1
    assert "pip install '.[gui]'" in capsys.readouterr().err


def test_points(run):
    (expected,) = spc.InterestPointDetector(max_points=5).transform([GREY])
    assert run("points grey.png --max-points 5")[0]["points"] == expected.tolist()
    assert run("points grey.png --max-points 5 -o points.csv")["points"] == 5
    with open("points.csv") as file:
        listed = [[int(row["row"]), int(row["column"])] for row in csv.DictReader(file)]
    assert listed == expected.tolist()


@pytest.mark.parametrize(
    "line",
    [
        "encode grey.png",
        "decode a.spc",
        "denoise grey.png --stride 8 --sigma 10",
        "points grey.png",
    ],
)
def test_nothing_is_overwritten_without_force(run, capsys, tmp_path, line):
    run("encode grey.png -o a.spc")
    (path := tmp_path / "taken.mat").write_text("old")
    assert main([*line.split(), "-o", "taken.mat"]) == 1
    assert "Add --force" in capsys.readouterr().err
    assert path.read_text() == "old"
    run(f"{line} -o taken.mat --force")
    assert path.stat().st_size > 100


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("encode absent.png -o b.spc", 1, "absent.png: No such file"),
        ("encode grey.png", 2, "Missing option '--output'"),
        ("encode grey.png -o b.png", 2, "codes, not images"),
        ("encode grey.png -o b.spc --alpha 1", 2, "does not apply with --encoder omp"),
        ("encode grey.png -o b.spc --decay 1", 2, "does not apply with --chop grid"),
        ("encode grey.png -o b.spc --nonzeros 0", 1, "--nonzeros must be an integer"),
        ("encode grey.png -o b.spc --stride 0", 1, "--stride must be an integer"),
        ("encode grey.png -o b.spc --patch-size 200", 1, "Lower --patch-size"),
        ("encode two.npz -o b.spc", 1, "--variable a (4×35), --variable 'b;c' (5×5)"),
        ("encode two.npz -o b.spc --variable a", 1, "--image-shape 7x5, --image-shape"),
        ("encode two.npz -o b.spc --image-shape big", 2, "such as 112x92"),
        ("encode deep.png -o b.spc --dictionary a.spc", 1, "--gray if they are grey"),
        ("encode grey.png -o b.spc --bpp 0", 2, "above 0"),
        ("encode grey.png -o b.spc --bpp 1 --ratio 0.1", 2, "not apply with --bpp"),
        ("encode grey.png -o b.mat --bpp 1", 2, "not apply with a .mat"),
        ("encode grey.png -o b.spc --omit-atoms", 2, "atoms would be lost"),
        ("decode grey.png -o b.png", 1, "cannot be read as a file of codes"),
        ("decode a.spc -o b.doc", 1, "expected a folder, or one of .png"),
        ("decode a.spc -o .", 1, "Add --force"),
        ("compare grey.png deep.png", 1, "on another scale"),
        ("compare grey.png unit.tif", 1, "on another scale"),
        ("compare unit.tif grey.png", 1, "on another scale"),
        ("encode grey.png -o b.BMP", 2, "codes, not images"),
        ("encode grey.png -o b.spc --ratio 5", 2, "such as 0.05 for 5%"),
        ("encode deep.png -o b.spc --dictionary a.npy", 1, "have 64 values"),
        ("decode a.spc -o b.v2/", 1, "create it first"),
        ("points \x1b[2J.png", 1, r"\x1b[2J.png"),
        ("gui absent", 2, "does not exist"),
    ],
)
def test_errors_are_one_line(run, capsys, tmp_path, line, status, message):
    run("encode grey.png -o a.spc")
    np.savez("two.npz", **{"a": np.ones((4, 35)), "b;c": np.eye(5)})
    save_images("deep.png", [COLOUR * np.uint16(257)])
    save_images("unit.tif", [GREY / 255])
    np.save("a.npy", np.eye(70, 64))
    assert main(line.split()) == status
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not list(tmp_path.glob("b.*"))


@pytest.mark.filterwarnings("default")
def test_text_results_progress_and_warnings(capsys):
    assert (
        main(["encode", "grey.png", "-o", "a.spc", "--atoms", "999", "--progress"]) == 0
    )
    out, err = capsys.readouterr()
    assert " dB\n" in out
    assert "flatters" in out
    assert "\nwarning: Only " in "\n" + err.replace("\r", "\n")
    assert "100%" in err


def test_help_loads_no_numerical_library():
    result = python("-X", "importtime", "-m", "skpatchcode", "encode", "--help")
    assert "--dictionary" in result.stdout
    assert "numpy" not in result.stderr


def test_points_print_to_a_stream_that_takes_only_text():
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        assert main(["points", "grey.png", "--max-points", "2"]) == 0
    assert stream.getvalue().startswith("image,file,row,column,score\n0,grey.png,")
