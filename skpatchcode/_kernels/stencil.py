"""The Laplacian over one to three axes: 3, 5 or 7 points."""

import math

import numpy as np

from .jit import inline, kernel, read_only


def laplacian(stack: np.ndarray, ridge: float = 0.0, n_axes: int = 2) -> np.ndarray:
    """Filter a stack of float images; the centre tap is ``2 * n_axes + ridge``.

    Borders reflect, so a constant image gives exactly ``ridge`` times itself.
    """
    lines, n_channels = as_lines(stack, n_axes)
    out = np.empty_like(lines)
    _filter(lines, n_channels, stack.dtype.type(ridge), out)
    return out.reshape(stack.shape)


def as_lines(stack: np.ndarray, n_axes: int) -> tuple[np.ndarray, int]:
    """Return a stack as (n, depth, height, width * channels), and the channels."""
    depth, height = (1, 1, *stack.shape[1:n_axes])[-2:]
    lines = read_only(stack).reshape(len(stack), depth, height, -1)
    return lines, math.prod(stack.shape[1 + n_axes :])


@kernel
def _filter(lines: np.ndarray, n_channels: int, ridge: float, out: np.ndarray) -> None:
    for i, z in np.ndindex(lines.shape[:2]):
        for y in range(lines.shape[2]):
            filter_line(lines, (i, z, y), n_channels, ridge, out[i, z, y])


@inline
def filter_line(
    lines: np.ndarray,
    at: tuple[int, int, int],
    n_channels: int,
    ridge: float,
    out: np.ndarray,
) -> None:
    """Filter one of the lines that ``as_lines`` gives."""
    (i, z, y), (depth, height) = at, lines.shape[1:3]
    plane = lines[np.uintp(i), np.uintp(z)]  # Unsigned indices need no sign check.
    here, above = plane[np.uintp(y)], plane[np.uintp(max(y - 1, 0))]
    below = plane[np.uintp(min(y + 1, height - 1))]
    for x in range(len(here)):
        out[x] = (here[x] - above[x]) + (here[x] - below[x]) + ridge * here[x]
    if depth > 1:
        front, back = lines[i, max(z - 1, 0), y], lines[i, min(z + 1, depth - 1), y]
        for x in range(len(here)):
            out[x] += (here[x] - front[x]) + (here[x] - back[x])
    right, right_out = here[n_channels:], out[n_channels:]
    for x in range(len(right)):
        out[x] += here[x] - right[x]
    for x in range(len(right)):
        right_out[x] += right[x] - here[x]
