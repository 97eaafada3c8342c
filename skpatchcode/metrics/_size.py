"""How many numbers the codes take."""

from typing import Any

import numpy as np

from .._core.matrices import check_codes
from .._core.parameters import check_int
from .._core.patches import Patches


def compression_ratio(codes: Any, *, n_features: int | None = None) -> float:
    """Return the non-zeros per image value, as the paper does: smaller is sparser.

    This flatters small patches and contrast chopping, whose means and positions it
    leaves out. Report :func:`storage_ratio` beside it.

    Parameters
    ----------
    codes : Patches or matrix
        An encoder's output.
    n_features : int, default=None
        The length of the coded rows. A matrix needs it.

    Returns
    -------
    float

    Examples
    --------
    >>> compression_ratio([[0, 2, 0], [1, 0, 0]], n_features=4)
    0.25
    """
    return _matrix(codes).nnz / _count_values(codes, n_features)


def storage_ratio(codes: Any, *, n_features: int | None = None) -> float:
    """Return all the stored numbers per image value.

    It counts the non-zeros, the removed means, two numbers for each position that is
    not on a grid, and the background. It does not count the atoms or their indices.

    Parameters
    ----------
    codes, n_features
        As in :func:`compression_ratio`.

    Returns
    -------
    float
    """
    stored = _matrix(codes).nnz
    if isinstance(codes, Patches):
        positions = None if codes.stride else codes.positions
        extras = codes.means, codes.background, positions
        stored += sum(extra.size for extra in extras if extra is not None)
    return stored / _count_values(codes, n_features)


def code_rank(codes: Any) -> int:
    """Return the rank of the code matrix, which has one row per patch.

    Parameters
    ----------
    codes : Patches or matrix
        An encoder's output.

    Returns
    -------
    int

    Examples
    --------
    >>> code_rank([[1, 2, 0], [2, 4, 0], [0, 0, 1]])
    2
    """
    matrix = _matrix(codes).astype(np.float64)
    if matrix.nnz == 0:
        return 0
    matrix = matrix[np.diff(matrix.indptr) > 0][:, np.unique(matrix.indices)]
    # Scaling keeps the rank, and lifts faint rows and columns above rounding.
    matrix = matrix.multiply(1 / abs(matrix).max(axis=1).toarray().reshape(-1, 1))
    matrix = matrix.multiply(1 / np.sqrt(matrix.power(2).sum(axis=0))).tocsr()
    gram = matrix.T @ matrix if matrix.shape[0] > matrix.shape[1] else matrix @ matrix.T
    return int(np.linalg.matrix_rank(gram.toarray(), hermitian=True))


def _matrix(codes: Any) -> Any:
    return check_codes(codes.data if isinstance(codes, Patches) else codes)


def _count_values(codes: Any, n_features: int | None) -> int:
    if isinstance(codes, Patches):
        return int(codes.image_sizes.sum())
    if n_features is None:
        raise ValueError("A bare code matrix needs n_features, the coded rows' length.")
    check_int("n_features", n_features)
    return np.shape(codes)[0] * n_features
