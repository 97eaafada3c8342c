"""What all dictionary steps share: they pass their input on with the atoms."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core.dask import is_dask
from ..._core.matrices import check_rows
from ..._core.patches import Patches
from ..._core.values import check_finite_rows

_DROPPED = (
    "A dictionary step must come directly before an encoder, which takes its atoms"
)


@dataclass(frozen=True, eq=False)
class WithAtoms:
    """A dictionary step's output: its input, and the atoms for the next step."""

    samples: Any
    components_: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix, or the number of images."""
        return (len(self),) if isinstance(self.samples, Patches) else self.samples.shape

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the rows."""
        is_patches = isinstance(self.samples, Patches)
        return np.asarray(self.samples.data if is_patches else self.samples).dtype

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[1:] == (...,):
            key = key[0]
        selected = getattr(self.samples, "iloc", self.samples)[key]
        whole_rows = isinstance(selected, Patches) or (
            np.ndim(selected) == 2 and selected.shape[1] == self.shape[1]
        )
        return WithAtoms(selected, self.components_) if whole_rows else selected

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if isinstance(self.samples, Patches):
            raise TypeError(
                f"{_DROPPED}. Put other steps, such as PerPatch, before it."
            )
        warnings.warn(f"{_DROPPED}; here they are dropped.", stacklevel=2)
        return np.array(self.samples, dtype, copy=copy)


class Dictionary(
    OneToOneFeatureMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """Base of the dictionary steps. A subclass's ``fit`` sets ``components_``."""

    components_: np.ndarray

    def __init_subclass__(cls, **options: Any) -> None:
        # Otherwise scikit-learn would make a data frame of the wrapper.
        super().__init_subclass__(auto_wrap_output_keys=None, **options)

    def transform(self, X: Any) -> WithAtoms:
        """Return ``X`` unchanged, in a wrapper that takes the atoms to an encoder."""
        check_is_fitted(self)
        rows = self._check_input(X, reset=False)
        keeps_form = isinstance(X, Patches) or hasattr(X, "iloc") or is_dask(X)
        return WithAtoms(X if keeps_form else rows, self.components_)

    def inverse_transform(self, X: Any) -> Any:
        """Return ``X`` unchanged, without the wrapper if it has one."""
        return X.samples if isinstance(X, WithAtoms) else X

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: a data frame could not carry the atoms."""
        return self

    def _check_input(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return the finite rows of a matrix or of ``Patches``."""
        rows = check_rows(self, X, reset=reset)
        check_finite_rows(rows, indptr=X.indptr if isinstance(X, Patches) else None)
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
