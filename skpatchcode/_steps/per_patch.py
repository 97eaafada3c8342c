"""Apply any scikit-learn transformer to each patch."""

import zlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core.images import ContainerTransformer
from .._core.patches import Patches, check_patches, copy_with
from .._core.pipelines import flatten_steps
from .codec import join_dictionary
from .encoders.base import Encoder


class PerPatch(ContainerTransformer):
    """Apply a transformer to the rows of :class:`Patches`, inverse included.

    Parameters
    ----------
    transformer : transformer
        Any scikit-learn transformer of matrices. It is cloned, and given copies unless
        it has ``copy=True``.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    n_features_in_ : int
        The width of the rows that it takes.
    takes_codes_ : bool
        Whether those rows were codes.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from skpatchcode import PatchChopper
    >>> images = np.random.default_rng(0).random((2, 16, 16))
    >>> patches = PatchChopper(4).transform(images)
    >>> PerPatch(PCA(5)).fit_transform(patches).data.shape
    (32, 5)
    """

    __module__ = "skpatchcode"

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Patches, y: Any = None) -> Self:
        """Fit on all the patches, each with its image's label if there are labels."""
        patches = check_patches(X, self)
        if not hasattr(self.transformer, "transform"):
            raise TypeError(
                f"transformer needs a transform method; got {self.transformer!r}."
            )
        if patches.data.shape[0] == 0:
            raise ValueError("PerPatch has no patches to fit on: the images are flat.")
        counts = np.diff(patches.indptr)
        labels = None if y is None else np.repeat(np.asarray(y), counts, 0)
        rows = _protect(patches.data, self.transformer)
        self.transformer_ = join_dictionary(clone(self.transformer)).fit(rows, labels)
        self.n_features_in_ = patches.data.shape[1]
        self.takes_codes_ = patches.is_coded
        return self

    def transform(self, X: Patches) -> Patches:
        """Transform the rows. Sparse results, and an encoder's, count as codes."""
        check_is_fitted(self)
        patches = check_patches(X, self, coded=self.takes_codes_)
        data = self._apply("transform", patches.data)
        steps = flatten_steps(self.transformer_)
        encodes = sparse.issparse(data) or any(isinstance(s, Encoder) for s in steps)
        mark = patches.add_mark(self._mark())
        is_coded = patches.is_coded or encodes
        return copy_with(patches, data=data, is_coded=is_coded, mark=mark)

    @available_if(lambda self: hasattr(self.transformer, "inverse_transform"))
    def inverse_transform(self, X: Patches) -> Patches:
        """Apply the transformer's inverse to the rows."""
        check_is_fitted(self)
        patches = check_patches(X, self)
        mark = patches.check_mark(self._mark())
        data = self._apply("inverse_transform", patches.data)
        return copy_with(patches, data=data, is_coded=self.takes_codes_, mark=mark)

    def _apply(self, method: str, data: Any) -> Any:
        if not data.shape[0]:
            # Transformers refuse zero rows, so a row of ones finds the result's form.
            return self._apply(method, np.ones((1, data.shape[1]), data.dtype))[:0]
        function = getattr(join_dictionary(self.transformer_), method)
        rows = function(_protect(data, self.transformer_))
        return sparse.csr_array(rows) if sparse.issparse(rows) else np.asarray(rows)

    def _mark(self) -> str:
        return f"{zlib.crc32(b''.join(_state(self.transformer_))):08x}"


def _protect(data: Any, transformer: object) -> Any:
    """Copy the rows, unless the transformer promises not to overwrite them."""
    return data if getattr(transformer, "copy", False) is True else data.copy()


def _state(value: object) -> Iterator[bytes]:
    """Yield an estimator's public numbers and words, which pickling leaves as is."""
    if isinstance(value, Encoder) and hasattr(value, "components_"):
        yield value.get_coder().mark.encode()
    elif isinstance(value, BaseEstimator):
        yield type(value).__name__.encode()
        for name, item in sorted(vars(value).items()):
            if name[0] != "_" and name not in ("n_jobs", "verbose", "copy"):
                yield from _state(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _state(item)
    elif isinstance(value, sparse.sparray | sparse.spmatrix):
        yield from _state(value.data)
    elif np.isscalar(value) or (
        isinstance(value, np.ndarray) and value.dtype != object
    ):
        yield np.asarray(value).tobytes()
