"""Nonlinear conjugate gradients and the dumping factor (Marcos, section 3.3.1)."""

from typing import NamedTuple

import numpy as np

from ..._kernels.jit import inline, kernel
from ..._kernels.products import correlate_one, dot, empty_products
from ..atoms import Atoms
from ..codes import Codes, empty_codes


class _DescentScratch(NamedTuple):
    code: np.ndarray
    direction: np.ndarray
    kinks: np.ndarray  # The steps at which entries of the code cross zero.
    jumps: np.ndarray  # How much the cost's slope rises at each of those steps.
    residual: np.ndarray
    image: np.ndarray  # The direction times the atoms.
    correlations: np.ndarray


def descend(
    rows: np.ndarray, atoms: Atoms, penalty: float, tol: float, max_iter: int
) -> tuple[Codes, np.ndarray]:
    """Return the codes and the steps per row: ``max_iter + 1`` if unfinished."""
    n_atoms, n_features = atoms.unit.shape
    scratch = _DescentScratch(
        *(np.empty(n_atoms), np.empty(n_atoms), np.empty(n_atoms), np.empty(n_atoms)),
        *(np.empty(n_features, rows.dtype), np.empty(n_features, rows.dtype)),
        empty_products(atoms.panels, 1)[0],
    )
    codes = empty_codes(len(rows), n_atoms, rows.dtype)
    steps = np.empty(len(rows), np.int64)
    tables = atoms.unit, atoms.panels, atoms.inverse_norms
    _descend_rows(rows, *tables, penalty, tol, max_iter, scratch, codes, steps)
    return codes, steps


@kernel
def _descend_rows(
    rows: np.ndarray,
    unit: np.ndarray,
    panels: np.ndarray,
    inverse_norms: np.ndarray,
    penalty: float,
    tol: float,
    max_iter: int,
    scratch: _DescentScratch,
    codes: Codes,
    steps: np.ndarray,
) -> None:
    end = 0
    for i in range(len(rows)):
        steps[i] = _descend_row(rows[i], unit, panels, penalty, tol, max_iter, scratch)
        for k in range(len(unit)):
            codes.indices[end], codes.data[end] = k, scratch.code[k] * inverse_norms[k]
            end += codes.data[end] != 0
        codes.indptr[i + 1] = end


@inline
def _descend_row(
    row: np.ndarray,
    unit: np.ndarray,
    panels: np.ndarray,
    penalty: float,
    tol: float,
    max_iter: int,
    scratch: _DescentScratch,
) -> int:
    code, direction, residual = scratch.code, scratch.direction, scratch.residual
    code[:] = direction[:] = 0
    for f in range(len(row)):
        residual[f] = row[f]
    cost = energy = dot(row, row)
    last_squared_norm = np.inf
    for step in range(max_iter):
        correlate_one(residual, panels, scratch.correlations)
        descent = scratch.kinks  # Minus the gradient, equation 3.5.
        for k in range(len(code)):
            descent[k] = 2 * scratch.correlations[k] - penalty * np.sign(code[k])
        squared_norm = dot(descent, descent)
        for k in range(len(code)):
            direction[k] = descent[k] + squared_norm / last_squared_norm * direction[k]
        last_squared_norm = squared_norm

        scratch.image[:] = 0
        for k in range(len(code)):
            weight = row.dtype.type(direction[k])
            for f in range(len(row)):
                scratch.image[f] += weight * unit[k, f]
        length = _line_search(1.0, penalty, scratch)
        if length == 0:
            length = -_line_search(-1.0, penalty, scratch)

        size = 0.0
        for k in range(len(code)):
            on_kink = -code[k] / direction[k] == length
            code[k] = 0.0 if on_kink else code[k] + length * direction[k]
            size += abs(code[k])
        for f in range(len(row)):
            residual[f] -= length * scratch.image[f]
        last_cost, cost = cost, dot(residual, residual) + penalty * size
        exact = cost <= np.finfo(row.dtype).eps ** 2 * energy
        if exact or last_cost - cost <= tol * cost:
            return step + 1
    return max_iter + 1


@inline
def _line_search(sign: float, penalty: float, scratch: _DescentScratch) -> float:
    """Return the step, zero or more, along ``sign * direction`` of the least cost."""
    code, direction = scratch.code, scratch.direction
    curvature = 2 * dot(scratch.image, scratch.image)
    slope = -2 * sign * dot(scratch.residual, scratch.image)
    for k in range(len(code)):
        shrinks = sign * direction[k] * code[k] < 0
        slope += penalty * (-abs(direction[k]) if shrinks else abs(direction[k]))
    if not slope < 0:
        return 0.0
    count = 0
    for k in range(len(code)):
        kink = sign * (-code[k] / direction[k])
        scratch.kinks[count] = kink
        scratch.jumps[count] = 2 * penalty * abs(direction[k])
        count += (kink > 0) & (kink * curvature < -slope)
    length = _crossing(slope, curvature, scratch.kinks[:count], scratch.jumps[:count])
    return length if length < np.inf else 0.0


@inline
def _crossing(start: float, rate: float, times: np.ndarray, jumps: np.ndarray) -> float:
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


@kernel
def dump_smallest(codes: Codes, inverse_norms: np.ndarray, factor: float) -> None:
    """Drop each code's smallest entries, losing at most ``factor`` of its norm."""
    squares, jumps = np.empty(len(inverse_norms)), np.empty(len(inverse_norms))
    energy_share = 1 - (1 - factor) ** 2
    start = end = 0
    for i in range(1, len(codes.indptr)):
        count, energy = codes.indptr[i] - start, 0.0
        for j in range(count):
            weight = codes.data[start + j] / inverse_norms[codes.indices[start + j]]
            squares[j] = jumps[j] = weight * weight
            energy += weight * weight
        least = _crossing(-energy_share * energy, 0.0, squares[:count], jumps[:count])
        for j in range(start, start + count):
            weight = codes.data[j] / inverse_norms[codes.indices[j]]
            codes.data[end], codes.indices[end] = codes.data[j], codes.indices[j]
            end += weight * weight >= least
        start, codes.indptr[i] = start + count, end
