"""A TIFF's declared no-data value is NaN in memory, and itself again in a file."""

import json
from functools import partial

import numpy as np
import pytest
import tifffile
from skimage.data import camera

from skpatchcode.cli import main
from skpatchcode.io import load_images, read_stacks, save_images, write_stacks

assert_same = partial(np.testing.assert_array_equal, strict=True)
PICTURE = camera()[100:164, 180:260].clip(1, 254)
GAP = np.zeros(PICTURE.shape, bool)
GAP[:, :12] = GAP[40, 50] = True
KINDS = [
    ("float32", "-9999"),
    ("float32", "nan"),
    ("float32", "-3.4028234663852886e+38"),
    ("float64", "-9999.9"),
    ("float32", "-9999.9"),
    ("uint8", "0"),
    ("uint16", "65535"),
    ("int32", "-2147483648"),
]
each_kind = pytest.mark.parametrize(("dtype", "text"), KINDS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def write(name, dtype, text, values=PICTURE, gap=GAP, tags=(), **options):
    stored = np.where(gap, float(text), values).astype(dtype)
    tifffile.imwrite(name, stored, extratags=[(42113, "s", 0, text), *tags], **options)
    return stored


def declared(name):
    with tifffile.TiffFile(name) as tiff:
        return [page.tags.valueof(42113) for page in tiff.pages]


@each_kind
def test_read_as_nan_and_written_back_exactly(dtype, text):
    stored = write("a.tif", dtype, text)
    (image,) = load_images("a.tif")
    np.testing.assert_array_equal(image, np.where(GAP, np.nan, PICTURE))
    write_stacks("b.tif", read_stacks("a.tif"))
    save_images(
        "c.tif", [image], dtype=dtype, nodata=json.loads(text.replace("nan", "NaN"))
    )
    for name in "b.tif", "c.tif":
        assert_same(tifffile.imread(name), stored)
        assert declared(name) == [text]


def test_large_integers_keep_their_values():
    write("a.tif", "int32", "0", values := 2**30 + PICTURE.astype(int))
    np.testing.assert_array_equal(load_images("a.tif")[0][~GAP], values[~GAP])


@pytest.mark.parametrize("text", ["0", "-9999", "nan", "0.5"])
def test_a_file_without_missing_pixels_keeps_its_type_and_its_tag(text):
    write("a.tif", "uint8", text, gap=False)
    assert_same(load_images("a.tif")[0], PICTURE)
    write_stacks("b.tif", read_stacks("a.tif"))
    assert declared("b.tif") == [text]


def test_each_band_has_its_own_gaps_and_they_turn_with_the_picture():
    gaps = np.dstack([GAP, GAP[:, ::-1], np.zeros_like(GAP)])
    bands, turned = np.dstack([PICTURE] * 3), [(274, "H", 1, 6)]
    stored = write("a.tif", "uint16", "0", bands, gaps, turned, photometric="rgb")
    assert_same(np.isnan(load_images("a.tif")[0]), np.rot90(gaps, -1))
    grey = load_images("a.tif", as_gray=True)[0]
    assert_same(np.isnan(grey), np.rot90(gaps.any(axis=2), -1))
    write_stacks("b.tif", read_stacks("a.tif"))
    assert_same(tifffile.imread("b.tif"), np.rot90(stored, -1))


def test_a_palettes_no_data_is_an_index():
    ramp = np.arange(256, dtype=np.uint16) << 8
    write("a.tif", "uint8", "0", colormap=np.stack([ramp, ramp[::-1], 0 * ramp]))
    assert_same(np.isnan(load_images("a.tif")[0]), np.dstack([GAP] * 3))


@pytest.mark.parametrize(
    ("dtype", "nodata", "values", "expected"),
    [
        ("uint8", 0, [-5, 0, 0.4], [1, 1, 1]),
        ("uint8", 255, [254.6, 255, 300], [254, 254, 254]),
        ("int16", 0, [-0.3, 0.3, 7], [-1, 1, 7]),
        ("int16", -32768, [-1e6, -32768.2, 0], [-32767, -32767, 0]),
        ("float32", 1, [1 + 1e-12, 0, 2], [1 - 2**-24, 0, 2]),
    ],
)
def test_no_valid_pixel_becomes_no_data(dtype, nodata, values, expected):
    save_images("a.tif", [np.array([[np.nan, *values]])], dtype=dtype, nodata=nodata)
    assert tifffile.imread("a.tif").tolist() == [[nodata, *expected]]


def test_pixels_that_already_have_the_value_keep_it():
    save_images("a.tif", images := np.float32([[[-9999, 1]]]), nodata=-9999)
    assert_same(tifffile.imread("a.tif"), images[0])


@pytest.mark.parametrize(("name", "n_axes"), [("a.tif", 2), ("a", 2), ("a", 3)])
def test_every_page_and_file_declares_it(name, n_axes):
    images = np.where([GAP, ~GAP, GAP], np.float32("nan"), PICTURE)
    images = images[None] if n_axes == 3 else images
    save_images(name, images, dtype="uint8", nodata=0, n_axes=n_axes)
    assert_same(load_images(name, n_axes=n_axes), images)


@pytest.mark.parametrize(
    ("name", "nodata", "message"),
    [
        ("a.tif", None, "give nodata"),
        ("a.tif", -9999, "cannot hold nodata"),
        ("a.tif", np.nan, "cannot hold nodata"),
        ("a.png", 0, "cannot declare"),
    ],
)
def test_missing_pixels_that_a_file_cannot_hold(name, nodata, message):
    with pytest.raises(ValueError, match=message):
        save_images(name, [np.where(GAP, np.nan, PICTURE)], dtype="u1", nodata=nodata)


@each_kind
def test_denoise_returns_missing_pixels_as_they_were(run, dtype, text):
    noisy = (PICTURE + np.random.default_rng(0).normal(0, 15, GAP.shape)).clip(1, 254)
    stored = write("a.tif", dtype, text, noisy)
    run("denoise a.tif -o b.tif --stride 2")
    result = tifffile.imread("b.tif")
    assert_same(result[GAP], stored[GAP])
    assert_same(np.isnan(load_images("b.tif")[0]), GAP)
    before, after = (
        np.std(x[~GAP] - PICTURE[~GAP].astype(float)) for x in (noisy, result)
    )
    assert after < 0.6 * before


def test_a_slanted_border_does_not_hide_the_noise(run):
    noisy = camera()[:256, 100:356] + np.random.default_rng(0).normal(0, 15, (256, 256))
    write("a.tif", "float32", "-9999", noisy, np.indices(noisy.shape).sum(axis=0) < 250)
    assert run("denoise a.tif -o b.tif --stride 4")["sigma"] == pytest.approx(15, 0.1)


def test_denoise_tells_nan_from_no_data_and_takes_an_empty_page(run):
    pages = np.where(np.eye(*GAP.shape), np.nan, [PICTURE] * 2)
    stored = write("a.tif", "float32", "-9999", pages, [GAP, GAP | True])
    run("denoise a.tif -o b.tif --stride 4 --sigma 5")
    is_valid = stored > 0
    assert_same(tifffile.imread("b.tif")[~is_valid], stored[~is_valid])


@each_kind
def test_inpaint_fills_no_data_only_under_the_mask(run, dtype, text):
    stored, mask = write("a.tif", dtype, text), np.zeros_like(GAP)
    mask[39:42, 49:52] = True
    save_images("mask.png", [mask])
    run("inpaint a.tif --mask mask.png -o b.tif")
    result = tifffile.imread("b.tif")
    assert_same(result[~mask], stored[~mask])
    assert np.abs(result[mask] - PICTURE[mask].astype(float)).max() < 40
    run("inpaint a.tif -o c.tif")
    assert not np.isnan(load_images("c.tif")).any()


@each_kind
def test_compare_leaves_missing_pixels_out(run, dtype, text):
    write("a.tif", dtype, text, PICTURE // 20 * 10 + 10)
    other = np.where(GAP, 7, PICTURE // 20 * 9 + 9).astype(dtype)
    tifffile.imwrite("b.tif", other)
    result = run("compare a.tif b.tif")
    assert (result["snr"], result["snrl"]) == pytest.approx((20, 20))


@pytest.mark.parametrize("background", ["rbf", "pca"])
def test_points_do_not_depend_on_the_no_data_value(run, background):
    found = []
    for text in "-9999", "1e6":
        write("a.tif", "float32", text)
        found += run(f"points a.tif --background {background} --max-points 9")
    assert found[0] == found[1]
    assert len(found[0]["points"]) == 9
    assert not GAP[tuple(np.transpose(found[0]["points"]))].any()


@pytest.mark.parametrize(("dtype", "text"), [("float32", "-9999"), ("uint8", "0")])
def test_encode_codes_the_stored_values(run, dtype, text):
    tifffile.imwrite("b.tif", write("a.tif", dtype, text))
    assert run("encode a.tif -o a.spc")["snr"] == run("encode b.tif -o b.spc")["snr"]
