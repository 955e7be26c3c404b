"""Vector types for numba, and the pieces of LLVM code that the vector operations are made of.

The vectors are generic: LLVM maps one to an AVX-512 register, two AVX2 ones or four NEON ones.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16
HALF = LANES // 2
LOW, HIGH = range(HALF), range(HALF, LANES)

# Kernels call an intrinsic without its first parameter, which numba's own types cannot express.
intrinsic: Callable[[Any], Any] = extending.intrinsic

INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(INT, LANES)
BYTES = ir.VectorType(ir.IntType(8), LANES)


class _VectorType(types.Type):
    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


VECTOR, WHOLE_VECTOR = _VectorType("float32x16", FLOATS), _VectorType("int32x16", INTS)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    if array_type.layout != "C":
        raise TypeError("kernels need C-contiguous arrays")
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def read(builder: Any, place: Any, vector_type: Any) -> Any:
    return builder.load(builder.bitcast(place, vector_type.as_pointer()), align=1)


def write(builder: Any, place: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=1)


def call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Any, first: Any, lanes: Iterable[int], second: Any = None) -> Any:
    """These lanes of `first`, whose numbering runs on through `second`."""
    order = list(lanes)
    return builder.shuffle_vector(first, second or first, ir.VectorType(INT, len(order))(order))


def repeat(builder: Any, scalar: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, INT(0))
    return shuffle(builder, first, [0] * count)
