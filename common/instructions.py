"""The `@instruction` functions in LLVM's own terms. Only the compiler imports this."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from .lanes import LANES

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_MAY_FUSE = ("contract",)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = LanesType()
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, unit: Any) -> Any:
    first = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(first, unit.as_pointer()), [at], source_etype=unit)


def _is_table(kind: Any) -> bool:
    return bool(kind.dtype == types.float32 and kind.layout == "C")


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, table: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        address = _address(context, builder, table, given[0], given[1], _VECTOR)
        return builder.load(address, align=4, typ=_VECTOR)

    return (_LANES(table, types.intp), emit) if _is_table(table) else None


@intrinsic  # type: ignore[untyped-decorator]
def load_halves(_: Any, table: Any, row: Any) -> Any:
    """By shifts, since not every processor has an instruction for it."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        address = _address(context, builder, table, given[0], given[1], _HALVES)
        bits = builder.sext(builder.load(address, align=2, typ=_HALVES), _INDICES)
        bits = builder.and_(
            builder.shl(bits, _INDICES([13] * LANES)), _INDICES([0x8FFFE000] * LANES)
        )
        return builder.fmul(builder.bitcast(bits, _VECTOR), _VECTOR([2.0**112] * LANES))

    return (_LANES(table, types.intp), emit) if table.dtype == types.int16 else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        builder.store(
            given[2], _address(context, builder, table, given[0], given[1], _VECTOR), align=4
        )
        return context.get_dummy_value()

    return (types.none(table, types.intp, _LANES), emit) if _is_table(table) else None


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        element = context.get_data_type(array.dtype)
        unit = ir.VectorType(element, LANES) if array.ndim > 1 else element
        address = _address(context, builder, array, given[0], given[1], unit)
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, second_level, data = word(0), word(2), word(1)
        builder.call(function, [builder.bitcast(address, pointer), to_read, second_level, data])
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def spread(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), given[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES([0] * LANES))

    return _LANES(types.float32), emit


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        (sums,), half = given, LANES
        while half := half // 2:
            others = _INDICES([lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, others))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_LANES), emit


@intrinsic  # type: ignore[untyped-decorator]
def totals(_: Any, table: Any, row: Any, weights: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        places = (builder.add(given[1], given[1].type(lane)) for lane in range(LANES))
        addresses = (_address(context, builder, table, given[0], at, _VECTOR) for at in places)
        rows = [builder.fmul(builder.load(at, align=4, typ=_VECTOR), given[2]) for at in addresses]
        evens, odds = (_INDICES(list(range(first, 2 * LANES, 2))) for first in (0, 1))
        while len(rows) > 1:  # Each round adds neighbouring lanes, and so makes one row of two.
            rows = [
                builder.fadd(
                    builder.shuffle_vector(*pair, evens), builder.shuffle_vector(*pair, odds)
                )
                for pair in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return (_LANES(table, types.intp, _LANES), emit) if _is_table(table) else None


@intrinsic  # type: ignore[untyped-decorator]
def copy_octets(_: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        there = _address(context, builder, target, given[0], given[1], ir.IntType(8))
        here = _address(context, builder, source, given[2], given[3], ir.IntType(8))
        cgutils.raw_memcpy(builder, there, here, given[4], 1)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _define(symbol: Callable[..., Any], name: str) -> None:
    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
            return getattr(builder, name)(*given, flags=_MAY_FUSE)

        return _LANES(_LANES, _LANES), emit

    @overload(symbol, jit_options={"forceinline": True})
    def of_lanes(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
