import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skpatchcode import (
    OMPEncoder,
    PooledPatchFeatures,
    RandomPatchDictionary,
    SoftThresholdEncoder,
    StackedPatchFeatures,
)
from tests.common import photographs

pytestmark = pytest.mark.usefixtures("torch")


def assert_agrees_with_cpu(features, images):
    expected = features.fit_transform(images)
    actual = features.set_params(device="cuda").transform(images)
    assert actual.dtype == expected.dtype
    if isinstance(features, StackedPatchFeatures):  # A root magnifies rounding near 0.
        actual, expected = actual**2, expected**2
    assert expected.any()
    roundings = 200 if actual.dtype == np.float32 else 1000  # An H100 showed 340.
    tolerance = roundings * np.finfo(actual.dtype).eps * np.abs(expected).max()
    assert_allclose(actual, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("colour", "dtype", "params"),
    [
        (True, "u1", {"n_components": 20}),
        (False, "f8", {"n_components": 140, "pooling": "max", "patch_size": 3}),
        (True, "f4", {"n_components": 9, "patch_size": (2, 5), "stride": (4, 2)}),
        (True, "f4", {"n_components": 9, "window": "gaussian", "mirror": True}),
        (False, "f4", {"n_components": 9, "window": "gaussian", "pooling": "max"}),
        (False, "f8", {"n_components": 9, "normalize": False, "grid": (1, 3)}),
        (
            False,
            "f4",
            {"encoder": SoftThresholdEncoder(), "pooling": "mean", "grid": 1},
        ),
    ],
)
def test_features_agree_with_the_cpu(colour, dtype, params, many):
    crop = np.s_[:14, :13] if many == 1 else np.s_[:]
    images = [image[crop].astype(dtype) for image in photographs(colour)[:2]]
    images.append(np.full_like(images[1][:11], 200))
    assert_agrees_with_cpu(PooledPatchFeatures(random_state=0, **params), images)


@pytest.mark.parametrize("pooling", ["sum", "max"])
def test_large_images_are_pooled_in_pieces(pooling, monkeypatch):
    monkeypatch.setattr(
        "skpatchcode._solvers.gpu.memory.spare_bytes", lambda device: 2**16
    )
    monkeypatch.setattr("skpatchcode._features.gpu._SEGMENT", 100)
    features = PooledPatchFeatures(
        n_components=5, patch_size=2, grid=(1, 2), pooling=pooling, random_state=0
    )
    assert_agrees_with_cpu(features, [photographs()[0][:20, :30]])


@pytest.mark.parametrize(("dtype", "max_bytes"), [("u1", 2**31), ("f8", 2**14)])
def test_stacked_features_agree_with_the_cpu(dtype, max_bytes, many, monkeypatch):
    monkeypatch.setattr(
        "skpatchcode._solvers.gpu.memory.spare_bytes", lambda device: max_bytes * many
    )
    crop = np.s_[:5, :12] if many == 1 else np.s_[:]
    images = [image[crop].astype(dtype) for image in photographs(colour=True)[:many]]
    atoms = (3, 4) if many == 1 else (100, 200)
    assert_agrees_with_cpu(StackedPatchFeatures(atoms, random_state=0), images)


@pytest.mark.parametrize(
    "features",
    [
        StackedPatchFeatures((3, 4)),
        PooledPatchFeatures(n_components=5, patch_size=3),
        PooledPatchFeatures(OMPEncoder(np.eye(9)), patch_size=3, stride=3),
    ],
)
@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_precision_ignores_the_settings_of_pytorch(features, half, torch, tensor):
    images = [photographs()[0][:6, :8]]
    features = clone(features).set_params(device="cuda", random_state=0)
    expected = features.fit_transform(images)
    assert expected.any()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(tensor(0).device.type, getattr(torch, half)):
            assert_array_equal(features.transform(images), expected, strict=True)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_omp_is_moved_to_the_device_for_the_call_only():
    encoder = make_pipeline(RandomPatchDictionary(4), OMPEncoder(n_nonzero_coefs=2))
    features = PooledPatchFeatures(encoder, stride=6, split_sign=True, random_state=0)
    assert_agrees_with_cpu(features, [photographs()[0][:12, :18] / 255])
    assert pickle.loads(pickle.dumps(features)).encoder_[-1].device == "cpu"
