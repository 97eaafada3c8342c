"""Refuse a dictionary step and an encoder that are neighbours on a matrix.

A matrix cannot carry atoms as ``Patches`` do, so the encoder would code the step's
codes. No values tell codes from signals, but a pipeline hands each step the very object
that the last one returned. So results are remembered while they live, and the only use
made of that is this error.
"""

from typing import Any
from weakref import WeakValueDictionary

import joblib
import numpy as np

#: Results by their ``id``: those of dictionary steps, and what encoders have decoded.
dictionary_codes: WeakValueDictionary[object, Any] = WeakValueDictionary()
decoded_rows: WeakValueDictionary[object, Any] = WeakValueDictionary()
#: A pipeline's cache returns copies, so its steps are remembered by their codes' hash.
unpickled_steps: WeakValueDictionary[object, Any] = WeakValueDictionary()


def remember(results: WeakValueDictionary[object, Any], matrix: Any) -> Any:
    """Add a matrix to some results, and return it."""
    results[id(matrix)] = matrix
    return matrix


def hash_rows(matrix: Any) -> str:
    """Return a hash of an array's or a frame's length and first rows."""
    return joblib.hash((len(matrix), np.asarray(matrix[:64]).tobytes()))


def refuse(results: WeakValueDictionary[object, Any], key: object) -> None:
    """Raise if the results have this key."""
    if key in results:
        raise ValueError(
            "On a matrix, a dictionary step gives codes, so an encoder cannot follow "
            "it. Pass it to the encoder instead, as in "
            "OMPEncoder(dictionary=KSVDDictionary()). To keep a stored pipeline of the "
            "two, open it with skpatchcode.io.load_old_pickle."
        )
