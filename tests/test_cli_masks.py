"""``inpaint`` fills the stroke and nothing else, however the mask was drawn."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_dilation, label
from skimage.data import astronaut, camera, hubble_deep_field

from skpatchcode import SparseInpainter
from skpatchcode.cli import main
from skpatchcode.io import load_images

ROWS, COLUMNS = np.indices((64, 80))
DISTANCE = np.abs(ROWS - 30 - 9 * np.sin(COLUMNS / 11)) + 99 * (
    np.abs(COLUMNS - 40) > 30
)
STROKE, COVER = DISTANCE < 2, np.clip(2.5 - DISTANCE, 0, 1)
LINE = (ROWS > 26) & (ROWS < 30)
RANDOM = np.random.default_rng(0).random(STROKE.shape)
GREY, COLOUR = camera()[100:164, 180:260], astronaut()[100:164, 200:280]
NIGHT = np.where(COLUMNS > 55, GREY, 0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def holes(monkeypatch):
    """Return the pixels that the command gives the inpainter to fill, or None."""

    def holes(mask, *options, image=GREY, name="mask.png", **saving):
        seen = []

        def fill(self, images):
            seen.append(np.isnan(np.atleast_3d(images[0])).any(axis=2))
            return np.nan_to_num(images)

        monkeypatch.setattr(SparseInpainter, "fit_transform", fill)
        Image.fromarray(image).save("a.png")
        if name.endswith(".npy"):
            np.save(name, mask)
        else:
            Image.fromarray(mask).save(name, **saving)
        status = main(
            ["inpaint", "a.png", "--mask", name, "-o", "b.png", "-f", *options]
        )
        assert status == (0 if seen else 1)
        return seen[0] if seen else None

    return holes


def drawn(paint, ground, where=STROKE, dtype=np.uint8):
    is_colour = np.ndim(paint) == 1
    return np.where(where[..., None] if is_colour else where, paint, ground).astype(
        dtype
    )


def after_jpeg(picture, quality):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(file))


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("mask.jpg", drawn(255, 0)),
        ("mask.png", drawn(255, 1)),
        ("mask.png", np.dstack([COLOUR, drawn(0, 255)])),
    ],
    ids=["jpeg", "black is 1", "erased"],
)
def test_a_scratch_is_mended_and_nothing_else_changes(name, mask, capsys):
    Image.fromarray(drawn([0, 255, 0], COLOUR)).save("a.png")
    Image.fromarray(mask).save(name)
    assert main(["inpaint", "a.png", "--mask", name, "-o", "b.png"]) == 0
    errors = np.abs(load_images("b.png")[0] - COLOUR.astype(float))
    assert not errors[~STROKE].any()
    assert errors[STROKE].mean() < 12
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("quality", [10, 30, 50, 75, 90, 95, 100])
@pytest.mark.parametrize("stroke", [STROKE, LINE], ids=["curve", "line"])
@pytest.mark.parametrize(
    ("paint", "ground"),
    [(255, 0), (128, 0), (255, 12), ([255, 0, 0], 0), ([0, 0, 255], 0)],
)
def test_jpeg(holes, paint, ground, stroke, quality):
    found = holes(drawn(paint, ground, stroke), name="mask.jpg", quality=quality)
    # At a low quality, the file itself has lost the stroke's outline.
    assert found[stroke].mean() > (0.95 if quality >= 75 else 0.8)
    # Colours are stored at half the size, and at worst as one for 16×16 pixels.
    reach = 1 if np.ndim(paint) == 0 else 3 if quality > 10 else 15
    assert not found[~binary_dilation(stroke, np.ones((3, 3)), reach)].any()


@pytest.mark.parametrize(
    "mask",
    [
        drawn(1, 0),
        drawn(255, 1),
        drawn(255, RANDOM * 2),
        drawn(250, 3 + RANDOM * 9),
        drawn([0, 0, 90], 4),
        drawn(65535, 257, dtype=np.uint16),
        drawn(3, 0, dtype=np.uint16),
        drawn(1, 0.004, dtype=np.float32),
        drawn(1, RANDOM / 50, dtype=float),
        drawn(np.nan, 0, dtype=float),
        drawn(-1, 0, dtype=int),
        after_jpeg(drawn(255, 0), 75),
        drawn([0, 0, 0, 255], 0),
        drawn([255, 0, 0, 40], [255, 255, 255, 0]),
        np.dstack([GREY, drawn(255, 0)]),
        np.dstack([GREY, drawn(0, 255)]),
        np.dstack([after_jpeg(GREY, 90), drawn(0, 255)]),
        drawn([0, 0, 0, 0], np.dstack([GREY, GREY, GREY, 0 * GREY + 255])),
        drawn([255, 0, 0], GREY[..., None]),
    ],
)
def test_exactly_the_stroke(holes, mask):
    name = "mask.png" if mask.dtype.kind == "u" else "mask.npy"
    np.testing.assert_array_equal(holes(mask, name=name), STROKE)


@pytest.mark.parametrize(
    "mask",
    [
        np.uint8(255 * COVER),
        np.uint8(COVER[..., None] * [0, 0, 0, 255]),
        np.uint8(STROKE * (1 + COLUMNS // 20)),
        np.uint8(STROKE * np.where(COLUMNS < 40, 1, 255)),
        np.uint8(drawn(200, LINE, ROWS == 5)),
        np.uint16(label(RANDOM < 0.05)[0]),
        drawn(255, 0, RANDOM < 0.4),
    ],
)
def test_soft_edges_and_labels_count_in_full(holes, mask):
    np.testing.assert_array_equal(holes(mask), np.atleast_3d(mask).any(axis=2))


def test_nonzero_takes_what_looks_like_noise(holes):
    mask = drawn(255, RANDOM < 0.02)
    np.testing.assert_array_equal(holes(mask), STROKE)
    np.testing.assert_array_equal(holes(mask, "--marks", "nonzero"), mask > 0)


@pytest.mark.parametrize("paint", [0, 255])
@pytest.mark.parametrize(
    "image", [GREY, NIGHT, COLOUR], ids=["grey", "night", "colour"]
)
def test_a_stroke_painted_on_a_copy(holes, image, paint):
    copy = image.copy()
    copy[STROKE] = paint
    changed = np.atleast_3d(copy != image).any(axis=2)
    np.testing.assert_array_equal(holes(copy, image=image), changed)


def test_a_copy_may_share_the_images_transparency(holes):
    image = np.dstack([COLOUR, drawn(0, 255, ROWS < 5)])
    found = holes(drawn([0, 255, 0, 255], image), image=image)
    np.testing.assert_array_equal(found, STROKE)


@pytest.mark.parametrize("image", [GREY, NIGHT], ids=["grey", "night"])
@pytest.mark.parametrize(
    "save",
    [
        lambda x: after_jpeg(x, 75),
        lambda x: after_jpeg(x, 100),
        lambda x: x * np.uint16(257),
    ],
)
def test_an_inexact_copy_is_refused(holes, capsys, image, save):
    assert holes(save(drawn(255, image)), image=image) is None
    assert "is a copy of the image" in capsys.readouterr().err


@pytest.mark.parametrize("where", [STROKE, RANDOM < 0.45])
@pytest.mark.parametrize("image", [GREY, NIGHT, 0 * GREY])
def test_a_mask_that_matches_the_damage_is_no_copy(holes, image, where):
    found = holes(drawn(255, 0, where), image=drawn(255, image, where))
    np.testing.assert_array_equal(found, where)


@pytest.mark.parametrize(
    ("mask", "stroke"),
    [
        (drawn(0, 255), STROKE),
        (~STROKE, STROKE),
        (after_jpeg(drawn(0, 255), 75), STROKE),
        (drawn([255, 0, 0], 255), STROKE),
        (drawn([0, 0, 0, 0], [0, 0, 0, 255]), STROKE),
        (drawn(0, 255, RANDOM < 0.01), RANDOM < 0.01),
    ],
)
def test_a_dark_stroke_on_light_has_two_readings(holes, capsys, mask, stroke):
    assert holes(mask) is None
    message = capsys.readouterr().err
    assert "--marks dark (fills the" in message
    assert f" {stroke.mean():.1%}), --marks light" in message
    assert not Path("b.png").exists()
    np.testing.assert_array_equal(holes(mask, "--marks", "dark"), stroke)
    np.testing.assert_array_equal(holes(mask, "--marks", "light"), ~stroke)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
@pytest.mark.parametrize(
    ("share", "message"),
    [(0.8, "marks 80% of a.png. If"), (0, "marks nothing in a.png")],
)
def test_most_pixels_or_none_are_filled_with_a_warning(
    holes, capsys, name, share, message
):
    found = holes(drawn(255, 0, share > RANDOM), name=name)
    np.testing.assert_array_equal(found, share > RANDOM)
    assert message in capsys.readouterr().err


def test_a_jpeg_copy_of_a_starry_sky_is_refused(holes, capsys):
    copy = (sky := hubble_deep_field()[:400, :400]).copy()
    copy[50:56, 20:300] = 255
    assert holes(copy, image=sky, name="mask.jpg", quality=75) is None
    assert "is a copy of the image" in capsys.readouterr().err
