"""Orthogonal matching pursuit in Triton: the algorithm of ``cpu.omp``.

A program codes one row at a time, with its correlations in registers. The inner
products of the orthonormalised atoms with every atom go to a table of the program's
own, which it uses again for each row, so that the table stays in cache. The table's
first rows are read at every step, so a large one also keeps those in registers.
"""

import triton
import triton.language as tl

from ..cpu import omp_steps as omp

_SMALL_PIVOT = tl.constexpr(omp.SMALL_PIVOT)
_NOISE = tl.constexpr(omp.NOISE)
_DRIFT = tl.constexpr(omp.DRIFT)
_MAX_SKIPPED = tl.constexpr(omp.MAX_SKIPPED)
#: The rows that a program takes from the queue at a time.
CHUNK_ROWS = tl.constexpr(4)


@triton.jit(do_not_specialize=["n_rows", "depth"])
def pursue_rows(
    rows: tl.tensor,
    products: tl.tensor,
    energies: tl.tensor,
    columns: tl.tensor,
    gram: tl.tensor,
    max_atoms: tl.tensor,
    min_gains: tl.tensor,
    goals: tl.tensor,
    tables: tl.tensor,
    queue: tl.tensor,
    out_counts: tl.tensor,
    out_active: tl.tensor,
    out_weights: tl.tensor,
    out_gains: tl.tensor,
    out_next_gain: tl.tensor,
    n_rows: int,
    n_features: int,
    depth: int,
    WIDTH: tl.constexpr,
    ATOMS: tl.constexpr,
    STEPS: tl.constexpr,
    EPS: tl.constexpr,
    DEPENDENT: tl.constexpr,
    NEGLIGIBLE: tl.constexpr,
    BY_RESIDUAL: tl.constexpr,
    HELD: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    """Write each row's atoms and weights, in the order chosen, ``depth`` to a row.

    ``ATOMS`` and ``STEPS`` are ``WIDTH`` and ``depth`` rounded up to powers of two.
    ``goals`` is None without a limit on the residual. ``max_atoms``, ``min_gains``,
    ``out_gains`` and ``out_next_gain`` are None outside the budget rule. A count of -1
    means that float32 is too coarse for the row. ``HELD`` rows of the table stay in
    registers, and the others are read ``UNROLL`` at a time.
    """
    atoms, steps = tl.arange(0, ATOMS), tl.arange(0, STEPS)
    table = tables + tl.program_id(0).to(tl.int64) * depth * WIDTH
    first = tl.atomic_add(queue, CHUNK_ROWS, sem="relaxed")
    while first < n_rows:
        for number in range(first, tl.minimum(first + CHUNK_ROWS, n_rows)):
            i = tl.cast(number, tl.int64)
            own_products = products + i * WIDTH
            correlations = tl.load(own_products + atoms, atoms < WIDTH, 0)
            unspanned = tl.full((ATOMS,), 1, correlations.dtype)
            active = tl.full((STEPS,), -1, tl.int32)
            projections = tl.zeros((STEPS,), correlations.dtype)
            inverse_pivots = tl.zeros((STEPS,), correlations.dtype)
            if HELD:
                held = ()
                for _ in tl.static_range(HELD):
                    held += (tl.zeros_like(correlations),)  # type: ignore[assignment]

            energy = tl.load(energies + i)
            residual, least_gain = energy, 2 * energy
            noise = (tl.sqrt(energy) * (_NOISE * EPS)).to(correlations.dtype)
            limit = depth if max_atoms is None else tl.load(max_atoms + i)
            count, n_skipped = 0, 0
            too_coarse = tl.full((), 0, tl.int1)
            least_remaining = tl.full((), 1, correlations.dtype)
            going = (energy > 0) & (limit > 0)
            if goals is not None:
                goal = tl.load(goals + i)
                going &= energy > goal

            while going:
                scores = tl.abs(correlations)
                if BY_RESIDUAL:
                    usable = unspanned > DEPENDENT
                    scores *= tl.where(usable, tl.rsqrt(tl.maximum(unspanned, EPS)), 0)
                atom = _strongest(scores, atoms)

                gram_row = gram + atom * WIDTH
                overlaps = tl.load(
                    gram_row + atoms, atoms < WIDTH, 0, cache_modifier=".cg"
                )
                lower = tl.load(table + steps * WIDTH + atom, steps < count, 0)
                spanned = tl.sum(tl.where(active == atom, 1, lower * lower))
                remaining = tl.load(gram_row + atom, cache_modifier=".cg") - spanned
                correlation = tl.load(own_products + atom) - tl.sum(lower * projections)
                going = tl.abs(correlation) > noise

                independent = remaining > DEPENDENT
                if correlations.dtype == tl.float32:
                    going &= remaining >= _SMALL_PIVOT
                    too_coarse = ~going
                else:
                    is_small = tl.minimum(remaining, least_remaining) < _SMALL_PIVOT
                    if independent & is_small:
                        # The rounding error in `remaining` grows with these weights.
                        in_span = _back_substitute(
                            table, active, lower, inverse_pivots, count, WIDTH
                        )
                        independent = remaining > tl.sum(in_span * in_span) * DEPENDENT

                inverse_pivot = tl.rsqrt(tl.maximum(remaining, EPS))
                projection = correlation * inverse_pivot
                gain = projection.to(tl.float64) * projection.to(tl.float64)
                if correlations.dtype == tl.float64:
                    going &= ~independent | (gain > energy * NEGLIGIBLE)
                if min_gains is not None:
                    refused = going & independent & (gain < tl.load(min_gains + i))
                    tl.store(out_next_gain + i, gain, refused)
                    going &= ~refused
                    if going & independent:
                        least_gain = tl.minimum(gain, least_gain)
                        tl.store(out_gains + i * depth + count, least_gain)

                if not independent:
                    n_skipped += 1
                    going &= n_skipped <= _MAX_SKIPPED
                    correlations = tl.where(atoms == atom, 0, correlations)
                    if BY_RESIDUAL:
                        unspanned = tl.where(atoms == atom, 0, unspanned)
                elif going:
                    least_remaining = tl.minimum(remaining, least_remaining)
                    active = tl.where(steps == count, atom, active)
                    projections = tl.where(steps == count, projection, projections)
                    inverse_pivots = tl.where(
                        steps == count, inverse_pivot, inverse_pivots
                    )
                    count += 1
                    going = count < limit
                    if goals is not None:
                        residual -= gain
                        if tl.abs(residual - goal) < energy * (_DRIFT * EPS):
                            so_far = _back_substitute(
                                table, active, projections, inverse_pivots, count, WIDTH
                            )
                            row = rows + i * n_features
                            residual = _squared_error(
                                row, columns, active, so_far, n_features, WIDTH
                            )
                        going &= (residual > goal) | (goal == 0)

                if going & independent:
                    j, rest = count - 1, table + HELD * WIDTH
                    for m in tl.static_range(HELD):
                        factor = tl.load(table + m * WIDTH + atom, m < j, 0)
                        overlaps -= factor * held[m]
                    overlaps = _orthogonalise(
                        overlaps, rest, atom, j - HELD, WIDTH, UNROLL
                    )
                    overlaps *= inverse_pivot
                    if HELD:
                        held = _replace(held, j, overlaps, HELD)
                    tl.store(table + j * WIDTH + atoms, overlaps, atoms < WIDTH)
                    tl.debug_barrier()  # Other threads read these entries.
                    correlations -= overlaps * projection
                    if BY_RESIDUAL:
                        unspanned -= overlaps * overlaps

            weights = _back_substitute(
                table, active, projections, inverse_pivots, count, WIDTH
            )
            tl.store(out_counts + i, tl.where(too_coarse, -1, count))
            tl.store(out_active + i * depth + steps, active, steps < count)
            tl.store(out_weights + i * depth + steps, weights, steps < count)
            tl.debug_barrier()  # The next row overwrites the table.
        first = tl.atomic_add(queue, CHUNK_ROWS, sem="relaxed")


@triton.jit
def _strongest(scores: tl.tensor, atoms: tl.tensor) -> tl.tensor:
    """Return the first atom with the highest score."""
    # Non-negative floats order like their bits, and a warp reduces integers at once.
    bits = scores.to(tl.int32 if scores.dtype == tl.float32 else tl.int64, bitcast=True)
    return tl.min(tl.where(bits == tl.max(bits), atoms, atoms.shape[0]))


@triton.jit
def _orthogonalise(
    overlaps: tl.tensor,
    table: tl.tensor,
    atom: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    UNROLL: tl.constexpr,
) -> tl.tensor:
    """Take the first ``count`` orthonormalised atoms out of an atom's Gram row."""
    atoms = tl.arange(0, overlaps.shape[0])
    for start in range(0, count, UNROLL):
        for offset in tl.static_range(UNROLL):
            m = start + offset
            # Steps alternate in direction, to start on what the last one left in cache.
            earlier = table + tl.where(count % 2 == 1, count - 1 - m, m) * WIDTH
            values = tl.load(earlier + atoms, atoms < WIDTH * (m < count), 0)
            overlaps -= tl.load(earlier + atom, m < count, 0) * values
    return overlaps


@triton.jit
def _replace(
    held: tl.tuple, j: tl.tensor, new: tl.tensor, HELD: tl.constexpr
) -> tl.tuple:
    """Replace the ``j``-th row. Registers can be indexed only by constants."""
    rows = ()
    for m in tl.static_range(HELD):
        rows += (tl.where(j == m, new, held[m]),)  # type: ignore[assignment]
    return rows


@triton.jit
def _back_substitute(
    table: tl.tensor,
    active: tl.tensor,
    projections: tl.tensor,
    inverse_pivots: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    """Turn the first ``count`` projections into weights of the atoms."""
    steps = tl.arange(0, active.shape[0])
    weights = projections * inverse_pivots
    for done in range(1, count):
        j = count - 1 - done
        later = tl.load(table + j * WIDTH + active, (steps > j) & (steps < count), 0)
        solved = (projections - tl.sum(later * weights)) * inverse_pivots
        weights = tl.where(steps == j, solved, weights)
    return weights


@triton.jit
def _squared_error(
    row: tl.tensor,
    columns: tl.tensor,
    active: tl.tensor,
    weights: tl.tensor,
    n_features: int,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    """Return the residual's energy from the row itself, free of accumulated error."""
    FEATURES: tl.constexpr = 1 + 255 // active.shape[0]
    squares = tl.zeros((FEATURES,), tl.float64)
    for start in range(0, n_features, FEATURES):
        f = start + tl.arange(0, FEATURES)
        inside = (f < n_features)[:, None] & (active >= 0)[None, :]
        entries = tl.load(columns + f[:, None].to(tl.int64) * WIDTH + active, inside, 0)
        rebuilt = tl.sum(entries.to(tl.float64) * weights.to(tl.float64), 1)
        error = rebuilt - tl.load(row + f, f < n_features, 0)
        squares += error * error
    return tl.sum(squares)
