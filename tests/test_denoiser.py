import re
import tracemalloc
from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skpatchcode import (
    DCTDictionary,
    KSVDDictionary,
    OMPEncoder,
    RandomPatchDictionary,
    SparseDenoiser,
)
from skpatchcode._restoration import base
from skpatchcode._tiling import mapping
from skpatchcode.base import Coder
from tests.common import ImageStepChecks, assert_same, photographs


def with_noise(image, sigma=25, seed=0):
    return image + np.random.default_rng(seed).normal(0, sigma, image.shape)


@cache
def pair(colour=False):
    clean = (
        data.astronaut()[40:168, 150:278] if colour else data.camera()[64:192, 160:300]
    )
    return with_noise(clean), clean


def psnr(clean, estimate):
    return peak_signal_noise_ratio(clean.astype(float), estimate, data_range=255)


def denoise(image, dictionary=None, **options):
    dictionary = DCTDictionary() if dictionary is None else dictionary
    return SparseDenoiser(dictionary, **options).fit_transform([image])[0]


class TestAsAnImageStep(ImageStepChecks):
    @pytest.fixture(params=["learned", "fixed"])
    def step(self, request):
        if request.param == "fixed":
            return SparseDenoiser(DCTDictionary(), stride=3, refine=False)
        return SparseDenoiser(sigma=5, patch_size=4, max_patches=2000, random_state=0)


@pytest.mark.parametrize("colour", [False, True])
def test_first_pass_is_the_method_of_elad_and_aharon(colour):
    noisy = np.atleast_3d(pair(colour)[0][:40, :50])
    denoiser = SparseDenoiser(DCTDictionary(), sigma=25, gain=1.15, refine=False)
    (result,) = denoiser.fit_transform([noisy])

    patches = extract_patches_2d(noisy, (8, 8)).reshape(-1, 8, 8, noisy.shape[2])
    means = patches.mean(axis=(1, 2), keepdims=True)
    rows = (patches - means).reshape(len(patches), -1)
    limit = np.sqrt(rows.shape[1]) * 1.15 * 25
    omp = OMPEncoder(denoiser.components_, max_residual=limit, selection="residual")
    rebuilt = omp.inverse_transform(omp.fit_transform(rows)).reshape(patches.shape)
    mean = reconstruct_from_patches_2d(rebuilt + means, noisy.shape)
    counts = np.outer(*(np.convolve(np.ones(n - 7), np.ones(8)) for n in (40, 50)))
    spread = stats.median_abs_deviation(noisy, axis=None)
    counts, weight = counts[..., None], 0.7 * spread / 25
    expected = (counts * mean + weight * noisy) / (counts + weight)
    # A tie between atoms may fall either way in float32.
    assert np.quantile(np.abs(result - expected), 0.9) < 1e-3
    assert_allclose(result, expected, atol=1)


@pytest.mark.parametrize("colour", [False, True])
def test_learning_and_refining_each_help(colour):
    noisy, clean = pair(colour)
    paper, refined = (denoise(noisy, sigma=25, refine=on) for on in (False, True))
    learned = SparseDenoiser(sigma=25, random_state=0).fit_transform([noisy])[0]
    gains = np.diff([psnr(clean, each) for each in (noisy, paper, refined, learned)])
    assert (gains > [7.5, 0.7, 0.02]).all()


@pytest.mark.parametrize(("refine", "least_gain"), [(False, 1.0), (True, 0.25)])
def test_learned_atoms_help_on_print(refine, least_gain):
    clean = data.page()[:160, :256]  # Strokes recur, and cosines code them poorly.
    noisy, options = with_noise(clean), {"sigma": 25, "refine": refine}
    (learned,) = SparseDenoiser(**options, random_state=0).fit_transform([noisy])
    assert psnr(clean, learned) > psnr(clean, denoise(noisy, **options)) + least_gain


@pytest.mark.parametrize("stride", [1, (3, 2), (5, 8)])
def test_blocks_and_threads_leave_no_trace(monkeypatch, stride):
    noisy, clean = pair()
    options = {"patch_size": (5, 8), "stride": stride}
    whole = [denoise(noisy, n_jobs=1, refine=on, **options) for on in (False, True)]
    monkeypatch.setattr(mapping, "_PART_VALUES", 20_000)
    monkeypatch.setattr(base, "_BLOCK_VALUES", 5000)
    assert_allclose(denoise(noisy, refine=False, **options), whole[0], atol=1e-3)
    pieces = denoise(noisy, n_jobs=1, **options)
    assert psnr(clean, pieces) == pytest.approx(psnr(clean, whole[1]), abs=0.02)
    assert_array_equal(denoise(noisy, n_jobs=3, **options), pieces)


