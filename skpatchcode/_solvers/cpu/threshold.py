"""The soft threshold (Marcos, section 3.3.3), and its least-squares inverse."""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline, kernel
from ..._kernels.lanes import bits, load, lowest_bit, width
from ..._kernels.products import BLOCK, correlate, dot, empty_products
from ..atoms import Atoms
from ..codes import Codes, empty_codes

# Directions in which the active atoms have less squared length than this are damped.
_RIDGE = 1e-7


def threshold(rows: np.ndarray, atoms: Atoms, alpha: float, split_sign: bool) -> Codes:
    """Return ``max(0, Dx - alpha)``, then ``max(0, -Dx - alpha)`` for split signs."""
    n_atoms, products = len(atoms.unit), empty_products(atoms.panels)
    codes = empty_codes(len(rows), n_atoms, rows.dtype)
    level = rows.dtype.type(min(alpha, float(np.finfo(rows.dtype).max)))
    _threshold_rows(rows, atoms.panels, n_atoms, level, 1 + split_sign, products, codes)
    return codes


@kernel
def _threshold_rows(
    rows: np.ndarray,
    panels: np.ndarray,
    n_atoms: int,
    alpha: float,
    n_signs: int,
    products: np.ndarray,
    codes: Codes,
) -> None:
    end = np.uintp(0)
    for i in range(len(rows)):
        if i % BLOCK == 0:
            correlate(rows[i : i + BLOCK], panels, products)
        responses = products[i % BLOCK]
        for half in range(n_signs):
            sign = np.float32(1 - 2 * half)
            for at in range(0, len(responses), width(responses)):
                passed = bits(load(responses, at) * sign > alpha)
                while passed:
                    atom = at + lowest_bit(passed)
                    codes.indices[end] = half * n_atoms + atom
                    codes.data[end] = responses[np.uintp(atom)] * sign - alpha
                    end += np.uintp(1)
                    passed &= passed - 1
        codes.indptr[i + 1] = end


class _Equations(NamedTuple):
    system: np.ndarray  # The active atoms, as rows or as columns: whichever are fewer.
    factor: np.ndarray  # The Cholesky factor of `system @ system.T` plus the ridge.
    misfit: np.ndarray
    solution: np.ndarray
    patch: np.ndarray


def invert(codes: Codes, atoms: Atoms, alpha: float, out: np.ndarray) -> None:
    """Write the shortest rows that have the inner products which the codes record."""
    most, n_features = int(np.diff(codes.indptr).max()), out.shape[1]
    side = min(most, n_features)
    scratch = _Equations(
        np.empty((side, max(most, n_features))),
        np.empty((side, side)),
        np.empty(most),
        np.empty(side),
        np.empty(n_features),
    )
    _invert_rows(codes, atoms.unit, alpha, scratch, out)


@kernel
def _invert_rows(
    codes: Codes, unit: np.ndarray, alpha: float, scratch: _Equations, out: np.ndarray
) -> None:
    for i in range(len(out)):
        own = slice(codes.indptr[i], codes.indptr[i + 1])
        _invert_row(codes.indices[own], codes.data[own], unit, alpha, scratch)
        for f in range(out.shape[1]):
            out[i, f] = scratch.patch[f]


@inline
def _invert_row(
    active: np.ndarray,
    values: np.ndarray,
    unit: np.ndarray,
    alpha: float,
    scratch: _Equations,
) -> None:
    system, factor, misfit, solution, patch = scratch
    n_atoms, n_features = unit.shape
    count, as_rows = len(active), len(active) <= n_features
    for j in range(count):
        atom, sign = unit[active[j] % n_atoms], 1 if active[j] < n_atoms else -1
        for f in range(n_features):
            system[(j, f) if as_rows else (f, j)] = sign * atom[f]
    side, length = (count, n_features) if as_rows else (n_features, count)
    _factorise(system, side, length, factor)

    patch[:] = 0
    for _ in range(2):  # One round of iterative refinement removes the ridge's bias.
        for j in range(count):
            sign = 1 if active[j] < n_atoms else -1
            misfit[j] = values[j] + alpha - sign * dot(patch, unit[active[j] % n_atoms])
        for m in range(side):
            solution[m] = misfit[m] if as_rows else dot(misfit[:count], system[m])
        _solve(factor, solution[:side])
        for m in range(side):
            if as_rows:
                for f in range(n_features):
                    patch[f] += solution[m] * system[m, f]
            else:
                patch[m] += solution[m]


@inline
def _factorise(system: np.ndarray, side: int, length: int, factor: np.ndarray) -> None:
    """Write the Cholesky factor, with its diagonal inverted."""
    for j in range(side):
        for m in range(j + 1):
            entry = dot(system[j, :length], system[m]) - dot(factor[j, :m], factor[m])
            if m < j:
                factor[j, m] = entry * factor[m, m]
            else:
                factor[j, j] = 1 / math.sqrt(max(entry, 0.0) + _RIDGE)


@inline
def _solve(factor: np.ndarray, vector: np.ndarray) -> None:
    for j in range(len(vector)):
        vector[j] = (vector[j] - dot(vector[:j], factor[j])) * factor[j, j]
    for j in range(len(vector) - 1, -1, -1):
        value = vector[j] = vector[j] * factor[j, j]
        for m in range(j):
            vector[m] -= value * factor[j, m]
