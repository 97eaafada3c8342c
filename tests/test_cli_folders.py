"""The commands keep each file's name and form, and lose none."""

import io
import json
import sys
import tracemalloc
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from skimage.data import astronaut, camera, coins

from skpatchcode import SparseInpainter
from skpatchcode.cli import main
from skpatchcode.io import load_images, save_images

GREY, COLOUR = camera()[100:140, 180:228], astronaut()[100:140, 200:248]
ALPHA = np.linspace(0, 255, GREY.size).astype(np.uint8).reshape(GREY.shape)
HYPERSTACK = np.stack([np.roll(GREY, i) for i in range(6)]).reshape(3, 2, 40, 48)
EXACTLY = "--learner dct --nonzeros 192 --patch-size 4 --no-quantize"
DENOISE = "denoise --sigma 20 --stride 4"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        """Return the JSON of a command that succeeds, or else its errors."""
        got = main([*(x.replace("~", " ") for x in line.split()), "--json"])
        out, err = capsys.readouterr()
        assert got == status, err
        return err if status else json.loads(out)

    return run


def names(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in files)


def test_a_mixed_folder_comes_back_file_by_file(run):
    files = {
        "a.jpg": [GREY],
        "a.png": [GREY[::-1]],
        "colour.bmp": [COLOUR],
        "deep/b 1.5mm.png": [COLOUR * np.uint16(251)],
        "deep/b 1.7mm.png": [GREY * np.uint16(13)],
        "float.tif": [GREY / np.float32(255)],
        "mask.png": [GREY > 100],
        "scan.tif": [GREY.T, GREY[:20]],
        "scan2.tif": [~GREY],
    }
    for name, images in files.items():
        save_images(f"in/{name}", images)
    run(f"encode in -o a.spc {EXACTLY}")
    run("decode a.spc -o out")
    assert names("out") == ["a.jpg.png", *list(files)[1:]]
    for name, own in zip(files, names("out"), strict=True):
        pairs = zip(load_images(f"in/{name}"), load_images(f"out/{own}"), strict=True)
        for original, decoded in pairs:
            assert (decoded.shape, decoded.dtype) == (original.shape, original.dtype)
            unit = 1e-3 if original.dtype.kind == "f" else original.itemsize**4 - 1
            np.testing.assert_allclose(decoded * 1.0, original * 1.0, atol=unit)
    assert all(result["snr"] > 70 for result in run("compare in out a.spc"))
    assert run("compare out in")["snr"] > 70

    Path("out/scan2.tif").rename("out/scan3.tif")
    assert "lacks scan2.tif" in run("compare in out", 1)
    Path("in/scan2.tif").unlink()
    assert "no original for scan3.tif" in run("compare in out", 1)


def test_encode_names_the_files_that_it_cannot_take(run):
    save_images("in/a.png", [GREY])
    save_images("in/bands.tif", [np.dstack([GREY] * 5)])
    assert "a.png has 1, bands.tif has 5" in run("encode in -o a.spc", 1)
    save_images("in/bands.tif", [COLOUR[:5]])
    save_images("in/nan.tif", [GREY * np.nan])
    errors = run("encode in -o a.spc", 1)
    assert "left out bands.tif: Image 0 is 5×48" in errors
    assert "left out nan.tif: Image 0 contains NaN" in errors
    run("decode a.spc -o out.npy")
    assert np.load("out.npy").shape == (1, *GREY.shape)


