"""The SIMD primitives that the kernels are built from, against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skpatchcode._kernels import lanes
from skpatchcode._kernels.lanes import load, load_wide, store, where
from tests.common import DTYPES

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


@numba.njit
def lane_by_lane(x, y, out):
    a, b = load(x, 0), load(y, 0)
    c = a
    c += b
    c *= 3
    c -= a
    results = (
        *(a + b, a - b, a * b, a / b, 2 - a, a / 4.0, c),
        *(lanes.magnitude(a), lanes.square_root(b * b)),
        *(where(a > b, a, b), where(a < 0, 7, b), where(a == b, a, 0)),
        *(where(a >= b, a, 0), lanes.fill(x, 1.5), lanes.lane_numbers(x)),
    )
    for i in range(len(results)):
        store(out, (i, 0), results[i])


@numba.njit
def reductions(x):
    a = load(x, 0)
    mask = lanes.bits(a > 0)
    extremes = lanes.largest(a), lanes.smallest(a)
    return lanes.total(a), extremes, mask, lanes.lowest_bit(mask), lanes.width(x)


@numba.njit(boundscheck=True)
def move(source, at, out):
    store(out, (0, 1, 1), load(source, (1, at)))
    store(out, (1, 0, 2), load_wide(source, (0, 3)) * 2)
    store(out, (1, 1, 3), 9)
    lanes.prefetch(source, 2**40)
    pieces = lanes.parts(load_wide(source, (1, 0)))
    for k in range(len(pieces)):
        store(out, (0, 0, k * lanes.width(out)), pieces[k])
    return lanes.wide_width(source)


def test_arithmetic_and_selection(dtype):
    n = lanes.lane_count(dtype)
    a, b = np.random.default_rng(0).integers(1, 9, (2, n)).astype(dtype)
    a[:5], b[:5] = [-3, 2, np.nan, np.inf, -np.inf], [-3, -5, 1, 2, 4]
    with np.errstate(invalid="ignore"):
        expected = [a + b, a - b, a * b, a / b, 2 - a, a / 4, (a + b) * 3 - a]
    expected += [abs(a), abs(b)]
    expected += [np.where(a > b, a, b), np.where(a < 0, 7, b), np.where(a == b, a, 0)]
    expected += [np.where(a >= b, a, 0), np.full(n, 1.5), np.arange(n)]
    out = np.empty((len(expected), n), dtype)
    lane_by_lane(a, b, out)
    assert_array_equal(out, expected)


def test_reductions_and_masks_see_every_lane(dtype):
    n = lanes.lane_count(dtype)
    for first in range(n):
        x = np.random.default_rng(first).normal(size=n).astype(dtype)
        x[:first], x[first] = -abs(x[:first]), 5
        total, extremes, mask, lowest, width = reductions(x)
        assert_allclose(total, x.sum(), atol=20 * n * np.finfo(dtype).eps)
        assert extremes == (5, x.min())
        assert [mask >> lane & 1 for lane in range(n)] == list(x > 0)
        assert (lowest, width) == (first, n)


def test_loads_and_stores_touch_their_own_lanes_only(dtype):
    n, wide = lanes.lane_count(dtype), lanes.lane_count(dtype, lanes.WIDE_BYTES)
    source = np.arange(1, 141, dtype=dtype).reshape(2, 70)
    out, expected = np.zeros((2, 2, 2, 70), dtype)
    expected[0, 1, 1:][:n] = source[1, -n:]
    expected[1, 0, 2:][:wide] = 2 * source[0, 3:][:wide]
    expected[1, 1, 3:][:n] = 9
    expected[0, 0, :wide] = source[1, :wide]
    assert move(source, 70 - n, out) == wide
    assert_array_equal(out, expected)
    with pytest.raises(IndexError):
        move(source, 71 - n, out)


@numba.njit
def number_short_lanes(x, out):
    short = lanes.load_short(x, 0)
    store(out, 0, short + lanes.lane_numbers(short) * lanes.fill(short, 2))
    return lanes.short_width(x)


def test_short_vectors_set_the_width_of_those_like_them(dtype):
    n, out = lanes.lane_count(dtype, lanes.SHORT_BYTES), np.zeros(70, dtype)
    assert number_short_lanes(np.ones(70, dtype), out) == n
    assert_array_equal(out, np.pad(1 + 2 * np.arange(n), (0, 70 - n)))


def test_padding(dtype):
    n = lanes.lane_count(dtype)
    assert [lanes.padded(k, dtype) for k in (0, 1, n, n + 1)] == [0, n, n, 2 * n]
