"""What numbers an array may hold, and the dtype that they are computed in."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from .errors import ParameterError

#: The largest magnitude per dtype: sums of products must not overflow.
MAX_MAGNITUDE = {np.dtype(np.float32): 1e30, np.dtype(np.float64): 1e100}


@cache
def float_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype to compute in: float32 for itself and for 16 bits or fewer."""
    if dtype.kind not in "biuf":
        raise ValueError(f"Expected real numbers; got values of dtype {dtype}.")
    single = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return np.dtype(np.float32 if single else np.float64)


def refuse_masked(X: object, name: str = "The input") -> None:
    """Refuse masked values, which would be taken for data."""
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError(
            f"{name} has masked values. Replace them, with .filled(value)."
        )


def find_unsound(
    samples: np.ndarray, limit: float = np.inf, allow_nan: bool = False
) -> tuple[int, str] | None:
    """Return the first sample with NaN or a magnitude from ``limit`` up, and which."""
    if samples.size == 0 or samples.dtype.kind != "f":
        return None
    least, most = (np.fmin, np.fmax) if allow_nan else (np.minimum, np.maximum)
    low, high = float(least.reduce(samples, None)), float(most.reduce(samples, None))
    if -limit < low and high < limit:
        return None
    is_sound = (np.abs(samples) < np.float64(limit)) | (allow_nan & np.isnan(samples))
    if is_sound.all():
        return None
    i = int(is_sound.reshape(len(samples), -1).all(axis=1).argmin())
    if not allow_nan and np.isnan(samples[i]).any():
        return i, "NaN"
    return i, "infinity" if np.isinf(samples[i]).any() else f"a value beyond ±{limit:g}"


def check_finite_rows(
    rows: np.ndarray,
    *,
    indptr: np.ndarray | Sequence[int] | None = None,
    numbers: np.ndarray | Sequence[int] | None = None,
    allow_nan: bool = False,
) -> None:
    """Refuse NaN, infinity and huge values, naming the row or the image that owns it.

    If ``rows`` is part of a matrix, ``numbers`` gives their row numbers there.
    """
    found = find_unsound(rows, MAX_MAGNITUDE[float_dtype(rows.dtype)], allow_nan)
    if found is None:
        return
    row, what = found[0] if numbers is None else numbers[found[0]], found[1]
    if indptr is None:
        raise ValueError(f"Input contains {what}, in row {row}.")
    image = int(np.searchsorted(indptr, row, side="right")) - 1
    raise ParameterError(
        "Input contains {}, in a patch of image {index}.", what, index=image
    )
