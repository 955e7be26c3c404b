"""A vector of 16 float32 lanes for numba. All of dospa's LLVM code is here.

The vectors are generic: LLVM maps one to an AVX-512 register, two AVX2 ones or four NEON ones.
They support `+`, `-` and `*`, which are never fused or reordered. Arrays must be C-contiguous and
are addressed by flat offset, without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 16
HALF = LANES // 2
_LOW, _HIGH = range(HALF), range(HALF, LANES)

# Kernels call an intrinsic without its first parameter, which numba's own types cannot express.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x16")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    if array_type.layout != "C":
        raise TypeError("kernels need C-contiguous arrays")
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _read(builder: Any, address: Any, vector_type: Any) -> Any:
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=1)


def _write(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def _narrow(builder: Any, vector: Any, array_type: Any) -> Any:
    if array_type.dtype == types.uint8:
        return builder.trunc(builder.fptosi(vector, _INTS), _BYTES)
    return vector


def _call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(lanes))


def _repeat(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _lanewise(arity: int, emit: Callable[..., Any]) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *arguments)

    typed = _VECTOR(*[_VECTOR] * arity), codegen
    by_arity = {1: lambda _, a: typed, 2: lambda _, a, b: typed, 3: lambda _, a, b, c: typed}
    return intrinsic(by_arity[arity])


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    operation = _lanewise(2, emit)

    @overload(symbol, jit_options={"forceinline": True}, strict=False)
    def implement(a: Any, b: Any) -> Any:
        return (lambda a, b: operation(a, b)) if a == b == _VECTOR else None


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)

# a·b + c, fused where the processor can.
multiply_add = _lanewise(3, lambda ll, *abc: _call(ll, "llvm.fmuladd.v16f32", _FLOATS, *abc))
square_root = _lanewise(1, lambda ll, a: _call(ll, "llvm.sqrt.v16f32", _FLOATS, a))
maximum = _lanewise(2, lambda ll, a, b: ll.select(ll.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(2, lambda ll, a, b: ll.select(ll.fcmp_ordered("<", a, b), a, b))


def _fold(builder: Any, first: Any, second: Any) -> Any:
    low, high = (
        _shuffle(builder, first, second, [*half, *(LANES + k for k in half)])
        for half in (_LOW, _HIGH)
    )
    return builder.fadd(low, high)


# The sum of a's two halves, followed by the sum of b's.
fold = _lanewise(2, _fold)


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """The same number in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0])

    return _VECTOR(types.float32), codegen


@intrinsic
def spread(_: Any, vector: Any, lane: Any) -> Any:
    """The number in an even `lane` across the low half, and the next one across the high half."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # One shuffle would do, but its table of lanes would be loaded for every use. So four
        # couples share the first shuffle, the second stays within quarters and needs no table,
        # and the fence keeps LLVM from joining the two.
        lanes, first = arguments
        result = lanes
        for group in (0, HALF):
            order = [group + 2 * (k % 4) + k // HALF for k in range(LANES)]
            dealt = _shuffle(builder, lanes, lanes, order)
            dealt = _call(builder, "llvm.arithmetic.fence.v16f32", _FLOATS, dealt)
            for couple in range(4):
                is_wanted = builder.icmp_signed("==", first, first.type(group + 2 * couple))
                spread = _shuffle(
                    builder, dealt, dealt, [k // 4 * 4 + couple for k in range(LANES)]
                )
                result = builder.select(is_wanted, spread, result)
        return result

    return _VECTOR(vector, types.int64), codegen


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without the test for a negative offset."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments))

    return array.dtype(array, types.int64), codegen


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Sixteen consecutive items of a float32 or uint8 array."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments)
        if array.dtype == types.uint8:
            return builder.uitofp(_read(builder, address, _BYTES), _FLOATS)
        return _read(builder, address, _FLOATS)

    return (_VECTOR(array, types.int64), codegen) if array.dtype in _STORABLE else None


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The inverse of `load`. Bytes are truncated, and must already lie in 0..255."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _narrow(builder, arguments[2], array)
        _write(builder, _address(context, builder, array, *arguments[:2]), lanes)

    return (types.void(array, types.int64, vector), codegen) if array.dtype in _STORABLE else None


_STORABLE = (types.float32, types.uint8)


@intrinsic
def gather_couples(_: Any, array: Any, index: Any, offset: Any) -> Any:
    """The two floats at each byte offset in `index[offset:offset + 8]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        couples = ir.VectorType(ir.DoubleType(), HALF)(None)
        first = _address(context, builder, index, arguments[1], arguments[2])
        base = _address(context, builder, array, arguments[0], _INT(0))
        for place in map(_INT, _LOW):
            at = builder.zext(builder.load(builder.gep(first, [place])), ir.IntType(64))
            address = builder.gep(builder.bitcast(base, cgutils.voidptr_t), [at])
            couples = builder.insert_element(
                couples, _read(builder, address, ir.DoubleType()), place
            )
        return builder.bitcast(couples, _FLOATS)

    return _VECTOR(array, index, types.int64), codegen


@intrinsic
def store_couples(_: Any, index: Any, value: Any, offset: Any, first_index: Any, lanes: Any) -> Any:
    """Of the eight couples of neighbouring lanes, keep those that are not both zero.

    They go to `value` at `offset`, and their byte offsets as floats, from `first_index` on, to
    `index` at half of it. There must be room for all eight.
    Returns how many values were kept.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        indices, values, at, first, vector = arguments
        couples = builder.bitcast(vector, ir.VectorType(ir.IntType(64), HALF))
        without_signs = builder.and_(couples, couples.type([0x7FFFFFFF7FFFFFFF] * HALF))
        keep = builder.icmp_unsigned("!=", without_signs, couples.type(None))
        numbers = builder.add(_repeat(builder, first), _INTS(list(range(0, 4 * LANES, 4))))
        numbers = _shuffle(builder, numbers, numbers, list(range(0, LANES, 2)))

        def compress(items: Any) -> Any:
            name = f"llvm.experimental.vector.compress.v8{items.type.element}"
            return _call(builder, name, items.type, items, keep, items.type(ir.Undefined))

        kept = _narrow(builder, builder.bitcast(compress(couples), _FLOATS), value)
        _write(builder, _address(context, builder, value, values, at), kept)
        numbers = builder.trunc(
            compress(numbers), ir.VectorType(ir.IntType(index.dtype.bitwidth), HALF)
        )
        _write(
            builder,
            _address(context, builder, index, indices, builder.lshr(at, at.type(1))),
            numbers,
        )
        count = builder.zext(builder.ctpop(builder.bitcast(keep, ir.IntType(HALF))), at.type)
        return builder.add(count, count)

    return types.int64(index, value, types.int64, types.int32, lanes), codegen


@intrinsic
def even_and_odd_sums(_: Any, vector: Any) -> Any:
    """The sum of the even lanes and the sum of the odd lanes."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        for half in (8, 4, 2):
            low = _shuffle(builder, lanes, lanes, list(range(half)))
            lanes = builder.fadd(low, _shuffle(builder, lanes, lanes, list(range(half, 2 * half))))
        sums = [builder.extract_element(lanes, _INT(lane)) for lane in (0, 1)]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float32, 2)(vector), codegen


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line of `array.flat[offset]`. Any offset is safe."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.int64), codegen
