"""The coder of the L1 cost ‖Ds − x‖² + λ‖s‖₁ + λ₂‖s‖² (Marcos, section 3.3.1)."""

from dataclasses import dataclass

import numpy as np

from .coder import Coder, Encoding
from .cpu.fletcher_reeves import descend, dump_smallest
from .cpu.lasso import minimise
from .cpu.pricing import LassoProblem

VARIANTS = ("orthant", "paper")


@dataclass(frozen=True, eq=False)
class LassoCoder(Coder):
    """Minimises the cost by conjugate steps."""

    penalty: float
    tol: float = 1e-5
    max_iter: int = 5000
    variant: str = "orthant"
    dumping_factor: float = 0.0
    l2_penalty: float = 0.0
    positive: bool = False

    def encode(self, rows: np.ndarray) -> Encoding:
        """Code a block of rows."""
        limits = self.tol, self.max_iter
        if self.variant == "paper":
            codes, steps = descend(rows, self.atoms, self.penalty, *limits)
        else:
            cost = self.penalty / 2, self.l2_penalty, self.positive
            problem = LassoProblem(*cost, *limits, float(np.finfo(rows.dtype).eps))
            codes, steps = minimise(rows, self.atoms, problem)
        if self.dumping_factor:
            dump_smallest(codes, self.atoms.inverse_norms, self.dumping_factor)
        n_unfinished = np.count_nonzero(steps > self.max_iter)
        return Encoding(codes, int(n_unfinished), min(int(steps.max()), self.max_iter))

    @property
    def work(self) -> float:
        """The multiply-adds that coding a row takes."""
        products = 6 if self.variant == "orthant" else 400
        return self._work(products * self.atoms.source.shape[1])
