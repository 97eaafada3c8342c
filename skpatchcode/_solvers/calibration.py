"""Find the penalty or threshold that gives a wanted number of non-zeros."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from .._core.errors import ParameterError
from .._kernels.energy import known_energies
from .blocks import encode_blocks
from .coder import Coder
from .omp import default_count

# The search ends within 0.2% of the wanted count. Missing it by 10% is an error.
_CLOSE_ENOUGH, _TOO_FAR = 0.002, 0.1
# The search stops at this share of a typical row's norm.
_LOWEST_LEVEL = 1e-7


def calibrate(
    coder_at: Callable[[float], Coder],
    rows: np.ndarray,
    target_ratio: float | None,
    n_values: float,
    n_jobs: int | None = None,
    max_rows: int = 8192,
) -> float:
    """Return the level at which the rows' non-zeros are that share of ``n_values``.

    Without a target it aims at the default count per row. If no level gives that many
    non-zeros, it aims at half of the most that a level gives.
    """
    sample, norms = _sample(rows, max_rows)
    n_rows, n_features = rows.shape
    wanted = float(default_count(n_features) * len(norms))
    if target_ratio is not None:
        wanted = target_ratio * n_values * len(norms) / max(n_rows, 1)
    counts: dict[float, int] = {}

    def excess(log_level: float) -> float:
        if log_level not in counts:
            blocks = encode_blocks(coder_at(math.exp(log_level)), sample, n_jobs)
            counts[log_level] = sum(int(block.codes.indptr[-1]) for block in blocks)
        gap = counts[log_level] - wanted
        return 0.0 if abs(gap) <= max(_CLOSE_ENOUGH * wanted, 0.5) else gap

    level, count = 0.0, 0
    if norms.any():
        top = math.log(2.002 * norms.max())  # At this level every code is zero.
        bottom = math.log(_LOWEST_LEVEL * np.median(norms[norms > 0]))
        coarse = np.arange(top, bottom, -math.log(4)).tolist()
        if not any(excess(at) >= 0 for at in coarse[1:]) and target_ratio is None:
            most = max(counts.values())
            wanted = max(most / 2, min(most, len(norms)))
        for high, low in pairwise(coarse):
            if excess(low) >= 0:
                brentq(excess, low, high, xtol=1e-9, disp=False)
                break
        # The count moves in jumps, so the root itself may lie on the wrong side of one.
        best = min(counts, key=lambda key: (counts[key] == 0, abs(excess(key))))
        level, count = math.exp(best), counts[best]
    is_reached = count and abs(count - wanted) <= max(_TOO_FAR * wanted, 1)
    if target_ratio is not None and not is_reached:
        nearest = target_ratio * count / wanted if count else 0
        raise ParameterError(
            "{target_ratio} cannot be reached: the nearest that these atoms give on "
            "this data is {:.3g}. Change it, or the atoms.",
            nearest,
            target_ratio=target_ratio,
        )
    return level


def _sample(rows: np.ndarray, max_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Take evenly spaced ranks of norm, which explains most of the spread in counts."""
    norms = np.sqrt(known_energies(rows))
    size = min(len(norms), max_rows)
    ranks = ((np.arange(size) + 0.5) * len(norms) / max(size, 1)).astype(np.intp)
    chosen = np.argsort(norms, kind="stable")[ranks]
    return rows[chosen], norms[chosen]
