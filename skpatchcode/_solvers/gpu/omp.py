"""Run the pursuit kernel over batches of rows, and pack its output as CSR."""

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from ..atoms import Atoms
from ..codes import Codes
from ..cpu.omp import Budgets, Pursuit, tolerances
from ..cpu.omp_steps import Rules
from . import memory, sparse
from .atoms import GpuAtoms
from .launch import launch
from .omp_kernel import CHUNK_ROWS, pursue_rows
from .products import correlate, row_energies

# Half of the 64 warps that a multiprocessor of an A100 or H100 can hold.
_WARPS_PER_PROCESSOR = 32


def pursue(
    rows: np.ndarray | torch.Tensor,
    atoms: Atoms,
    device: str,
    rules: Rules,
    budgets: Budgets | None,
) -> Pursuit:
    """Code an array as arrays, or a tensor as tensors, like ``cpu.omp.pursue``.

    Each budget must be for a single row. Without budgets, the gains come back empty.
    """
    tables = atoms.on(device)
    on_gpu = memory.upload(rows, tables.device)
    row_bytes = (tables.width + 8 * rules.max_atoms + 16) * on_gpu.itemsize
    with memory.using(tables.device):
        room = memory.spare_bytes(tables.device)
        parts = [
            _pursue_batch(
                on_gpu[at], atoms, device, rules, budgets and budgets.select(at), room
            )
            for at in memory.batches(len(rows), row_bytes, room)
        ]
        codes, *gains = zip(*parts, strict=True)
        out = memory.like(rows, *sparse.join(codes), *map(torch.cat, gains))
    return Pursuit(Codes(*out[:3]), *out[3:])


class _Padded(NamedTuple):
    """The kernel's output, padded to the same number of steps in every row."""

    counts: torch.Tensor
    active: torch.Tensor
    weights: torch.Tensor
    gains: torch.Tensor | None
    next_gain: torch.Tensor | None


def _pursue_batch(
    rows: torch.Tensor,
    atoms: Atoms,
    device: str,
    rules: Rules,
    budgets: Budgets | None,
    room: int,
) -> tuple[sparse.GpuCodes, torch.Tensor, torch.Tensor]:
    tables, options = atoms.on(device), (rules, room, atoms.dtype)
    out = _run_kernel(rows, tables, budgets, *options)
    depth = out.active.shape[1]
    imprecise = torch.nonzero(out.counts < 0)[:, 0]
    for batch in memory.batches(len(imprecise), 16 * (tables.width + 8 * depth), room):
        chosen = imprecise[batch]
        own = budgets and budgets.select(chosen.cpu().numpy())
        recoded = _run_kernel(
            rows[chosen].double(), atoms.double.on(device), own, *options
        )
        for whole, part in zip(out, recoded, strict=True):
            if whole is not None and part is not None:
                whole[chosen] = part.to(whole.dtype)

    codes = sparse.empty_codes(out.counts, rows.dtype)
    steps = triton.next_power_of_2(depth)
    at_once = triton.cdiv(512, steps)
    arrays = out.active, out.weights, tables.inverse_norms, *codes
    sizes = len(rows), depth, at_once, steps
    launch(_pack, triton.cdiv(len(rows), at_once), *arrays, *sizes)
    if out.gains is None or out.next_gain is None:
        return codes, rows.new_empty(0), rows.new_empty(0)
    taken = torch.arange(depth, device=rows.device) < out.counts[:, None]
    return codes, out.gains[taken], out.next_gain


