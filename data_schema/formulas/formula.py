"""From a formula or a table's keys to named design columns, coded as formulaic codes them."""

import itertools
import keyword
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import ModelError
from ..limits import MAX_INTERACTION, MAX_TERMS
from ..names import matches, shown
from .syntax import parse

INTERCEPT = "Intercept"

_NAME = r"[^\W\d][\w.]*"
_PLAIN_SUM = re.compile(rf"~\s*(1|{_NAME})(\s*\+\s*{_NAME})*")
_WORD = re.compile(rf"`[^`]+`|'[^']*'|\"[^\"]*\"|{_NAME}")
_KEYWORDS = set(keyword.kwlist) - {"and", "or", "not", "in", "True", "False"}
_PIECE = re.compile(r"(?:`[^`]*`|\[[^\]]*\]|'[^']*'(?=[^:]*\))|[^:])+")
_LEVEL = re.compile(r"(.+?)\[(?:T\.)?(.+)\]", re.DOTALL)


@dataclass(frozen=True)
class Variable:
    name: str  # as it appears in the names of estimates
    expression: str  # as `syntax.parse` reads it


class DesignColumn(NamedTuple):
    """A product of expressions, each taken as a number or as the coding of one level.

    A spline counts as a factor, with a level for each of its basis functions.
    """

    name: str
    pieces: tuple[tuple[str, str | None], ...]


CONSTANT = DesignColumn(INTERCEPT, ())
Term = tuple[Variable, ...]  # the empty product is the intercept
_Coding = dict[Variable, bool]  # a term's factors, and whether each keeps its first level


def offset_of(parameter: str) -> str:
    """The name under which a parameter's offsets travel, as a design matrix of their own."""
    return f"{parameter} offset"


def split_offsets(terms: list[Term]) -> tuple[list[Term], list[DesignColumn]]:
    """The terms that have coefficients, and the columns whose coefficient is 1."""
    offsets = [x for x in terms if any(parse(each.expression).wrapper == "offset" for each in x)]
    if any(len(term) > 1 for term in offsets) or len(offsets) == len(terms):
        raise ModelError("An offset must be a term of its own, beside one that is estimated.")
    columns = [DesignColumn(x.name, ((x.expression, None),)) for (x,) in offsets]
    return [term for term in terms if term not in offsets], columns


def formula_terms(formula: str) -> list[Term]:
    if _PLAIN_SUM.fullmatch(formula):  # spares the second that formulaic takes to import
        return [(), *((_column(name),) for name in dict.fromkeys(re.findall(_NAME, formula)))]
    plain, names = _with_stand_ins(formula)
    terms = [_term(term.factors, names) for term in _parsed(plain, formula)]
    if not terms:
        raise ModelError("The formula has no terms. To fix a parameter at 0, write the number 0.")
    _check_size(len(terms))
    return terms


def formula_columns(terms: list[Term], levels: Mapping[str, Sequence[str]]) -> list[DesignColumn]:
    """A coding of full rank: a factor loses its first level if earlier terms span it."""
    spanned: set[tuple[frozenset[Variable], frozenset[Variable]]] = set()
    columns: list[DesignColumn] = []
    for term in terms:
        factors = [variable for variable in term if variable.expression in levels]
        numeric = frozenset(term).difference(factors)
        fresh = [each for each in _subsets(factors) if (numeric, frozenset(each)) not in spanned]
        spanned.update((numeric, frozenset(each)) for each in fresh)
        for coding in _merged(dict.fromkeys(each, False) for each in fresh):
            options = [
                _options(variable, levels, coding.get(variable))
                for variable in term
                if variable in numeric or variable in coding
            ]
            _check_size(len(columns) + math.prod(map(len, options)))
            columns += [_product(each[::-1]) for each in itertools.product(*options[::-1])]
    if len({column.name for column in columns}) < len(columns):
        raise ModelError("Two terms have the same name. Rename a column, or wrap one in I().")
    return columns


def table_column(key: str, names: Sequence[str]) -> DesignColumn:
    """The column that an estimate's name, such as `group[T.b]:log(x)`, stands for."""
    if key == INTERCEPT:
        return DesignColumn(key, ())
    texts = [key] if matches(key, names) else _PIECE.findall(key) or [key]
    return DesignColumn(key, tuple(_piece(text.strip(), names) for text in texts))


def _piece(text: str, names: Sequence[str]) -> tuple[str, str | None]:
    level = None
    if not matches(text, names) and (found := _LEVEL.fullmatch(text)):
        text, level = found[1], found[2]
    if matches(text, names) or not re.search(r"[(`*/+<>=-]", text):
        return _column(text).expression, level
    if level is None and parse(text).wrapper in ("C", "bs"):
        raise ModelError(f"{shown(text)} needs a level, as in {shown(text + '[T.level]')}.")
    return text, level.removeprefix("S.") if level and parse(text).sum_coded else level


