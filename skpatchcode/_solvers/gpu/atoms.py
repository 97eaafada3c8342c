"""A dictionary on the GPU."""

from functools import cached_property

import numpy as np
import torch

from ..atoms import Atoms

# Rows are padded to whole cache lines, and kernels are compiled per padded width.
_ALIGNMENT = 64


class GpuAtoms:
    """The tables of ``Atoms`` on one device. Each is copied when it is first read."""

    def __init__(self, atoms: Atoms, device: torch.device) -> None:
        self.host, self.device = atoms, device
        self.count = len(atoms.unit)
        self.width = -(-self.count // _ALIGNMENT) * _ALIGNMENT

    @cached_property
    def double(self) -> "GpuAtoms":
        """The same atoms in float64."""
        return GpuAtoms(self.host.double, self.device)

    @cached_property
    def columns(self) -> torch.Tensor:
        """The unit atoms as columns, of shape (n_features, width)."""
        return self._padded(self.host.unit.T)

    @cached_property
    def gram(self) -> torch.Tensor:
        """The inner products of the unit atoms, of shape (count, width)."""
        return self._padded(self.host.gram[:, : self.count])

    @cached_property
    def inverse_norms(self) -> torch.Tensor:
        """What turns a coefficient of a unit atom into one of the given atom."""
        return torch.tensor(self.host.inverse_norms, device=self.device)

    def _padded(self, table: np.ndarray) -> torch.Tensor:
        padded = np.pad(table, ((0, 0), (0, self.width - self.count)))
        return torch.from_numpy(padded).contiguous().to(self.device)
