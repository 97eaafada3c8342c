"""The general pooler: cut, whiten, encode and pool, one step after the other."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator

from .._core.matrices import check_codes, to_sparse
from .._solvers.blocks import read_block
from .._solvers.coder import Coder
from .._tiling.windows import cut_grid
from .geometry import Layout
from .whitening import Whitener


@dataclass(frozen=True, eq=False)
class StepwisePooler:
    """Pools what a coder, if there is one, makes of the output of fitted steps."""

    patch_shape: tuple[int, ...]
    whitener: Whitener
    steps: list[BaseEstimator]
    coder: Coder | None
    split_sign: bool
    #: For each batch, the patches that the coder did not finish, and all its patches.
    counts: list[tuple[int, int]] = field(default_factory=list)

    max_values = 2**20

    @cached_property
    def n_codes(self) -> int:
        """The length of a patch's code."""
        if self.coder:
            return self.coder.n_codes * (1 + self.split_sign)
        probe = np.ones((2, math.prod(self.patch_shape)))
        return self._encode(probe).shape[1] * (1 + self.split_sign)

    @property
    def max_patches(self) -> int:
        """The most patches that a batch should have, should their codes be dense."""
        return min(2**14, 2**22 * (1 + self.split_sign) // self.n_codes)

    def __call__(
        self, images: np.ndarray, layout: Layout, take_max: bool
    ) -> np.ndarray:
        """Pool a batch of images."""
        patches = cut_grid(images, self.patch_shape[:2], layout.stride)
        self.whitener.apply(patches)
        codes = self._encode(patches)

        pooled = np.zeros((len(images), *layout.grid, self.n_codes), images.dtype)
        reduce = np.maximum if take_max else np.add
        # Stored entries alone cannot tell a negative maximum from zero.
        if isinstance(codes, sparse.csr_array) and take_max and not self.split_sign:
            codes = codes.toarray() if codes.data.min(initial=0) < 0 else codes
        if isinstance(codes, np.ndarray):
            maps = codes.reshape(len(images), *layout.cells.shape, -1)
            self._pool_dense(maps, layout, reduce, pooled)
        else:
            self._pool_sparse(codes, layout, reduce, pooled)
        return pooled

    def _encode(self, patches: np.ndarray) -> np.ndarray | sparse.csr_array:
        rows = patches
        with config_context(transform_output="default"):
            for step in self.steps:
                rows = step.transform(rows)
        if self.coder:
            found = self.coder.encode(read_block(self.coder, rows, slice(None)))
            self.counts.append((found.n_unfinished, len(patches)))
            codes = found.codes.data, found.codes.indices, found.codes.indptr
            return to_sparse(codes, self.coder.n_codes)
        rows = check_codes(rows) if sparse.issparse(rows) else np.asarray(rows)
        if rows.ndim != 2 or rows.shape[0] != len(patches):
            raise ValueError(
                f"The encoder turned {len(patches)} patches into shape {rows.shape}; "
                "expected a matrix with one row per patch."
            )
        return rows

    def _pool_sparse(
        self, codes: sparse.csr_array, layout: Layout, reduce: np.ufunc, out: np.ndarray
    ) -> None:
        images = np.arange(len(out))[:, None, None] * out[0].size
        starts = (images + layout.cells * self.n_codes).ravel()
        places = starts.repeat(np.diff(codes.indptr)) + codes.indices
        values = codes.data.astype(out.dtype, copy=False)
        if self.split_sign:
            places, values = places + codes.shape[1] * (values < 0), np.abs(values)
        reduce.at(out.reshape(-1), places, values)

    def _pool_dense(
        self, maps: np.ndarray, layout: Layout, reduce: np.ufunc, out: np.ndarray
    ) -> None:
        spans = (enumerate(pairwise([0, *axis.counts.cumsum()])) for axis in layout)
        for (row, (top, bottom)), (column, (left, right)) in product(*spans):
            cell = maps[:, top:bottom, left:right].astype(out.dtype, copy=False)
            if self.split_sign:
                cell = np.maximum(np.concatenate([cell, -cell], axis=3), 0)
            out[:, row, column] = reduce.reduce(cell, axis=(1, 2))
