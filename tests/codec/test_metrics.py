import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpatchcode import (
    DCTDictionary,
    OMPEncoder,
    PatchChopper,
    PatchVectorizer,
    RowsToImages,
    make_codec,
)
from skpatchcode.metrics import (
    CODEC_SCORERS,
    best_under,
    code_rank,
    compression_ratio,
    evaluate_codec,
    snr,
    snr_scorer,
    snrl,
    snrl_scorer,
    storage_ratio,
)
from tests.common import photographs


@pytest.mark.parametrize(
    ("metric", "view"), [(snr, np.asarray), (snrl, ndimage.laplace)]
)
def test_ratios_follow_their_definition(metric, view):
    images = [image / 1.0 for image in photographs()]
    blurred = [ndimage.gaussian_filter(image, 1) for image in images]
    signal = np.array([np.sum(view(a) ** 2) for a in images])
    error = np.array(
        [np.sum(view(a - b) ** 2) for a, b in zip(images, blurred, strict=True)]
    )
    assert_allclose(metric(images, blurred), 10 * np.log10(signal.sum() / error.sum()))
    assert_allclose(
        metric(images, blurred, per_image=True), 10 * np.log10(signal / error)
    )
    colour = np.dstack([images[0]] * 3), np.dstack([blurred[0]] * 3)
    assert_allclose(metric(*colour), metric(images[0], blurred[0]))
    assert metric(images, images) == np.inf
    with pytest.raises(ValueError, match="Image 0 has shape"):
        metric(images, images[::-1])


def test_8_bit_arithmetic():
    assert snr(np.full((4, 4), 16, np.uint8), np.full((4, 4), 32, np.uint8)) == 0


def test_ratios_count_what_is_stored():
    image = np.random.default_rng(0).random((48, 48))
    grid = make_codec(dictionary=np.eye(64), n_nonzero_coefs=2).fit_transform([image])
    assert (compression_ratio(grid), storage_ratio(grid)) == (2 / 64, 3 / 64)
    chopper = PatchChopper(method="contrast")
    peaks = make_codec(chopper=chopper, n_nonzero_coefs=2).fit_transform([image])
    expected = (peaks.data.nnz + 3 * len(peaks.positions) + 36) / image.size
    assert storage_ratio(peaks) == expected
    with pytest.raises(ValueError, match="n_features"):
        compression_ratio(grid.data)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200), (5000, 30)])
def test_code_rank_matches_numpy(shape):
    rng = np.random.default_rng(0)
    codes = sparse.random_array((shape[0], 17), density=0.2, rng=rng) @ rng.normal(
        size=(17, shape[1])
    )
    codes *= 10 ** rng.uniform(-8, 0, (shape[0], 1))
    assert code_rank(codes) == np.linalg.matrix_rank(codes)
    assert code_rank(np.zeros(shape)) == 0
    few = sparse.random_array(shape, density=0.004, rng=rng).toarray()
    few = np.hstack([few, few[:, :9] - few[:, 9:18]])
    assert code_rank(few) == np.linalg.matrix_rank(few) > 0


def test_scorers_agree_with_the_metrics_also_behind_rows():
    images = np.array([image[:32, :32] for image in photographs()])
    codec = make_codec(random_state=0).fit(images[:3])
    report = evaluate_codec(codec, images[3:])
    assert report.snr == snr(
        images[3:], codec.inverse_transform(codec.transform(images[3:]))
    )
    expected = [
        report.snr,
        report.snrl,
        -report.compression_ratio,
        -report.storage_ratio,
        -report.bits_per_pixel,
    ]
    rows = images.reshape(6, -1)
    wrapped = make_pipeline(RowsToImages(), codec, PatchVectorizer()).fit(rows[:3])
    scores = CODEC_SCORERS(wrapped, rows[3:])
    sizes = ["neg_compression_ratio", "neg_storage_ratio", "neg_bits_per_pixel"]
    assert list(scores) == ["snr", "snrl", *sizes]
    assert_allclose(list(scores.values()), expected)
    assert_allclose(
        [snr_scorer(wrapped, rows[3:]), snrl_scorer(wrapped, rows[3:])], expected[:2]
    )


def test_scorers_stay_finite():
    for images in (photographs(), [np.ones((8, 8))], [np.zeros((8, 8))]):
        assert np.isfinite(snr_scorer(PatchChopper(), images))
        assert np.isfinite(snrl_scorer(PatchChopper(), images))
    scores = CODEC_SCORERS(OMPEncoder(np.eye(3)).fit(np.eye(3)), np.eye(3))
    assert scores["neg_storage_ratio"] == -1 / 3
    assert 300 < scores["snr"] < 320


def test_best_under():
    results = {
        "mean_test_snr": [10, 20, 30, np.nan],
        "mean_test_snrl": [3, 2, 4, np.nan],
        "mean_test_neg_storage_ratio": [-0.1, -0.2, -0.3, np.nan],
        "mean_test_neg_compression_ratio": [-0.05, -0.1, -0.06, np.nan],
        "mean_test_neg_bits_per_pixel": [-0.9, -1.1, -0.7, np.nan],
    }
    assert best_under(0.2, bits_per_pixel=1)(results) == 0
    assert best_under(bits_per_pixel=1)(results) == 2
    assert best_under(0.2)(results) == 1
    assert best_under(0.2, metric="snrl")(results) == 0
    assert best_under(compression_ratio=0.06)(results) == 2
    assert best_under(0.2, compression_ratio=0.06)(results) == 0
    with pytest.raises(ValueError, match=r"smallest storage_ratio seen is 0\.1"):
        best_under(0.05)(results)
    with pytest.raises(ValueError, match="CODEC_SCORERS"):
        best_under(0.2)({"mean_test_score": [1]})


def test_snrl_never_filters_across_samples():
    images = np.array([image[:32, :32] for image in photographs()]) / 1
    rows, codec = images.reshape(6, -1), make_codec(random_state=0)
    model = make_pipeline(FunctionTransformer(), RowsToImages(), codec).fit(rows)
    assert snrl_scorer(FrozenEstimator(model), rows) == snrl_scorer(codec, images)
    bare = OMPEncoder(DCTDictionary(), n_nonzero_coefs=5).fit(rows)
    report = evaluate_codec(bare, rows)
    filtered = [ndimage.laplace(x, axes=1) for x in (rows, report.rebuilt)]
    assert_allclose([report.snrl, snrl_scorer(bare, rows)], snr(*filtered))
    assert report.n_patches == 6
