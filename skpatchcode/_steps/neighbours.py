"""Refuse a dictionary step and an encoder that are neighbours on a matrix.

A matrix cannot carry atoms as ``Patches`` do, so the encoder would code the step's
codes. No values tell codes from signals, but a pipeline hands each step the very object
that the last one returned. So results are remembered while they live, and the only use
made of that is this error.
"""

from typing import Any
from weakref import WeakValueDictionary


class Results:
    """The matrices that one kind of step has returned, told apart by identity."""

    def __init__(self) -> None:
        self._by_id: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def add(self, matrix: Any) -> Any:
        """Remember a result, and return it."""
        self._by_id[id(matrix)] = matrix
        return matrix

    def refuse(self, X: Any) -> None:
        """Raise if this is one of the results."""
        if id(X) in self._by_id:
            raise ValueError(
                "On a matrix, a dictionary step gives codes, so an encoder cannot "
                "follow it. Pass it to the encoder instead, as in "
                "OMPEncoder(dictionary=KSVDDictionary()). To keep a stored pipeline "
                "of the two, open it with skpatchcode.io.load_old_pickle."
            )


#: An encoder must not code these, and a dictionary step must not decode those.
dictionary_codes, decoded_rows = Results(), Results()
