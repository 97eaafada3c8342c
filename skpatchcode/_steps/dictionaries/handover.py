"""What passes between a dictionary step and the encoder after it.

A step cannot know what follows it in a pipeline. An encoder wants its input and its
atoms; anything else wants codes. So the codes are computed when they are first read.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..._core.patches import Patches


class WithAtoms(NDArrayOperatorsMixin):
    """A proxy for a dictionary step's codes, which also holds its input and atoms.

    ``kind`` is the class of the codes, which ``isinstance`` is told. It is None for an
    array, since C code would then read the proxy as one.
    """

    def __init__(
        self,
        samples: Any = None,
        components_: Any = None,
        encode: Callable[[], Any] = list,
        kind: type | None = None,
    ) -> None:
        self.samples, self.components_ = samples, components_
        self._encode, self.kind = encode, kind

    @cached_property
    def codes(self) -> Any:
        """The array, data frame, Dask array or ``Patches`` that this stands for."""
        return self._encode()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind or type(self)

    def __getattr__(self, name: str) -> Any:
        if name in ("codes", "__setstate__"):
            raise AttributeError(name)
        return getattr(self.codes, name)

    def __reduce_ex__(self, protocol: object) -> tuple:
        return type(self), (), vars(self)

    def __repr__(self) -> str:
        if "codes" in vars(self):  # A pipeline's cache logs this, and must not pay.
            return repr(self.codes)
        return f"<Codes of {len(self)} samples, which are computed when read>"

    def __str__(self) -> str:
        return str(self.codes)

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.codes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key[1] is ...:
            key = key[0]
        picks_rows = isinstance(key, slice | list) or getattr(key, "ndim", 0) == 1
        if not picks_rows or hasattr(self.kind, "columns"):
            return self.codes[key]
        samples = getattr(self.samples, "iloc", self.samples)[key]
        select = partial(_select, self, key)
        return type(self)(samples, self.components_, select, self.kind)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.codes[key] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.codes, dtype, copy=copy or None)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kw: Any) -> Any:
        if "out" in kw:
            kw["out"] = tuple(map(codes_of, kw["out"]))
        return getattr(ufunc, method)(*map(codes_of, inputs), **kw)


class PatchesWithAtoms(WithAtoms):
    """The same for ``Patches``, which ``dataclasses.replace`` must also accept."""

    __dataclass_fields__ = Patches.__dataclass_fields__


class Decoded(np.ndarray):
    """An encoder's decoded rows, where a dictionary step could take them for codes."""

    def __array_wrap__(self, array: Any, _: Any = None, scalar: bool = False) -> Any:
        return array[()] if scalar else array.view(np.ndarray)


def codes_of(X: Any) -> Any:
    """Return what a proxy stands for, and anything else as it is."""
    return X.codes if isinstance(X, WithAtoms) else X


def _select(whole: WithAtoms, key: Any) -> Any:
    return whole.codes[key]