def test_progress_is_shown_within_an_image(monkeypatch, capsys):
    monkeypatch.setattr(base, "_BLOCK_VALUES", 5000)
    monkeypatch.setattr(base, "tqdm", partial(base.tqdm, mininterval=0))
    denoise(pair()[0], refine=False, verbose=True)
    assert re.search("(?s) 25%.*100%", capsys.readouterr().err)


def test_patches_of_a_volume_beat_those_of_its_slices():
    clean = 100 * ndimage.gaussian_filter(1.0 * data.binary_blobs(32, 0.2, 3, rng=0), 1)
    noisy = with_noise(clean)
    denoiser = SparseDenoiser(patch_size=(4, 4, 4), max_patches=5000, random_state=0)
    (whole,) = denoiser.fit_transform([noisy])
    assert denoiser.sigma_ == pytest.approx(25, rel=0.05)
    slices = denoiser.set_params(patch_size=8).fit_transform(noisy)
    assert psnr(clean, whole) > psnr(clean, slices) + 2


@pytest.mark.parametrize("n_channels", [(), (2,)])
def test_signals_of_mixed_lengths(n_channels):
    beats = 200 * np.sin(np.arange(2000) / 30) ** 15
    clean = [np.multiply.outer(beats[:n], np.ones(n_channels)) for n in (2000, 900)]
    noisy = [with_noise(signal) for signal in clean]
    denoiser = SparseDenoiser(patch_size=(64,), random_state=0).fit(noisy)
    assert denoiser.score(noisy, clean, data_range=255) > psnr(clean[0], noisy[0]) + 12


def test_memory_does_not_follow_the_number_of_patches(monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_VALUES", 2**17)
    noisy = with_noise(np.zeros((1000, 1000))).astype(np.float32)
    denoiser = SparseDenoiser(DCTDictionary(), stride=8, n_jobs=2).fit([noisy])
    denoiser.transform([pair()[0].astype(np.float32)])
    tracemalloc.start()
    denoiser.transform([noisy])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * noisy.nbytes / 5


@pytest.mark.parametrize(
    ("scale", "offset"), [(1 / 255, 0), (1e-60, 0), (1e60, 0), (1, -1e9)]
)
def test_units_do_not_matter(scale, offset):
    noisy = pair()[0]
    moved = (denoise(noisy * scale + offset) - offset) / scale
    assert np.sqrt(np.mean((moved - denoise(noisy)) ** 2)) < 0.05


@pytest.mark.parametrize("colour", [False, True])
def test_each_image_gets_its_own_noise_level(colour):
    clean, sigmas = pair(colour)[1], [10, 25, 60]
    images = np.stack([with_noise(clean, sigma) for sigma in sigmas])
    denoiser = SparseDenoiser(DCTDictionary())
    assert_allclose(denoiser.estimate_sigma(images), sigmas, rtol=0.1)
    results = denoiser.fit_transform(images)
    assert denoiser.sigma_ == pytest.approx(25, rel=0.1)
    assert results.shape == images.shape
    for image, result, sigma in zip(images, results, sigmas, strict=True):
        assert psnr(clean, result) > psnr(clean, denoise(image, sigma=sigma)) - 0.3


@pytest.mark.parametrize("shift", [-60, 120])
def test_clipped_areas_do_not_hide_the_noise(shift):
    clipped = (pair()[0] + shift).clip(0, 255).astype(np.uint8)
    assert SparseDenoiser().estimate_sigma([clipped]) == pytest.approx(25, rel=0.15)


@pytest.mark.parametrize("sigma", [25, None])
@pytest.mark.parametrize("value", [-1e7, 1e9, 1e25])
def test_a_hot_pixel_does_not_spoil_the_rest(value, sigma):
    noisy, clean = pair()
    spoilt = noisy.copy()
    spoilt[10, 10] = value
    far = np.s_[50:]
    difference = denoise(spoilt, sigma=sigma) - denoise(noisy, sigma=sigma)
    assert np.sqrt(np.mean(difference[far] ** 2)) < 0.2
    learner = SparseDenoiser(sigma=sigma, max_patches=5000, random_state=0)
    a, b = (learner.fit_transform([image])[0] for image in (spoilt, noisy))
    assert psnr(clean[far], a[far]) > psnr(clean[far], b[far]) - 0.1


def test_flat_borders_do_not_hide_the_noise():
    framed = np.pad(pair()[0], ((200, 200), (0, 0)))
    assert SparseDenoiser().estimate_sigma([framed]) == pytest.approx(25, rel=0.1)


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((16, 16)),
        np.full((20, 9, 3), 0.1),
        np.add.outer(np.arange(30.0), 0.3 * np.arange(40)),
        data.horse(),
        data.shepp_logan_phantom(),
    ],
)
def test_images_without_noise_come_back_exactly(image):
    denoiser = SparseDenoiser(max_patches=2000, random_state=0)
    assert_array_equal(denoiser.fit_transform([image])[0], image)


