"""What all dictionary steps share: they give codes, or hand an encoder their atoms."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core.dask import is_dask, map_chunks
from ..._core.matrices import check_codes, check_rows
from ..._core.output import MatrixOutputMixin, as_output
from ..._core.patches import Patches, check_patches
from ..._core.values import check_finite_rows, float_dtype
from ..._kernels.energy import row_energies
from ..._solvers.atoms import Atoms
from ..._solvers.blocks import decode_all, encode_all
from ..._solvers.coder import Coder
from ..._solvers.omp import omp_coder
from .handover import Decoded, PatchesWithAtoms, WithAtoms, codes_of


class Dictionary(
    MatrixOutputMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Base of the dictionary steps. A subclass's ``fit`` sets ``components_``.

    ``transform`` gives codes, dense for a matrix and sparse in ``Patches``. They are
    computed when first read; an encoder takes the input and the atoms instead.
    """

    components_: np.ndarray
    missing: str = "ignore"  # A step that learns nothing leaves NaN to its encoder.
    n_jobs: int | None = None

    def _transform(self, X: Any) -> WithAtoms:
        check_is_fitted(self)
        X, atoms = codes_of(X), self.components_
        rows, kind = self._check_input(X, reset=False), type(X)
        if not (isinstance(X, Patches) or is_dask(X)):
            X = X if hasattr(X, "columns") else rows
            kind = type(as_output(self, rows[:0], np.empty((0, len(atoms)))))
        snapshot = deepcopy(self, {id(atoms): atoms})
        encode = partial(snapshot._encode_later, X, row_energies(rows), get_config())
        proxy = PatchesWithAtoms if kind is Patches else WithAtoms
        return proxy(X, atoms, encode, None if kind is np.ndarray else kind)

    def inverse_transform(self, X: Any) -> Any:
        """Rebuild signals from codes. What an encoder has rebuilt passes through."""
        check_is_fitted(self)
        n_atoms, n_features = self.components_.shape
        is_own, X = isinstance(X, WithAtoms), codes_of(X)
        if isinstance(X, Patches):
            if not check_patches(X, self).is_coded:
                return X
            mark = X.check_mark(self.get_coder(X.data.dtype).mark)
            return replace(X, data=self._decode(X.data), is_coded=False, mark=mark)
        if isinstance(X, Decoded):
            return np.asarray(X)
        may_be_codes = is_own or (n_atoms == n_features and not is_dask(X))
        if np.shape(X)[1:] == (n_features,) and not may_be_codes:
            return X
        if is_dask(X):
            return map_chunks(self, "_decode", X, (n_features,))
        return self._decode(X)

    def _make_coder(self, atoms: Atoms) -> Coder:
        return omp_coder(atoms, ignores_missing=True)

    def get_coder(self, dtype: np.dtype) -> Coder:
        """Return the solver that gives this step's codes, for rows of a dtype."""
        return self._make_coder(Atoms(self.components_, float_dtype(dtype)))

    def _encode_later(self, X: Any, energies: np.ndarray, config: dict) -> Any:
        now = row_energies(check_rows(self, X, reset=False))
        if not np.array_equal(now, energies, equal_nan=True):
            raise ValueError(
                f"The input of {type(self).__name__}.transform was overwritten before "
                "its codes were read. Read them first, with np.asarray, or pass a copy."
            )
        with config_context(**config):
            return as_output(self, X, self._encode(X))

    def _encode(self, X: Any) -> Any:
        if is_dask(X):
            return map_chunks(self, "_encode", X, (self._n_features_out,))
        rows = check_rows(self, X, reset=False)
        coder = self.get_coder(rows.dtype)
        codes: Any = encode_all(coder, rows, self.n_jobs).codes
        if isinstance(X, Patches):
            return replace(X, data=codes, is_coded=True, mark=X.add_mark(coder.mark))
        return codes.toarray()

    def _decode(self, X: Any) -> np.ndarray:
        codes = check_codes(X, self._n_features_out)
        return decode_all(self.get_coder(codes.dtype), codes, self.n_jobs)

    def _check_input(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return the checked rows of a matrix or of ``Patches``."""
        rows = check_rows(self, X, reset=reset)
        indptr = X.indptr if isinstance(X, Patches) else None
        check_finite_rows(rows, indptr=indptr, allow_nan=self.missing == "ignore")
        return rows

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = self.missing == "ignore"
        return tags
