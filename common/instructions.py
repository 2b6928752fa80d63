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
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        builder.store(
            given[2], _address(context, builder, table, given[0], given[1], _VECTOR), align=4
        )
        return context.get_dummy_value()

    return (types.none(table, types.intp, _LANES), emit) if _is_table(table) else None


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
