"""Encoders that users wrote, which a file of codes names as ``module:class``.

A name is only compared with the classes that the program has already defined, so a
file can never cause an import.
"""

import sys
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ..base import Atoms, Coder, Encoder


class UndefinedEncoder(Encoder):
    """Decodes in place of a linear encoder whose class this program has not defined."""

    def __init__(self, name: str) -> None:
        self.name = name

    def make_coder(self, atoms: Atoms) -> Coder:
        """Return a coder that decodes, and raises an error if it is asked to encode."""
        return _Decoder(atoms, self.name)


@dataclass(frozen=True, eq=False)
class _Decoder(Coder):
    name: str

    def encode(self, rows: np.ndarray) -> NoReturn:
        raise undefined_error(self.name)


def undefined_error(name: str) -> ValueError:
    """Return the error for a class that is needed and was not found."""
    return ValueError(
        f"{name!r} is not a step that this version knows, or an encoder that this "
        "program has defined. Import or define its class before calling load_codes."
    )


def is_linear(encoder: Encoder) -> bool:
    """Tell whether ``codes @ components_`` is all there is to an encoder's decoding."""
    coder, atoms = encoder.get_coder(), encoder.components_
    return (
        type(encoder).inverse_transform is Encoder.inverse_transform
        and type(coder).decode is Coder.decode
        and (coder.n_codes, coder.mark) == (len(atoms), Atoms(atoms, float).checksum)
    )


def full_name(kind: type) -> str:
    """Return the name that a file has for a user's class."""
    return f"{kind.__module__}:{kind.__qualname__}"


def find_encoder(name: str) -> type[Encoder] | None:
    """Return the user's class of this name, if the program has defined it."""
    module, _, qualified = name.partition(":")
    kinds: list[type] = [Encoder]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
    # When a notebook defines a class again, the old one may linger. The new one wins.
    kinds.sort(key=lambda k: k is getattr(sys.modules.get(k.__module__), k.__name__, 0))
    found = {
        full_name(kind): kind
        for kind in kinds
        if kind.__name__ == qualified.rpartition(".")[2]
        and kind.__module__.partition(".")[0] != "skpatchcode"
        # A class may have moved between a script and a module, but no further.
        and (kind.__module__ == module or "__main__" in (kind.__module__, module))
    }
    if name not in found and len(found) > 1:
        raise ValueError(
            f"{name!r} could be any of {sorted(found)}. Import only the right one"
        )
    return found.get(name) or next(iter(found.values()), None)