def test_clean_photograph_is_unharmed():
    clean = pair()[1]
    assert np.mean((denoise(clean) - clean) ** 2) < 255**2 / 10**5.5  # 55 dB
    assert_array_equal(denoise(clean, sigma=0), clean)


def test_constant_image_with_a_given_sigma():
    flat = np.full((16, 16), 7.3)
    assert_array_equal(SparseDenoiser(sigma=25).fit_transform([flat])[0], flat)
    assert_array_equal(denoise(flat, KSVDDictionary(), sigma=25), flat)


def test_atoms_that_cannot_express_the_picture_do_not_erase_it():
    noisy, clean = pair()
    useless = np.eye(64)[:1]
    assert psnr(clean, denoise(noisy, useless, sigma=25)) > psnr(clean, noisy) + 4


@pytest.mark.parametrize("sigma", [1e-300, 1e300])
def test_extreme_sigma(sigma):
    noisy = pair()[0].astype(np.float32)
    result = SparseDenoiser(sigma=sigma, max_patches=2000).fit_transform([noisy])[0]
    assert noisy.min() <= result.min() <= result.max() <= noisy.max()


@pytest.mark.parametrize(
    ("shape", "size"), [((8, 8), 8), ((1, 50), (1, 8)), ((9, 3, 4), 2), ((2, 2), 1)]
)
def test_smallest_images(shape, size):
    noisy = with_noise(np.zeros(shape))
    (result,) = SparseDenoiser(patch_size=size).fit_transform([noisy])
    assert result.shape == shape
    assert result.std() <= noisy.std() * 1.001


@pytest.mark.parametrize(
    "dictionary",
    [
        RandomPatchDictionary(64, sampling="contrast"),
        KSVDDictionary(64, max_iter=2),
        KSVDDictionary(64, max_iter=2, n_nonzero_coefs=2),
        KMeans(64, max_iter=3),
    ],
)
def test_any_learner_may_be_the_dictionary(dictionary):
    noisy, clean = pair()
    denoiser = SparseDenoiser(dictionary, sigma=25, max_patches=2000, random_state=0)
    assert denoiser.fit([noisy]).score([noisy], [clean]) > psnr(clean, noisy) + 5
    assert denoiser.components_.shape == (64, 64)
    assert not hasattr(dictionary, "n_features_in_")


def test_a_fitted_dictionary_is_kept_only_when_frozen():
    noisy = pair()[0]
    ksvd = KSVDDictionary(32, max_iter=1).fit(noisy[:, :64])
    frozen = SparseDenoiser(FrozenEstimator(ksvd)).fit([noisy])
    assert_array_equal(frozen.components_, ksvd.components_)
    with pytest.warns(UserWarning, match="FrozenEstimator") as caught:
        SparseDenoiser(ksvd).fit([noisy])
    assert len(caught) == 1


def test_score_is_the_mean_psnr():
    clean = photographs()[:2]
    noisy = [with_noise(image) for image in clean]
    denoiser = SparseDenoiser(DCTDictionary()).fit(noisy)
    expected = np.mean(list(map(psnr, clean, denoiser.transform(noisy))))
    assert denoiser.score(noisy, clean) == pytest.approx(expected)
    width = max(map(np.max, clean)) - min(map(np.min, clean))
    for scale in (1.0, 1 / 255):
        scaled = ([scale * image for image in images] for images in (noisy, clean))
        assert denoiser.score(*scaled) == pytest.approx(
            expected + 20 * np.log10(width / 255), abs=0.01
        )
    assert denoiser.score(noisy, clean, data_range=2550) == pytest.approx(expected + 20)
    assert 100 < denoiser.score(np.ones((1, 8, 8)), np.ones((1, 8, 8))) < np.inf
    with pytest.raises(ValueError, match="1 reference images and 2"):
        denoiser.score(noisy, clean[:1])


