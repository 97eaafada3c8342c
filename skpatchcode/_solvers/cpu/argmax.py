"""A running argmax over SIMD vectors, for loops that compute the scores anyway."""

import numpy as np

from ..._kernels.jit import inline
from ..._kernels.lanes import Vector, fill, lane_numbers, largest, smallest, where

#: For each lane, the highest score so far, and the index at which its vector starts.
Maxima = tuple[Vector, Vector]


@inline
def start_argmax(like: np.ndarray | Vector) -> Maxima:
    """Return the state of a search that has seen no scores."""
    return fill(like, 0), fill(like, 0)


@inline
def update_argmax(
    maxima: Maxima, scores: Vector, at: int | Vector, wins_ties: bool = False
) -> Maxima:
    """Update the search with the vector of scores that starts at index ``at``."""
    best, best_at = maxima
    better = scores >= best if wins_ties else scores > best
    return where(better, scores, best), where(better, at, best_at)


@inline
def finish_argmax(maxima: Maxima) -> int:
    """Return the first index with the highest score, or 0 if none is positive."""
    best, best_at = maxima
    indices = best_at + lane_numbers(best)
    return int(smallest(where(best == largest(best), indices, 2.0**30)))
