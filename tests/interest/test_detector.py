import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage import color, data, feature, measure, transform
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_html_repr

from skpatchcode import InterestPointDetector
from skpatchcode._kernels.gaussian import smooth
from skpatchcode.interest import MLPBackground, PCABackground
from skpatchcode.interest._selection import local_maxima, to_peakedness

# With this background, the residual is the image.
NOTHING = FunctionTransformer(np.zeros_like)
both_rules = pytest.mark.parametrize("selection", ["peaks", "regions"])


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (40, 23)])
def test_smoothing_matches_scipy(shape):
    image = np.random.default_rng(0).random(shape)
    assert_allclose(smooth(image, 2.5), ndimage.gaussian_filter(image, 2.5))


def test_peakedness_and_maxima_match_numpy():
    surface = smooth(np.random.default_rng(0).normal(size=(40, 50)), 2)
    down, across = (ndimage.correlate1d(surface, [1, -2, 1], axis) for axis in (0, 1))
    twist = np.gradient(np.gradient(surface, axis=0), axis=1)
    curvature = 2**2 * np.sqrt((down * across - twist**2).clip(0))
    expected = np.sqrt(curvature * (-surface * np.sign(down)).clip(0))
    expected = np.pad(expected[1:-1, 1:-1], 1)
    to_peakedness(surface, 2.0, 0.0)
    assert_allclose(surface, expected)
    maxima = (expected == ndimage.maximum_filter(expected, 3)) & (expected > 0)
    assert maxima.sum() > 5
    assert_array_equal(local_maxima(surface, surface > 0), maxima)


@pytest.mark.parametrize("background", [None, MLPBackground(), PCABackground()])
def test_regions_follow_the_paper(background, photo):
    found = InterestPointDetector(background, selection="regions").detect(photo)
    size = np.abs(found.residual)
    assert_allclose(found.background + found.residual, photo, atol=1e-9)
    assert found.mask.sum() == 6554
    assert size[found.mask].min() >= size[~found.mask].max()

    labels = measure.label(ndimage.binary_fill_holes(found.mask), connectivity=2)
    owners = labels[tuple(found.points.T)]
    assert sorted(owners) == list(range(1, labels.max() + 1))
    assert_array_equal(found.scores, ndimage.maximum(size, labels, owners))


def test_a_ring_shrinks_to_its_centre_and_a_crescent_stays_inside():
    radius = np.hypot(*(np.indices((41, 41)) - 20))
    ring = 1.0 * ((radius > 10) & (radius < 14))
    crescent = ring * (np.arange(41) < 26)
    detector = InterestPointDetector(NOTHING, selection="regions", fraction=0.5)
    (centre,), (point,) = detector.transform([ring, crescent])
    assert_array_equal(centre, (20, 20))
    assert crescent[tuple(point)] == 1


def test_ties_go_in_reading_order():
    image = np.zeros((40, 100))
    image[20, [20, 50, 80]] = 1, -1, 1
    peaks = InterestPointDetector(NOTHING).detect(image)
    assert peaks.points.tolist() == [[20, 20], [20, 50], [20, 80]]
    two = InterestPointDetector(NOTHING, selection="regions", fraction=2 / image.size)
    assert two.detect(image).points.tolist() == [[20, 20], [20, 50]]


def test_a_blob_between_pixels_is_one_point():
    image = np.pad(np.ones((2, 2)), 20)
    (point,) = InterestPointDetector(NOTHING).detect(image).points
    assert image[tuple(point)] == 1


def test_straight_edges_have_no_peaks():
    stripes = np.tile(np.arange(90) // 9 % 2 * 0.7, (70, 1))
    assert not any(map(len, InterestPointDetector().transform([stripes, stripes.T])))


@both_rules
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_exact_fit_has_no_points(selection, dtype):
    board = (np.indices((256, 200)) // 8).sum(axis=0) % 2 * 0.7 + 0.1
    shaded = board * np.linspace(1, 2, 200)
    detector = InterestPointDetector(PCABackground(), selection=selection)
    for image in (board, shaded):
        assert not detector.detect(image.astype(dtype)).mask.any()


@both_rules
def test_points_are_ranked_and_ignore_units(selection, photo):
    detector = InterestPointDetector(selection=selection)
    found = detector.detect(photo)
    assert len(found.points) > 100
    assert found.points.dtype.kind == "i"
    assert (np.diff(found.scores) <= 0).all()
    for image in (photo / 255, photo * 1e-9, 1000.0 - photo):
        assert_array_equal(detector.detect(image).points, found.points)
    detector.set_params(max_points=7)
    assert_array_equal(detector.transform([photo])[0], found.points[:7])


@both_rules
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 3), (8, 8), (5, 900), (70, 4)])
def test_any_shape_gives_distinct_points_inside(selection, shape):
    image = np.random.default_rng(0).random(shape)
    points = InterestPointDetector(selection=selection).transform([image])[0]
    assert len(np.unique(points, axis=0)) == len(points)
    assert ((points >= 0) & (points < shape)).all()


