"""The 5-point Laplacian."""

import numpy as np

from .jit import inline, kernel, read_only


def laplacian(stack: np.ndarray, ridge: float = 0.0) -> np.ndarray:
    """Filter (n, H, W) or (n, H, W, C) floats; the centre tap is ``4 + ridge``.

    Borders reflect, so a constant image gives exactly ``ridge`` times itself.
    """
    lines = read_only(stack).reshape(*stack.shape[:2], -1)
    out = np.empty_like(lines)
    _filter(lines, lines.shape[2] // stack.shape[2], stack.dtype.type(ridge), out)
    return out.reshape(stack.shape)


@kernel
def _filter(lines: np.ndarray, n_channels: int, ridge: float, out: np.ndarray) -> None:
    for i in range(len(lines)):
        for y in range(lines.shape[1]):
            filter_line(lines[i], y, n_channels, ridge, out[i, y])


@inline
def filter_line(
    image: np.ndarray, y: int, n_channels: int, ridge: float, out: np.ndarray
) -> None:
    """Filter one line of a (height, width * channels) image."""
    above, here, below = (
        image[max(y - 1, 0)],
        image[y],
        image[min(y + 1, len(image) - 1)],
    )
    for x in range(len(here)):
        out[x] = (here[x] - above[x]) + (here[x] - below[x]) + ridge * here[x]
    right, right_out = here[n_channels:], out[n_channels:]
    for x in range(len(right)):
        out[x] += here[x] - right[x]
    for x in range(len(right)):
        right_out[x] += right[x] - here[x]
