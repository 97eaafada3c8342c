"""The coder of orthogonal matching pursuit (Marcos, section 3.3.2)."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from .._core.errors import ParameterError
from .atoms import Atoms
from .blocks import encode_all
from .coder import Coder, Encoding
from .codes import Codes, to_residuals
from .cpu import omp, screening
from .cpu.omp import Budgets, Pursuit
from .cpu.omp_steps import Rules


@dataclass(frozen=True, eq=False)
class OMPCoder(Coder):
    """Chooses atoms greedily, until it reaches one of its limits."""

    max_atoms: int
    max_residual: float = 0.0
    max_relative_residual: float = 0.0
    by_residual: bool = False
    positive: bool = False
    #: The atoms that a row is likely to take, if it is likely to stop early.
    likely_atoms: int | None = None

    has_gpu_kernel = True

    def __post_init__(self) -> None:
        if self.device != "cpu" and (self.positive or self.ignores_missing):
            raise ParameterError(
                "{positive} and {missing} work on the CPU only, not with {device} or "
                "CUDA tensors.",
                positive=True,
                missing="ignore",
                device=self.device,
            )

    def encode(self, rows: np.ndarray) -> Encoding:
        """Code a block of rows."""
        return Encoding(self.pursue(rows).codes)

    def pursue(self, rows: np.ndarray, budgets: Budgets | None = None) -> Pursuit:
        """Code rows within budgets. Rows that share a budget are coded on the CPU."""
        limits = self.max_atoms, self.max_residual, self.max_relative_residual
        rules = Rules(*limits, self.by_residual, self.positive, self.ignores_missing)
        if self.device == "cpu" or (budgets and len(budgets.sizes) < len(rows)):
            return omp.pursue(rows, self.atoms, self.tables, rules, budgets)
        from .gpu.omp import pursue

        return pursue(rows, self.atoms, self.device, rules, budgets)

    @property
    def tables(self) -> Atoms:
        """The atoms as they are searched: in float32, where that is faster."""
        is_plain = self.device == "cpu" and not (self.positive or self.ignores_missing)
        count = self.likely_atoms or self.max_atoms
        screens = is_plain and screening.is_faster(self.atoms, count, self.by_residual)
        return self.atoms.single if screens else self.atoms

    @property
    def work(self) -> float:
        """The multiply-adds that coding a row takes."""
        count = self.likely_atoms or self.max_atoms
        products = 1 + count * self.ignores_missing
        return self._work(products * self.atoms.source.shape[1] + 2 * count**2)


def default_count(n_features: int) -> int:
    """Return scikit-learn's default non-zeros per row: a tenth of the features."""
    return max(1, n_features // 10)


def omp_coder(
    atoms: Atoms,
    n_nonzero_coefs: int | None = None,
    max_residual: float | None = None,
    max_relative_residual: float | None = None,
    *,
    selection: str = "residual",
    positive: bool = False,
    ignores_missing: bool = False,
    has_budget: bool = False,
) -> OMPCoder:
    """Return the coder for limits as users write them, where None is no limit."""
    rank = min(atoms.source.shape)
    stops_early = has_budget or (max_residual, max_relative_residual) != (None, None)
    otherwise = rank if stops_early else default_count(atoms.source.shape[1])
    most = int(min(n_nonzero_coefs or otherwise, rank))
    return OMPCoder(
        atoms,
        most,
        float(max_residual or 0),
        float(max_relative_residual or 0),
        selection == "residual",
        bool(positive),
        min(most, max(10, most // 8)) if stops_early else None,
        ignores_missing=ignores_missing,
    )


def subtract_codes(
    coder: Coder, rows: np.ndarray, max_norm: float = np.inf, n_jobs: int | None = None
) -> csr_array:
    """Code float32 rows, and overwrite them with residuals of at most ``max_norm``."""
    codes: csr_array = encode_all(coder, rows, n_jobs).codes
    arrays = Codes(codes.data, codes.indices, codes.indptr)
    to_residuals(rows, arrays, coder.atoms.given, max_norm)
    return codes