@pytest.mark.parametrize("size", [9, 16, 32, 100, 700])
def test_a_spot_is_found_at_any_image_size(size):
    image = np.add.outer(np.linspace(0, 0.2, size), np.linspace(0, 0.1, size))
    row, column = size // 3, size // 2
    image[row - 1 : row + 2, column - 1 : column + 2] += 1
    best = InterestPointDetector().detect(image).points[0]
    assert np.abs(best - (row, column)).max() <= 1


def test_colour_uses_luminance():
    image = data.astronaut()[:128, 128:320]
    expected = InterestPointDetector().detect(color.rgb2gray(image)).points
    for variant in (image, color.gray2rgba(image[..., 0])):
        variant[..., :3] = image
        assert_array_equal(InterestPointDetector().transform([variant])[0], expected)


@both_rules
def test_missing_pixels_hold_no_points(selection, photo):
    image = photo.astype(float)
    image[150:200, 20:70] = image[::7, ::5] = np.nan
    detector = InterestPointDetector(selection=selection, max_points=30)
    found, blank = detector.detect(image), detector.detect(np.full((9, 9), np.nan))
    assert found.mask.sum() == round(0.1 * np.isfinite(image).sum())
    assert np.isfinite(image[tuple(found.points.T)]).all()
    distances = cdist(found.points, detector.detect(photo).points).min(axis=1)
    assert np.mean(distances <= 3) > 0.6
    assert len(blank.points) == 0


def test_points_repeat_at_least_as_well_as_harris_corners():
    def harris(image):
        return feature.peak_local_max(feature.corner_harris(image), num_peaks=200)

    def ours(image):
        return InterestPointDetector(max_points=200).detect(image).points

    first = color.rgb2gray(data.astronaut())
    warp = transform.AffineTransform(scale=1.05, rotation=0.03, translation=(0, -20))
    second = transform.warp(first, warp.inverse, mode="edge")
    second = ndimage.gaussian_filter(second, 1.5)

    def repeated(detect):
        moved = warp(detect(first)[:, ::-1])[:, ::-1]
        return np.mean(cdist(moved, detect(second)).min(axis=1) <= 3)

    assert repeated(ours) >= max(repeated(harris), 0.7)


@pytest.mark.parametrize("value", [1e8, -1e30])
def test_one_extreme_pixel_costs_few_of_the_best_points(value):
    image, detector = (
        data.camera().astype(np.float32),
        InterestPointDetector(max_points=100),
    )
    expected = detector.detect(image).points
    image[40, 40] = value
    assert (cdist(expected, detector.detect(image).points).min(axis=1) == 0).sum() >= 98


def test_threads_do_not_change_the_points(photo):
    images = [photo, photo[:100], photo.T, photo[::2, ::3]]
    one, two = (InterestPointDetector(n_jobs=n).transform(images) for n in (1, 2))
    for expected, points in zip(one, two, strict=True):
        assert_array_equal(points, expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"selection": "corners"}, "one of 'peaks', 'regions'"),
        ({"fraction": 10}, r"fraction must be a number in \(0, 1\]"),
        ({"max_points": 0}, "max_points must be"),
        ({"sigma": 0}, "sigma must be"),
        ({"background": "rbf"}, r"such as RBFBackground\(\); got 'rbf'"),
        ({"background": PCABackground}, "background must be an estimator"),
        ({"background": FunctionTransformer(np.diff)}, "must keep the size"),
    ],
)
def test_bad_parameters_are_refused(parameters, message, photo):
    with pytest.raises((TypeError, ValueError), match=message):
        InterestPointDetector(**parameters).fit_transform([photo])


def test_nan_is_refused_where_the_model_cannot_take_it(photo):
    with pytest.raises(ValueError, match="Image 1 contains NaN"):
        InterestPointDetector(PCABackground()).transform([photo, photo * np.nan])


def test_wide_smoothing_finds_no_false_peaks():
    image = data.camera()
    counts = [
        len(InterestPointDetector(sigma=sigma).detect(image).points)
        for sigma in (10, 11, 50, 100)
    ]
    assert counts == sorted(counts, reverse=True)
    assert 0 < counts[-1] < 10


def test_the_background_may_be_frozen():
    expected, actual = (
        InterestPointDetector(model).detect(data.coins()).points
        for model in (PCABackground(), FrozenEstimator(PCABackground()))
    )
    assert_array_equal(actual, expected)


def test_a_detector_with_a_bad_background_can_be_shown():
    assert "rbf" in estimator_html_repr(InterestPointDetector("rbf"))
