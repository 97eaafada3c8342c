"""Images in any units, as the 8-bit pictures that a screen shows."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._core.images import check_image, check_layout
from .._core.levels import value_range
from .._core.parameters import check_int


def to_picture(image: ArrayLike, *, like: ArrayLike | None = None) -> np.ndarray:
    """Return an image as 8-bit grey or RGB, stretched from black to white.

    Parameters
    ----------
    image : array of shape (height, width) or (height, width, channels)
        In any units. Alpha is dropped, and channels that are not RGB are averaged.
        NaN is black.
    like : array, default=None
        Its least and greatest values, apart from a few outliers, become black and
        white. None means the image's.

    Returns
    -------
    ndarray of uint8, of shape (height, width) or (height, width, 3)

    Examples
    --------
    >>> to_picture([[-1, 0.2, 3]], like=[0, 1])
    array([[  0,  51, 255]], dtype=uint8)
    """
    pixels = check_image("image", image, allow_nan=True)
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels.mean(axis=2)
    black, white = value_range([pixels if like is None else np.asarray(like)])
    if not white > black:
        black, white = black - (abs(black) or 1), white + (abs(white) or 1)
    levels = (pixels - black) / (white - black) * 255
    return np.rint(np.fmin(np.fmax(levels, 0), 255)).astype(np.uint8)


def mosaic(images: ArrayLike, *, n_columns: int | None = None) -> np.ndarray:
    """Lay images out row by row on one picture, with transparent gaps between.

    Parameters
    ----------
    images : array or list of arrays
        Each is stretched by :func:`to_picture`, and centred in its cell.
    n_columns : int, default=None
        None makes the grid as square as it can be.

    Returns
    -------
    ndarray of uint8, of shape (height, width, 4)

    Examples
    --------
    >>> mosaic(np.ones((6, 8, 8))).shape
    (17, 26, 4)
    """
    check_int("n_columns", n_columns, optional=True)
    return tile([to_picture(image) for image in check_layout(images)], n_columns)


def tile(pictures: list[np.ndarray], n_columns: int | None) -> np.ndarray:
    """Lay 8-bit pictures out as RGBA."""
    n_columns = min(n_columns or math.ceil(math.sqrt(len(pictures))), len(pictures))
    cell = np.max([picture.shape[:2] for picture in pictures], axis=0) + 1
    grid = math.ceil(len(pictures) / n_columns), n_columns
    sheet = np.zeros((*(cell * grid - 1), 4), np.uint8)
    for i, picture in enumerate(pictures):
        top, left = cell * divmod(i, n_columns) + (cell - 1 - picture.shape[:2]) // 2
        place = sheet[top : top + picture.shape[0], left : left + picture.shape[1]]
        place[..., :3], place[..., 3] = np.atleast_3d(picture), 255
    return sheet
