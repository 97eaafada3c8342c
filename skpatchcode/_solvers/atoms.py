"""A dictionary, in the layouts that the kernels read."""

import hashlib
import threading
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from .._kernels.energy import row_energies
from .._kernels.jit import aligned_empty, read_only
from .._kernels.lanes import WIDE_BYTES
from .._kernels.products import correlate_all, empty_products, pack
from .gpu import find_gpu

if TYPE_CHECKING:
    from .gpu.atoms import GpuAtoms

#: The most atoms for which a Gram matrix is made. It then takes 2 GiB in float64.
MAX_GRAM_ATOMS = 16_384
# From Python 3.12 on, threads that race for a cached property each make their own.
_MAKING_GRAM = threading.Lock()


def check_gram_size(n_atoms: int) -> None:
    """Refuse a dictionary whose Gram matrix would be too large."""
    if n_atoms > MAX_GRAM_ATOMS:
        raise ValueError(
            f"The dictionary has {n_atoms:,} atoms; OMP and L1 coding keep their Gram "
            f"matrix and take at most {MAX_GRAM_ATOMS:,}. Use fewer atoms, "
            "or SoftThresholdEncoder, which has no such limit."
        )


class Atoms:
    """Atoms in one dtype. Each table is made when it is first read.

    Parameters
    ----------
    source : ndarray of shape (n_atoms, n_features)
        The atoms, which must not change afterwards.
    dtype : dtype
        That of the rows to be coded.
    """

    def __init__(self, source: np.ndarray, dtype: DTypeLike) -> None:
        self.source = source
        self.dtype: np.dtype = np.dtype(dtype)
        self._copies: dict[object, GpuAtoms] = {}

    @cached_property
    def given(self) -> np.ndarray:
        """The atoms at their own lengths."""
        return read_only(self.source, self.dtype)

    @cached_property
    def unit(self) -> np.ndarray:
        """The atoms at unit length; a zero atom stays zero."""
        unit = aligned_empty(self.source.shape, self.dtype)
        np.multiply(self.source, self.inverse_norms[:, None], out=unit)
        return read_only(unit)

    @cached_property
    def inverse_norms(self) -> np.ndarray:
        """One over each atom's norm, or zero for a zero atom."""
        norms = np.sqrt(row_energies(self.source))
        return read_only(1 / np.where(norms > 0, norms, np.inf))

    @cached_property
    def checksum(self) -> str:
        """Sixteen hexadecimal digits of the SHA-256 of the atoms, as float64."""
        digest = hashlib.sha256()
        for first in range(0, len(self.source), 16):  # Small copies stay in cache.
            digest.update(read_only(self.source[first : first + 16], "<f8").data)
        return digest.hexdigest()[:16]

    def on(self, device: str) -> "GpuAtoms":
        """Return the tables on a GPU, where they are copied once."""
        gpu = find_gpu(device)
        if gpu not in self._copies:
            from .gpu.atoms import GpuAtoms

            self._copies[gpu] = GpuAtoms(
                self.unit, self.inverse_norms, lambda: self.gram, gpu
            )
        return self._copies[gpu]

    @cached_property
    def single(self) -> "Atoms":
        """The same atoms in float32."""
        return self if self.dtype == np.float32 else Atoms(self.source, np.float32)

    @cached_property
    def double(self) -> "Atoms":
        """The same atoms in float64."""
        return self if self.dtype == np.float64 else Atoms(self.source, np.float64)

    @cached_property
    def panels(self) -> np.ndarray:
        """The unit atoms, packed for ``correlate``."""
        return pack(self.unit, wide=True)

    @cached_property
    def are_orthogonal(self) -> bool:
        """Whether the unit atoms are at right angles, to within rounding."""
        limit = 32 * np.finfo(self.dtype).eps
        n_large = np.count_nonzero((self.gram > limit) | (self.gram < -limit))
        return n_large == len(self.source) and bool(self.inverse_norms.all())

    @cached_property
    def coherence(self) -> float:
        """The median over some atoms of their largest cosine with another atom."""
        sample = read_only(self.unit[:: len(self.unit) // 32 + 1])
        cosines = empty_products(self.panels, len(sample))
        correlate_all(sample, self.panels, cosines)
        return float(np.median(np.partition(np.abs(cosines), -2)[:, -2]))

    @cached_property
    def squared_panels(self) -> np.ndarray:
        """The squares of the values in ``panels``."""
        return pack(self.unit**2, wide=True)

    @cached_property
    def wide_panels(self) -> np.ndarray:
        """The same as ``panels``, with a wide vector of atoms in each."""
        shape = -1, WIDE_BYTES // self.panels[0, 0].nbytes, *self.panels.shape[1:]
        grouped = self.panels.reshape(shape).swapaxes(1, 2)
        panels = aligned_empty(grouped.shape, self.dtype)
        panels[:] = grouped
        return read_only(panels.reshape(*grouped.shape[:2], -1))

    @cached_property
    def gram(self) -> np.ndarray:
        """The inner products of the unit atoms, in rows padded like ``panels``."""
        check_gram_size(len(self.source))
        unit, panels, cached = self.unit, self.panels, vars(self)
        with _MAKING_GRAM:
            if "gram" not in cached:
                gram = empty_products(panels, len(unit))
                correlate_all(unit, panels, gram)
                cached["gram"] = read_only(gram)
        return cached["gram"]
