"""A SIMD value for Numba kernels: a vector of floats that stays in registers.

Numba's automatic vectoriser gives up on an argmax and cannot keep a tile of sums in
registers. ``Lanes`` is an LLVM vector a few registers wide, with arithmetic,
comparisons and reductions; LLVM lowers it to whatever the CPU has. Scalars broadcast.
Arrays given to ``load`` and ``store`` are C-ordered, and padded to whole vectors.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

#: A value of type ``Lanes``, which exists only in compiled code.
Vector: TypeAlias = Any
#: What defines an intrinsic: its signature, and the function that writes its code.
_Definition: TypeAlias = tuple[Signature, Callable[..., ir.Value | None]]

CPU_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if CPU_FEATURES is None:
    CPU_FEATURES = binding.get_host_cpu_features().flatten()
CACHE_LINE = 64
#: A wide vector spans enough registers to hide the latency of a chain of additions.
WIDE_BYTES = 256
# Four AVX-512 or NEON registers, or two of AVX2: six vectors fit the register file.
_BYTES = 256 if "+avx512f" in CPU_FEATURES else 64
#: A short vector is for arrays with too few values to fill an ordinary one.
SHORT_BYTES = min(_BYTES, 128)
_INT32 = ir.IntType(32)
# Callers leave out the first argument of an intrinsic, which type checkers cannot know.
intrinsic: Any = extending.intrinsic


def lane_count(dtype: DTypeLike, n_bytes: int = _BYTES) -> int:
    """Return the number of lanes in a vector of this dtype."""
    return n_bytes // np.dtype(dtype).itemsize


def padded(count: int, dtype: DTypeLike, n_bytes: int = _BYTES) -> int:
    """Round a count up to whole vectors."""
    return count + -count % lane_count(dtype, n_bytes)


class Lanes(types.Type):
    """Numba's type for a vector of floats, or of the booleans from comparing them."""

    def __init__(self, dtype: types.Type, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or lane_count(dtype.name)
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _define(
    signature: Signature, emit: Callable[..., ir.Value | None], *lanes: types.Type
) -> _Definition:
    """Define an intrinsic as ``emit(builder, *arguments)``.

    The arguments are first converted to ``lanes``: a scalar fills every lane.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence
    ) -> ir.Value | None:
        arguments = zip(values, signature.args, lanes or signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, *a) for a in arguments))

    return signature, generate


def _convert(
    context: BaseContext,
    builder: ir.IRBuilder,
    value: ir.Value,
    kind: types.Type,
    lanes: types.Type,
) -> ir.Value:
    if kind == lanes or not isinstance(lanes, Lanes):
        return value
    scalar = context.cast(builder, value, kind, lanes.dtype)
    blank = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT32(0))
    zeros = ir.VectorType(_INT32, lanes.count)(None)
    return builder.shuffle_vector(first, blank, zeros)


def _access(signature: Signature, lanes: Lanes) -> _Definition:
    """Define a read of the vector at ``array[index]`` or, given a value, a write."""
    kind, index_kind, *value_kind = signature.args

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence
    ) -> ir.Value | None:
        array = context.make_array(kind)(context, builder, values[0])
        parts = [(values[1], index_kind)]
        if isinstance(index_kind, types.BaseTuple):
            unpacked = cgutils.unpack_tuple(builder, values[1])
            parts = list(zip(unpacked, signature.args[1], strict=True))
        index = [context.cast(builder, *part, types.intp) for part in parts]
        last = [*index[:-1], builder.add(index[-1], index[-1].type(lanes.count - 1))]
        checked = context.enable_boundscheck
        for at in (last, index):  # Numba's bounds check, when on, sees both ends.
            item = cgutils.get_item_pointer(
                context, builder, kind, array, at, boundscheck=checked
            )
        pointer = builder.bitcast(item, context.get_value_type(lanes).as_pointer())
        if not value_kind:
            return builder.load(pointer, align=1)
        vector = _convert(context, builder, values[2], value_kind[0], lanes)
        builder.store(vector, pointer, align=1)
        return None

    return signature, generate


def _reader(n_bytes: int) -> tuple[Callable[..., int], Callable[..., Vector]]:
    def width(_: object, array: types.Array) -> _Definition:
        count = ir.IntType(64)(lane_count(array.dtype.name, n_bytes))
        return _define(types.int64(array), lambda *_: count)

    def load(_: object, array: types.Array, index: types.Type) -> _Definition:
        lanes = Lanes(array.dtype, lane_count(array.dtype.name, n_bytes))
        return _access(lanes(array, index), lanes)

    return intrinsic(width), intrinsic(load)


#: ``width(array)`` is the lane count for the array's dtype, as a compile-time constant,
#: and ``load(array, index)`` reads the vector that starts at ``array[index]``.
width, load = _reader(_BYTES)
wide_width, load_wide = _reader(WIDE_BYTES)
short_width, load_short = _reader(SHORT_BYTES)
#: Eight floats of 32 bits are a line of the usual patch.
_, load_line = _reader(32)


@intrinsic
def store(_: object, array: types.Array, index: types.Type, new: Lanes) -> _Definition:
    """Write the vector that starts at ``array[index]``."""
    lanes = Lanes(array.dtype, new.count if isinstance(new, Lanes) else None)
    return _access(types.none(array, index, new), lanes)


@intrinsic
def prefetch(_: object, array: types.Array, index: types.Integer) -> _Definition:
    """Start fetching the wide vector at ``array[index]``, which need not exist."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence
    ) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        start = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        flags = [_INT32(0), _INT32(3), _INT32(1)]  # To read, into every cache, as data.
        for offset in range(0, WIDE_BYTES, CACHE_LINE):
            builder.call(fetch, [builder.gep(start, [_INT32(offset)]), *flags])

    return types.none(array, types.intp), generate


