"""The coder of the soft threshold (Marcos, section 3.3.3)."""

from dataclasses import dataclass

import numpy as np

from .coder import Coder, Encoding
from .codes import Codes
from .cpu import threshold


@dataclass(frozen=True, eq=False)
class ThresholdCoder(Coder):
    """Keeps what exceeds ``alpha`` of each inner product with a unit atom."""

    alpha: float
    split_sign: bool = False

    has_gpu_kernel = True

    def encode(self, rows: np.ndarray) -> Encoding:
        """Code a block of rows."""
        options = self.alpha, self.split_sign
        if self.device == "cpu":
            return Encoding(threshold.threshold(rows, self.atoms, *options))
        from .gpu.threshold import threshold as threshold_on_gpu

        return Encoding(threshold_on_gpu(rows, self.atoms.on(self.device), *options))

    def decode(self, codes: Codes, out: np.ndarray) -> None:
        """Write the shortest rows with the inner products that the codes record."""
        threshold.invert(codes, self.atoms, self.alpha, out)

    @property
    def n_codes(self) -> int:
        """The length of a row's code."""
        return len(self.atoms.source) * (1 + self.split_sign)

    @property
    def mark(self) -> str:
        """The atoms' checksum and the threshold."""
        return f"{self.atoms.checksum}, alpha={self.alpha!r}"

    @property
    def work(self) -> float:
        """The multiply-adds that coding a row takes."""
        return self._work(self.atoms.source.shape[1] + 100)

    def decoding_work(self, mean_count: float) -> float:
        """Return the multiply-adds of decoding a row, which solves a linear system."""
        side = min(mean_count + 10, self.atoms.source.shape[1])
        return super().decoding_work((mean_count + 10) * side)
