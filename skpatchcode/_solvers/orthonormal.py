"""OMP's budget on orthonormal atoms, where it keeps the largest inner products."""

from collections.abc import Iterator

import numpy as np

from .._core.threads import split, thread_each, thread_map
from .._kernels.energy import row_energies
from .._kernels.products import correlate_all, empty_products
from .blocks import read_block
from .coder import Encoding
from .codes import Codes
from .cpu.omp_steps import NOISE
from .omp import OMPCoder

# With fewer atoms the pursuit itself is about as quick, and quicker on small images.
_MIN_ATOMS = 128


def needs_no_pursuit(coder: OMPCoder) -> bool:
    """Tell whether a budget is the only limit on many orthonormal atoms."""
    has_limit = coder.max_residual or coder.max_relative_residual
    return (
        not (has_limit or coder.positive or coder.ignores_missing)
        and coder.device == "cpu"
        and coder.max_atoms == coder.n_codes >= _MIN_ATOMS
        and coder.atoms.are_orthogonal
    )


def keep_largest(
    coder: OMPCoder,
    rows: np.ndarray,
    indptr: np.ndarray,
    budgets: np.ndarray,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Iterator[Encoding]:
    """Yield the codes of the images that own the rows, each within its budget."""
    atoms = coder.atoms

    def code_image(i: int) -> Encoding:
        own = read_block(coder, rows, slice(indptr[i], indptr[i + 1]), indptr)
        products = empty_products(atoms.panels, len(own))
        thread_each(
            lambda block: correlate_all(own[block], atoms.panels, products[block]),
            split(len(own), atoms.source.size),
            n_jobs,
        )
        noise = NOISE * np.finfo(atoms.dtype).eps * np.sqrt(row_energies(own))
        magnitudes = np.abs(products)
        rank = max(magnitudes.size - max(budgets[i], 1), 0)
        magnitudes *= magnitudes > noise.astype(atoms.dtype)[:, None]
        cutoff = np.partition(magnitudes, rank, axis=None)[rank]
        kept = np.flatnonzero(magnitudes >= cutoff if cutoff else magnitudes)
        ties = np.flatnonzero(magnitudes.ravel()[kept] == cutoff)
        kept = np.delete(kept, ties[::-1][: max(len(kept) - budgets[i], 0)])
        columns = (kept % products.shape[1]).astype(np.int32)
        values = products.ravel()[kept] * atoms.inverse_norms[columns]
        ends = np.searchsorted(kept, np.arange(len(own) + 1) * products.shape[1])
        return Encoding(Codes(values.astype(atoms.dtype), columns, ends))

    filled = np.flatnonzero(np.diff(indptr)).tolist()
    return thread_map(code_image, filled, n_jobs, verbose)
