"""The base of dictionaries and encoders, and the checks of their 2-D input."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import base, get_config
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from .dask import is_dask, load_sample, shape_only
from .images import same_patch_shape
from .output import MatrixOutputMixin
from .patches import Patches, check_patches
from .values import check_finite_rows, float_dtype, refuse_masked


class CodingStep(
    MatrixOutputMixin,
    base.ClassNamePrefixFeaturesOutMixin,
    base.TransformerMixin,
    base.BaseEstimator,
):
    """Base of the dictionaries and the encoders, which take a matrix or ``Patches``."""

    missing: str
    n_jobs: int | None = None

    def _check_input(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return the rows of a matrix or of ``Patches``, with their values checked."""
        rows = check_rows(self, X, reset=reset)
        indptr = X.indptr if isinstance(X, Patches) else None
        check_finite_rows(rows, indptr=indptr, allow_nan=self.missing == "ignore")
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = self.missing == "ignore"
        return tags


def check_rows(estimator: CodingStep, X: Any, *, reset: bool) -> np.ndarray:
    """Return the rows of a matrix or of pixel ``Patches``, checked for their shape.

    They are neither copied nor read; see ``check_finite_rows``. Of a Dask array,
    ``fit`` gets a sample and ``transform`` gets one row of zeros.
    """
    if is_dask(X):
        X = load_sample(X)[0] if reset else shape_only(X)[:1]
    refuse_masked(X)
    _check_patch_shape(estimator, getattr(X, "patch_shape", None), reset)
    if isinstance(X, Patches):
        X = check_patches(X, estimator, coded=False).data
        if X.shape[0] == 0:
            return validate_data(estimator, X, reset=reset, ensure_min_samples=0)
    elif _holds_images(X):
        raise ValueError(
            f"{type(estimator).__name__} expected Patches or a 2-D matrix; got images. "
            "Put PatchChopper before it."
        )
    # scikit-learn's validation takes longer than coding a few rows does.
    if (
        not reset
        and type(X) is np.ndarray
        and X.dtype.kind == "f"
        and X.shape[1:] == (estimator.n_features_in_,)
        and len(X)
        and not hasattr(estimator, "feature_names_in_")
    ):
        return X
    return validate_data(estimator, X, reset=reset, ensure_all_finite=False)


def _holds_images(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return bool(X) and np.ndim(X[0]) > 1
    return getattr(X, "ndim", 0) > 2


def _check_patch_shape(estimator: Any, shape: Any, reset: bool) -> None:
    if reset:
        estimator.patch_shape_in_ = shape
    fitted = getattr(estimator, "patch_shape_in_", None)
    if shape and fitted and not same_patch_shape(shape, fitted):
        raise ValueError(
            f"{type(estimator).__name__} was fitted on patches of shape {fitted}; got "
            f"{shape}. Use the same patch_size and channels, or fit again."
        )


def check_codes(X: Any, n_columns: int | None = None) -> sparse.csr_array:
    """Return dense or sparse codes as a sound CSR array that stores no zeros."""
    if is_dask(X):
        X = X.compute()
    if sparse.issparse(X) and X.format != "csr":
        X = X.tocsr()
    X = check_array(X, accept_sparse=True, ensure_min_samples=0, input_name="codes")
    if n_columns is not None and X.shape[1] != n_columns:
        raise ValueError(
            f"These codes have {X.shape[1]} columns, but the decoder has {n_columns}. "
            "Decode with the encoder that made them."
        )
    codes = sparse.csr_array(X, dtype=float_dtype(X.dtype))
    try:
        codes.check_format()
    except ValueError as error:
        raise ValueError(f"The codes are not a sound sparse matrix: {error}.") from None
    if not (codes.has_canonical_format and codes.data.all()):
        codes = codes.copy()
        codes.sum_duplicates()
        codes.eliminate_zeros()
    return codes


def to_sparse(
    codes: tuple[np.ndarray, ...], n_columns: int, *, bare: bool = False
) -> sparse.csr_array | sparse.csr_matrix:
    """Wrap (data, indices, indptr) as a CSR array or, if bare, as scikit-learn asks."""
    as_matrix = bare and get_config().get("sparse_interface") != "sparray"
    kind = sparse.csr_matrix if as_matrix else sparse.csr_array
    return kind(tuple(codes), shape=(len(codes[2]) - 1, n_columns))
