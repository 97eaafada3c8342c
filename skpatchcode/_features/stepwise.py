"""The general pooler: cut, whiten, encode and pool, one step after the other."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator

from .._core.matrices import check_codes, to_sparse
from .._solvers.blocks import read_block
from .._solvers.coder import Coder
from .._tiling.windows import cut_grid
from .geometry import PatchLayout
from .pooling import pool_maps, pool_sparse
from .whitening import Whitener


@dataclass(frozen=True, eq=False)
class StepwisePooler:
    """Passes patches through fitted steps, then through a coder if any, and pools."""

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
        """The most patches in a batch, allowing for codes that are dense."""
        return min(2**14, 2**22 * (1 + self.split_sign) // self.n_codes)

    def __call__(
        self, images: np.ndarray, layout: PatchLayout, take_max: bool = False
    ) -> np.ndarray:
        """Pool a batch of images."""
        rows, columns = layout
        patches = cut_grid(images, (rows.size, columns.size), (rows.step, columns.step))
        self.whitener.apply(patches)
        codes, windows = self._encode(patches), (rows.windows, columns.windows)
        if isinstance(codes, sparse.csr_array):
            codes = _split_sparse(codes) if self.split_sign else codes
            codes = codes.astype(images.dtype, copy=False)
            # Stored entries alone cannot tell a negative maximum from zero.
            if not (take_max and codes.data.min(initial=0) < 0):
                return pool_sparse(codes, windows, take_max)
            codes = codes.toarray()
        elif self.split_sign:
            codes = np.maximum(np.hstack([codes, -codes]), 0)
        maps = codes.reshape(len(images), len(rows.starts), len(columns.starts), -1)
        return pool_maps(maps, windows, take_max)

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
        is_sparse = sparse.issparse(rows)
        rows = check_codes(rows) if is_sparse else np.asarray(rows, patches.dtype)
        if rows.ndim != 2 or rows.shape[0] != len(patches):
            raise ValueError(
                f"The encoder turned {len(patches)} patches into shape {rows.shape}; "
                "expected a matrix with one row per patch."
            )
        return rows


def _split_sparse(codes: sparse.csr_array) -> sparse.csr_array:
    n_rows, n_columns = codes.shape
    columns = codes.indices + n_columns * (codes.data < 0).astype(codes.indices.dtype)
    arrays = np.abs(codes.data), columns, codes.indptr
    return sparse.csr_array(arrays, shape=(n_rows, 2 * n_columns))
