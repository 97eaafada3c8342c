"""The general pooler: cut, whiten, encode and pool, one step after the other."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import config_context

from .._core.matrices import check_codes
from .._tiling.grid import Size
from .._tiling.windows import view
from .geometry import Layout
from .whitening import Whitener

# A batch's codes have at most this many values, should they be dense.
_CODE_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class StepwisePooler:
    """Pools the codes of any fitted transformer that gives ``n_columns`` per patch."""

    size: Size
    whitener: Whitener
    encoder: Any
    n_columns: int
    split_sign: bool

    max_values: ClassVar[int] = 2**20

    @property
    def n_codes(self) -> int:
        """The length of a patch's code."""
        return self.n_columns * (2 if self.split_sign else 1)

    @property
    def max_patches(self) -> int:
        """The most patches that a batch should have."""
        return min(2**14, _CODE_VALUES // self.n_columns)

    def __call__(
        self, images: np.ndarray, layout: Layout, take_max: bool
    ) -> np.ndarray:
        """Pool a batch of images with this encoder."""
        corners = np.ix_(np.arange(len(images)), *(axis.starts for axis in layout))
        cut = view(images, self.size)[corners]
        patches = np.ascontiguousarray(cut).reshape(-1, cut[0, 0, 0].size)
        self.whitener.apply(patches)
        codes = encode(self.encoder, patches)

        pooled = np.zeros((len(images), *layout.grid, self.n_codes), images.dtype)
        reduce = np.maximum if take_max else np.add
        # Stored entries alone cannot tell a negative maximum from zero.
        if sparse.issparse(codes) and take_max and not self.split_sign:
            codes = codes.toarray() if codes.data.min(initial=0) < 0 else codes
        if sparse.issparse(codes):
            self._pool_sparse(codes, layout, reduce, pooled)
        else:
            self._pool_dense(codes.reshape(*cut.shape[:3], -1), layout, reduce, pooled)
        return pooled

    def _pool_sparse(
        self, codes: Any, layout: Layout, reduce: np.ufunc, pooled: np.ndarray
    ) -> None:
        images = np.arange(len(pooled))[:, None, None] * pooled[0].size
        starts = (images + layout.cells * self.n_codes).ravel()
        places = starts.repeat(np.diff(codes.indptr)) + codes.indices
        values = codes.data.astype(pooled.dtype, copy=False)
        if self.split_sign:
            places, values = places + self.n_columns * (values < 0), np.abs(values)
        reduce.at(pooled.reshape(-1), places, values)

    def _pool_dense(
        self, maps: np.ndarray, layout: Layout, reduce: np.ufunc, pooled: np.ndarray
    ) -> None:
        spans = (enumerate(pairwise([0, *axis.counts.cumsum()])) for axis in layout)
        for (row, (top, bottom)), (column, (left, right)) in product(*spans):
            cell = maps[:, top:bottom, left:right].astype(pooled.dtype, copy=False)
            if self.split_sign:
                cell = np.concatenate([cell, -cell], axis=3)
                np.maximum(cell, 0, out=cell)
            pooled[:, row, column] = reduce.reduce(cell, axis=(1, 2))


def encode(encoder: Any, patches: np.ndarray) -> Any:
    """Return the patches' codes, as an array or as CSR."""
    with config_context(transform_output="default"):
        codes = encoder.transform(patches)
    codes = check_codes(codes) if sparse.issparse(codes) else np.asarray(codes)
    if codes.ndim != 2 or codes.shape[0] != len(patches):
        raise ValueError(
            f"The encoder turned {len(patches)} patches into shape {codes.shape}; "
            "expected a matrix with one row per patch."
        )
    return codes
