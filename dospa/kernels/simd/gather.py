"""Vector operations on rows that have an int32 index for each value, as in CSR."""

from typing import Any

from llvmlite import ir
from numba import types

from dospa.kernels.simd.llvm import FLOATS, INT, LANES, VECTOR, address, intrinsic


@intrinsic
def if_csr(_: Any, index: Any, for_csr: Any, otherwise: Any) -> Any:
    """Choose by the type of `index`, at compile time. The work for the other value is dropped."""
    chosen = 1 if getattr(index, "dtype", None) == types.int32 else 2
    given = index, types.unliteral(for_csr), types.unliteral(otherwise)
    return given[chosen](*given), lambda _, __, ___, arguments: arguments[chosen]


def _places(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The addresses of 16 floats, for a call that begins with `array, index, offset`."""
    array, index = signature.args[:2]
    first = address(context, builder, index, *arguments[1:3])
    numbers = [builder.load(builder.gep(first, [INT(k)])) for k in range(LANES)]
    numbers = [builder.zext(number, ir.IntType(64)) for number in numbers]
    return [address(context, builder, array, arguments[0], number) for number in numbers]


@intrinsic
def gather(_: Any, array: Any, index: Any, offset: Any) -> Any:
    """`array[index[offset:offset + 16]]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = FLOATS(None)
        for k, place in enumerate(_places(context, builder, signature, arguments)):
            lanes = builder.insert_element(lanes, builder.load(place), INT(k))
        return lanes

    return VECTOR(array, index, types.int64), codegen


@intrinsic
def scatter_add(_: Any, array: Any, index: Any, offset: Any, vector: Any) -> Any:
    """Add to the floats that `gather` reads. An index may repeat."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for k, place in enumerate(_places(context, builder, signature, arguments)):
            change = builder.extract_element(arguments[3], INT(k))
            builder.store(builder.fadd(builder.load(place), change), place)

    return types.void(array, index, types.int64, vector), codegen
