"""Between pixels and the values that a file stores: rounding, and no-data values."""

import math

import numpy as np
from numpy.typing import DTypeLike


def full_scale(dtype: np.dtype) -> int:
    """Return the greatest value of an integer type, and 1 for any other."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def quantise(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return the nearest values that a type can hold."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f" or dtype == values.dtype:
        return values.astype(dtype, copy=False)
    rounded = np.rint(values, dtype=np.result_type(dtype, values, np.float32))
    return rounded.clip(_lowest(dtype), full_scale(dtype), out=rounded).astype(dtype)


def is_nodata(stored: np.ndarray, nodata: float) -> np.ndarray:
    """Return where stored values are the no-data value, once it is in their type."""
    with np.errstate(over="ignore"):
        return np.isnan(stored) if math.isnan(nodata) else stored == nodata


def to_stored(
    pixels: np.ndarray,
    dtype: np.dtype,
    nodata: float | None,
    missing: np.ndarray | None,
) -> np.ndarray:
    """Round pixels to a type, so that the missing ones and no others are ``nodata``."""
    valid = pixels if missing is None else np.where(missing, False, pixels)
    if dtype.kind != "f" and valid.dtype.kind == "f" and np.isnan(valid).any():
        raise ValueError(
            f"An image has NaN, which {dtype} cannot hold. Write floats, or write a "
            ".tif and give nodata."
        )
    stored = quantise(valid, dtype)
    if nodata is None:
        return stored
    if (clashes := is_nodata(stored, nodata)).any():
        stored = stored.copy()
        stored[clashes] = _next_to(nodata, valid[clashes], dtype)
    if missing is not None and missing.any():
        is_held = nodata % 1 == 0 and _lowest(dtype) <= nodata <= full_scale(dtype)
        if dtype.kind != "f" and not is_held:
            raise ValueError(f"{dtype} cannot hold nodata={nodata}. Choose one it can.")
        stored[missing] = nodata
    return stored


def _next_to(nodata: float, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return, for values that round to ``nodata``, a neighbour of it in the type."""
    if dtype.kind == "f":
        return np.nextafter(dtype.type(nodata), 0 if nodata else 1)
    is_below = (values < nodata) & (nodata > _lowest(dtype))
    return nodata + np.where(is_below | (nodata == full_scale(dtype)), -1, 1)


def _lowest(dtype: np.dtype) -> int:
    return int(np.iinfo(dtype).min) if dtype.kind == "i" else 0
