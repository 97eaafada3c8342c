"""What a coder is: atoms and limits that turn rows into codes, and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from .._core.errors import ParameterError
from .atoms import Atoms
from .codes import Codes, multiply


class Encoding(NamedTuple):
    """The codes of some rows, and how the solver fared.

    Attributes
    ----------
    codes : CSR array of shape (n_rows, n_codes)
        Or any object with its ``data``, ``indices`` and ``indptr``.
    n_unfinished : int
        The rows that ran out of steps.
    n_steps : int
        The most steps that a row took.
    """

    codes: Codes | csr_array
    n_unfinished: int = 0
    n_steps: int = 0


@dataclass(frozen=True, eq=False)
class Coder(ABC):
    """A solver. It is immutable, so threads share one, each with a block of rows.

    A subclass is a frozen dataclass that adds its limits, and defines ``encode``.

    Parameters
    ----------
    atoms : Atoms
        The dictionary, in the dtype of the rows.
    device : str, default="cpu"
        Where it codes.
    ignores_missing : bool, default=False
        Whether rows may hold NaN, for values that their codes need not fit.
    """

    atoms: Atoms
    device: str = field(default="cpu", kw_only=True)
    ignores_missing: bool = field(default=False, kw_only=True)

    #: Whether it runs on other devices, where it also takes CUDA tensors.
    has_gpu_kernel: ClassVar[bool] = False

    @abstractmethod
    def encode(self, rows: np.ndarray) -> Encoding:
        """Code a block of checked, C-ordered rows, in the calling thread."""

    def decode(self, codes: Codes, out: np.ndarray) -> None:
        """Write the rows that a block of codes stands for."""
        multiply(codes, self.atoms.given, out)

    def on(self, device: str) -> Self:
        """Return the same coder on a device."""
        if device != "cpu" and not self.has_gpu_kernel:
            raise ParameterError(
                "This encoder does not run on a GPU, so {device} is refused. Use "
                "OMPEncoder or SoftThresholdEncoder, or the CPU.",
                device=device,
            )
        if device != "cpu":
            self.atoms.on(device)  # Without the GPU, this raises before any work.
        return self if device == self.device else replace(self, device=device)

    @property
    def n_codes(self) -> int:
        """The length of a row's code."""
        return len(self.atoms.source)

    @property
    def mark(self) -> str:
        """A checksum of all that ``decode`` needs; codes with another are refused."""
        return self.atoms.checksum

    @property
    def work(self) -> float:
        """The multiply-adds that coding a row takes, which set the size of a block."""
        return self._work(self.atoms.source.shape[1])

    def decoding_work(self, mean_count: float) -> float:
        """Return the multiply-adds of decoding a row of ``mean_count`` atoms."""
        return (50 + 10 * mean_count) * self.atoms.source.shape[1]

    def _work(self, per_atom: float) -> float:
        # These factors, like those above, were fitted to timings of the kernels.
        n_atoms, n_features = self.atoms.source.shape
        if self.device != "cpu":  # A GPU's blocks are limited by their bytes, not work.
            return 32 * n_features
        return n_atoms * per_atom + 100 * n_features