def test_an_image_that_is_all_missing_does_not_raise_the_score():
    noisy, clean = (image[:40, :40] for image in pair())
    empty, denoiser = noisy * np.nan, SparseDenoiser(DCTDictionary()).fit([noisy])
    alone = denoiser.score([noisy], [clean])
    assert denoiser.score([noisy, empty], [clean, clean]) == alone
    with pytest.raises(ValueError, match="nothing to score"):
        denoiser.score([empty], [clean])


def test_grid_search_over_mixed_sizes_finds_sigma():
    clean = photographs()
    noisy = [with_noise(image, seed=i) for i, image in enumerate(clean)]
    search = GridSearchCV(SparseDenoiser(DCTDictionary()), {"sigma": [8, 25, 70]}, cv=2)
    with config_context(transform_output="pandas"):
        assert search.fit(noisy, clean).best_params_ == {"sigma": 25}


def test_device_reaches_learning_and_coding(monkeypatch):
    devices = []

    def stay_on_the_cpu(coder, device):
        devices.append(device)
        return coder

    monkeypatch.setattr(Coder, "on", stay_on_the_cpu)
    denoiser = SparseDenoiser(device="cuda:1", max_patches=4000, random_state=0)
    for method in (denoiser.fit, denoiser.transform):
        devices.clear()
        method([pair()[0]])
        assert set(devices) == {"cuda:1"}


def test_memory_order_changes_nothing():
    noisy = pair(colour=True)[0][::2, ::2]
    assert_same(denoise(np.asfortranarray(noisy)), denoise(noisy), 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": -1}, r"sigma must be a number in \[0, inf\) or None; got -1"),
        ({"sigma": np.nan}, "sigma must be"),
        ({"stride": 9}, "would leave gaps"),
        ({"patch_size": 200}, "Lower patch_size"),
        ({"patch_size": 100}, "the limit is 4,096"),
        ({"gain": 0}, "gain must be"),
        ({"refine": "no"}, "refine must be"),
        ({"max_patches": 0}, "max_patches must be"),
        ({"device": "gpu"}, "device must be"),
        ({"dictionary": np.eye(9)}, "input has 64 features"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        SparseDenoiser(**options).fit([pair()[0]])


def test_bad_images():
    noisy, denoiser = pair()[0], SparseDenoiser(DCTDictionary())
    with pytest.raises(NotFittedError):
        denoiser.transform([noisy])
    with pytest.raises(ValueError, match=r"Write \[image\]"):
        denoiser.fit(noisy)
    with pytest.raises(ValueError, match="but fit saw"):
        denoiser.fit([noisy]).transform([pair(colour=True)[0]])
    for value, name in [
        (-np.inf, "infinity"),
        (1e200, "a value beyond"),
    ]:
        spoilt = noisy.copy()
        spoilt[5, 5] = value
        for method in (denoiser.transform, denoiser.estimate_sigma, denoiser.fit):
            with pytest.raises(ValueError, match=f"Image 1 contains {name}"):
                method([noisy, spoilt])


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("channel", [0, 1, 3])
def test_constant_channels_cost_nothing_and_come_back_exactly(channel, refine):
    noisy, clean = pair()
    image = np.full((*noisy.shape, 4), 255.0)
    image[..., channel] = noisy
    options = {"refine": refine, "random_state": 0, "max_patches": 5000}
    (alone,) = SparseDenoiser(**options).fit_transform([noisy])
    (result,) = SparseDenoiser(**options).fit_transform([image])
    assert psnr(clean, result[..., channel]) > psnr(clean, alone) - 0.15
    assert (np.delete(result, channel, axis=2) == 255).all()


def test_an_opaque_alpha_channel_costs_nothing():
    noisy, clean = pair(colour=True)
    result = denoise(np.dstack([noisy, np.full(noisy.shape[:2], 255)]))
    assert psnr(clean, result[..., :3]) > psnr(clean, denoise(noisy)) - 0.2


def test_a_flat_border_does_not_lower_the_estimated_noise():
    noisy = pair()[0][:64, :64]
    plain, framed = SparseDenoiser().estimate_sigma([noisy, np.pad(noisy, 60)])
    assert framed == pytest.approx(plain, rel=0.05)


def test_likely_slips_name_their_cure():
    noisy = [pair()[0]]
    for dictionary in (25, "dct"):
        with pytest.raises(TypeError, match=r"DCTDictionary\(\).*sigma="):
            SparseDenoiser(dictionary).fit(noisy)
    with pytest.raises(ValueError, match="y must hold the clean images"):
        SparseDenoiser(DCTDictionary()).fit(noisy).score(noisy, None)
