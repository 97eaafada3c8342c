"""What all dictionary steps share: they give codes, or hand an encoder their atoms."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._core.dask import is_dask, map_chunks
from ..._core.matrices import CodingStep, check_codes
from ..._core.patches import Patches, check_patches, copy_with, refuse_unused_atoms
from ..._core.values import float_dtype
from ..._solvers.atoms import Atoms
from ..._solvers.blocks import decode_all, encode_all
from ..._solvers.coder import Coder
from ..._solvers.omp import omp_coder
from .. import neighbours


class Dictionary(CodingStep, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Base of the dictionary steps. A subclass's ``fit`` sets ``components_``."""

    components_: np.ndarray
    missing: str = "ignore"  # A step that learns nothing leaves NaN to its encoder.

    def transform(self, X: Any) -> Any:
        """Return a matrix's dense codes, or ``Patches`` with atoms for an encoder."""
        check_is_fitted(self)
        if not isinstance(X, Patches):
            return neighbours.remember(
                neighbours.dictionary_codes, super().transform(X)
            )
        refuse_unused_atoms(X)
        self._check_input(X, reset=False)
        return copy_with(X, atoms=self.components_.copy())

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, then transform the same samples."""
        result = super().fit_transform(X, y)
        if not (isinstance(X, Patches) or is_dask(X)):
            # If a pipeline caches both, this lets an encoder know the codes again.
            self.codes_hash_ = neighbours.hash_rows(result)
        return result

    def inverse_transform(self, X: Any) -> Any:
        """Rebuild signals from codes. What an encoder has decoded passes through."""
        check_is_fitted(self)
        neighbours.refuse(neighbours.decoded_rows, id(X))
        if is_dask(X):
            return map_chunks(self, "_decode", X, (self.n_features_in_,))
        if not isinstance(X, Patches):
            return self._decode(X)
        if not X.is_coded:
            return check_patches(X, self)
        mark = check_patches(X, self).check_mark(self.get_coder(X.data.dtype).mark)
        return copy_with(X, data=self._decode(X.data), is_coded=False, mark=mark)

    def get_coder(self, dtype: np.dtype) -> Coder:
        """Return the solver that gives this step's codes, for rows of a dtype."""
        return self._make_coder(Atoms(self.components_, float_dtype(dtype)))

    def _make_coder(self, atoms: Atoms) -> Coder:
        return omp_coder(atoms, ignores_missing=True)

    def _transform(self, X: Any) -> Any:
        rows = self._check_input(X, reset=False)
        if is_dask(X):
            return map_chunks(self, "_transform", X, (self._n_features_out,))
        codes: Any = encode_all(self.get_coder(rows.dtype), rows, self.n_jobs).codes
        return codes.toarray()

    def _decode(self, X: Any) -> np.ndarray:
        codes = check_codes(X, self._n_features_out)
        return decode_all(self.get_coder(codes.dtype), codes, self.n_jobs)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "codes_hash_" in state:
            neighbours.unpickled_steps[state["codes_hash_"]] = self
