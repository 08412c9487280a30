"""Evaluating a checked expression on a table. True is 1, false is 0, and unknown is NaN."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..io.columns import Column, Columns, as_number, is_number
from ..names import label_key, shown
from ..rows import Floats
from .syntax import LEARNED, constant

# The mean and standard deviation of each argument of center and scale, by its source text.
Moments = Mapping[str, tuple[float, float]]
_Operand = Column | Floats | str | float

_FUNCTIONS: dict[object, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    **{"abs": np.abs, "floor": np.floor, "sin": np.sin, "cos": np.cos, "I": np.positive},
    **{"min": np.minimum, "max": np.maximum, "fill": lambda x, y: np.where(np.isnan(x), y, x)},
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: np.power},
    **{ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge},
}


def numbers(table: pa.Table, name: str) -> Floats:
    """A column as float64, with NaN for nulls. Stray text is an error."""
    return Columns(table)[name].numbers


def evaluate(tree: ast.expr, columns: Columns, moments: Moments | None = None) -> Floats:
    """One number per row. `tree` comes from `syntax.parse`."""
    with np.errstate(all="ignore"):
        values = _Evaluator(columns, moments or {}).number(tree)
    return np.broadcast_to(values, columns.rows)


def moments_key(call: ast.Call) -> str:
    return ast.unparse(call.args[0])


class _Evaluator:
    def __init__(self, columns: Columns, moments: Moments) -> None:
        self.columns = columns
        self.moments = moments

    def number(self, node: ast.expr) -> Floats:
        return _number(self.operand(node))

    def operand(self, node: ast.expr) -> _Operand:
        match node:
            case ast.Name():
                return self.columns[node.id]
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return constant(node)
            case ast.UnaryOp(ast.Not()):
                return 1 - _truth(self.number(node.operand))
            case ast.UnaryOp():
                return self.apply(type(node.op), node.operand)
            case ast.BinOp():
                return self.apply(type(node.op), node.left, node.right)
            case ast.BoolOp():
                join = _both if isinstance(node.op, ast.And) else _either
                return reduce(join, (_truth(self.number(each)) for each in node.values))
            case ast.Compare():
                return self.comparison(node)
            case ast.Call(ast.Name(name)):
                return self.call(name, node)
        raise AssertionError(f"syntax.parse admitted {ast.dump(node)}")

    def apply(self, function: object, *arguments: ast.expr) -> Floats:
        return np.asarray(_FUNCTIONS[function](*map(self.number, arguments)))

    def call(self, name: str, node: ast.Call) -> Floats:
        if name == "missing":
            value = self.operand(node.args[0])
            return _number(value.missing if isinstance(value, Column) else np.isnan(value))
        if name in LEARNED:
            mean, deviation = self.moments[moments_key(node)]
            return (self.number(node.args[0]) - mean) / (deviation if name == "scale" else 1.0)
        return self.apply(name, *node.args)

    def comparison(self, node: ast.Compare) -> Floats:
        members = node.comparators[0]
        if isinstance(members, ast.List | ast.Tuple | ast.Set):
            found = _membership(self.operand(node.left), list(map(constant, members.elts)))
            return found if isinstance(node.ops[0], ast.In) else 1 - found
        operands = [self.operand(each) for each in (node.left, *node.comparators)]
        return reduce(_both, map(_compare, node.ops, operands, operands[1:]))


def _number(value: Any) -> Floats:
    if isinstance(value, str):
        raise DataError(f"The text {shown(value)} can only be compared with a column.")
    return value.numbers if isinstance(value, Column) else np.asarray(value, dtype=np.float64)


def _truth(values: Floats) -> Floats:
    return np.asarray(np.abs(np.sign(values)))


def _both(left: Floats, right: Floats) -> Floats:
    """False if either is false, even where the other is unknown."""
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _either(left: Floats, right: Floats) -> Floats:
    return 1 - _both(1 - left, 1 - right)


def _membership(value: _Operand, members: list[str | float]) -> Floats:
    if not isinstance(value, Column):
        values = _number(value)
        return np.where(np.isnan(values), np.nan, np.isin(values, list(map(_number, members))))
    numeric = is_number(value.type) and not pa.types.is_null(value.type)
    for member in members:
        if numeric and as_number(label_key(member)) is None:
            raise DataError(
                f"Column {shown(value.name)} holds numbers, so it never equals {shown(member)}."
            )
    return np.where(value.missing, np.nan, value.is_in(members))


def _compare(op: ast.cmpop, left: _Operand, right: _Operand) -> Floats:
    if isinstance(op, ast.Eq | ast.NotEq):
        for column, other in ((left, right), (right, left)):
            if isinstance(column, Column) and isinstance(other, str | int | float):
                found = _membership(column, [other])
                return found if isinstance(op, ast.Eq) else 1 - found
    test = _FUNCTIONS[type(op)]
    if _is_label(left) and _is_label(right):
        first, second = _ranks(left, right)
    else:
        first, second = _number(_rounded(left, right)), _number(_rounded(right, left))
    return np.where(np.isnan(first) | np.isnan(second), np.nan, test(first, second))


def _rounded(value: _Operand, other: _Operand) -> _Operand:
    return other.rounded(value) if isinstance(other, Column) and isinstance(value, float) else value


def _is_label(value: _Operand) -> bool:
    return isinstance(value, str) or (isinstance(value, Column) and not is_number(value.type))


def _ranks(*sides: _Operand) -> list[Floats]:
    """Text as its place in the alphabet, so that labels and ISO dates compare like numbers."""
    labels = [side.labels if isinstance(side, Column) else [side] for side in sides]
    keys = [[label_key(label) for label in each] for each in labels]
    places = {key: float(place) for place, key in enumerate(sorted(set().union(*keys))) if key}
    ranks = [np.array([places.get(key, np.nan) for key in each]) for each in keys]
    return [
        rank[side.codes] if isinstance(side, Column) else rank
        for side, rank in zip(sides, ranks, strict=True)
    ]
