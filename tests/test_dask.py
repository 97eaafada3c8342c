import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skpatchcode import (
    CODEC_SCORERS,
    CGSparseCoder,
    DCTDictionary,
    KSVDDictionary,
    OMPEncoder,
    PooledPatchFeatures,
    RandomPatchDictionary,
    SoftThresholdEncoder,
    SparseDenoiser,
    StackedPatchFeatures,
    make_codec,
)
from skpatchcode._core.dask import load_sample
from tests.common import dense, patch_problem, photographs

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

ROWS = patch_problem()[0]
IMAGES = np.array([image[:32, :32] for image in photographs(colour=True)])
CASES = [
    (OMPEncoder(random_state=0), ROWS),
    (CGSparseCoder(random_state=0, sparse_output=False), ROWS),
    (
        CGSparseCoder(l2_penalty=0.1, positive=True, missing="ignore", random_state=0),
        np.where(ROWS > 0.2, np.nan, ROWS),
    ),
    (SoftThresholdEncoder(KSVDDictionary(20), split_sign=True, random_state=0), ROWS),
    (make_pipeline(OMPEncoder(RandomPatchDictionary(20, random_state=0))), ROWS),
    (PooledPatchFeatures(n_components=20, random_state=0), IMAGES),
    (
        PooledPatchFeatures(OMPEncoder(), split_sign=True, random_state=0),
        IMAGES[..., 0],
    ),
    (StackedPatchFeatures((6, 10), mirror=True, random_state=0), IMAGES),
    (SparseDenoiser(DCTDictionary(), sigma=10), IMAGES),
]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(("estimator", "X"), CASES)
def test_a_cluster_gives_the_result_in_memory(client, estimator, X):
    expected = clone(estimator).fit_transform(X)
    chunked = da.from_array(X, chunks=(len(X) // 3 + 1, *[20] * (X.ndim - 1)))
    with client.as_current():
        lazy = clone(estimator).fit_transform(chunked)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert lazy.chunks[0] == chunked.chunks[0]
    result = client.compute(lazy).result()
    assert type(result) is type(expected)
    assert_allclose(dense(result), dense(expected), rtol=1e-6)


def test_grid_search_under_the_dask_backend(client):
    grid = {"ompencoder__n_nonzero_coefs": [2, 4]}
    search = GridSearchCV(
        make_codec(random_state=0), grid, scoring=CODEC_SCORERS, refit=False, cv=2
    )
    expected = search.fit(photographs()).cv_results_["mean_test_snr"]
    with joblib.parallel_config("dask", client=client):
        search.set_params(n_jobs=-1).fit(photographs())
    assert_array_equal(search.cv_results_["mean_test_snr"], expected)


def test_codes_decode_lazily_and_survive_a_refit():
    encoder = OMPEncoder(random_state=0).fit(ROWS)
    expected = encoder.inverse_transform(encoder.transform(ROWS))
    lazy = encoder.inverse_transform(
        encoder.transform(da.from_array(ROWS, ((100, 0, 200), 64)))
    )
    encoder.fit(ROWS[:10])
    assert_array_equal(lazy.compute(), expected)


def test_fit_loads_a_bounded_sample_from_across_the_chunks():
    loaded = []

    def numbered(block_id=None):
        loaded.append(block_id[0])
        return np.full((10_000, 64), block_id[0] + 1, np.float32)

    huge = da.map_blocks(
        numbered, chunks=((10_000,) * 1000, (64,)), meta=np.empty((0, 0), "f4")
    )
    sample, labels = load_sample(huge, da.arange(len(huge), chunks=10**6) // 10_000 + 1)
    assert sample.size <= 2**24
    assert_array_equal(sample[:, 0], labels)
    assert len(loaded) == len(set(labels)) == 32
    assert min(loaded) < 50 < 950 < max(loaded)
    OMPEncoder().fit_transform(huge)
    assert len(loaded) == 64


def test_errors_come_early_or_name_the_chunk():
    encoder = OMPEncoder().fit(ROWS)
    chunked = da.from_array(ROWS.copy(), (100, 64))
    with pytest.raises(ValueError, match="63 features"):
        encoder.transform(chunked[:, 1:])
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        encoder.transform(chunked[chunked[:, 0] > 0])
    chunked[205, 3] = np.nan
    with pytest.raises(ValueError, match=r"starts at sample 200.*NaN, in row 5"):
        encoder.transform(chunked).compute()
