"""How many numbers, and how many bits, the codes take."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._core.matrices import check_codes
from .._core.parameters import check_int
from .._core.patches import Patches, refuse_unused_atoms
from .._core.threads import thread_map
from .._entropy.patches import pack_patches


def bits_per_pixel(codes: Any, *, n_features: int | None = None) -> float:
    """Return the bits that the codes take in a file, per pixel of any channel count.

    ``Patches`` from a :class:`~skpatchcode.CodeQuantizer` are entropy-coded to find
    that, with their means, positions and sizes. A file adds a header of about 100
    bytes, and any learned atoms. Other codes count as plain floats and indices.

    Parameters
    ----------
    codes, n_features
        As in :func:`compression_ratio`.

    Returns
    -------
    float

    Examples
    --------
    >>> bits_per_pixel([[0, 2, 0], [1, 0, 0]], n_features=4)  # 2 × (64 + 8) bits
    18.0
    """
    is_patches = isinstance(codes, Patches)
    n_channels = codes.n_channels if is_patches else 1
    n_pixels = _count_values(codes, n_features) // n_channels
    if is_patches and (packed := pack_patches(codes)):
        return 8 * len(packed[1]) / n_pixels
    matrix = _matrix(codes)
    index_size = np.min_scalar_type(matrix.shape[1] - 1).itemsize
    n_bytes = matrix.data.nbytes + index_size * matrix.nnz
    n_bytes += sum(extra.nbytes for extra in _side_information(codes))
    return 8 * n_bytes / n_pixels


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
    return _count_nonzeros(codes) / _count_values(codes, n_features)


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
    extras = _side_information(codes)
    stored = _count_nonzeros(codes) + sum(extra.size for extra in extras)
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
    tall = matrix if matrix.shape[0] > matrix.shape[1] else matrix.T.tocsr()

    def gram(rows: slice) -> np.ndarray:
        part = tall[rows]
        # SciPy's time grows with the density squared; past a tenth, BLAS is faster.
        if part.nnz < np.prod(part.shape) / 10:
            return (part.T @ part).toarray()
        return (dense := part.toarray()).T @ dense

    blocks = [slice(at, at + 4096) for at in range(0, tall.shape[0], 4096)]
    whole = reduce(np.add, thread_map(gram, blocks, 1))
    # Pivoted Cholesky takes a seventh of the eigenvalues' time. The tolerance is
    # NumPy's, with the 1-norm as a bound on the largest eigenvalue.
    tol = len(whole) * np.finfo(float).eps * np.linalg.norm(whole, 1)
    return int(lapack.dpstrf(whole, tol=tol)[2])


def _side_information(codes: Any) -> list[np.ndarray]:
    """List what is stored beside the codes."""
    if not isinstance(codes, Patches):
        return []
    extras = codes.means, codes.background, None if codes.stride else codes.positions
    return [extra for extra in extras if extra is not None]


def _count_nonzeros(codes: Any) -> int:
    matrix = _rows(codes)
    # An encoder's output is a clean CSR matrix, so the slower checks can be skipped.
    is_plain = getattr(matrix, "format", None) == "csr" and matrix.has_canonical_format
    if is_plain and np.isfinite(values := matrix.data[: matrix.nnz]).all():
        return int(np.count_nonzero(values != 0))
    return _matrix(codes).nnz


def _matrix(codes: Any) -> sparse.csr_array:
    return check_codes(_rows(codes))


def _rows(codes: Any) -> Any:
    refuse_unused_atoms(codes)
    return codes.data if isinstance(codes, Patches) else codes


def _count_values(codes: Any, n_features: int | None) -> int:
    if isinstance(codes, Patches):
        return int(codes.image_sizes.sum())
    if n_features is None:
        raise ValueError("A bare code matrix needs n_features, the coded rows' length.")
    check_int("n_features", n_features)
    return np.shape(codes)[0] * n_features
