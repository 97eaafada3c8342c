"""Linear algebra on many small matrices at once, one to a SIMD lane.

The last axis of every array runs over scanlines, and is padded to whole vectors.
"""

from typing import Any

import numpy as np

from .._kernels.jit import inline, kernel
from .._kernels.lanes import fill, load, store, where, width


@inline
def _dot(left: np.ndarray, right: np.ndarray, line: int) -> Any:
    result = fill(left, 0.0)
    for i in range(len(left)):
        result += load(left, (i, line)) * load(right, (i, line))
    return result


@kernel
def bfgs_update(
    inverse: np.ndarray, step: np.ndarray, change: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """Update inverse Hessians in place, and return the next search directions.

    ``change`` is the change in the gradient over ``step``. A scanline keeps its matrix
    if the curvature along the step is not positive, or the step is zero.
    """
    product = np.empty_like(step)
    direction = np.empty_like(step)
    for line in range(0, step.shape[1], width(step)):
        for i in range(len(step)):
            store(product, (i, line), _dot(inverse[i], change, line))
        curvature = _dot(step, change, line)
        rho = where(curvature > 1e-100, 1.0 / curvature, 0.0)
        scale = 1.0 + rho * _dot(change, product, line)
        for i in range(len(step)):
            v = rho * load(step, (i, line))  # The update is u stepᵀ - v productᵀ.
            u = scale * v - rho * load(product, (i, line))
            descent = fill(step, 0.0)
            for j in range(len(step)):
                entry = load(inverse, (i, j, line))
                entry += u * load(step, (j, line)) - v * load(product, (j, line))
                store(inverse, (i, j, line), entry)
                descent -= entry * load(gradient, (j, line))
            store(direction, (i, line), descent)
    return direction


@kernel
def solve_shifted(matrix: np.ndarray, shifts: np.ndarray, rhs: np.ndarray) -> None:
    """Solve ``(matrix + diag(shifts)) x = b`` in place, for each ``b`` in ``rhs``.

    All lanes share the positive definite ``matrix``. The method is LDLᵀ.
    """
    n = len(matrix)
    lower = np.empty((n, n, width(shifts)))  # L, with 1 / D on its diagonal.
    scaled = np.empty((n, width(shifts)))  # The current row of L D.
    for line in range(0, shifts.shape[1], width(shifts)):
        for i in range(n):
            pivot = matrix[i, i] + load(shifts, (i, line))
            for j in range(i):
                entry = fill(shifts, matrix[i, j])
                for k in range(j):
                    entry -= load(scaled, (k, 0)) * load(lower, (j, k, 0))
                store(scaled, (j, 0), entry)
                factor = entry * load(lower, (j, j, 0))
                store(lower, (i, j, 0), factor)
                pivot -= entry * factor
            store(lower, (i, i, 0), 1.0 / pivot)
        for b in rhs:
            for i in range(n):
                entry = load(b, (i, line))
                for k in range(i):
                    entry -= load(lower, (i, k, 0)) * load(b, (k, line))
                store(b, (i, line), entry)
            for i in range(n - 1, -1, -1):
                entry = load(b, (i, line)) * load(lower, (i, i, 0))
                for k in range(i + 1, n):
                    entry -= load(lower, (k, i, 0)) * load(b, (k, line))
                store(b, (i, line), entry)
