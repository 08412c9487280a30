"""Dual numbers for compiled code: a value and seven derivatives in one SIMD vector.

A formula written with these yields its exact gradient at little more than the cost of its value.
In an array, a dual number is a last axis of length `WIDTH`, with the value first.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ..jit import Number, inlined

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LANE = ir.IntType(32)
_FUSE = ("contract",)


class DualType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Dual")


dual = DualType()
register_model(DualType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_LANE, WIDTH), lanes))


def _constant(builder: Any, x: Any) -> Any:
    return builder.insert_element(_VECTOR(None), x, _LANE(0))


def _spread(builder: Any, vector: Any) -> Any:
    return _shuffle(builder, vector, vector, [0] * WIDTH)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    places = cgutils.unpack_tuple(builder, args[1])
    typed = zip(places, signature.args[1], strict=True)
    index = [context.cast(builder, *each, types.intp) for each in typed]
    first = cgutils.get_item_pointer(context, builder, kind, array, [*index, index[0].type(0)])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index], for a tuple of indices."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return dual(array, index), build


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, index, dual), build


@intrinsic  # type: ignore[untyped-decorator]
def constant(_: Any, x: Any) -> Any:
    return dual(types.float64), lambda c, builder, s, args: _constant(builder, args[0])


@intrinsic  # type: ignore[untyped-decorator]
def variable(_: Any, x: Any, lane: Any) -> Any:
    """The number x, whose derivative is 1 in `lane`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(_constant(builder, args[0]), ir.DoubleType()(1), args[1])

    return dual(types.float64, types.int32), build


@intrinsic  # type: ignore[untyped-decorator]
def value(_: Any, x: Any) -> Any:
    return types.float64(dual), lambda c, build, s, args: build.extract_element(args[0], _LANE(0))


@intrinsic  # type: ignore[untyped-decorator]
def chain(_: Any, x: Any, f: Any, slope: Any) -> Any:
    """The chain rule: the result of a function with value f and this slope at x."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scaled = builder.fmul(args[0], _spread(builder, _constant(builder, args[2])))
        return builder.insert_element(scaled, args[1], _LANE(0))

    return dual(dual, types.float64, types.float64), build


def _binary(operation: str) -> Any:
    """Add, subtract or multiply, where either side may be a plain number."""

    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, x: Any, y: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = (
                arg if kind == dual else _constant(builder, arg)
                for arg, kind in zip(args, signature.args, strict=True)
            )
            if operation != "fmul":
                return getattr(builder, operation)(a, b, flags=_FUSE)
            if x != dual:
                return builder.fmul(_spread(builder, a), b, flags=_FUSE)
            first = builder.fmul(a, _spread(builder, b), flags=_FUSE)
            if y != dual:
                return first
            slopes = _shuffle(builder, b, _VECTOR(None), [WIDTH, *range(1, WIDTH)])
            second = builder.fmul(_spread(builder, a), slopes, flags=_FUSE)
            return builder.fadd(first, second, flags=_FUSE)

        return dual(*(kind if kind == dual else types.float64 for kind in (x, y))), build

    return apply


def _define(symbols: list[Any], function: Any) -> None:
    def choose(x: Any, y: Any) -> Any:
        def implementation(x: Any, y: Any) -> Any:
            return function(x, y)

        return implementation if dual in (x, y) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define([operator.add, operator.iadd], _binary("fadd"))
_define([operator.sub, operator.isub], _binary("fsub"))
_define([operator.mul, operator.imul], _binary("fmul"))


@inlined
def inverse(x: Number) -> Number:
    f = 1.0 / value(x)
    return chain(x, f, -f * f)


@inlined
def exp(x: Number) -> Number:
    f = math.exp(value(x))
    return chain(x, f, f)


@inlined
def log(x: Number) -> Number:
    return chain(x, math.log(value(x)), 1.0 / value(x))


@inlined
def sqrt(x: Number) -> Number:
    f = math.sqrt(value(x))
    return chain(x, f, 0.5 / f)


@inlined
def growth(x: Number) -> Number:
    """(e^x - 1) / x, which is 1 at 0."""
    v = value(x)
    if abs(v) < 1e-4:
        return chain(x, 1.0 + v * (0.5 + v / 6.0), 0.5 + v * (1.0 / 3.0 + v / 8.0))
    f = math.expm1(v) / v
    return chain(x, f, f + (1.0 - f) / v)


@inlined
def mills(x: Number) -> Number:
    """Mills' ratio P(N > x) / phi(x), for x >= 0."""
    u = value(x)
    if u < 30.0:
        f = math.sqrt(math.pi / 2.0) * math.erfc(u / math.sqrt(2.0)) * math.exp(0.5 * u * u)
        return chain(x, f, u * f - 1.0)
    q = 1.0 / (u * u)
    slope = -q * (1.0 - q * (3.0 - q * (15.0 - q * (105.0 - q * 945.0))))
    return chain(x, (1.0 + slope) / u, slope)
