from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import block_reduce
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)

from skpatchcode import OMPEncoder, PatchChopper
from skpatchcode._tiling.contrast import contrast_map, contrast_peaks
from tests.common import DTYPES, ImageStepChecks, assert_same, photographs


class TestCommon(ImageStepChecks):
    @pytest.fixture(params=[{}, {"stride": 3}, {"stride": 11}, {"method": "contrast"}])
    def step(self, request):
        return PatchChopper(**request.param)


@pytest.mark.parametrize("colour", [False, True])
def test_stride_one_matches_scikit_learn(colour):
    image = photographs(colour)[1] / 255
    expected = extract_patches_2d(image, (4, 6))
    chopper = PatchChopper((4, 6), stride=1, remove_mean=False)
    patches = chopper.transform([image])
    assert_array_equal(patches.data, expected.reshape(len(expected), -1))
    noisy = np.random.default_rng(0).normal(expected)
    stitched = chopper.inverse_transform(
        replace(patches, data=noisy.reshape(len(noisy), -1))
    )
    assert_allclose(
        stitched[0], reconstruct_from_patches_2d(noisy, image.shape), atol=1e-12
    )


def test_sizes_that_do_not_divide():
    ramp = np.arange(130.0).reshape(10, 13)
    patches = PatchChopper(4).transform([ramp])
    assert_array_equal(patches.positions[-1], [6, 9])
    assert patches.to_map(0).shape == (3, 4, 16)
    assert_array_equal(PatchChopper(4).inverse_transform(patches)[0], ramp)


def test_means_are_per_channel():
    image = photographs(colour=True)[0][:8, :8] / 255
    patches = PatchChopper().transform([image])
    assert_allclose(patches.means, [image.mean(axis=(0, 1))])
    assert_allclose(patches.data, (image - patches.means).reshape(1, -1))


@pytest.mark.parametrize("shape", [(5, 20, 22), (5, 20, 22, 3), (3, 700, 300, 1)])
@pytest.mark.parametrize("params", [{}, {"stride": 5}, {"method": "contrast"}])
def test_a_stack_equals_a_list_and_comes_back_as_one(shape, params):
    stack = np.random.default_rng(0).random(shape, np.float32)
    chopper = PatchChopper(**params)
    assert_same(chopper.transform(stack), chopper.transform(list(stack)))
    rebuilt = chopper.inverse_transform(chopper.transform(stack))
    assert (rebuilt.shape, rebuilt.dtype) == (shape, np.float32)
    assert_same(
        list(rebuilt), chopper.inverse_transform(chopper.transform(list(stack)))
    )


def test_contrast_is_the_sum_of_laplacians_of_gaussian():
    image = photographs()[2] / 1.0
    expected = sum(
        s**2 * abs(ndimage.gaussian_laplace(image, s, truncate=6)) for s in (2, 4)
    )
    assert np.linalg.norm(
        contrast_map(image, (2, 4)) - expected
    ) < 0.03 * np.linalg.norm(expected)


def test_peaks_are_picked_greedily():
    image = photographs()[1] / 1.0
    scores, expected = contrast_map(image, (1, 2)), []
    y, x = np.indices(scores.shape)
    floor = 0.2 * scores.max()
    while scores.max() > floor:
        expected.append(np.unravel_index(scores.argmax(), scores.shape))
        scores *= 1 - np.exp(
            -((y - expected[-1][0]) ** 2 + (x - expected[-1][1]) ** 2) / 18
        )
    assert len(expected) > 10
    assert_array_equal(contrast_peaks(image, (1, 2), 3, 0.2), expected)


def test_a_patch_is_centred_on_a_dot():
    image = np.zeros((40, 40))
    image[17, 25] = 1
    patches = PatchChopper(7, method="contrast").transform([image])
    assert_array_equal(patches.positions[0], [14, 22])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("value", [0, 0.1, 255, (0.1, 0.7, 0.3)])
def test_flat_image_has_no_patches_and_comes_back_exactly(dtype, value):
    flat = np.full((16, 19, *np.shape(value)), value, dtype)
    chopper = PatchChopper(method="contrast", threshold=0)
    patches = chopper.transform([flat])
    assert patches.data.shape[0] == 0
    assert_array_equal(chopper.inverse_transform(patches)[0], flat)
    assert not PatchChopper().transform([flat]).data.any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_rounding_error_is_not_contrast(dtype):
    ulps = np.random.default_rng(0).integers(2, size=(30, 30)) * np.finfo(dtype).eps
    assert (
        PatchChopper(method="contrast").transform([(1 + ulps).astype(dtype)]).data.size
        == 0
    )


