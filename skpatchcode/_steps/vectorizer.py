"""Patches to one row per image, and back."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._core.images import ContainerTransformer
from .._core.matrices import check_codes, to_sparse
from .._core.parameters import check_flag
from .._core.patches import Patches, check_patches


class PatchVectorizer(ContainerTransformer, auto_wrap_output_keys=None):
    """Lay :class:`Patches` out as a matrix with one row per image, for a classifier.

    A row holds the image's codes (or pixels) patch after patch, then the removed means,
    then the background if there is one. All images need the same patch positions; for
    mixed sizes, use :class:`PooledPatchFeatures`.

    Parameters
    ----------
    sparse_output : bool, default=True
        Whether the matrix is CSR.

    Attributes
    ----------
    layout_ : Patches
        One blank image with the layout that all must have.

    Examples
    --------
    >>> from skpatchcode import PatchChopper
    >>> patches = PatchChopper(4).transform(np.ones((5, 8, 8)))
    >>> PatchVectorizer().fit_transform(patches).shape  # 4 × 16 pixels and 4 means
    (5, 68)
    """

    __module__ = "skpatchcode"

    def __init__(self, sparse_output: bool = True) -> None:
        self.sparse_output = sparse_output

    def fit(self, X: Patches, y: Any = None) -> Self:
        """Record the layout."""
        check_flag("sparse_output", self.sparse_output)
        patches = check_patches(X, self)
        first = patches[0]
        if first.data.shape[0] == 0:
            raise ValueError(
                "Image 0 has no patches to lay out. Chop with method='grid'."
            )
        _check_layout(patches, first)
        blanks = {name: part * 0 for name, part in _parts(first).items()}
        self.layout_ = replace(first, step_sizes=None, **blanks)
        return self

    def transform(self, X: Patches) -> Any:
        """Return the matrix."""
        check_is_fitted(self)
        patches = check_patches(X, self, coded=self.layout_.is_coded)
        _check_layout(patches, self.layout_)
        if self.layout_.mark:
            patches.check_mark(self.layout_.mark)
        parts = [_join_rows(part, len(patches)) for part in _parts(patches).values()]
        if not self.sparse_output:
            return np.hstack([p.toarray() if sparse.issparse(p) else p for p in parts])
        matrix = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        index_dtype = sparse.get_index_dtype(maxval=max(matrix.nnz, *matrix.shape))
        indices = matrix.indices.astype(index_dtype, copy=False)
        indptr = matrix.indptr.astype(index_dtype, copy=False)
        return to_sparse((matrix.data, indices, indptr), matrix.shape[1], bare=True)

    def inverse_transform(self, X: Any) -> Patches:
        """Return the ``Patches`` that the rows came from."""
        check_is_fitted(self)
        blanks = _parts(self.layout_)
        ends = np.cumsum([blank.shape[0] * blank.shape[1] for blank in blanks.values()])
        matrix = check_codes(X, int(ends[-1]))
        parts, spans = {}, map(slice, [0, *ends], ends)
        for (name, blank), columns in zip(blanks.items(), spans, strict=True):
            part = matrix[:, columns].reshape((-1, blank.shape[1]))
            parts[name] = part.tocsr() if sparse.issparse(blank) else part.toarray()
        n_images, layout = matrix.shape[0], self.layout_
        return replace(
            layout,
            indptr=np.arange(n_images + 1) * layout.indptr[1],
            positions=np.tile(layout.positions, (n_images, 1)),
            image_shapes=np.tile(layout.image_shapes, (n_images, 1)),
            **parts,
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as ``patch3_code7`` and ``patch3_mean0``."""
        check_is_fitted(self)
        value = "code" if self.layout_.is_coded else "value"
        forms = {
            "data": "patch{}_" + value + "{}",
            "means": "patch{}_mean{}",
            "background": "cell{}_mean{}",
        }
        names = [
            forms[name].format(*place)
            for name, part in _parts(self.layout_).items()
            for place in np.ndindex(part.shape)
        ]
        return np.array(names, object)


def _join_rows(part: Any, n_images: int) -> Any:
    """Reshape to one row per image. SciPy would take sparse rows through COO."""
    if not sparse.issparse(part):
        return part.reshape(n_images, -1)
    part, n_rows = part.tocsr(), part.shape[0] // n_images
    width = n_rows * part.shape[1]
    index_dtype = sparse.get_index_dtype(maxval=width)
    starts = part.shape[1] * np.arange(n_rows, dtype=index_dtype)
    indices = np.tile(starts, n_images).repeat(np.diff(part.indptr)) + part.indices
    arrays = part.data, indices, part.indptr[::n_rows]
    return sparse.csr_array(arrays, (n_images, width))


def _parts(patches: Patches) -> dict[str, Any]:
    parts = {name: getattr(patches, name) for name in ("data", "means", "background")}
    return {name: part for name, part in parts.items() if part is not None}


def _check_layout(patches: Patches, layout: Patches) -> None:
    got, wanted = (
        {"patch_shape": p.patch_shape, "patch_size": p.patch_size}
        | {n: part.shape[1] for n, part in _parts(p).items()}
        for p in (patches, layout)
    )
    if got != wanted:
        raise ValueError(f"PatchVectorizer was fitted on widths {wanted}; got {got}.")
    differs = (patches.image_shapes != layout.image_shapes).any(axis=1)
    differs |= np.diff(patches.indptr) != layout.indptr[1]
    if not differs.any():
        positions = patches.positions.reshape(len(patches), *layout.positions.shape)
        differs = (positions != layout.positions).any(axis=(1, 2))
    if differs.any():
        raise ValueError(
            f"PatchVectorizer needs one layout for all images, but image "
            f"{differs.argmax()} differs in size or patch positions from the first "
            "in fit. Chop images of one size on a grid, or use PooledPatchFeatures."
        )
