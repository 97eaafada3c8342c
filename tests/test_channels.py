"""Channels in unlike units count alike in the features."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from skimage import data
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpatchcode import PooledPatchFeatures, StackedPatchFeatures

RANDOM = np.random.default_rng(0)
LABELS = np.arange(400) % 2
# Six bands of noise. In the last, the class is the direction in which it is blurred.
BANDS = gaussian_filter(RANDOM.normal(size=(400, 16, 16, 6)), (0, 1, 1, 0))
BANDS[..., 5] = [
    gaussian_filter(RANDOM.normal(size=(16, 16)), (1.5, 0.7) if label else (0.7, 1.5))
    for label in LABELS
]


@pytest.fixture(
    params=[
        StackedPatchFeatures((50, 50), random_state=0),
        PooledPatchFeatures(n_components=100, patch_size=3, random_state=0),
    ],
    ids=["stacked", "pooled"],
)
def step(request):
    return clone(request.param)


def accuracy(step, images):
    model = make_pipeline(step, StandardScaler(), RidgeClassifier(100))
    return model.fit(images[:200], LABELS[:200]).score(images[200:], LABELS[200:])


@pytest.mark.parametrize(("gain", "offset"), [(1 / 30, 0), (1 / 2.5, 0), (1, 50)])
def test_the_class_is_found_in_an_unlike_band(step, gain, offset):
    images = BANDS.copy()
    images[..., 5] = images[..., 5] * gain + offset
    assert accuracy(step, images) > max(0.8, accuracy(step, BANDS) - 0.05)


def test_the_units_of_unlike_bands_do_not_matter(step):
    first = BANDS[:20] * [1, 1, 1, 1, 1, 0.01]
    second = BANDS[:20] * [7, 100, 1, 0.1, 1, 3] + [0, 0, 500, 0, -9, 0]
    expected = step.fit_transform(first)
    copy = pickle.loads(pickle.dumps(step.fit(second)))
    assert_allclose(copy.transform(second), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("load", [data.astronaut, data.chelsea, data.coffee, data.moon])
def test_a_photograph_keeps_its_colours(step, load):
    assert step.fit([load()[::8, ::8]]).channel_scales_ is None
