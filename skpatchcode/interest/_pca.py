"""The background as a few principal components."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._core.parameters import check_int
from ._background import Background


class PCABackground(Background):
    """Rebuild each image, at full size, from the principal components of its rows.

    Parameters
    ----------
    n_components : int, default=5
        Components kept, beside the mean row.

    Examples
    --------
    >>> import numpy as np
    >>> from skpatchcode.interest import PCABackground
    >>> board = np.indices((16, 16)).sum(axis=0) % 2
    >>> np.allclose(PCABackground().transform([board])[0], board)
    True
    """

    __module__ = "skpatchcode.interest"

    def __init__(self, n_components: int = 5) -> None:
        self.n_components = n_components

    def _check_parameters(self) -> None:
        check_int("n_components", self.n_components)

    def _learn(self, plane: np.ndarray) -> list[np.ndarray]:
        mean = plane.mean(axis=0)
        rank = min(self.n_components, *plane.shape)
        # Subspace iteration is linear in the pixels, and a full SVD is not.
        u, values, vt = randomized_svd(plane - mean, rank, n_iter=8, random_state=0)
        return [mean + (u * values) @ vt]