@pytest.mark.parametrize(
    "params", [{"method": "contrast", "threshold": 0.3}, {"stride": 12}]
)
def test_gaps_are_filled_to_match_the_cell_means(params):
    image = photographs()[2] / 255
    chopper = PatchChopper(**params)
    patches = chopper.transform([image])
    covered = np.zeros(image.shape, bool)
    for y, x in patches.positions:
        covered[y : y + 8, x : x + 8] = True
    assert 0.1 < covered.mean() < 0.95
    assert_allclose(
        chopper.inverse_transform(patches)[0][covered], image[covered], atol=1e-12
    )
    for rows in (patches.data, patches.data * 0.5):
        rebuilt = chopper.inverse_transform(replace(patches, data=rows))[0]
        assert_allclose(block_reduce(rebuilt, 8), block_reduce(image, 8), atol=1e-10)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "empty"),
        (np.zeros((0, 8, 8)), "empty"),
        (np.zeros((16, 16)), r"\[image\].*RowsToImages"),
        (np.zeros((16, 16, 3)), r"\[image\].*RowsToImages"),
        ([np.zeros((8, 8)), np.zeros((8, 8, 3))], "channel counts: image 1"),
        ([np.zeros((8, 8)), np.zeros((7, 30))], "Image 1 is 7×30"),
        ([np.zeros((8, 8)), np.full((8, 8), np.nan)], "Image 1 contains NaN"),
        (
            np.array([np.zeros((8, 8)), np.full((8, 8), np.inf)]),
            "Image 1 contains infinity",
        ),
        ([np.zeros((8, 8), complex)], "real numbers"),
    ],
)
def test_bad_images(images, message):
    with pytest.raises(ValueError, match=message):
        PatchChopper().fit_transform(images)


@pytest.mark.parametrize(
    "params",
    [
        {"patch_size": 0},
        {"patch_size": (2, 2, 2)},
        {"stride": -1},
        {"method": "random"},
        {"sigmas": ()},
        {"decay": 0},
        {"threshold": 1},
        {"stride": 2, "method": "contrast"},
    ],
)
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        PatchChopper(**params).fit(photographs())


def test_too_many_patches_are_refused():
    with pytest.raises(ValueError, match="Raise stride"):
        PatchChopper(256, stride=1).transform([np.zeros((1024, 1024), np.uint8)])


def test_codes_cannot_be_stitched():
    codes = OMPEncoder().fit_transform(PatchChopper().transform(photographs()))
    with pytest.raises(ValueError, match="hold codes"):
        PatchChopper().inverse_transform(codes)


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("positions", lambda a: a + 1),
        ("positions", lambda a: a - 1),
        ("positions", lambda a: a[1:]),
        ("positions", lambda a: a / 1),
        ("positions", lambda a: a.astype(np.int64) + 2**32),
        ("indptr", lambda a: a * 2),
        ("indptr", lambda a: a[[0, 2, 1, 3, 4, 5, 6]]),
        ("image_shapes", lambda a: a - 1),
        ("means", lambda a: a[1:]),
        ("means", lambda a: a * np.nan),
        ("background", lambda a: a[1:]),
        ("data", lambda a: a[:, 1:]),
        ("data", lambda a: a[1:]),
        ("data", lambda a: a * np.nan),
        ("patch_shape", lambda a: (4, 16)),
    ],
)
def test_hand_built_patches_are_checked(field, change):
    chopper = PatchChopper(stride=9)
    patches = chopper.transform(photographs())
    broken = replace(patches, **{field: change(getattr(patches, field))})
    with pytest.raises(ValueError, match=r"Inconsistent Patches|dense rows|NaN"):
        chopper.inverse_transform(broken)


def test_indexing_selects_images():
    chopper, images = PatchChopper(method="contrast"), photographs()
    patches = chopper.transform(images)
    for key, chosen in [(-1, [5]), ([4, 0], [4, 0]), (np.arange(6) > 3, [4, 5])]:
        assert_same(patches[key], chopper.transform([images[i] for i in chosen]))
    assert len(list(patches)) == 6
    with pytest.raises(TypeError, match=r"PatchVectorizer.*PerPatch"):
        np.asarray(patches)
    with pytest.raises(ValueError, match="grid"):
        patches.to_map(0)
