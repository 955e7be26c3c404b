"""Vector operations on *couples*: the values of two neighbouring features, which share an index."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dospa.kernels.simd.llvm import (
    BYTES,
    FLOATS,
    HALF,
    HIGH,
    INT,
    INTS,
    LANES,
    LOW,
    VECTOR,
    address,
    call,
    intrinsic,
    read,
    repeat,
    shuffle,
    write,
)

_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
# For each set of eight couples to keep, as bits, the lanes that they come from.
_KEPT_LANES = b"".join(
    bytes(lane for lane in range(LANES) if mask >> lane // 2 & 1).ljust(LANES, b"\0")
    for mask in range(2**HALF)
)


def _fence(builder: Any, vector: Any) -> Any:
    """Keep LLVM from joining two shuffles into one that loads a table of lanes for every use."""
    return call(builder, "llvm.arithmetic.fence.v16f32", FLOATS, builder.bitcast(vector, FLOATS))


def _pick(builder: Any, groups: list[Any], lane: Any) -> Any:
    """Fill each quarter of a vector with its own item for the couple that began at `lane`.

    Each quarter of the two groups holds an item for four couples. A shuffle within quarters needs
    no table, and `lane` is a constant once its loop is unrolled.
    """
    result = FLOATS(None)
    for first, group in zip((0, HALF), groups, strict=True):
        fenced = _fence(builder, group)
        for couple in range(4):
            filled = shuffle(builder, fenced, [k // 4 * 4 + couple for k in range(LANES)])
            is_wanted = builder.icmp_signed("==", lane, lane.type(first + 2 * couple))
            result = builder.select(is_wanted, filled, result)
    return result


def _in_every_quarter(builder: Any, sixteen_bytes: Any) -> Any:
    """The load itself makes the copies. After that, no shuffle has to cross between quarters."""
    copies = _fence(builder, shuffle(builder, sixteen_bytes, 4 * list(range(LANES))))
    return builder.bitcast(copies, ir.VectorType(ir.IntType(8), 4 * LANES))


@intrinsic
def load_couples(_: Any, values: Any, first: Any) -> Any:
    """Eight couples of bytes or floats from `first` on, as two groups for `spread`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, groups = address(context, builder, values, *arguments), []
        for start in (0, HALF):
            order = [start + 2 * (k % 4) + k // HALF for k in range(LANES)]
            if values.dtype == types.float32:
                groups.append(shuffle(builder, read(builder, place, FLOATS), order))
                continue
            x, zero = _in_every_quarter(builder, read(builder, place, BYTES)), 4 * LANES
            lanes = [b for k in range(LANES) for b in (k // 4 * LANES + order[k], *[zero] * 3)]
            whole = builder.bitcast(shuffle(builder, x, lanes, x.type(None)), INTS)
            groups.append(builder.sitofp(whole, FLOATS))
        return context.make_tuple(builder, signature.return_type, groups)

    return types.UniTuple(VECTOR, 2)(values, types.int64), codegen


@intrinsic
def spread(_: Any, couples: Any, lane: Any) -> Any:
    """The value in an even `lane` across the low half, and the next one across the high half."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pick(builder, cgutils.unpack_tuple(builder, arguments[0]), arguments[1])

    return VECTOR(couples, types.int64), codegen


def _places(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The addresses of eight couples, for a call that begins with `array, index, offset`."""
    array, index = signature.args[:2]
    base = address(context, builder, array, arguments[0], INT(0))
    base = builder.bitcast(base, cgutils.voidptr_t)
    first = address(context, builder, index, *arguments[1:3])
    offsets = [builder.load(builder.gep(first, [INT(k)])) for k in range(HALF)]
    return [builder.gep(base, [builder.zext(offset, ir.IntType(64))]) for offset in offsets]


@intrinsic
def gather_couples(_: Any, array: Any, index: Any, offset: Any) -> Any:
    """The two floats at each byte offset in `index[offset:offset + 8]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        couples = ir.VectorType(ir.DoubleType(), HALF)(None)
        for k, place in enumerate(_places(context, builder, signature, arguments)):
            couples = builder.insert_element(couples, read(builder, place, ir.DoubleType()), INT(k))
        return builder.bitcast(couples, FLOATS)

    return VECTOR(array, index, types.int64), codegen


@intrinsic
def add_to_couples(_: Any, array: Any, index: Any, offset: Any, vector: Any) -> Any:
    """Add to the floats that `gather_couples` reads. An offset may repeat."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for k, place in enumerate(_places(context, builder, signature, arguments)):
            change = shuffle(builder, arguments[3], [2 * k, 2 * k + 1])
            write(builder, place, builder.fadd(read(builder, place, change.type), change))

    return types.void(array, index, types.int64, vector), codegen


def _look_up(builder: Any, table: Any, lanes: Any) -> Any:
    """`table[lanes]`, for 16 bytes. LLVM makes this one shuffle on x86 and on Arm."""
    result = BYTES(None)
    for k in range(LANES):
        byte = builder.extract_element(table, builder.extract_element(lanes, INT(k)))
        result = builder.insert_element(result, byte, INT(k))
    return result


@intrinsic
def add_squared_bytes(_: Any, array: Any, offset: Any, total: Any) -> Any:
    """Add the squares of 16 bytes to the low half of a whole vector, a couple a lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = read(builder, address(context, builder, array, *arguments[:2]), BYTES)
        squares = builder.mul(builder.zext(x, INTS), builder.zext(x, INTS))
        sums = builder.add(*(shuffle(builder, squares, range(k, LANES, 2)) for k in (0, 1)))
        return builder.add(arguments[2], shuffle(builder, sums, range(LANES), sums.type(None)))

    return total(array, types.int64, total), codegen


@intrinsic
def keep_couples(
    _: Any, x: Any, start: Any, count: Any, value: Any, index: Any, end: Any, first: Any
) -> Any:
    """Of the 16 values in `x` from `start` on, keep the couples that are not zero. For bytes,
    `count` may be less than 16.

    They go to `value` at `end`. Their byte offsets as floats, counted from `first`, go to `index`
    at half of `end`. There must be room for eight couples. Returns how many values were kept.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, source_at, size, values, indices, at, first_index = arguments
        couple_type = ir.VectorType(ir.IntType(2 * x.dtype.bitwidth), HALF)
        couples = read(builder, address(context, builder, x, source, source_at), couple_type)
        all_but_signs = 0x7FFFFFFF7FFFFFFF if x.dtype == types.float32 else 0xFFFF
        sizes = builder.and_(couples, couple_type([all_but_signs] * HALF))
        keep = builder.icmp_unsigned("!=", sizes, couple_type(None))
        mask = builder.zext(builder.bitcast(keep, ir.IntType(HALF)), at.type)
        wanted = builder.shl(at.type(1), builder.lshr(size, at.type(1)))
        mask = builder.and_(mask, builder.sub(wanted, at.type(1)))
        table = context.insert_const_bytes(builder.module, _KEPT_LANES, "kept_lanes")
        lanes = read(builder, builder.gep(table, [builder.mul(mask, mask.type(LANES))]), BYTES)
        if x.dtype == types.uint8:
            kept = _look_up(builder, builder.bitcast(couples, BYTES), lanes)
        else:
            name = "llvm.experimental.vector.compress.v8i64"
            kept = call(builder, name, couple_type, couples, keep, couple_type(ir.Undefined))
        write(builder, address(context, builder, value, values, at), kept)

        index_type = ir.VectorType(ir.IntType(index.dtype.bitwidth), HALF)
        first_lanes = builder.zext(shuffle(builder, lanes, range(0, LANES, 2)), index_type)
        first_index = repeat(builder, builder.trunc(first_index, index_type.element), HALF)
        offsets = builder.add(first_index, builder.mul(first_lanes, index_type([4] * HALF)))
        place = address(context, builder, index, indices, builder.lshr(at, at.type(1)))
        write(builder, place, offsets)
        return builder.shl(builder.ctpop(mask), at.type(1))

    return types.int64(x, types.int64, types.int64, value, index, types.int64, types.int64), codegen


@intrinsic
def store_low_bits(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store the low 16 bits of 16 floats. Lanes k and k + 8 become a couple."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[2], INTS)
        low, high = (shuffle(builder, bits, half) for half in (LOW, HIGH))
        low = builder.and_(low, low.type([0xFFFF] * HALF))
        couples = builder.or_(low, builder.shl(high, high.type([16] * HALF)))
        write(builder, address(context, builder, array, *arguments[:2]), couples)

    return types.void(array, types.int64, vector), codegen


def _widen(builder: Any, x: Any, half: range) -> Any:
    """In each quarter of 64 bytes, put a zero after each byte of one half."""
    size = x.type.count
    lanes = [at + k + zero for at in range(0, size, LANES) for k in half for zero in (0, size)]
    return shuffle(builder, x, lanes, x.type(None))


@intrinsic
def multiply_add_couple(
    _: Any, weights: Any, at: Any, values: Any, first: Any, lane: Any, total: Any
) -> Any:
    """Add to `total` sixteen dot products: each int16 couple from `at` on with one of bytes.

    The bytes are those at `first + lane`. The couples of one `first` share most of the work.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = read(builder, address(context, builder, values, *arguments[2:4]), BYTES)
        x = _in_every_quarter(builder, x)
        widened = [_widen(builder, x, half) for half in (LOW, HIGH)]
        couple = builder.bitcast(_pick(builder, widened, arguments[4]), _SHORTS)
        shorts = read(builder, address(context, builder, weights, *arguments[:2]), _SHORTS)
        # LLVM finds one instruction for all of this, where there is one.
        wide = ir.VectorType(INT, 2 * LANES)
        products = builder.mul(builder.sext(shorts, wide), builder.sext(couple, wide))
        even, odd = (shuffle(builder, products, range(k, 2 * LANES, 2)) for k in (0, 1))
        return builder.add(arguments[5], builder.add(even, odd))

    return total(weights, types.int64, values, types.int64, types.int64, total), codegen