def _run_kernel(
    rows: torch.Tensor,
    atoms: GpuAtoms,
    budgets: Budgets | None,
    rules: Rules,
    room: int,
    stored: np.dtype,
) -> _Padded:
    (n_rows, n_features), depth = rows.shape, max(1, rules.max_atoms)
    products, energies = correlate(rows, atoms.columns), row_energies(rows)
    max_atoms = min_gains = gains = next_gain = goals = None
    if budgets:
        max_atoms = memory.upload(budgets.max_atoms, rows.device).int()
        min_gains = memory.upload(budgets.min_gains, rows.device)
        gains, next_gain = energies.new_empty((n_rows, depth)), energies * 0
    elif rules.max_atoms == 0:
        energies.zero_()
    if rules.max_residual or rules.max_relative_residual:
        goals = energies * rules.max_relative_residual**2
        goals.clamp_(min=rules.max_residual * rules.max_residual)

    steps = max(8, triton.next_power_of_2(depth))
    # Under a limit on the residual or the gain, most rows stop long before `depth`.
    usual = depth if goals is None and gains is None else min(depth, 8)
    table_bytes = depth * atoms.width * rows.itemsize
    n_warps, held, unroll = _tune(atoms.width * rows.itemsize, usual)
    n_programs = min(
        _WARPS_PER_PROCESSOR // n_warps * _count_processors(rows.device),
        triton.cdiv(n_rows, CHUNK_ROWS.value),
        max(1, room // table_bytes),
    )
    dependent, negligible = tolerances(atoms.dtype, stored)
    counts = rows.new_empty(n_rows, dtype=torch.int32)
    active, weights = counts.new_empty((n_rows, depth)), rows.new_empty((n_rows, depth))
    launch(
        pursue_rows,
        n_programs,
        *(rows, products, energies, atoms.columns, atoms.gram),
        *(max_atoms, min_gains, goals),
        *(rows.new_empty((n_programs, depth, atoms.width)), counts.new_zeros(1)),
        *(counts, active, weights, gains, next_gain),
        *(n_rows, n_features, depth),
        WIDTH=atoms.width,
        ATOMS=triton.next_power_of_2(atoms.width),
        STEPS=steps,
        EPS=torch.finfo(rows.dtype).eps,
        DEPENDENT=dependent,
        NEGLIGIBLE=negligible,
        BY_RESIDUAL=rules.by_residual,
        HELD=held,
        UNROLL=unroll,
        num_warps=n_warps,
    )
    return _Padded(counts, active, weights, gains, next_gain)


def _tune(row_bytes: int, depth: int) -> tuple[int, int, int]:
    """Return a program's warps, ``HELD`` and ``UNROLL``, as timed best on an H100."""
    row_bytes = triton.next_power_of_2(row_bytes)
    if row_bytes * depth <= 2**15:
        return min(triton.cdiv(row_bytes, 2048), 16), 0, 2
    # A large table gets more warps, so that fewer tables share a cache.
    n_warps = min(triton.cdiv(row_bytes, 1024), 16)
    return n_warps, 8 if n_warps <= 4 else 0, 4


def _count_processors(device: torch.device) -> int:
    if device.type != "cuda":
        return 1
    return torch.cuda.get_device_properties(device).multi_processor_count


@triton.jit(do_not_specialize=["n_rows", "depth"])
def _pack(
    active: tl.tensor,
    weights: tl.tensor,
    factors: tl.tensor,
    data: tl.tensor,
    indices: tl.tensor,
    indptr: tl.tensor,
    n_rows: int,
    depth: int,
    ROWS: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """Write each row's weights, times their factors, in the order of their atoms."""
    i = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    steps = tl.arange(0, STEPS)[None, :]
    start = tl.load(indptr + i, i < n_rows, 0)
    count = tl.load(indptr + i + 1, i < n_rows, 0) - start
    taken = steps < count
    own = tl.load(active + i * depth + steps, taken, 0)
    ranks = tl.zeros((ROWS, STEPS), tl.int32)
    for j in range(tl.max(count)):
        ranks += tl.load(active + i * depth + j, j < count, 2**30) < own
    values = tl.load(weights + i * depth + steps, taken, 0) * tl.load(factors + own)
    tl.store(indices + start + ranks, own, taken)
    tl.store(data + start + ranks, values, taken)
