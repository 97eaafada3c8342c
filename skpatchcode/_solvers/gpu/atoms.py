"""A dictionary on the GPU."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from .products import upload_columns


class GpuAtoms:
    """Copies of a dictionary's arrays on one device.

    ``columns`` has a unit atom in each column, and zeros up to ``width`` columns.
    """

    def __init__(
        self,
        unit: np.ndarray,
        inverse_norms: np.ndarray,
        get_gram: Callable[[], np.ndarray],
        device: torch.device,
    ) -> None:
        self.device, self.dtype, self._get_gram = device, unit.dtype, get_gram
        self.columns = upload_columns(unit.T, device)
        self.inverse_norms = torch.tensor(inverse_norms, device=device)
        self.count, self.width = len(unit), self.columns.shape[1]

    @cached_property
    def gram(self) -> torch.Tensor:
        """The Gram matrix, of shape (count, width). It is large; only OMP needs it."""
        return upload_columns(self._get_gram()[:, : self.count], self.device)