def test_denoise_keeps_each_files_form(run):
    Image.fromarray(GREY).save("in/grey.png", dpi=(300, 150))
    Image.fromarray(GREY * np.uint16(99)).save("in/deep.png", dpi=(300, 150))
    Image.fromarray(np.dstack([COLOUR, ALPHA])).save("in/rgba.png")
    Image.fromarray(np.dstack([GREY, ALPHA])).save("in/la.tif")
    tifffile.imwrite("in/planes.tif", COLOUR.T, photometric="rgb", planarconfig=2)
    scale = {"resolution": (4, 2), "metadata": {"axes": "ZCYX", "spacing": 0.5}}
    tifffile.imwrite("in/imagej.tif", HYPERSTACK, imagej=True, **scale)
    tifffile.imwrite("in/shaped.tif", HYPERSTACK, **scale)
    tifffile.imwrite("in/a.ome.tif", HYPERSTACK, **scale)
    run(f"{DENOISE} in -o out")
    assert names("out") == names("in")
    for name in names("in"):
        before, after = (imagecodecs.imread(f"{x}/{name}") for x in ("in", "out"))
        assert (after.shape, after.dtype) == (before.shape, before.dtype)
        assert 0 < np.abs(after - before.astype(int)).mean() < 20
        if name in ("rgba.png", "la.tif"):
            np.testing.assert_array_equal(after[..., -1], ALPHA)
    for name in "grey.png", "deep.png":
        with Image.open(f"out/{name}") as picture:
            assert picture.info["dpi"] == pytest.approx((300, 150), abs=0.1)
        run(f"{DENOISE} in/{name} -o {name}")
        assert Path(name).read_bytes() == Path("out", name).read_bytes()
    for name in "imagej.tif", "shaped.tif", "a.ome.tif":
        with tifffile.TiffFile(f"out/{name}") as tiff:
            assert (tiff.series[0].axes, tiff.pages[0].resolution) == ("ZCYX", (4, 2))
            assert name != "imagej.tif" or tiff.imagej_metadata["spacing"] == 0.5


@pytest.mark.parametrize("command", [DENOISE, "points", "encode --learner dct"])
def test_one_bad_file_is_named_and_the_rest_are_done(run, command):
    for name in "cats/1.png", "cover.png", "cut.jpg", "dogs/1.png":
        save_images(f"in/{name}", [GREY])
    Path("in/cut.jpg").write_bytes(Path("in/cut.jpg").read_bytes()[:-200])
    errors = run(f"{command} in -o out", 1)
    assert errors.startswith("error: left out cut.jpg")
    assert errors.count("\n") == 1
    good = ["cats/1.png", "cover.png", "dogs/1.png"]
    if command == "points":
        assert all(name in Path("out").read_text() for name in good)
    elif command == DENOISE:
        assert names("out") == good
    else:
        run("decode out -o back")
        assert names("back") == good


@pytest.mark.parametrize(
    "line",
    [
        "encode in/a.mat -o in/a.mat",
        "encode in/a.png -o a.spc --dictionary a.spc",
        "decode a.spc -o a.spc",
        "points in/a.png -o link.png",
        "points in -o in/a.png",
        f"{DENOISE} in/a.npz -o in/../in/a.npz",
        f"{DENOISE} in -o in",
        f"{DENOISE} in/a.png -o in",
    ],
)
def test_an_input_is_never_written_over(run, line):
    for suffix in "mat", "png", "npz":
        save_images(f"in/a.{suffix}", [GREY])
    Path("link.png").symlink_to("in/a.png")
    run("encode in/a.png -o a.spc --learner dct")
    before = {name: Path(name).read_bytes() for name in names(".")}
    assert "is an input" in run(f"{line} --force", 1)
    assert {name: Path(name).read_bytes() for name in names(".")} == before


def test_an_output_folder_within_the_input_is_not_read(run):
    save_images("in/a.png", [GREY])
    for _ in range(2):
        run(f"{DENOISE} in -o in/clean --force")
    assert names("in") == ["a.png", "clean/a.png"]
    assert run("compare in in/clean")["images"] == 1


def test_memory_does_not_grow_with_the_folder(run):
    peaks = []
    for count in 2, 2, 20:
        save_images("in", [camera()] * count, folder_format="tif")
        tracemalloc.start()
        run("compare in in")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_encode_holds_the_codes_and_not_the_folder(run, monkeypatch):
    monkeypatch.setattr("skpatchcode.cli._batches._BATCH", 2**17)
    monkeypatch.setattr("skpatchcode.cli._batches._SAMPLE", 2**17)
    peaks, image = [], camera()[:256, :256]
    for count in 4, 4, 24:
        save_images("in", [image] * count, names=range(count), folder_format="tif")
        tracemalloc.start()
        run("encode in -o a.spc --force --atoms 64 --nonzeros 1 --patch-size 16")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 20 * image.nbytes


