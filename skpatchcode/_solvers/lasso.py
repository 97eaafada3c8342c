"""The coder of the L1 cost ‖Ds − x‖² + λ‖s‖₁ (Marcos, section 3.3.1)."""

from dataclasses import dataclass

import numpy as np

from .coder import Coder, Encoding
from .cpu import fletcher_reeves, lasso

VARIANTS = {"orthant": lasso.minimise, "paper": fletcher_reeves.descend}


@dataclass(frozen=True, eq=False)
class LassoCoder(Coder):
    """Minimises the cost by conjugate steps."""

    penalty: float
    tol: float = 1e-5
    max_iter: int = 5000
    variant: str = "orthant"
    dumping_factor: float = 0.0

    def encode(self, rows: np.ndarray) -> Encoding:
        """Code a block of rows."""
        solve = VARIANTS[self.variant]
        codes, steps = solve(rows, self.atoms, self.penalty, self.tol, self.max_iter)
        if self.dumping_factor:
            fletcher_reeves.dump_smallest(codes, self.atoms, self.dumping_factor)
        most = int(steps.max())
        n_unfinished = int(np.sum(steps > self.max_iter)) if most > self.max_iter else 0
        return Encoding(codes, n_unfinished, min(most, self.max_iter))

    @property
    def work(self) -> float:
        """The multiply-adds that coding a row takes."""
        products = 16 if self.variant == "orthant" else 400
        return self._work(products * self.atoms.source.shape[1])
