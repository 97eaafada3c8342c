from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skpatchcode import PatchChopper, RandomPatchDictionary
from tests.common import photographs


def draw(X, count, **params):
    return (
        RandomPatchDictionary(count, **{"random_state": 0} | params).fit(X).components_
    )


@pytest.mark.parametrize("sampling", ["uniform", "contrast"])
def test_no_patch_is_drawn_twice_and_no_flat_one(sampling):
    rows = np.vstack(
        [np.diag(np.arange(1.0, 10)), np.zeros((5, 9)), np.full((5, 9), 1e-14)]
    )
    atoms = draw(rows, 9, sampling=sampling)
    assert_allclose(atoms.T @ atoms, np.eye(9))


def test_too_few_patches():
    with pytest.warns(UserWarning, match="Only 3 usable") as caught:
        assert len(draw(np.eye(3), 5)) == 3
    assert len(caught) == 1
    with pytest.raises(ValueError, match="No usable patch"):
        draw(np.zeros((3, 3)), 2)
    with pytest.raises(ValueError, match="n_components"):
        draw(np.eye(3), 0)
    with pytest.raises(ValueError, match="n_candidates"):
        draw(np.eye(3), 3, n_candidates=2)


def test_contrast_sampling_is_proportional():
    rows = np.repeat([[3.0, 0], [0, 1]], 20_000, axis=0)
    assert draw(rows, 2000, sampling="contrast")[:, 0].mean() == pytest.approx(
        0.75, abs=0.03
    )
    assert draw(rows, 2000)[:, 0].mean() == pytest.approx(0.5, abs=0.03)


def test_contrast_sampling_of_patches_prefers_detail_to_slope():
    ramp = np.tile(np.arange(400.0) / 2, (64, 1))
    speckle = np.random.default_rng(0).normal(size=(64, 400))
    atoms = draw(PatchChopper().transform([ramp, speckle]), 50, sampling="contrast")
    is_slope = np.ptp(atoms.reshape(-1, 8, 8), axis=1).max(axis=1) == 0
    assert is_slope.mean() < 0.2  # By standard deviation, it would be over a half.


def test_redundancy_reduction_drops_copies_and_outliers():
    rng = np.random.default_rng(0)
    families = np.repeat(np.eye(12)[:8], 5, axis=0) + 0.01 * rng.normal(size=(40, 12))
    atoms = draw(np.vstack([families, np.eye(12)[8:]]), 8, n_candidates=44)
    assert sorted(atoms.argmax(axis=1)) == list(range(8))


def test_the_draw_ignores_the_order_of_peaks():
    patches = PatchChopper(method="contrast").transform(photographs()[:1])
    flipped = replace(
        patches, data=patches.data[::-1], positions=patches.positions[::-1]
    )
    assert_allclose(draw(flipped, 5), draw(patches, 5), rtol=1e-6)