@pytest.mark.parametrize("options", ["", "--bpp 6", "--atoms 99 --chop contrast"])
@pytest.mark.parametrize("last", [GREY.T, GREY * np.uint16(200), COLOUR])
def test_batches_do_not_change_the_codes(run, monkeypatch, options, last):
    for i, image in enumerate([GREY, ~GREY, last]):
        save_images(f"in/{i}.png", [image])
    whole = run(f"encode in -o a.spc {options}")
    monkeypatch.setattr("skpatchcode.cli._batches._BATCH", 1)
    in_parts = run(f"encode in -o b.spc {options}")
    for key in "snr", "snrl", "patches", "storage_ratio":
        assert in_parts[key] == pytest.approx(whole[key], rel=1e-3)
    assert run("compare in b.spc")["snr"] == pytest.approx(
        run("compare in a.spc")["snr"], rel=1e-3
    )


def test_a_folder_past_the_limit_is_refused_before_it_is_coded(run):
    save_images("in", [camera()] * 20, folder_format="tif")
    assert "Split them" in run("encode in -o a.spc --stride 1 --patch-size 32", 1)


def test_a_page_does_not_take_another_files_name(run):
    save_images("in/scan.tif", [GREY, GREY])
    save_images("in/scan-2.tif", [~GREY])
    run(f"encode in -o a.spc {EXACTLY}")
    run("decode a.spc -o out --format png")
    assert names("out") == ["scan-2.png", "scan-3.png", "scan.png"]
    np.testing.assert_array_equal(load_images("out/scan-2.png"), [~GREY])


def test_a_broken_link_is_named(run):
    save_images("in/a.png", [GREY])
    Path("in/b.png").symlink_to("gone.png")
    assert "left out b.png" in run(f"{DENOISE} in -o out", 1)
    assert names("out") == ["a.png"]


def test_the_worst_snr_is_not_an_exact_copys(run):
    save_images("in", [GREY, 0 * GREY], names=["grey", "black"])
    assert run("compare in/black.png in/grey.png")["snr"] == -sys.float_info.max


def test_a_files_name_stays_text(run):
    assert "run patch_size  8.png:" in run("points run~patch_size~~8.png", 1)
    save_images("in/=1+{1}.png", [GREY])
    run("points in -o points.csv")
    assert "\n0,./=1+{1}.png," in Path("points.csv").read_text()


@pytest.mark.parametrize(
    "line", ["encode 写真.png -o 写真.spc --learner dct", "points 写真.png"]
)
def test_a_name_that_the_terminal_cannot_show(monkeypatch, line):
    save_images("写真.png", [GREY])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(line.split()) == 0
    assert rb"\u5199" in sys.stdout.buffer.getvalue()


def test_codes_keep_alpha_axes_and_pixel_size(run):
    Image.fromarray(np.dstack([COLOUR, ALPHA])).save("in/a.png", dpi=(300, 300))
    scale = {"resolution": (4, 2), "metadata": {"axes": "ZCYX"}}
    tifffile.imwrite("in/b.tif", HYPERSTACK, imagej=True, **scale)
    run(f"encode in -o a.spc {EXACTLY}")
    run("decode a.spc -o out")
    assert run("compare in out")["snr"] is None
    with Image.open("out/a.png") as picture:
        np.testing.assert_array_equal(picture.getchannel("A"), ALPHA)
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    with tifffile.TiffFile("out/b.tif") as tiff:
        assert (tiff.series[0].axes, tiff.pages[0].resolution) == ("ZCYX", (4, 2))


def test_denoise_keeps_profiles_exif_and_places(run):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Maker"
    Image.fromarray(COLOUR).save("in/a.jpg", exif=exif, icc_profile=b"profile")
    tags = [(33550, "d", 3, (30, 30, 0)), (34737, "s", 0, "WGS 84|")]
    tifffile.imwrite("in/b.tif", GREY, extratags=tags, byteorder=">")
    run(f"{DENOISE} in -o out")
    with Image.open("out/a.png") as picture:
        assert picture.size == COLOUR.shape[:2]
        assert dict(picture.getexif()) == {0x010F: "Maker"}
        assert picture.info["icc_profile"] == b"profile"
    with tifffile.TiffFile("out/b.tif") as tiff:
        assert [tiff.pages[0].tags[x[0]].value for x in tags] == [x[3] for x in tags]


