"""Dask arrays: a bounded sample for ``fit``, and lazy results chunked by sample."""

import copy
import math
import sys
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from .values import float_dtype

# What `fit` loads: this many values, or one sample, from at most this many chunks.
_SAMPLE_VALUES = 2**24
_SAMPLE_CHUNKS = 32


def is_dask(X: Any) -> bool:
    """Tell whether this is a Dask array, without importing Dask."""
    return isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))


def shape_only(X: Any) -> np.ndarray:
    """Return zeros of the array's shape and dtype that take no memory, for checks."""
    if math.isnan(sum(X.shape)):
        raise ValueError(
            f"The Dask array has unknown sizes, {X.shape}. Call its "
            "compute_chunk_sizes() first."
        )
    return np.broadcast_to(np.zeros((), X.dtype), X.shape)


def load_sample(X: Any, y: Any = None) -> tuple[Any, Any]:
    """Return evenly spread samples of a Dask array, or all if few, and their labels.

    Other input passes through.
    """
    if not is_dask(X):
        return X, y
    check_consistent_length(shape_only(X), y)
    chosen: Any = slice(None)
    if X.size > _SAMPLE_VALUES:
        count, sizes = max(1, _SAMPLE_VALUES * len(X) // X.size), np.array(X.chunks[0])
        starts, filled = np.cumsum(sizes) - sizes, np.flatnonzero(sizes)
        chunks = filled[_spread(len(filled), min(count, _SAMPLE_CHUNKS))]
        ends = np.cumsum(sizes[chunks])
        places = _spread(ends[-1], count)
        owners = np.searchsorted(ends, places, side="right")
        chosen = starts[chunks][owners] + places - (ends - sizes[chunks])[owners]
    if y is not None:
        y = np.asarray((y if is_dask(y) else np.asarray(y))[chosen])
    return X[chosen].compute(), y


def _spread(total: int, count: int) -> np.ndarray:
    """Draw one of ``range(total)`` from each of ``count`` equal parts, repeatably."""
    edges = np.linspace(0, total, min(count, total) + 1).astype(np.int64)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def map_chunks(
    estimator: Any, method: str, X: Any, shape: tuple[int, ...], meta: Any = None
) -> Any:
    """Apply a method lazily to each chunk; ``shape`` is one sample's result's.

    ``meta`` is an empty chunk of the result, if that is not an array.
    """
    import dask

    # Changing the estimator must not change a result that is yet to be computed.
    snapshot = copy.deepcopy(estimator)
    snapshot.n_jobs = estimator.n_jobs or 1  # Dask runs the chunks side by side.
    X = X.rechunk((tuple(filter(None, X.chunks[0])), *X.shape[1:]))
    dtype = float_dtype(X.dtype)
    return X.map_blocks(
        _apply,
        dask.delayed(snapshot, traverse=False),
        method,
        chunks=(X.chunks[0], *((size,) for size in shape)),
        drop_axis=range(1 + len(shape), X.ndim),
        meta=np.empty((0,) * (1 + len(shape)), dtype) if meta is None else meta,
    )


def _apply(chunk: Any, estimator: Any, method: str, block_info: Any = None) -> Any:
    try:
        result = getattr(estimator, method)(chunk)
    except ValueError as error:
        start = block_info[0]["array-location"][0][0]
        raise ValueError(
            f"In the chunk that starts at sample {start}: {error}"
        ) from None
    return result.to_numpy() if hasattr(result, "to_numpy") else result
