"""The learners' update of the atoms, by block coordinate descent."""

import math

import numpy as np

from ..._kernels.jit import kernel
from ..._kernels.products import dot
from ..codes import Codes


@kernel
def update_atoms(
    coefficients: Codes,
    atoms: np.ndarray,
    errors: np.ndarray,
    history: np.ndarray,
    refits_weights: bool,
    positive: bool,
) -> None:
    """Refit each float32 unit atom to the rows that use it, and perhaps its weights.

    Refitting the weights makes it approximate K-SVD (Rubinstein, Zibulevsky and Elad).

    ``coefficients`` holds the transposed codes, so it lists the rows that use an atom.
    ``errors``, the rows less their reconstructions, is kept up to date. ``history`` is
    each atom's sum of squared weights in earlier batches, to which this batch's is
    added. The larger it is, the less the atom moves.
    """
    n_features = atoms.shape[1]
    update, old = np.empty(n_features, np.float32), np.empty(n_features, np.float32)
    for j in range(len(atoms)):
        own = slice(coefficients.indptr[j], coefficients.indptr[j + 1])
        rows, weights = coefficients.indices[own], coefficients.data[own]
        atom, energy = atoms[j], dot(weights, weights)
        if energy == 0:
            continue
        history[j] += energy

        update[:] = 0
        for i in range(len(rows)):
            error, share = errors[rows[i]], np.float32(weights[i] / history[j])
            for f in range(n_features):
                update[f] += share * error[f]
        for f in range(n_features):
            old[f] = atom[f]
            update[f] += atom[f]
            update[f] = 0 if positive and update[f] < 0 else update[f]
        norm = math.sqrt(dot(update, update))
        if norm == 0:
            continue
        for f in range(n_features):
            atom[f] = update[f] / norm

        overlap = np.float32(dot(old, atom))
        for i in range(len(rows)):
            error, weight = errors[rows[i]], weights[i]
            refitted = weight
            if refits_weights:
                refitted *= overlap
                for f in range(n_features):
                    refitted += error[f] * atom[f]
            for f in range(n_features):
                error[f] += weight * old[f] - refitted * atom[f]
