"""Copy patches out of an image, and add them back into one.

Images are (height, width, channels). A stack is passed as one tall image.
"""

import numpy as np

from .._kernels.jit import inline, kernel


@kernel
def cut(
    image: np.ndarray, corners: np.ndarray, patches: np.ndarray, means: np.ndarray
) -> None:
    """Fill ``patches``, shaped (n, height, width * channels), from these corners.

    If ``means`` has rows, each patch's mean per channel moves there.
    """
    n_channels, values = np.uintp(image.shape[2]), image.reshape(-1)
    line = np.uintp(image.shape[1]) * n_channels
    rows = patches.reshape(len(patches), patches.shape[1] * patches.shape[2])
    steps = _steps(patches, line)
    for i in range(len(corners)):
        start = np.uintp(corners[i, 0]) * line + np.uintp(corners[i, 1]) * n_channels
        _gather(values[start:], steps, rows[i])
        if len(means):
            _remove_means(rows[i], means[i])


@kernel
def _steps(patches: np.ndarray, line: int) -> np.ndarray:
    """Return how far each value of a patch is from its corner, in a flat image.

    One loop over these beats nested ones, whose lines are too short to vectorise.
    """
    height, length = patches.shape[1:]
    steps = np.empty(height * length, np.uintp)
    for k in range(len(steps)):
        steps[k] = k // length * line + k % length
    return steps


@inline
def _gather(values: np.ndarray, steps: np.ndarray, row: np.ndarray) -> None:
    for k in range(len(row)):
        row[k] = values[steps[k]]


@inline
def _remove_means(row: np.ndarray, means: np.ndarray) -> None:
    if len(means) == 1:  # A known step lets the loops vectorise.
        means[0] = _remove_mean(row, 1)
    else:
        for c in range(len(means)):
            means[c] = _remove_mean(row[c:], len(means))


@inline
def _remove_mean(values: np.ndarray, step: int) -> float:
    first, total, count = values[0], 0.0, (len(values) + step - 1) // step
    flat = True  # Then no rounding error may be left for an encoder to code.
    for k in range(count):
        total += values[np.uintp(k * step)]
        flat &= values[np.uintp(k * step)] == first
    mean = first if flat else values.dtype.type(total / count)
    for k in range(count):
        values[np.uintp(k * step)] -= mean
    return mean


@kernel
def average(
    patches: np.ndarray,
    means: np.ndarray,
    corners: np.ndarray,
    chosen: np.ndarray,
    first_row: int,
    band: np.ndarray,
    covered: np.ndarray,
) -> None:
    """Average the chosen patches into the band of an image that starts at a given row.

    ``covered`` says which pixels got any; the others are zero.
    """
    n_rows, n_columns, n_channels = band.shape
    height, length = patches.shape[1:]
    line, out = n_columns * n_channels, band.reshape(n_rows, -1)
    rows = patches.reshape(len(patches), height * length)
    steps, sums = _steps(patches, np.uintp(line)), np.zeros(n_rows * line)
    # +1 and -1 at each patch's corners, which sum up to the patches over a value.
    marks = np.zeros((n_rows + 1, line + 1), np.int32)
    offsets = np.zeros(height * length, band.dtype)
    for i in chosen:
        top, left = corners[i, 0] - first_row, corners[i, 1] * n_channels
        low, high = max(top, 0), min(top + height, n_rows)
        marks[low, left] += 1
        marks[low, left + length] -= 1
        marks[high, left] -= 1
        marks[high, left + length] += 1
        if len(means):
            _repeat(means[i], offsets)
        part = rows[i, (low - top) * length : (high - top) * length]
        _scatter(part, offsets, steps, sums[low * line + left :])
    counts = np.zeros(line, np.int32)
    for y in range(n_rows):
        _divide(sums[y * line :], marks[y], counts, out[y])
        for x in range(n_columns):
            covered[y, x] = counts[np.uintp(x * n_channels)] > 0


@inline
def _repeat(pixel: np.ndarray, row: np.ndarray) -> None:
    if len(pixel) == 1:
        row[:] = pixel[0]
    else:
        for c in range(len(pixel)):
            row[c :: len(pixel)] = pixel[c]


@inline
def _scatter(
    row: np.ndarray, offsets: np.ndarray, steps: np.ndarray, sums: np.ndarray
) -> None:
    for k in range(len(row)):
        sums[steps[k]] += row[k] + offsets[k]


@inline
def _divide(
    sums: np.ndarray, marks: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> None:
    """Bring ``counts`` from the line above to this one, and divide by them."""
    change = 0
    for x in range(len(out)):
        change += marks[x]
        counts[x] += change
    for x in range(len(out)):
        out[x] = sums[x] / max(counts[x], 1)
