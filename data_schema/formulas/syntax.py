"""The expressions that filters and formulas may hold. They are parsed and checked, never run."""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..errors import ModelError
from ..limits import MAX_FORMULA_LENGTH, MAX_NESTING
from ..names import shown, suggestion

# The fewest and the most arguments of each transform.
TRANSFORMS: dict[str, tuple[int, int]] = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "exp", "sqrt", "abs"), (1, 1)),
    **dict.fromkeys(("floor", "sin", "cos", "I", "center", "scale", "missing"), (1, 1)),
    "min": (2, 2),
    "max": (2, 2),
    "fill": (2, 2),
    **dict.fromkeys(("C", "bs"), (1, 2)),
    "offset": (1, 1),
}
_WHOLE_TERMS = ("C", "bs", "offset")
_SUM = ("Sum", "contr.sum")
SPLINE_DEGREE, _SPLINE_DF, _MOST_SPLINE_DF = 3, 4, 30
_OUR_SPELLING = {
    **dict.fromkeys(
        ("Treatment", "contr.treatment", "treatment", "relevel"),
        "To make 'b' the reference level of x, write C(x, 'b').",
    ),
    **dict.fromkeys(("factor", "as.factor", "Categorical"), "For a factor, write C(x)."),
    **dict.fromkeys((*_SUM, "sum"), "For sum contrasts, write C(x, Sum)."),
    **dict.fromkeys(("ns", "cr", "cc", "s", "poly"), "For a smooth curve, write bs(x, df=4)."),
    "standardize": "Write scale(x).",
    "Q": "Put a column name that holds spaces or signs in `backticks`.",
}
"""For the transforms of R and patsy."""
LEARNED = ("center", "scale")
_FACTOR_OPTIONS = ("reference", "match_case", "keep_missing")

