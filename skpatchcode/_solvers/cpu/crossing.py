"""Find where an increasing function with jumps crosses zero, in linear time."""

import numpy as np

from ..._kernels.jit import inline


@inline
def crossing(start: float, rate: float, times: np.ndarray, jumps: np.ndarray) -> float:
    """Return the least t past which ``start + rate*t + sum(jumps[times <= t]) > 0``.

    This is quickselect with weights, so it serves for line searches and for order
    statistics. It gives infinity if there is no such t, and overwrites both arrays.
    """
    count = len(times)
    while count:
        pivot = times[count // 2]
        before = through = start
        for i in range(count):
            before += jumps[i] * (times[i] < pivot)
            through += jumps[i] * (times[i] <= pivot)
        earlier = before + rate * pivot > 0
        if not earlier:
            if through + rate * pivot > 0:
                return pivot
            start = through
        kept = 0
        for i in range(count):
            time = times[i]
            times[kept], jumps[kept] = time, jumps[i]
            kept += time < pivot if earlier else time > pivot
        count = kept
    return -start / rate if rate > 0 else np.inf
