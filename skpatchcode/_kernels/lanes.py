"""A SIMD value for Numba kernels: a run of floats that stays in registers.

Numba's automatic vectoriser gives up on an argmax and cannot keep a tile of sums in
registers. ``Lanes`` is an LLVM vector a few registers wide, with arithmetic,
comparisons and reductions; LLVM lowers it to whatever the CPU has. Scalars broadcast.
Arrays given to ``load`` and ``store`` are C-ordered, and padded to whole runs.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

CPU_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if CPU_FEATURES is None:
    CPU_FEATURES = binding.get_host_cpu_features().flatten()
# Four AVX-512 or NEON registers, or two of AVX2: six runs then fit the register file.
_RUN_BYTES = 256 if "+avx512f" in CPU_FEATURES else 64
_INT32 = ir.IntType(32)
# Callers leave out the first argument of an intrinsic, which type checkers cannot know.
intrinsic: Any = extending.intrinsic


def run_length(dtype: DTypeLike) -> int:
    """Return the number of lanes in a run of this dtype."""
    return _RUN_BYTES // np.dtype(dtype).itemsize


def padded(count: int, dtype: DTypeLike) -> int:
    """Round a count up to whole runs."""
    return count + -count % run_length(dtype)


class Lanes(types.Type):
    """Numba's type for a run of floats, or of the booleans from comparing them."""

    def __init__(self, dtype: types.Type, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or run_length(dtype.name)
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, lanes.dtype)
    blank = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT32(0))
    return builder.shuffle_vector(
        first, blank, ir.VectorType(_INT32, lanes.count)(None)
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at the run that starts at ``array[index]``."""
    kind, index_kind = signature.args[:2]
    lanes = Lanes(kind.dtype)
    array = context.make_array(kind)(context, builder, arguments[0])
    values, kinds = [arguments[1]], [index_kind]
    if isinstance(signature.args[1], types.BaseTuple):
        values, kinds = cgutils.unpack_tuple(builder, arguments[1]), list(index_kind)
    parts = zip(values, kinds, strict=True)
    index = [context.cast(builder, value, part, types.intp) for value, part in parts]
    last = [*index[:-1], builder.add(index[-1], index[-1].type(lanes.count - 1))]
    for position in (last, index):  # Numba's bounds check, when on, sees both ends.
        pointer = cgutils.get_item_pointer(
            context,
            builder,
            kind,
            array,
            position,
            boundscheck=context.enable_boundscheck,
        )
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


@intrinsic
def width(_: Any, array: Any) -> Any:
    """Return the run length for the array's dtype, as a compile-time constant."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, count
    )


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the run that starts at ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Lanes(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, run: Any) -> Any:
    """Write the run that starts at ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _broadcast(context, builder, arguments[2], run, Lanes(array.dtype))
        builder.store(value, _address(context, builder, signature, arguments), align=1)

    return types.none(array, index, run), generate


@intrinsic
def fill(_: Any, array: Any, value: Any) -> Any:
    """Return a run of the array's dtype with ``value`` in every lane."""
    lanes = Lanes(array.dtype)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[1], value, lanes)

    return lanes(array, value), generate


@intrinsic
def lane_numbers(_: Any, array: Any) -> Any:
    """Return the run 0, 1, 2, ... of the array's dtype."""
    lanes = Lanes(array.dtype)
    numbers = [float(lane) for lane in range(lanes.count)]
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(numbers)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Take ``chosen`` in the lanes of the mask and ``other`` in the rest."""
    lanes = chosen if isinstance(chosen, Lanes) else other

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.select(
            arguments[0],
            _broadcast(context, builder, arguments[1], chosen, lanes),
            _broadcast(context, builder, arguments[2], other, lanes),
        )

    return lanes(mask, chosen, other), generate


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Pack a mask into an integer, with lane 0 as the lowest bit."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        packed = builder.bitcast(arguments[0], ir.IntType(mask.count))
        return builder.zext(packed, ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def lowest_bit(_: Any, packed: Any) -> Any:
    """Return the position of the lowest set bit."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Call the LLVM intrinsic that is specialised on its last argument's type."""
    vector = arguments[-1].type
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, fastmath=("reassoc", "nnan", "nsz"))


def _reduction(name: str, *start: float) -> Any:
    def reduce(_: Any, run: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            element = arguments[0].type.element
            operands = [*map(element, start), arguments[0]]
            return _call(builder, f"vector.reduce.{name}", element, *operands)

        return run.dtype(run), generate

    return intrinsic(reduce)


total = _reduction("fadd", 0.0)
largest = _reduction("fmax")
smallest = _reduction("fmin")


@intrinsic
def magnitude(_: Any, run: Any) -> Any:
    """Return the absolute value of each lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _call(builder, "fabs", arguments[0].type, arguments[0])

    return run(run), generate


def _define_operator(symbol: str, *functions: Callable[..., Any]) -> None:
    """Give runs the arithmetic instruction or comparison that LLVM calls ``symbol``."""
    compares = not symbol.isalpha()

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            a = _broadcast(context, builder, arguments[0], left, lanes)
            b = _broadcast(context, builder, arguments[1], right, lanes)
            if compares:
                return builder.fcmp_ordered(symbol, a, b)
            return getattr(builder, symbol)(a, b, flags=("contract",))

        result = Lanes(types.boolean, lanes.count) if compares else lanes
        return result(left, right), generate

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
_define_operator("<", operator.lt)
_define_operator("==", operator.eq)
