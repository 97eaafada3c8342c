"""The L1 minimum of a row that a Gram matrix is too ill-conditioned to find.

The problem's dual is to find the nearest point to x whose correlations with the atoms
are all within λ/2. Lawson and Hanson ("Solving Least Squares Problems") turn that into
non-negative least squares, which SciPy solves by orthogonal transformations.
"""

import numpy as np
from scipy.optimize import nnls


def minimise_stably(
    row: np.ndarray,
    unit: np.ndarray,
    bound: float,
    l2_penalty: float,
    positive: bool,
    eps: float,
) -> np.ndarray:
    """Return the dense code of a non-zero row, to be stored with precision ``eps``."""
    known, n_atoms = ~np.isnan(row), len(unit)
    row, unit = row[known], unit[:, known]
    if l2_penalty:  # It is the error in one more feature per atom (Zou and Hastie).
        row = np.pad(row, (0, n_atoms))
        unit = np.hstack([unit, l2_penalty**0.5 * np.eye(n_atoms)])
    norm, signed = np.linalg.norm(row), unit if positive else np.vstack([unit, -unit])
    # A smaller penalty allows weights so large that rounding them spoils the fit.
    bound = max(bound / norm, eps, 1e-13)
    system = np.vstack([-signed.T, signed @ row / norm - bound])
    target = np.append(np.zeros(len(row)), 1)
    multipliers, _ = nnls(system, target, maxiter=100 * len(signed))
    weights = multipliers * norm / (1 - system[-1] @ multipliers)
    return weights if positive else weights[:n_atoms] - weights[n_atoms:]
