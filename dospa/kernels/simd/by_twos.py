"""Vector operations on rows that keep values by twos: neighbouring features share an index."""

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
# For each mask, with a bit for every two lanes, the lanes that it keeps.
_KEPT_LANES = b"".join(
    bytes(lane for lane in range(LANES) if mask >> lane // 2 & 1).ljust(LANES, b"\0")
    for mask in range(2**HALF)
)


def _fence(builder: Any, vector: Any) -> Any:
    """Keep LLVM from joining two shuffles into one that loads a table of lanes for every use."""
    return call(builder, "llvm.arithmetic.fence.v16f32", FLOATS, builder.bitcast(vector, FLOATS))


def _pick(builder: Any, groups: list[Any], lane: Any) -> Any:
    """Fill each quarter of a vector with its item for the two values that began at `lane`.

    Each quarter of the two groups has four such items. A shuffle within quarters needs no table,
    and `lane` is a constant once its loop is unrolled.
    """
    result = FLOATS(None)
    for first, group in zip((0, HALF), groups, strict=True):
        fenced = _fence(builder, group)
        for item in range(4):
            filled = shuffle(builder, fenced, [k // 4 * 4 + item for k in range(LANES)])
            is_wanted = builder.icmp_signed("==", lane, lane.type(first + 2 * item))
            result = builder.select(is_wanted, filled, result)
    return result


def _in_every_quarter(builder: Any, sixteen_bytes: Any) -> Any:
    """Repeat 16 bytes four times, which costs only a load. Shuffles can then stay in a quarter."""
    copies = _fence(builder, shuffle(builder, sixteen_bytes, 4 * list(range(LANES))))
    return builder.bitcast(copies, ir.VectorType(ir.IntType(8), 4 * LANES))


@intrinsic
def load_by_twos(_: Any, values: Any, first: Any) -> Any:
    """Sixteen bytes or floats from `first` on, as two groups for `spread`."""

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
def spread(_: Any, groups: Any, lane: Any) -> Any:
    """The value in an even `lane` across the low half, and the next one across the high half."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pick(builder, cgutils.unpack_tuple(builder, arguments[0]), arguments[1])

    return VECTOR(groups, types.int64), codegen


def _places(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The addresses at eight indices, for a call that begins with `array, index, offset`."""
    array, index = signature.args[:2]
    base = address(context, builder, array, arguments[0], INT(0))
    base = builder.bitcast(base, cgutils.voidptr_t)
    first = address(context, builder, index, *arguments[1:3])
    offsets = [builder.load(builder.gep(first, [INT(k)])) for k in range(HALF)]
    return [builder.gep(base, [builder.zext(offset, ir.IntType(64))]) for offset in offsets]


@intrinsic
def gather_by_twos(_: Any, array: Any, index: Any, offset: Any) -> Any:
    """The two floats at each byte offset in `index[offset:offset + 8]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        twos = ir.VectorType(ir.DoubleType(), HALF)(None)
        for k, place in enumerate(_places(context, builder, signature, arguments)):
            twos = builder.insert_element(twos, read(builder, place, ir.DoubleType()), INT(k))
        return builder.bitcast(twos, FLOATS)

    return VECTOR(array, index, types.int64), codegen


@intrinsic
def scatter_add_by_twos(_: Any, array: Any, index: Any, offset: Any, vector: Any) -> Any:
    """Add to the floats that `gather_by_twos` reads. An offset may repeat."""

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
    """Add the squares of 16 bytes to the low half of an int32 vector, two to each lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = read(builder, address(context, builder, array, *arguments[:2]), BYTES)
        squares = builder.mul(builder.zext(x, INTS), builder.zext(x, INTS))
        sums = builder.add(*(shuffle(builder, squares, range(k, LANES, 2)) for k in (0, 1)))
        return builder.add(arguments[2], shuffle(builder, sums, range(LANES), sums.type(None)))

    return total(array, types.int64, total), codegen


@intrinsic
def keep_by_twos(
    _: Any, x: Any, start: Any, count: Any, value: Any, index: Any, end: Any, first: Any
) -> Any:
    """Copy `count` values of `x` from `start` on, by twos, dropping the twos that are all zero.

    They go to `value` at `end`, which needs room for 16. Their byte offsets as floats, counted from
    `first`, go to `index` at half of `end`. `count` is 16, or for bytes up to 16. Returns how many
    values were kept.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, source_at, size, values, indices, at, first_index = arguments
        twos_type = ir.VectorType(ir.IntType(2 * x.dtype.bitwidth), HALF)
        twos = read(builder, address(context, builder, x, source, source_at), twos_type)
        all_but_signs = 0x7FFFFFFF7FFFFFFF if x.dtype == types.float32 else 0xFFFF
        sizes = builder.and_(twos, twos_type([all_but_signs] * HALF))
        keep = builder.icmp_unsigned("!=", sizes, twos_type(None))
        mask = builder.zext(builder.bitcast(keep, ir.IntType(HALF)), at.type)
        wanted = builder.shl(at.type(1), builder.lshr(size, at.type(1)))
        mask = builder.and_(mask, builder.sub(wanted, at.type(1)))
        table = context.insert_const_bytes(builder.module, _KEPT_LANES, "kept_lanes")
        lanes = read(builder, builder.gep(table, [builder.mul(mask, mask.type(LANES))]), BYTES)
        if x.dtype == types.uint8:
            kept = _look_up(builder, builder.bitcast(twos, BYTES), lanes)
        else:
            name = "llvm.experimental.vector.compress.v8i64"
            kept = call(builder, name, twos_type, twos, keep, twos_type(ir.Undefined))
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
    """Store the low 16 bits of 16 floats. Lanes k and k + 8 become neighbours."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[2], INTS)
        low, high = (shuffle(builder, bits, half) for half in (LOW, HIGH))
        low = builder.and_(low, low.type([0xFFFF] * HALF))
        twos = builder.or_(low, builder.shl(high, high.type([16] * HALF)))
        write(builder, address(context, builder, array, *arguments[:2]), twos)

    return types.void(array, types.int64, vector), codegen


def _widen(builder: Any, x: Any, half: range) -> Any:
    """In each quarter of 64 bytes, put a zero after each byte of one half."""
    size = x.type.count
    lanes = [at + k + zero for at in range(0, size, LANES) for k in half for zero in (0, size)]
    return shuffle(builder, x, lanes, x.type(None))


@intrinsic
def multiply_add_int16(
    _: Any, weights: Any, at: Any, values: Any, first: Any, lane: Any, total: Any
) -> Any:
    """Add to `total` sixteen dot products, of every two int16 from `at` on with two bytes.

    The bytes are those at `first + lane`. Calls with the same `first` share most of the work.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = read(builder, address(context, builder, values, *arguments[2:4]), BYTES)
        x = _in_every_quarter(builder, x)
        widened = [_widen(builder, x, half) for half in (LOW, HIGH)]
        two_bytes = builder.bitcast(_pick(builder, widened, arguments[4]), _SHORTS)
        shorts = read(builder, address(context, builder, weights, *arguments[:2]), _SHORTS)
        # LLVM finds one instruction for all of this, where there is one.
        wide = ir.VectorType(INT, 2 * LANES)
        products = builder.mul(builder.sext(shorts, wide), builder.sext(two_bytes, wide))
        even, odd = (shuffle(builder, products, range(k, 2 * LANES, 2)) for k in (0, 1))
        return builder.add(arguments[5], builder.add(even, odd))

    return total(weights, types.int64, values, types.int64, types.int64, total), codegen
