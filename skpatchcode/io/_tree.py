"""Values as JSON, with their arrays set aside.

JSON's null, booleans, numbers, strings and lists stand for themselves. Any other value
is an object with one key, which names its kind:

- ``array``: its name. Equal arrays are stored once.
- ``tuple``: a list.
- ``float``: "inf", "-inf" or "nan".
- ``csr``: the ``shape``, ``values``, ``indices`` and ``indptr`` of a sparse matrix.
- ``patches``: the fields of ``Patches``.
- ``quantized``, from version 2: a ``PackedHeader``'s fields, and ``packed`` bytes.
- ``step``: an estimator's ``class``, ``params`` and ``fitted`` attributes. A user's
  encoder also has ``linear``, which is true if its codes decode without its class.
"""

import dataclasses
import hashlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._core.matrices import check_codes
from .._core.parameters import check_flag, check_int, check_option, check_real
from .._core.patches import Patches
from .._core.values import check_finite_rows
from .._entropy.patches import PackedHeader, pack_patches, unpack_patches
from .._tiling.pixels import MAX_PATCH_VALUES
from ._limits import FileError, check_bytes, check_picture
from ._steps import build_step, describe_step


class Packer:
    """Turns values into JSON, and collects their arrays, each one once."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def leave_out(self, array: np.ndarray, name: str) -> None:
        """Refer to this array, and any equal one, by a name, but do not collect it."""
        self._names[_content(array)] = name

    def pack(self, value: Any, name: str) -> Any:
        """Return a value as JSON; ``name`` is its path, which names its arrays."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.random.RandomState):
            return None  # Its state has changed since fit, and decoding needs none.
        if isinstance(value, list | tuple):
            items = [self.pack(item, f"{name}.{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, BaseEstimator):
            step = describe_step(value)
            for part in ("fitted", "params"):
                step[part] = self._pack_fields(step[part], name)
            return {"step": step}
        if isinstance(value, Patches) and (packed := pack_patches(value)):
            header, data = packed
            fields = header._asdict() | {"packed": np.frombuffer(data, np.uint8)}
            return {"quantized": self._pack_fields(fields, name)}
        if isinstance(value, Patches):
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            del fields["atoms"]  # Codes never have any.
            return {"patches": self._pack_fields(fields, name)}
        if sparse.issparse(value):
            matrix = check_codes(value)
            index_type = np.min_scalar_type(matrix.shape[1] - 1)
            fields = {
                "shape": list(matrix.shape),
                "values": matrix.data,
                "indices": matrix.indices.astype(index_type),
                "indptr": matrix.indptr,
            }
            return {"csr": self._pack_fields(fields, name)}
        array = np.asarray(value, order="C")
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"Cannot save {name}: expected numbers, text, arrays or steps; got "
                f"{type(value).__name__}."
            )
        if (content := _content(array)) not in self._names:
            self._names[content], self.arrays[name] = name, array
        return {"array": self._names[content]}

    def _pack_fields(self, fields: dict[str, Any], name: str) -> dict[str, Any]:
        return {key: self.pack(value, f"{name}.{key}") for key, value in fields.items()}


def _content(array: np.ndarray) -> tuple[object, ...]:
    return array.dtype, array.shape, hashlib.sha256(array.data).digest()


def unpack(tree: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    """Return the value that :class:`Packer` packed, checked part by part."""

    def fields(packed: dict[str, Any]) -> dict[str, Any]:
        return {key: unpack(value, read_array) for key, value in packed.items()}

    match tree:
        case None | bool() | int() | float() | str():
            return tree
        case list():
            return [unpack(item, read_array) for item in tree]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(unpack(items, read_array))
        case {"array": str(name)}:
            return read_array(name)
        case {"csr": dict(packed)}:
            return _build_csr(**fields(packed))
        case {"patches": dict(packed)} if {"means", "background"} <= packed.keys():
            return _check_patches(Patches(**fields(packed)))
        case {"quantized": dict(packed)}:
            return _check_patches(_build_quantized(**fields(packed)))
        case {"step": {"class": str(name), "params": {}, "fitted": {}} as step}:
            params, fitted = fields(step["params"]), fields(step["fitted"])
            return build_step(name, params, fitted, step.get("linear") is True)
    raise ValueError(f"its header has an incomplete or unknown entry, {tree!s:.60}")


def _build_csr(
    shape: list[int], values: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> sparse.csr_array:
    _check_array("values", values, "f")
    _check_array("indices", indices, "iu")
    _check_array("indptr", indptr, "i")
    if indptr[-1] != len(values) or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"the codes' indptr must rise to their {len(values)} values")
    return check_codes(sparse.csr_array((values, indices, indptr), shape=tuple(shape)))


def _build_quantized(packed: np.ndarray, **entries: Any) -> Patches:
    header = PackedHeader(**entries)
    sides = *header.patch_shape, *(header.stride or ())
    for count in (*sides, header.n_axes, header.n_codes):
        check_int("Each count", count)
    check_option("dtype", header.dtype, ("float32", "float64"))
    if header.n_axes > 3:
        raise ValueError(f"its patches have {header.n_axes} axes")

    def check_size(shapes: np.ndarray, n_patches: float, n_numbers: float) -> None:
        check_sizes(shapes, n_patches, header.patch_shape)
        check_bytes("It", int(8 * n_numbers))

    return unpack_patches(header, packed.tobytes(), check_size)


def _check_patches(patches: Patches) -> Patches:
    """Validate loaded patches, including what a chopper would have guaranteed."""
    for name in ("indptr", "positions", "image_shapes"):
        _check_array(name, getattr(patches, name), "i")
    data = patches.data.data if sparse.issparse(patches.data) else patches.data
    floats = {"data": data, "means": patches.means, "background": patches.background}
    for name, values in floats.items():
        if values is not None:
            _check_array(name, values, "f")
    for side in patches.patch_shape + (patches.stride or ()):
        check_int("Each side of patch_shape and stride", side)
    for sigma in patches.sigmas:
        check_real("Each of sigmas", sigma, "(0, 1000]")
    check_flag("stacked", patches.stacked)
    check_sizes(patches.image_shapes, patches.data.shape[0], patches.patch_shape)
    patches.validate()
    _check_coverage(patches)
    return patches


def check_sizes(
    image_shapes: np.ndarray, n_patches: float, patch_shape: tuple[int, ...]
) -> None:
    """Refuse codes that would decode to more values than a file may hold."""
    areas = np.abs(image_shapes.prod(axis=1, dtype=float))
    check_picture("An image of the codes", image_shapes[areas.argmax()].tolist())
    n_channels = math.prod(patch_shape[image_shapes.shape[1] :])
    patch_values = int(n_patches) * math.prod(patch_shape)
    n_values = max(int(areas.sum()) * n_channels, patch_values)
    if n_values > MAX_PATCH_VALUES:
        raise FileError(
            f"The codes decode to {n_values:,} values; the limit is "
            f"{MAX_PATCH_VALUES:,}. Split them into several files."
        )


def _check_coverage(patches: Patches) -> None:
    """Require that every pixel is under a whole grid or has a background."""
    size, stride = patches.patch_size, patches.stride
    if patches.background is None and (not stride or np.greater(stride, size).any()):
        raise ValueError("the patches may leave gaps, but there is no background")
    if stride:
        per_side = -((size - patches.image_shapes) // stride) + 1
        if (per_side.prod(axis=1) != np.diff(patches.indptr)).any():
            raise ValueError("the number of patches does not match the images' grids")


def _check_array(name: str, array: np.ndarray, kinds: str) -> None:
    """Require finite numbers of these kinds. Only indices may be under 32 bits."""
    least = 1 if "u" in kinds else 4
    is_array = isinstance(array, np.ndarray) and array.ndim > 0
    if not is_array or array.dtype.kind not in kinds or array.itemsize < least:
        expected = "floats" if kinds == "f" else "integers"
        raise ValueError(f"{name} must be an array of 32- or 64-bit {expected}")
    check_finite_rows(array)
