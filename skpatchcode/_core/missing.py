"""A stand-in for missing pixels, where a computation needs every value."""

import numpy as np
from scipy.ndimage import distance_transform_edt


def fill_missing(image: np.ndarray, n_axes: int = 2) -> np.ndarray:
    """Replace NaN by reflecting each channel in its nearest valid pixel.

    Repeating that pixel would leave streaks, which make the image look free of noise.
    A channel without a valid pixel becomes 0.
    """
    if not (missing := np.isnan(image)).any():
        return image
    if image.ndim > n_axes:
        planes = [fill_missing(plane, n_axes) for plane in np.moveaxis(image, -1, 0)]
        return np.stack(planes, axis=-1)
    nearest = distance_transform_edt(
        missing, return_distances=False, return_indices=True
    )
    repeated = np.where(missing, 0, image)[tuple(nearest)]
    opposite = tuple(2 * nearest - np.indices(image.shape))
    return repeated.take(np.ravel_multi_index(opposite, image.shape, mode="clip"))