@intrinsic
def parts(_: object, wide: Lanes) -> _Definition:
    """Cut a wide vector into a tuple of ordinary ones."""
    lanes = Lanes(wide.dtype)
    indices = np.arange(wide.count).reshape(-1, lanes.count).tolist()

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        masks = map(ir.VectorType(_INT32, lanes.count), indices)
        pieces = [builder.shuffle_vector(vector, vector, mask) for mask in masks]
        return cgutils.pack_array(builder, pieces)

    return _define(types.UniTuple(lanes, len(indices))(wide), emit)


def _lanes_like(like: types.Array | Lanes) -> Lanes:
    return like if isinstance(like, Lanes) else Lanes(like.dtype)


@intrinsic
def fill(_: object, like: types.Array | Lanes, value: types.Number) -> _Definition:
    """Return a vector like another, or an array's, with ``value`` in every lane."""
    lanes = _lanes_like(like)
    return _define(lanes(like, value), lambda *values: values[-1], like, lanes)


@intrinsic
def lane_numbers(_: object, like: types.Array | Lanes) -> _Definition:
    """Return the vector 0, 1, 2, ... with the type of another, or an array's."""
    lanes = _lanes_like(like)
    numbers = [float(lane) for lane in range(lanes.count)]
    return lanes(like), lambda context, *_: context.get_value_type(lanes)(numbers)


@intrinsic
def where(_: object, mask: Lanes, chosen: Lanes, other: Lanes) -> _Definition:
    """Take ``chosen`` in the lanes of the mask and ``other`` in the rest."""
    lanes = chosen if isinstance(chosen, Lanes) else other
    return _define(lanes(mask, chosen, other), ir.IRBuilder.select, mask, lanes, lanes)


@intrinsic
def bits(_: object, mask: Lanes) -> _Definition:
    """Pack a mask into an integer, with lane 0 as the lowest bit."""

    def emit(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
        packed = builder.bitcast(flags, ir.IntType(mask.count))
        return builder.zext(packed, ir.IntType(64))

    return _define(types.int64(mask), emit)


@intrinsic
def lowest_bit(_: object, packed: types.Integer) -> _Definition:
    """Return the position of the lowest set bit."""
    signature = types.int64(types.int64)
    return _define(signature, lambda builder, n: builder.cttz(n, cgutils.false_bit))


def _llvm_function(name: str, *start: float) -> Callable[[Vector], Vector]:
    """Wrap an LLVM function of a vector. Some reductions take a value to start from."""
    reduces = name.startswith("vector.reduce")

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        element, count = vector.type.element, vector.type.count
        operands = [*map(element, start), vector]
        returns = element if reduces else vector.type
        kind = ir.FunctionType(returns, [operand.type for operand in operands])
        full_name = f"llvm.{name}.v{count}{element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, kind, full_name)
        return builder.call(function, operands, fastmath=("reassoc", "nnan", "nsz"))

    def apply(_: object, lanes: Lanes) -> _Definition:
        return _define((lanes.dtype if reduces else lanes)(lanes), emit)

    return intrinsic(apply)


total = _llvm_function("vector.reduce.fadd", 0.0)
largest = _llvm_function("vector.reduce.fmax")
smallest = _llvm_function("vector.reduce.fmin")
magnitude = _llvm_function("fabs")
square_root = _llvm_function("sqrt")


def _define_operator(symbol: str, *functions: Callable[..., object]) -> None:
    """Give vectors the arithmetic or comparison that LLVM calls ``symbol``."""
    compares = not symbol.isalpha()

    def emit(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        if compares:
            return builder.fcmp_ordered(symbol, left, right)
        return getattr(builder, symbol)(left, right, flags=("contract",))

    @intrinsic
    def apply(_: object, left: Lanes, right: Lanes) -> _Definition:
        lanes = left if isinstance(left, Lanes) else right
        result = Lanes(types.boolean, lanes.count) if compares else lanes
        return _define(result(left, right), emit, lanes, lanes)

    def select(left, right):  # type: ignore[no-untyped-def]  # Must match the lambda.
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    for function in functions:
        overload(function, jit_options={"forceinline": True})(select)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)
_define_operator(">", operator.gt)
_define_operator(">=", operator.ge)
_define_operator("<", operator.lt)
_define_operator("==", operator.eq)
