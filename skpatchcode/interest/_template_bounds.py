"""The true maximum of the normalised correlation, found by way of the FFT.

The FFT's rounding error swamps windows of little contrast. So it only bounds each
position's score, and the positions that might be the best are scored exactly.
A window's scatter is the sum of its squared deviations from its mean.
"""

import math
from functools import reduce

import numpy as np
from scipy import fft

from .._kernels.jit import kernel
from .._tiling.grid import tiles
from ._template_search import MIN_OVERLAP, correlate

# The error of a correlation by FFT, in units of eps times the two signals' norms.
# On photographs, noise and impulses it stays under 2.
_FFT_ERROR = 8
_TILE = 512


def search_everywhere(scene: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return the score of each position that may be the best, and -inf elsewhere."""
    margin = np.subtract(template.shape[:2], 1)
    scores = np.full(scene.shape[:2] - margin, -np.inf)
    upper, best = np.empty(scores.shape, np.float32), -np.inf
    for dtype in (np.float32, np.float64):
        for tile in tiles(scores.shape, tuple(np.maximum(2 * margin, _TILE))):
            rows, columns = tile.own
            part = scene[rows.start : rows.stop + margin[0]]
            part = part[:, columns.start : columns.stop + margin[1]]
            top, left = _bound_scores(part, template, dtype, upper[tile.own])
            position = (rows.start + top) * scores.shape[1] + columns.start + left
            correlate(scene, template, np.array([position]), scores)
            best = max(best, scores.flat[position])
        candidates = upper >= np.float32(best - 1e-5)
        if np.count_nonzero(candidates) * template.size > 10 * scene.size:
            # In a flat area, a window equals the one to its left, so it is skipped.
            changes = (scene[:, 1:] != scene[:, :-1]).any(axis=2).astype(np.float32)
            n_changes = _box_scatters(changes[None], template.shape, np.inf)
            candidates[:, 1:] &= n_changes > 0
        if np.count_nonzero(candidates) * template.size < 100 * scene.size:
            break  # Scoring these costs less than bounding again.
    correlate(scene, template, np.flatnonzero(candidates), scores)
    return scores


def _bound_scores(
    scene: np.ndarray, template: np.ndarray, dtype: type, upper: np.ndarray
) -> tuple[int, int]:
    """Write an upper bound of each score, and return a position that scores well."""
    x, in_scene = _standardise(scene, dtype)
    y, in_template = _standardise(template, float)
    y /= np.linalg.norm(y)
    size = int(np.count_nonzero(in_template)) * len(y)
    error = _FFT_ERROR * math.sqrt(np.vdot(x, x))
    scatter_error = 3 * error * math.sqrt(size) * 2.0**-52  # In float64.
    error *= float(np.finfo(dtype).eps)

    products = _cross_correlate(x, y.astype(dtype))
    if in_scene.all() and in_template.all():
        scatters = _box_scatters(x, template.shape, size)
        scatters -= scatter_error
    else:
        x = x.astype(float)
        count, sum_y, scatter_y = map(np.array, (size, 0.0, 1.0))
        if not in_scene.all():
            count, sum_y, sum_yy = (
                _cross_correlate(in_scene * 1.0, v.sum(axis=0, keepdims=True))
                for v in (len(y) * in_template, y, y * y)
            )
            count = np.maximum(count.round(), 1)
            scatter_y = np.maximum(sum_yy - sum_y**2 / count - 1e-9, 1e-30)
            scatter_y[count < MIN_OVERLAP * size] = 1e30
        sum_x, sum_xx = (
            _cross_correlate(v.sum(axis=0, keepdims=True), in_template * 1.0)
            for v in (x, x * x)
        )
        scatters = (sum_xx - sum_x**2 / count - scatter_error).clip(1e-30) * scatter_y
        products = products - sum_x * sum_y / count
    # In place, since fresh memory costs more than this arithmetic.
    norms = np.sqrt(np.maximum(scatters, 1e-30, out=scatters), out=scatters)
    np.maximum(products + 2 * error, 0, out=upper)
    upper /= norms
    products -= 2 * error
    return divmod(int(np.argmax(np.divide(products, norms, out=norms))), len(upper.T))


def _standardise(image: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Return centred planes within ±1, with 0 for NaN, and a mask of known pixels."""
    image = np.moveaxis(image, 2, 0)
    is_known = image[:1] == image[:1]
    values = image if is_known.all() else image[:, is_known[0]]
    planes = np.zeros(image.shape, np.result_type(image, dtype))
    if values.size and (span := np.ptp(values)):
        np.subtract(image, values.mean(dtype=float), out=planes, dtype=planes.dtype)
        planes /= span
        np.copyto(planes, 0, where=~is_known)
    return planes.astype(dtype, copy=False), is_known


def _cross_correlate(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each window's inner product with the weights, summed over the planes."""
    height, width = (fft.next_fast_len(n, real=True) for n in planes.shape[1:])
    n_rows, n_columns = np.subtract(planes.shape[1:], weights.shape[1:]) + 1
    spectra = fft.rfft2(planes, (height, width))
    # One axis at a time, since most rows of the padded weights are zero.
    across = fft.rfft(weights, width).conj()
    spectra *= fft.ifft(across, height, axis=1, norm="forward")
    down = fft.ifft(reduce(np.add, spectra), axis=0, overwrite_x=True)
    return fft.irfft(down[:n_rows], width)[:, :n_columns]


def _box_scatters(planes: np.ndarray, box: tuple[int, ...], count: float) -> np.ndarray:
    """Return Σx² − (Σx)² / count over each window."""
    scatters = np.empty(np.subtract(planes.shape[1:], box[:2]) + 1, planes.dtype)
    _running_scatters(planes, *box[:2], 1 / count, scatters)
    return scatters


@kernel
def _running_scatters(
    planes: np.ndarray, height: int, width: int, share: float, scatters: np.ndarray
) -> None:
    sums, squares = np.zeros(planes.shape[2]), np.zeros(planes.shape[2])
    for i in range(1 - height, len(scatters)):
        for plane in planes:
            for j in range(len(sums)):
                new = np.float64(plane[i + height - 1, j])
                old = np.float64(plane[i - 1, j]) if i > 0 else 0.0
                sums[j] += new - old
                squares[j] += new * new - old * old
        if i >= 0:
            total, energy = sums[: width - 1].sum(), squares[: width - 1].sum()
            for j in range(scatters.shape[1]):
                total += sums[j + width - 1]
                energy += squares[j + width - 1]
                scatters[i, j] = energy - share * total * total
                total -= sums[j]
                energy -= squares[j]
