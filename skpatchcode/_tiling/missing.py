"""Means for the patches and cells in which nothing is known."""

import numpy as np
from scipy.spatial import KDTree


def fill_from_nearest(means: np.ndarray, places: np.ndarray) -> None:
    """Replace each NaN in a column with the value at the nearest place, or zero."""
    for column in means.T:
        unknown = np.isnan(column)
        if unknown.all():
            column[:] = 0
        elif unknown.any():
            _, nearest = KDTree(places[~unknown]).query(places[unknown])
            column[unknown] = column[~unknown][nearest]
