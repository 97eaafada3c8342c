"""OMP for rows with missing values: the atoms are restricted to the known features.

They are rescaled to unit length there, so the row is coded just as it would be with
the other features deleted. Each row then has a Gram matrix of its own, of which only
the chosen atoms' rows are computed.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.jit import aligned_empty, inline
from ..._kernels.lanes import (
    load,
    load_wide,
    prefetch,
    smallest,
    square_root,
    store,
    where,
    wide_width,
    width,
)
from ..._kernels.products import BLOCK, correlate, empty_products
from ..atoms import Atoms

# Subtracting the missing features from an inner product loses three bits at most, if
# every atom keeps this much of its squared norm.
_SAFE_SHARE = 1 / 8
# Features are prefetched this far ahead, as the CPU cannot predict which are skipped.
_N_PREFETCHED = 8


class RowMasks(NamedTuple):
    """The masks of a block. From ``factors`` on, fields have a row per group member."""

    known: np.ndarray  # One or zero for each value.
    squared_panels: np.ndarray
    wide_panels: np.ndarray
    shares: np.ndarray  # For `BLOCK` rows, each atom's squared norm on what is known.
    gram_row: np.ndarray
    factors: np.ndarray  # What brings each atom back to unit length, or else zero.
    features: np.ndarray  # The known ones, then the missing ones.
    n_known: np.ndarray
    subtracts: np.ndarray  # Whether to start from the whole Gram matrix.


def make_masks(known: np.ndarray, atoms: Atoms, group_size: int) -> RowMasks:
    """Allocate the masks of a block, given which of its values are known."""
    return RowMasks(
        known.astype(atoms.dtype),
        atoms.squared_panels,
        atoms.wide_panels,
        empty_products(atoms.panels),
        aligned_empty(atoms.gram.shape[1:], atoms.dtype),
        empty_products(atoms.panels, group_size),
        np.empty((group_size, known.shape[1]), np.uint32),
        np.empty(group_size, np.uint32),
        np.empty(group_size, bool),
    )


@inline
def mask_atoms(
    masks: RowMasks, i: int, r: int, products: np.ndarray, tiny: float
) -> None:
    """Make row ``i`` the ``r``-th of its group, and rescale its ``products``.

    Rows must come in order. An atom with a ``tiny`` squared norm left counts as zero.
    """
    if i % BLOCK == 0:
        correlate(masks.known[i : i + BLOCK], masks.squared_panels, masks.shares)
    known, features, n_known = masks.known[i], masks.features[r], 0
    for f in range(len(known)):  # Both ends are written, to avoid a branch.
        features[n_known] = features[len(known) - 1 - (f - n_known)] = f
        n_known += known[f] > 0
    if n_known == len(known):
        masks.shares[i % BLOCK] = 1  # Exactly, so that the row is coded as usual.
    least = load(products, 0) * 0 + 1
    for at in range(0, len(products), width(products)):
        shares = load(masks.shares, (i % BLOCK, at))
        factors = where(shares > tiny, 1 / square_root(shares), 0)
        least = where(where(shares > tiny, shares, 1) < least, shares, least)
        store(masks.factors, (r, at), factors)
        store(products, at, load(products, at) * factors)
    masks.n_known[r] = n_known
    masks.subtracts[r] = 2 * n_known > len(known) and smallest(least) > _SAFE_SHARE


@inline
def write_gram_row(
    masks: RowMasks, r: int, j: int, atom: int, unit: np.ndarray, gram: np.ndarray
) -> None:
    """Write the inner products of the ``r``-th row's ``j``-th atom with every atom."""
    panels, subtracts, n_known = masks.wide_panels, masks.subtracts[r], masks.n_known[r]
    features = masks.features[r, n_known:] if subtracts else masks.features[r, :n_known]
    sign, values = np.float32(-1 if subtracts else 1), unit[atom]
    for n in range(len(panels)):
        p = len(panels) - 1 - n if j % 2 else n  # Alternating reuses the cache.
        at = p * wide_width(panels)
        factors = load_wide(masks.factors, (r, at))
        sums = load_wide(gram, (atom, at)) * -1 if subtracts else factors * 0
        for t in range(len(features)):
            ahead = features[min(t + _N_PREFETCHED, len(features) - 1)]
            prefetch(panels[p], ahead * wide_width(panels))
            sums += load_wide(panels, (p, features[t], 0)) * values[features[t]]
        store(masks.gram_row, at, sums * factors * (sign * masks.factors[r, atom]))
