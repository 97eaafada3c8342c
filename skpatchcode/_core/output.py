"""``set_output`` for the steps whose result is not always a matrix."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin


class _Wrapped(TransformerMixin):
    """scikit-learn wraps this ``transform``, to put its result in a data frame."""

    def transform(self, X: Any, result: Any) -> Any:
        return result


class MatrixOutputMixin:
    """Applies ``set_output`` to the matrices that ``_transform`` gives, and no more.

    ``Patches``, tensors and Dask arrays pass as they are. Put it before
    ``TransformerMixin`` among the bases.
    """

    def transform(self: Any, X: Any) -> Any:
        """Transform the samples. Only a matrix in memory follows ``set_output``."""
        result = self._transform(X)
        if isinstance(result, np.ndarray) or sparse.issparse(result):
            return _Wrapped.transform(self, getattr(X, "samples", X), result)
        return result

    def fit_transform(self: Any, X: Any, y: Any = None) -> Any:
        """Fit, then transform the same samples."""
        return self.fit(X, y).transform(X)
