"""A stand-in for missing pixels, for the estimators that refuse NaN."""

import numpy as np
from scipy.ndimage import distance_transform_edt


def fill_missing(image: np.ndarray) -> np.ndarray:
    """Replace NaN by the nearest valid pixel of its channel, or by 0 if it has none."""
    if not (missing := np.isnan(image)).any():
        return image
    if image.ndim == 3:
        return np.dstack([fill_missing(plane) for plane in np.moveaxis(image, 2, 0)])
    nearest = distance_transform_edt(
        missing, return_distances=False, return_indices=True
    )
    return np.where(missing, 0, image)[tuple(nearest)]
