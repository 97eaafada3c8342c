"""Find the highest score while the runs go by, with no pass of its own."""

from typing import Any

import numpy as np

from ..._kernels.jit import inline
from ..._kernels.lanes import fill, lane_numbers, largest, smallest, where


@inline
def no_leaders(like: np.ndarray) -> tuple[Any, Any]:
    """Start a search: per lane, the best score so far and the start of its run."""
    return fill(like, 0), fill(like, 0)


@inline
def challenge(leaders: tuple[Any, Any], scores: Any, at: int) -> tuple[Any, Any]:
    """Let the run of scores that starts at index ``at`` replace weaker leaders."""
    best, best_at = leaders
    better = scores > best
    return where(better, scores, best), where(better, at, best_at)


@inline
def winner(leaders: tuple[Any, Any], like: np.ndarray) -> int:
    """Return the first index with the highest score, or 0 if none is positive."""
    best, best_at = leaders
    indices = best_at + lane_numbers(like)
    return int(smallest(where(best == largest(best), indices, 2.0**30)))