def _column(name: str) -> Variable:
    return Variable(name, f"`{name}`")


def _with_stand_ins(formula: str) -> tuple[str, dict[str, str]]:
    """Plain names for columns in backticks or named like keywords, which formulaic mishandles."""
    stand_ins: dict[str, str] = {}

    def swap(word: re.Match[str]) -> str:
        if not (word[0].startswith("`") or word[0] in _KEYWORDS):
            return word[0]
        return stand_ins.setdefault(word[0].strip("`"), f"_column_{len(stand_ins)}_")

    return _WORD.sub(swap, formula), {key: name for name, key in stand_ins.items()}


def _parsed(plain: str, formula: str) -> Iterable[Any]:
    from formulaic.parser import DefaultFormulaParser  # type: ignore[import-untyped, unused-ignore]

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        _refuse_explosion(parser.get_ast(plain))
        terms = parser.get_terms(plain).root
    except ModelError:
        raise
    except Exception as error:  # formulaic also lets Python's own errors through
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ModelError(
            f"Cannot read the formula {shown(formula)}: {cause}. Put a column name that holds "
            "spaces or signs in `backticks`, and arithmetic in I()."
        ) from None
    return sorted(terms, key=lambda term: term.degree)


def _refuse_explosion(node: Any) -> None:
    """Bound the terms that formulaic would go through, repeats included, before it does."""
    pending, order = [node], []
    while pending:  # a long sum is too deep for recursion
        order.append(pending.pop())
        pending += getattr(order[-1], "args", ())
    sizes: dict[int, int] = {}
    for each in reversed(order):
        parts = [sizes[id(argument)] for argument in getattr(each, "args", ())]
        symbol = each.operator.symbol if parts else None
        if symbol in ("**", "^"):
            power = int(str(each.args[1]))
            size = max(parts[0], 2) ** min(power, 64)
        elif symbol == "*":
            size = math.prod(part + 1 for part in parts) - 1
        else:
            size = math.prod(parts) if symbol in (":", None) else sum(parts)
        _check_size(size // 10)
        sizes[id(each)] = size


def _term(factors: Iterable[Any], names: dict[str, str]) -> Term:
    def restored(word: re.Match[str]) -> str:
        return f"`{names[word[0]]}`" if word[0] in names else word[0]

    variables = []
    for factor in factors:
        if factor.eval_method.value == "lookup":
            variables.append(_column(names.get(factor.expr, factor.expr)))
        elif factor.expr != "1":
            text = parse(_WORD.sub(restored, factor.expr)).text
            variables.append(Variable(text, text))
    if len(variables) > MAX_INTERACTION:
        raise ModelError(f"A term can join at most {MAX_INTERACTION} variables.")
    return tuple(dict.fromkeys(variables))


def _check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise ModelError(f"The formula expands to more than the limit of {MAX_TERMS:,} terms.")


def _subsets(factors: list[Variable]) -> Iterable[tuple[Variable, ...]]:
    sizes = range(len(factors) + 1)
    return (each for size in sizes for each in itertools.combinations(factors, size))


def _merged(codings: Iterable[_Coding]) -> list[_Coding]:
    """Join X with X:(f without its first level) into X:(f with all levels), while any remain."""
    merged: list[_Coding] = []
    for coding in sorted(codings, key=len):
        for smaller in merged:
            extra = [factor for factor in coding if factor not in smaller]
            if len(extra) == 1 and not coding[extra[0]] and smaller.items() < coding.items():
                others = [each for each in merged if each is not smaller]
                merged = _merged([*others, coding | {extra[0]: True}])
                break
        else:
            merged.append(coding)
    return merged


def _options(
    variable: Variable, levels: Mapping[str, Sequence[str]], full: bool | None
) -> list[DesignColumn]:
    if full is None:
        return [DesignColumn(variable.name, ((variable.expression, None),))]
    expression, own = parse(variable.expression), levels[variable.expression]
    if expression.sum_coded:
        labels = ["mean", *(f"S.{level}" for level in own[1:])]
    else:
        labels = [level if full or expression.df else f"T.{level}" for level in own]
    return [
        DesignColumn(f"{variable.name}[{label}]", ((variable.expression, level),))
        for label, level in list(zip(labels, own, strict=True))[0 if full else 1 :]
    ]


def _product(columns: Sequence[DesignColumn]) -> DesignColumn:
    pieces = tuple(piece for column in columns for piece in column.pieces)
    return DesignColumn(":".join(column.name for column in columns) or INTERCEPT, pieces)