_WORDS = {"and": "and", "or": "or", "not": "not", "in": "in", "true": "True", "false": "False"}
_TOKEN = re.compile(
    r"""
      "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'
    | \.?\d[\w.]*
    | `(?P<quoted>[^`]+)`
    | (?P<word>[^\W\d][\w.\u0300-\u036f]*) (?=(?P<call>\s*\(|\s*=(?!=))?)
    | (?P<comment>\#)
    """,
    re.VERBOSE,
)
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub, ast.UAdd),
    *(ast.And, ast.Or, ast.Not, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_ADMITTED = "Only columns, arithmetic, comparisons, and, or, not, in and transforms are admitted."


@dataclass(frozen=True)
class Expression:
    """A checked expression. Each `ast.Name` in the tree, but for a call's, is a column."""

    text: str
    tree: ast.expr
    columns: tuple[str, ...]
    learned: tuple[ast.Call, ...]  # the calls of center and scale
    wrapper: str  # C, bs or offset if one encloses the whole, which `tree` then leaves out
    reference: str | float | None = None
    match_case: bool = False
    keep_missing: bool = False  # as a level of their own
    sum_coded: bool = False
    df: int = 0  # of a spline

    @property
    def is_factor(self) -> bool:
        return self.wrapper == "C"


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    if len(text) > MAX_FORMULA_LENGTH:
        raise ModelError(f"An expression is longer than {MAX_FORMULA_LENGTH:,} characters.")
    try:
        return _parse(text)
    except ModelError as error:
        raise ModelError(f"Cannot use {shown(text)}. {error}") from None


def check_filter(text: str) -> None:
    expression = parse(text)
    if expression.wrapper or expression.learned:
        raise ModelError("where cannot use C, bs, offset, center or scale.")


def _parse(text: str) -> Expression:
    tree, columns = _tree(text)
    options, wrapper = dict[str, Any](), ""
    if isinstance(tree, ast.Call) and _function(tree) in _WHOLE_TERMS:
        wrapper = _function(tree)
        options = _factor_options(tree, columns) if wrapper == "C" else _spline_options(tree)
        tree = tree.args[0]
    _check(tree, columns, depth=0)
    learned = _learned_calls(tree)
    if learned and (wrapper in ("C", "bs") or any(_learned_calls(x.args[0]) for x in learned)):
        raise ModelError("center and scale cannot stand inside C, bs, center or scale.")
    if options.get("keep_missing") and not isinstance(tree, ast.Name):
        raise ModelError("keep_missing needs a bare column. In arithmetic, use fill(x, 0).")
    names = tuple(dict.fromkeys(columns.values()))
    return Expression(text, tree, names, learned, wrapper, **options)


def _tree(text: str) -> tuple[ast.expr, dict[str, str]]:
    """Parse with a stand-in for each column, whose name may be a keyword or hold any character."""
    columns: dict[str, str] = {}

    def stand_in(token: re.Match[str]) -> str:
        word = token["word"]
        if token["comment"]:
            raise ModelError("Put a name that holds # in backticks.")
        if word and word.lower() in _WORDS:
            return _WORDS[word.lower()]
        if token["call"] and word in _OUR_SPELLING:
            raise ModelError(_OUR_SPELLING[word])
        if token["call"] or not (word or token["quoted"]):
            return token[0].removeprefix("np.")
        key = f"_{len(columns)}"
        columns[key] = word or token["quoted"]
        return f" {key} "

    source = re.sub(r"\s", " ", _TOKEN.sub(stand_in, text)).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body, columns
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ModelError(
            "It is not a valid expression. Compare with ==, join conditions with and, or, not, "
            "put text in quotes, and put a column name that holds spaces or signs in `backticks`."
        ) from None


def _function(call: ast.Call) -> str:
    if not isinstance(call.func, ast.Name):
        raise ModelError(_ADMITTED)
    name = call.func.id
    if name not in TRANSFORMS:
        raise ModelError(f"{name} is not a transform. {suggestion(name, TRANSFORMS, 'transforms')}")
    fewest, most = TRANSFORMS[name]
    if not fewest <= len(call.args) <= most or (call.keywords and name not in ("C", "bs")):
        raise ModelError(f"{name} takes {'one argument' if fewest == 1 else 'two arguments'}.")
    return name


def _spline_options(call: ast.Call) -> dict[str, Any]:
    """An offset has none."""
    given = [*call.args[1:], *(each.value for each in call.keywords)]
    df = constant(given[0]) if given else _SPLINE_DF
    only_df = len(given) <= 1 and all(each.arg == "df" for each in call.keywords)
    if not (only_df and df in range(SPLINE_DEGREE, _MOST_SPLINE_DF + 1)):
        raise ModelError(f"After x, bs takes only df, from {SPLINE_DEGREE} to {_MOST_SPLINE_DF}.")
    return {"df": int(df)} if _function(call) == "bs" else {}


def _factor_options(call: ast.Call, columns: dict[str, str]) -> dict[str, Any]:
    """A word for the coding is taken out of `columns`."""
    options, sum_coded = {str(each.arg): each.value for each in call.keywords}, False
    match call.args[1:]:
        case [ast.Name(key)] if key in columns:
            if not (sum_coded := (word := columns.pop(key)) in _SUM):
                raise ModelError(_OUR_SPELLING.get(word, _OUR_SPELLING["Treatment"]))
        case [reference]:
            options["reference"] = reference
    if options.keys() - set(_FACTOR_OPTIONS):
        raise ModelError(
            "After its column, C takes only Sum, reference='level', match_case and keep_missing."
        )
    return {key: constant(node) for key, node in options.items()} | {"sum_coded": sum_coded}


def constant(node: ast.expr) -> str | float:
    """The number or text that a node spells out."""
    match node:
        case ast.Constant(value=str() as text) if text.isprintable():
            return text
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
            return -float(constant(node.operand))
    raise ModelError("A list, a level or a constant must be spelt out as numbers or quoted text.")


def _check(node: ast.expr, columns: dict[str, str], depth: int) -> None:
    """Refuse all that is not listed here, and give columns their names back."""
    if depth > MAX_NESTING:
        raise ModelError(f"It is nested more than {MAX_NESTING} deep.")
    children: list[ast.expr] = []
    match node:
        case ast.Name() if node.id in columns:
            node.id = columns[node.id]
        case ast.Constant():
            if isinstance(constant(node), str):
                raise ModelError("Quoted text can only be compared with a column.")
        case ast.BinOp() if isinstance(node.op, _OPERATORS):
            children = [node.left, node.right]
        case ast.UnaryOp() if isinstance(node.op, _OPERATORS):
            children = [node.operand]
        case ast.BinOp() | ast.UnaryOp():
            raise ModelError("Write and, or, not for &, |, ~ and ** for a power.")
        case ast.BoolOp():
            children = node.values
        case ast.Compare():
            children = _compared(node)
        case ast.Call() if _function(node) not in _WHOLE_TERMS:
            children = node.args
        case ast.Call():
            raise ModelError(f"{_function(node)}() must enclose a whole term.")
        case _:
            raise ModelError(_ADMITTED)
    for child in children:
        _check(child, columns, depth + 1)


def _compared(node: ast.Compare) -> list[ast.expr]:
    """The operands that remain to be checked once constants and lists have been."""
    operands = [node.left, *node.comparators]
    if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn):
        members = operands.pop()
        if not isinstance(members, ast.List | ast.Tuple | ast.Set):
            raise ModelError("in needs a list, such as [1, 2] or ['a', 'b'].")
        for member in members.elts:
            constant(member)
        return operands
    if not all(isinstance(op, _OPERATORS) for op in node.ops):
        raise ModelError(_ADMITTED)
    for operand in operands:
        if isinstance(operand, ast.Constant):
            constant(operand)
    return [operand for operand in operands if not isinstance(operand, ast.Constant)]


def conditions(tree: ast.expr) -> list[ast.expr]:
    """The parts of a filter that must all hold."""
    if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
        return [part for each in tree.values for part in conditions(each)]
    return [tree]


def columns_in(tree: ast.expr) -> list[str]:
    """The columns that a part of a checked expression reads."""
    functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in functions]


def _learned_calls(tree: ast.expr) -> tuple[ast.Call, ...]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return tuple(call for call in calls if _function(call) in LEARNED)
