import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from skimage.restoration import inpaint_biharmonic

from skpatchcode import DCTDictionary, KSVDDictionary, SparseDenoiser, SparseInpainter
from skpatchcode._restoration import base
from tests.common import ImageStepChecks

GREY = data.camera()[80:160, 200:280].astype(float)
COLOUR = data.astronaut()[70:126, 180:236].astype(float)


def lost(shape, share=0.5):
    return np.random.default_rng(0).random(shape) < share


def scratches(shape):
    rows, columns = np.indices(shape)
    return ((rows + 2 * columns) % 45 < 5) | ((3 * rows - columns) % 70 < 6)


def holed(clean, mask):
    image = clean.astype(float)
    image[mask] = np.nan
    return image


def inpaint(image, **options):
    return SparseInpainter(**options).fit_transform([image])[0]


def error(estimate, clean):
    """The mean squared error in dB."""
    return 10 * np.log10(np.mean(np.square(estimate - clean)))


class TestAsAnImageStep(ImageStepChecks):
    @pytest.fixture
    def step(self):
        return SparseInpainter(patch_size=4)

    def prepare(self, images):
        for image in images:
            if image.dtype.kind == "f":
                image[10:13, 20:22] = np.nan
        return images


@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("damage", [lost, scratches])
def test_it_beats_biharmonic_and_keeps_what_is_known(clean, damage):
    mask = damage(clean.shape[:2])
    result = inpaint(holed(clean, mask))
    assert_array_equal(result[~mask], clean[~mask])
    peer = inpaint_biharmonic(clean, mask, channel_axis=2 if clean.ndim == 3 else None)
    assert error(result, clean) < error(peer, clean) - 0.2


def test_channels_fill_each_other():
    own = error(inpaint(holed(COLOUR, lost(COLOUR.shape))), COLOUR)
    assert own < error(inpaint(holed(COLOUR, lost(COLOUR.shape[:2]))), COLOUR) - 2


def test_a_hole_larger_than_a_patch_and_a_block(monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_VALUES", 2500)
    ramp = np.add.outer(np.arange(150.0), 0.5 * np.arange(150))
    result = inpaint(holed(ramp, np.s_[20:130, 20:130]))
    assert np.abs(result - ramp).max() < 0.05 * np.ptp(ramp)


def test_an_edge_continues_through_a_hole():
    edge = np.where(np.arange(64) < 32, 50.0, 200.0) * np.ones((64, 1))
    assert np.abs(inpaint(holed(edge, np.s_[26:38, 26:38])) - edge).max() < 25


@pytest.mark.parametrize(
    ("shape", "size"), [((900,), (32,)), ((16, 20, 18), (4, 4, 4))]
)
def test_signals_and_volumes(shape, size):
    clean = np.sin(np.indices(shape).sum(axis=0) * 0.9)
    result = inpaint(holed(clean, lost(shape)), patch_size=size)
    assert error(result, clean) < -25


def test_noise_in_the_known_values_is_removed():
    noisy = GREY + np.random.default_rng(1).normal(0, 20, GREY.shape)
    image = holed(noisy, lost(GREY.shape))
    assert error(inpaint(image, sigma=20), GREY) < error(inpaint(image), GREY) - 3
    (denoised,) = SparseDenoiser(DCTDictionary(), sigma=20).fit_transform([noisy])
    assert error(inpaint(noisy, sigma=20), GREY) < error(denoised, GREY) + 0.1


def test_a_learner_sees_no_nan():
    image = holed(GREY, lost(GREY.shape))
    inpainter = SparseInpainter(KSVDDictionary(100, max_iter=3), random_state=0)
    (result,) = inpainter.fit_transform([image])
    assert inpainter.components_.shape == (100, 64)
    assert error(result, GREY) < error(inpaint(image), GREY) + 0.5


@pytest.mark.parametrize(("scale", "offset"), [(1 / 255, 0), (1e-60, 0), (1e60, -1e66)])
def test_units_do_not_matter(scale, offset):
    image = holed(GREY, scratches(GREY.shape))
    moved = (inpaint(image * scale + offset) - offset) / scale
    assert error(moved, inpaint(image)) < -10


def test_a_hot_pixel_stays_where_it_is():
    image = holed(GREY, lost(GREY.shape))
    expected = error(inpaint(image)[30:], GREY[30:])
    image[3, 3] = 1e9
    result = inpaint(image)
    assert result[3, 3] == 1e9
    assert error(result[30:], GREY[30:]) == pytest.approx(expected, abs=0.2)


def test_a_small_bright_object_is_no_fault():
    image = np.random.default_rng(0).normal(20, 2, (256, 256))
    image[100:107, 100:107], image[103, 103] = 220, np.nan
    assert inpaint(image)[103, 103] == pytest.approx(220, abs=10)


def test_denoising_leaves_a_constant_channel():
    image = np.dstack([COLOUR, np.full(COLOUR.shape[:2], 255)])
    damaged = holed(image, lost(image.shape[:2], 0.3))
    assert (SparseInpainter(sigma=15).fit_transform([damaged])[0][..., 3] == 255).all()


def test_a_constant_channel_stays_so():
    image = np.dstack([COLOUR, np.full(COLOUR.shape[:2], 255)])
    assert (inpaint(holed(image, scratches(image.shape[:2])))[..., 3] == 255).all()


def test_one_known_value_fills_the_image():
    image = np.full((9, 20), np.nan)
    image[4, 5] = 7
    assert_allclose(inpaint(image), 7)


def test_bad_input():
    inpainter = SparseInpainter().fit([COLOUR])
    for where, value, message in [
        (..., np.nan, "Image 1 has no known value, so"),
        (np.s_[..., 2], np.nan, "no known value in channel 2"),
        ((0, 0), np.inf, "Image 1 contains infinity"),
    ]:
        image = COLOUR.copy()
        image[where] = value
        for method in (inpainter.transform, SparseInpainter().fit):
            with pytest.raises(ValueError, match=message):
                method([COLOUR, image])
    with pytest.raises(ValueError, match="sigma must be"):
        inpaint(GREY, sigma=None)
