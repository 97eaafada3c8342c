"""The L1 minimum of a row that a Gram matrix is too ill-conditioned to find.

The problem's dual is to find the nearest point to x whose correlations with the atoms
are all within λ/2. Lawson and Hanson ("Solving Least Squares Problems") turn that into
non-negative least squares, which SciPy solves by orthogonal transformations.
"""

import numpy as np
from scipy.optimize import nnls


def minimise_stably(
    row: np.ndarray, unit: np.ndarray, penalty: float, eps: float
) -> np.ndarray:
    """Return the dense code of a non-zero row, to be stored with precision ``eps``."""
    norm, signed = np.linalg.norm(row), np.vstack([unit, -unit])
    # A smaller penalty allows weights so large that rounding them spoils the fit.
    bound = max(penalty / 2 / norm, eps, 1e-13)
    system = np.vstack([-signed.T, signed @ row / norm - bound])
    target = np.append(np.zeros(len(row)), 1)
    multipliers, _ = nnls(system, target, maxiter=100 * len(signed))
    positive, negative = np.split(
        multipliers * norm / (1 - system[-1] @ multipliers), 2
    )
    return positive - negative