@pytest.mark.parametrize("mask", ["in/mask.png", "layer.png", "mask.npy", "masks"])
def test_inpaint_changes_only_what_is_masked(run, mask):
    hole = np.zeros(GREY.shape, bool)
    hole[10:30, 20:22] = True
    clean = {"deep.tif": GREY * np.uint16(99), "rgba.png": np.dstack([COLOUR, ALPHA])}
    for name, image in clean.items():
        scratched = image.copy()
        np.atleast_3d(scratched)[hole, :3] = 0
        Image.fromarray(scratched).save(f"in/{name}")
    if mask == "layer.png":
        Image.fromarray(np.uint8(hole[..., None] * [0, 0, 0, 255])).save(mask)
    elif mask == "mask.npy":
        np.save(mask, hole)
    else:
        save_images(mask, [hole] * (1 + (mask == "masks")), names=["deep", "rgba"])
    assert run(f"inpaint in --mask {mask} -o out")["files"] == 2
    for name, image in clean.items():
        filled = imagecodecs.imread(f"out/{name}")
        np.testing.assert_array_equal(filled[~hole], image[~hole], strict=True)
        holed = np.atleast_3d(image)[..., :3].astype(np.float32)
        holed[hole] = np.nan
        (expected,) = SparseInpainter().fit_transform([holed])
        expected = expected.clip(0, np.iinfo(image.dtype).max)
        np.testing.assert_allclose(np.atleast_3d(filled)[..., :3], expected, atol=0.51)


def test_inpaint_fills_nan_without_a_mask(run):
    save_images("a.tif", [np.where(ALPHA % 16 == 3, np.float32("nan"), GREY)])
    run("inpaint a.tif -o out.tif")
    assert np.abs(load_images("out.tif") - GREY).mean() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mask small.png -o b.png", "small.png is 20×48, but a.png is 40×48"),
        ("--mask two.tif -o b.png", "2 masks, for 1 images"),
        ("--mask full.png -o b.png", "no known value"),
        ("--mask full.png -o full.png --force", "is an input"),
        ("-o b.png", "with --mask"),
    ],
)
def test_inpaint_refuses(run, options, message):
    full = np.ones(GREY.shape, bool)
    files = {"a.png": [GREY], "small.png": [full[:20]], "two.tif": [full] * 2}
    for name, images in (files | {"full.png": [full]}).items():
        save_images(name, images)
    assert message in run(f"inpaint a.png {options}", 1)
    assert not Path("b.png").exists()


def test_stacks_written_to_one_file_are_all_there(run):
    for name in "ab":
        tifffile.imwrite(f"in/{name}.tif", HYPERSTACK, imagej=True)
    run(f"{DENOISE} in -o all.tif")
    assert tifffile.imread("all.tif").shape == (12, *GREY.shape)


def test_a_saved_picture_is_one_image_in_each_command(run):
    np.save("a.npy", coins())
    np.save("mask.npy", np.eye(*coins().shape))
    for command in DENOISE, "inpaint --mask mask.npy", "encode", "points":
        assert run(f"{command} a.npy -o {command[:6]}")["images"] == 1
    assert run("compare a.npy encode")["images"] == 1


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize(
    ("name", "mode", "space"),
    [
        ("a.png", "P", b"RGB "),
        ("a.png", "L", b"GRAY"),
        ("a.png", "RGB", b"RGB "),
        ("a.jpg", "L", b"RGB "),
        ("a.jpg", "CMYK", b"CMYK"),
        ("a.tif", "RGB", b"GRAY"),
    ],
)
def test_a_profile_is_kept_only_if_it_suits_the_file(run, name, mode, space, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = srgb[:16] + space + srgb[20:]
    Image.fromarray(GREY).convert(mode).save(name, icc_profile=profile)
    run(f"{DENOISE} {name} -o out.{suffix}")
    with Image.open(f"out.{suffix}") as picture:
        suits = space == {"L": b"GRAY", "RGB": b"RGB "}[picture.mode]
        assert picture.info.get("icc_profile") == (profile if suits else None)
