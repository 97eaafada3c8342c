"""The variables of version 7.3 MAT-files, which are HDF5 with the axes reversed."""

from collections.abc import Iterator

import h5py
import numpy as np

from ._limits import check_parts
from ._variable import Variable

_NUMERIC = {"double", "single", "logical"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def mat73_variables(
    group: h5py.Group, prefix: str = ""
) -> Iterator[tuple[str, Variable]]:
    """Describe an open file. A struct's fields are named ``name.field``."""
    for name in group:
        is_link = not isinstance(group.get(name, getlink=True), h5py.HardLink)
        if is_link or name.startswith("#"):  # "#refs#" holds the contents of cells.
            continue
        node = group[name]
        if isinstance(node, h5py.Group) and _matlab_class(node) == "struct":
            yield from mat73_variables(node, f"{prefix}{name}.")
        else:
            yield prefix + name, _describe(node)


def _matlab_class(node: h5py.Dataset | h5py.Group) -> str:
    name = node.attrs.get("MATLAB_class", "")
    return name.decode() if isinstance(name, bytes) else str(name)


def _describe(node: h5py.Dataset | h5py.Group, *, in_cell: bool = False) -> Variable:
    # HDF5 can keep a dataset's values in any other file. MATLAB never does.
    is_here = isinstance(node, h5py.Dataset) and not (node.external or node.is_virtual)
    if not is_here or node.attrs.get("MATLAB_empty"):
        return Variable("other")
    kind, shape = _matlab_class(node), node.shape[::-1]
    # We keep a reference, since an open dataset takes too much memory.
    file, address = node.file, node.ref
    if kind == "cell" and not in_cell:
        check_parts(f"The variable {node.name[1:]!r}", node.size)
        cells = tuple(_describe(file[ref], in_cell=True) for ref in node[()].flat)
        n_bytes = sum(cell.n_bytes for cell in cells)
        return Variable(
            "cell", shape, n_bytes, lambda: [np.asarray(c.read()) for c in cells], cells
        )
    if kind == "char":
        return Variable("text", shape[:-1], 4 * node.size, lambda: _text(file[address]))
    if kind in _NUMERIC and node.dtype.kind in "biuf":
        dtype = np.dtype(bool if kind == "logical" else kind)
        return Variable(
            "numbers",
            shape,
            node.size * max(dtype.itemsize, node.dtype.itemsize),
            lambda: file[address][()].T.astype(dtype, copy=False),
        )
    return Variable("other", shape)


def _text(node: h5py.Dataset) -> np.ndarray:
    rows = node[()].T.astype("<u2")
    return np.array([row.tobytes().decode("utf-16-le") for row in rows])
