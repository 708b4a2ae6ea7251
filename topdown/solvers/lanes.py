"""Eight numbers that compiled code treats as one, with one vector instruction for each operation.

Most families have too few children for the compiler to vectorise a loop over them by itself.
Arithmetic, ``min``, ``max`` and ``abs`` work lane by lane, and a comparison gives 1 or 0 in each.
LLVM splits the vectors on processors whose own are narrower.

A *table* has a line for each cell or set and a column for each child, padded to whole lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from ...core import Floats, kernel
from ...core.compiled import lean_kernel

LANES = 8
Lanes = Any

_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
_ZERO, _ONE = _VECTOR([0.0] * LANES), _VECTOR([1.0] * LANES)
_FUSED = ("contract",)  # a product and a sum may become one instruction
_Build = Callable[..., Any]  # from LLVM's builder and some vectors to a vector


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _LanesType("lanes")
_api: Any = extending


@_api.register_model(_LanesType)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, own: Any) -> None:
        super().__init__(manager, own, _VECTOR)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANES)(order))


def _vector(context: Any, builder: Any, value: Any, given: Any) -> Any:
    """Lanes as they are, or a number in every lane."""
    if given == _TYPE:
        return value
    number = context.cast(builder, value, given, types.float64)
    return _shuffled(builder, builder.insert_element(_ZERO, number, _INDEX(0)), [0] * LANES)


def _lane_by_lane(function: Any, build: _Build, operands: int = 2) -> None:
    """Teach numba a function of lanes. Its other operand may be a number."""

    def result(*given: Any) -> Any:
        return _TYPE if _TYPE in given else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(values, signature.args, strict=True)
        return build(builder, *(_vector(context, builder, *each) for each in given))

    typer = (lambda a: result(a)) if operands == 1 else (lambda a, b: result(a, b))
    _api.type_callable(function)(lambda _: typer)
    mixed = [(_LanesType, types.Number), (types.Number, _LanesType)] * (operands - 1)
    for kinds in [(_LanesType,) * operands, *mixed]:
        _api.lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str) -> _Build:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=_FUSED)


def _comparison(sign: str) -> _Build:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), _ONE, _ZERO)


def _choice(sign: str) -> _Build:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _rounding(name: str) -> _Build:
    def build(builder: Any, a: Any) -> Any:
        own, kind = f"llvm.{name}.v{LANES}f64", ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(builder.module.declare_intrinsic(own, fnty=kind), [a])

    return build


_OPERATIONS: dict[Any, _Build] = {
    operator.add: _arithmetic("fadd"),
    operator.iadd: _arithmetic("fadd"),
    operator.sub: _arithmetic("fsub"),
    operator.mul: _arithmetic("fmul"),
    operator.truediv: _arithmetic("fdiv"),
    operator.eq: _comparison("=="),
    operator.lt: _comparison("<"),
    operator.gt: _comparison(">"),
    min: _choice("<"),
    max: _choice(">"),
}
for _function, _build in _OPERATIONS.items():
    _lane_by_lane(_function, _build)
_lane_by_lane(abs, lambda builder, a: _choice(">")(builder, a, builder.fsub(_ZERO, a)), 1)
_lane_by_lane(np.rint, _rounding("rint"), 1)
_lane_by_lane(np.floor, _rounding("floor"), 1)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(first, [values[1]]), _VECTOR.as_pointer())


def _get(_: Any, table: Any, place: Any) -> Any:
    """The lanes that start at a place in a contiguous array of floats, read as if it were flat."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _TYPE(table, types.intp), lower


def _put(_: Any, table: Any, place: Any, lanes: Any) -> Any:
    """Write where ``get`` reads. A number goes into every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _vector(context, builder, values[2], lanes)
        builder.store(vector, _address(context, builder, signature, values), align=8)

    return types.none(table, types.intp, lanes), lower


def _zeros(_: Any) -> Any:
    return _TYPE(), lambda *_: _ZERO


def _as_bits(_: Any, lanes: Any) -> Any:
    """A number whose bit ``i`` says whether lane ``i`` is above zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">", values[0], _ZERO)
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(lanes), lower


def _from_bits(_: Any, bits: Any) -> Any:
    """The lowest bits of a number, as lanes of 1 or 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low, flags = (
            builder.trunc(values[0], ir.IntType(LANES)),
            ir.VectorType(ir.IntType(1), LANES),
        )
        return builder.select(builder.bitcast(low, flags), _ONE, _ZERO)

    return _TYPE(types.int64), lower


def _count_bits(_: Any, bits: Any) -> Any:
    """How many of a number's 64 bits are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def _across(build: _Build) -> Callable[[Lanes], float]:
    """The function that combines all the lanes into one number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, half = values[0], LANES
        while half := half // 2:
            turned = _shuffled(builder, vector, [lane ^ half for lane in range(LANES)])
            vector = build(builder, vector, turned)
        return builder.extract_element(vector, _INDEX(0))

    combine: Callable[[Lanes], float] = _api.intrinsic(lambda _, a: (types.float64(a), lower))
    return combine


get, put, zeros = map(_api.intrinsic, (_get, _put, _zeros))
as_bits, from_bits, count_bits = map(_api.intrinsic, (_as_bits, _from_bits, _count_bits))
total, largest = _across(_arithmetic("fadd")), _across(_choice(">"))


@lean_kernel
def first_lanes(count: int) -> Lanes:
    """1 in so many lanes, and 0 in any that are left."""
    return from_bits((1 << min(count, LANES)) - 1)


@lean_kernel
def clear(table: Floats) -> None:
    for i in range(0, table.size, LANES):
        put(table, i, 0)


@kernel
def aligned(size: int) -> Floats:
    """An empty array that starts where a line of the processor's cache does."""
    numbers = np.empty(size + LANES)
    return numbers[-np.int64(numbers.ctypes.data // 8) % LANES :][:size]


@kernel
def blank_table(lines: int, children: int) -> Floats:
    """A table of zeros."""
    table: Floats = tables(1, lines, children)[0]
    clear(table)
    return table


@kernel
def tables(count: int, lines: int, children: int) -> Floats:
    """Some empty tables of one shape."""
    width = -(-children // LANES) * LANES
    return aligned(count * lines * width).reshape(count, lines, width)
