"""``set_output`` for the steps whose result is not always a matrix."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin


class _Wrapped(TransformerMixin):
    """scikit-learn wraps this ``transform``, to put its result in a data frame."""

    def transform(self, X: Any, result: Any) -> Any:
        return result


def as_output(step: Any, X: Any, result: Any) -> Any:
    """Apply a step's ``set_output`` to its result for ``X``, if that is a matrix."""
    if (isinstance(result, np.ndarray) and result.ndim == 2) or sparse.issparse(result):
        return _Wrapped.transform(step, X, result)
    return result


class MatrixOutputMixin:
    """Applies ``set_output`` to the matrices that ``_transform`` gives, and no more.

    ``Patches``, tensors and Dask arrays pass as they are. Put it before
    ``TransformerMixin`` among the bases.
    """

    def transform(self: Any, X: Any) -> Any:
        """Transform the samples. Only a matrix in memory follows ``set_output``."""
        return as_output(self, X, self._transform(X))

    def fit_transform(self: Any, X: Any, y: Any = None) -> Any:
        """Fit, then transform the same samples."""
        return self.fit(X, y).transform(X)
