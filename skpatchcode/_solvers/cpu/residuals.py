"""The residuals of rows, given their sparse codes."""

import math

import numpy as np

from ..._kernels.jit import kernel
from ..codes import Codes, add_atoms


@kernel
def to_residuals(
    rows: np.ndarray, codes: Codes, atoms: np.ndarray, max_norm: float
) -> None:
    """Turn rows into ``rows - codes @ atoms``, each shrunk to at most ``max_norm``."""
    for i in range(len(rows)):
        row, own = rows[i], slice(codes.indptr[i], codes.indptr[i + 1])
        for f in range(len(row)):
            row[f] = -row[f]
        add_atoms(row, atoms, codes.indices[own], codes.data[own])
        energy = np.float32(0)
        for f in range(len(row)):
            energy += row[f] * row[f]
        is_too_long = energy > max_norm**2
        factor = np.float32(-max_norm / math.sqrt(energy) if is_too_long else -1)
        for f in range(len(row)):
            row[f] *= factor
