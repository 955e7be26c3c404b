"""Arithmetic on vectors with 16 lanes of float32, or of int32 where a name says `whole`.

They support `+`, `-`, `*` and `/`, which are never fused or reordered. Arrays must be C-contiguous
and are addressed by flat offset, without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from dospa.kernels.simd import llvm
from dospa.kernels.simd.llvm import (
    FLOATS,
    INT,
    LANES,
    VECTOR,
    WHOLE_VECTOR,
    call,
    intrinsic,
    shuffle,
)

_HALF_FLOATS = ir.VectorType(ir.FloatType(), llvm.HALF)
_STORABLE = (types.float32, types.uint8)


def _lanewise(arity: int, emit: Callable[..., Any], kind: Any = VECTOR) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *arguments)

    typed = kind(*[kind] * arity), codegen
    forms = lambda _: typed, lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed
    return intrinsic(forms[arity])


def _define_operator(symbol: Any, emit: Callable[..., Any], kind: Any = VECTOR) -> None:
    type_callable(symbol)(lambda _: lambda a, b: kind if a == b == kind else None)
    lower_builtin(symbol, kind, kind)(lambda _, builder, __, arguments: emit(builder, *arguments))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)

# a·b + c, fused where the processor can.
multiply_add = _lanewise(3, lambda ll, *abc: call(ll, "llvm.fmuladd.v16f32", FLOATS, *abc))
square_root = _lanewise(1, lambda ll, a: call(ll, "llvm.sqrt.v16f32", FLOATS, a))
absolute = _lanewise(1, lambda ll, a: call(ll, "llvm.fabs.v16f32", FLOATS, a))
maximum = _lanewise(2, lambda ll, a, b: ll.select(ll.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(2, lambda ll, a, b: ll.select(ll.fcmp_ordered("<", a, b), a, b))

# Vectors of int32 only add up.
_define_operator(operator.add, ir.IRBuilder.add, WHOLE_VECTOR)
whole_zeros = _lanewise(0, lambda _: llvm.INTS(None), WHOLE_VECTOR)


@intrinsic
def as_floats(_: Any, whole: Any) -> Any:
    return VECTOR(whole), lambda _, builder, __, arguments: builder.sitofp(*arguments, FLOATS)


@intrinsic
def whole_sum(_: Any, whole: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call(builder, "llvm.vector.reduce.add.v16i32", INT, *arguments)

    return types.uint32(whole), codegen


def _fold(builder: Any, first: Any, second: Any) -> Any:
    low, high = (
        shuffle(builder, first, [*half, *(LANES + k for k in half)], second)
        for half in (llvm.LOW, llvm.HIGH)
    )
    return builder.fadd(low, high)


# The sum of a's two halves, followed by the sum of b's.
fold = _lanewise(2, _fold)
# The low half in both halves. Where a vector takes several registers, they then share one.
low_half_twice = _lanewise(1, lambda ll, a: shuffle(ll, a, 2 * list(llvm.LOW)))


@intrinsic
def even_and_odd_sums(_: Any, vector: Any) -> Any:
    """The sum of the even lanes and the sum of the odd lanes."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        for half in (8, 4, 2):
            low, high = (shuffle(builder, lanes, range(k, k + half)) for k in (0, half))
            lanes = builder.fadd(low, high)
        sums = [builder.extract_element(lanes, INT(lane)) for lane in (0, 1)]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float32, 2)(vector), codegen


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest lane, if none is negative: such floats have the order of their bits."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(*arguments, llvm.INTS)
        most = call(builder, "llvm.vector.reduce.umax.v16i32", INT, bits)
        return builder.bitcast(most, ir.FloatType())

    return types.float32(vector), codegen


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """The same number in every lane."""
    return VECTOR(types.float32), lambda _, builder, __, arguments: llvm.repeat(builder, *arguments)


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without the test for a negative offset."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(llvm.address(context, builder, array, *arguments))

    return array.dtype(array, types.int64), codegen


def _offset_type(offset: Any) -> Any:
    return offset if isinstance(offset, types.UniTuple) else types.int64


def _halves(context: Any, builder: Any, array: Any, arguments: Any) -> list[Any]:
    offsets = cgutils.unpack_tuple(builder, arguments[1])
    return [llvm.address(context, builder, array, arguments[0], offset) for offset in offsets]


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Sixteen consecutive items of a float32 or uint8 array, or eight floats at two offsets."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(offset, types.UniTuple):
            places = _halves(context, builder, array, arguments)
            low, high = (llvm.read(builder, place, _HALF_FLOATS) for place in places)
            return shuffle(builder, low, range(LANES), high)
        place = llvm.address(context, builder, array, *arguments)
        if array.dtype == types.uint8:
            return builder.uitofp(llvm.read(builder, place, llvm.BYTES), FLOATS)
        return llvm.read(builder, place, FLOATS)

    return (VECTOR(array, _offset_type(offset)), codegen) if array.dtype in _STORABLE else None


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The inverse of `load`. Bytes are truncated, and must already lie in 0..255."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[2]
        if isinstance(offset, types.UniTuple):
            # The low half goes last. If both have one offset, the high one is a row's padding.
            low, high = _halves(context, builder, array, arguments)
            llvm.write(builder, high, shuffle(builder, lanes, llvm.HIGH))
            return llvm.write(builder, low, shuffle(builder, lanes, llvm.LOW))
        if array.dtype == types.uint8:
            lanes = builder.trunc(builder.fptosi(lanes, llvm.INTS), llvm.BYTES)
        llvm.write(builder, llvm.address(context, builder, array, *arguments[:2]), lanes)

    typed = types.void(array, _offset_type(offset), vector), codegen
    return typed if array.dtype in _STORABLE else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line of `array.flat[offset]`. Any offset is safe."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = llvm.address(context, builder, array, *arguments)
        place = builder.bitcast(place, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, INT(0), INT(3), INT(1))

    return types.void(array, types.int64), codegen
