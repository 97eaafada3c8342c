"""How kernels are compiled, and how arrays are prepared for them."""

import math
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import DTypeLike

from . import lanes
from .lanes import CACHE_LINE

# Sums may be reordered and fused. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
}


def kernel(function: Callable[..., Any], allocates: bool = True) -> Callable[..., Any]:
    """Compile an entry point on first use. It releases the GIL and is cached.

    ``allocates=False`` turns off reference counting. A kernel needs that if an
    ``inline`` helper returns an array to it, since helpers count no references.
    """
    # Numba notices changes to the kernel's own file only, so the cache's name has to
    # reflect the files that its helpers come from, and the CPU's features.
    function.__qualname__ += f"_{_checksum(function):08x}"
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "_nrt": allocates}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable.
        return numba.njit(**options)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper of kernels. It has no reference counting, so it cannot allocate."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


def _checksum(function: Callable[..., Any]) -> int:
    files, scopes = {__file__}, [function.__globals__]
    for scope in scopes:  # The list grows, to include the helpers' own helpers.
        for value in scope.values():
            name = getattr(value, "__module__", None) or ""
            if name.startswith("skpatchcode.") and callable(value):
                inner = vars(sys.modules[name])
                if inner["__file__"] not in files:
                    files.add(inner["__file__"])
                    scopes.append(inner)
    sources = [Path(file).read_bytes() for file in sorted(files | {lanes.__file__})]
    return zlib.crc32(b"".join([lanes.CPU_FEATURES.encode(), *sources]))


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -raw.ctypes.data % CACHE_LINE)


def read_only(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a read-only, C-ordered view or copy.

    Numba compiles again for each memory order and for read-only arrays; passing all
    input through here keeps that to once per dtype.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
