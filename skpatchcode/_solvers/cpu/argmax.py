"""Find the highest score while the vectors go by, with no pass of its own."""

import numpy as np

from ..._kernels.jit import inline
from ..._kernels.lanes import Vector, fill, lane_numbers, largest, smallest, where

Leaders = tuple[Vector, Vector]


@inline
def no_leaders(like: np.ndarray | Vector) -> Leaders:
    """Start a search: per lane, the best score so far and the start of its vector."""
    return fill(like, 0), fill(like, 0)


@inline
def challenge(
    leaders: Leaders, scores: Vector, at: int | Vector, wins_ties: bool = False
) -> Leaders:
    """Let the vector of scores that starts at index ``at`` replace weaker leaders."""
    best, best_at = leaders
    better = scores >= best if wins_ties else scores > best
    return where(better, scores, best), where(better, at, best_at)


@inline
def winner(leaders: Leaders) -> int:
    """Return the first index with the highest score, or 0 if none is positive."""
    best, best_at = leaders
    indices = best_at + lane_numbers(best)
    return int(smallest(where(best == largest(best), indices, 2.0**30)))
