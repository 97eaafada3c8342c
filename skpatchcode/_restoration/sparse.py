"""The sparse pass of Elad and Aharon, on float32 images with white unit noise."""

import numpy as np

from .._kernels.energy import row_energies
from .._solvers.atoms import Atoms
from .._solvers.omp import OMPCoder, omp_coder, subtract_codes


def make_coder(atoms: np.ndarray, max_residual: float) -> OMPCoder:
    """Return a coder that stops at this residual norm, or at half a patch's values."""
    unit = Atoms(Atoms(atoms, np.float32).unit, np.float32)
    return omp_coder(unit, max(1, atoms.shape[1] // 2), max_residual)


def approximate(coder: OMPCoder, rows: np.ndarray) -> np.ndarray:
    """Replace mean-free patches by what their codes rebuild."""
    is_above = row_energies(rows) > coder.max_residual**2
    residuals = rows[is_above]
    # What the atoms cannot express beyond the limit is picture, and stays in it.
    subtract_codes(coder, residuals, max_norm=coder.max_residual, n_jobs=1)
    rows[is_above] -= residuals
    rows[~is_above] = 0
    return rows
