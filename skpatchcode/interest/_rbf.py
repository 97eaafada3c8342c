"""The background as sums of Gaussians along the scanlines."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LaplacianNd, spsolve
from sklearn.utils import Tags

from .._core.parameters import check_int
from ._background import ScanlineModel

# Keeps the equations regular when there are as many Gaussians as samples.
_RIDGE = 1e-9


class RBFBackground(ScanlineModel):
    """Fit each scanline with a radial basis function network.

    The Gaussians are evenly spaced, with their spacing as standard deviation. Their
    weights and a bias are the least-squares solution. NaN marks a missing pixel, and
    the background has a value there too, unless the whole image is missing.

    Parameters
    ----------
    n_centers : int, default=10
        Gaussians per scanline, and never more than it has samples.
    resolution : int or (int, int), default=30
        Rows and columns of the shrunken image, up to 256. A shorter side is kept.

    Examples
    --------
    >>> import numpy as np
    >>> from skpatchcode.interest import RBFBackground
    >>> image = np.tile(np.linspace(0, 1, 101), (80, 1))
    >>> image[35:45, 45:56] = np.nan
    >>> print(RBFBackground().transform([image])[0][40, 50].round(2))
    0.5
    """

    __module__ = "skpatchcode.interest"

    def __init__(
        self, n_centers: int = 10, *, resolution: int | tuple[int, int] = 30
    ) -> None:
        self.n_centers = n_centers
        self.resolution = resolution

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_int("n_centers", self.n_centers)

    def _fit_both_ways(self, small: np.ndarray) -> np.ndarray:
        return super()._fit_both_ways(_fill_gaps(small))

    def _fit_lines(self, lines: np.ndarray) -> list[np.ndarray]:
        n_samples = lines.shape[1]
        n_centers = min(self.n_centers, n_samples)
        x = np.linspace(0, n_centers - 1, n_samples)[:, None]
        basis = np.exp(-((x - np.arange(n_centers)) ** 2) / 2)
        basis -= basis.mean(axis=0)
        means = lines.mean(axis=1, keepdims=True)
        gram = basis.T @ basis + _RIDGE * np.eye(n_centers)
        return [means + (lines - means) @ basis @ np.linalg.solve(gram, basis.T)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _fill_gaps(small: np.ndarray) -> np.ndarray:
    """Make each missing cell the mean of its neighbours, by Laplace's equation.

    Left unconstrained, the Gaussians inside a wide gap would swing far out of range.
    """
    missing = np.isnan(small).ravel()
    if missing.all() or not missing.any():
        return small
    grid = LaplacianNd(small.shape, boundary_conditions="neumann", dtype=float)
    equations = sparse.csr_array(grid.tosparse())[missing]
    cells = small.flatten()
    known_part = equations[:, ~missing] @ cells[~missing]
    cells[missing] = spsolve(equations[:, missing], -known_part)
    return cells.reshape(small.shape)
