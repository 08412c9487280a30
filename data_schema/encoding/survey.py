"""What must be learned of the covariates before a batch is encoded, in as few rows as will do."""

import ast
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..errors import DataError, ModelError
from ..formulas.design import Design, finite, level_key, variable
from ..formulas.expression import moments_key
from ..formulas.formula import (
    DesignColumn,
    Term,
    formula_columns,
    formula_terms,
    offset_of,
    split_offsets,
    table_column,
)
from ..formulas.levels import (
    formula_levels,
    merged_levels,
    refuse_identifier,
    refuse_stray_text,
    table_levels,
)
from ..formulas.reference_grid import Typical
from ..formulas.splines import Knots, knots_for
from ..formulas.syntax import Expression, parse
from ..io.columns import Column, Columns, is_number, is_text, value_type
from ..io.sources import Source
from ..names import no_usable_rows, shown
from ..rows import Floats
from ..spec.model import Model
from .outcome import Coding
from .screening import OutcomeMode, Screening, filter_columns, model_columns

_Tables = dict[str, list[DesignColumn]]
_GLANCE_ROWS, _THINNING = 16_384, 64
_IN_FORMULA = "It is used in a formula."
_ROLE_HINTS = {
    role: f"Name the {role} column with --{role}, or as {role} in the model."
    for role in ("choice", "time")
}


def needed_columns(
    source: Source, model: Model, mode: OutcomeMode, expressions: list[str]
) -> list[str]:
    """The real names of the columns to read."""
    roles = model_columns(model, source.names, mode)
    uses = [(_ROLE_HINTS.get(role, f"It is the model's {role}."), roles[role]) for role in roles]
    uses += [("It is used in where.", name) for name in filter_columns(model, source.names, mode)]
    uses += [(_IN_FORMULA, n) for text in expressions for n in parse(text).columns]
    return list(dict.fromkeys(source.column(name, use) for use, name in uses))


def _terms(source: Source, model: Model) -> tuple[dict[str, list[Term]], _Tables]:
    """The terms of each formula, and the design columns of each table."""
    formulas, tables = {}, {}
    for name, given in model.parameters.items():
        with _about(name):
            if isinstance(given, str):
                formulas[name] = formula_terms(given)
            elif isinstance(given, dict):
                tables[name] = [table_column(key, source.names) for key in given]
    return formulas, tables


def model_expressions(source: Source, model: Model) -> list[str]:
    """Those of the model's formulas and tables."""
    formulas, tables = _terms(source, model)
    in_formulas = [each.expression for terms in formulas.values() for t in terms for each in t]
    return in_formulas + [text for table in tables.values() for c in table for text, _ in c.pieces]


def covariate_columns(source: Source, model: Model) -> list[str]:
    """The real names of the columns in the model's formulas and tables, and of its exposures."""
    names = [name for text in model_expressions(source, model) for name in parse(text).columns]
    exposure = [model.exposure] if isinstance(model.exposure, str) else []
    uses = [(name, _IN_FORMULA) for name in names] + [(name, "") for name in exposure]
    return list(dict.fromkeys(source.column(*use) for use in uses))


def learn_design(source: Source, model: Model, mode: OutcomeMode, coding: Coding) -> Design:
    formulas, tables = _terms(source, model)
    in_formulas = [each.expression for terms in formulas.values() for t in terms for each in t]
    pieces = [piece for columns in tables.values() for each in columns for piece in each.pieces]
    expressions = list(dict.fromkeys(in_formulas + [text for text, _ in pieces]))
    columns = needed_columns(source, model, mode, expressions)
    pieces = [(text, level) for text, level in pieces if not parse(text).df]
    factors = {text for text, level in pieces if level is not None}
    factors |= {text for text in in_formulas if _is_factor(source, model, mode, parse(text))}
    if both := [text for text, level in pieces if level is None and text in factors]:
        raise ModelError(f"{both[0]} is a factor, so each of its coefficients must name a level.")

    survey = _CovariateSurvey(model, mode, coding, expressions, factors)
    if survey.tallies or survey.spreads or survey.samples:
        list(source.map(survey.add, columns))
    with source.named():
        levels = survey.levels(set(in_formulas), pieces)
        learned = Design({}, levels, survey.moments(), survey.knots())
    design: dict[str, list[DesignColumn]] = {}
    for name in model.parameters:
        with _about(name):
            if name in tables:
                design[name] = [_respelt(column, learned.codings) for column in tables[name]]
            elif name in formulas:
                terms, offsets = split_offsets(formulas[name])
                design[name], design[offset_of(name)] = (
                    formula_columns(terms, learned.codings),
                    offsets,
                )
    merges = (
        x for text, tally in survey.tallies.items() for x in merged_levels(parse(text), tally)
    )
    found = {name: tuple(columns) for name, columns in design.items() if columns}
    return replace(learned, columns=found, merges=tuple(merges))


def with_typical_values(design: Design, sample: Columns) -> Design:
    """A factor's levels are all known, though a sample may lack a rare one."""
    expressions = list(map(parse, design.expressions))
    factors = {
        sample[x.tree.id].name: Typical(design.levels[x.text])
        for x in expressions
        if x.text in design.levels and isinstance(x.tree, ast.Name)
    }
    columns = (sample[name] for expression in expressions for name in expression.columns)
    typical = {column.name: factors.get(column.name) or Typical.of(column) for column in columns}
    return replace(design, typical=typical)


@contextmanager
def _about(parameter: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{parameter}: {error}") from None


def _is_factor(source: Source, model: Model, mode: OutcomeMode, expression: Expression) -> bool:
    """C() makes a factor, and so does a bare column of text that does not spell numbers."""
    if expression.wrapper or not isinstance(expression.tree, ast.Name):
        return expression.is_factor
    name = expression.tree.id
    kind = value_type(source.type(name))
    if not is_text(kind):
        return not is_number(kind)

    def holds_words(table: pa.Table) -> bool | None:
        column = Screening(model, table, mode).columns[name]
        try:
            return None if np.isnan(column.numbers).all() else False
        except DataError:
            return True

    columns = needed_columns(source, model, mode, [expression.text])
    verdicts = source.map(holds_words, columns, _GLANCE_ROWS)
    return next((verdict for verdict in verdicts if verdict is not None), True)


def _respelt(column: DesignColumn, levels: dict[str, tuple[str, ...]]) -> DesignColumn:
    """A table's column, with its levels spelt as the factor spells them."""

    def spelling(text: str, level: str) -> str:
        key = level_key(parse(text), level)
        if found := [each for each in levels[text] if level_key(parse(text), each) == key]:
            return found[0]
        raise ModelError(f"{shown(text)} has no term {shown(level)}.")

    pieces = tuple((text, level and spelling(text, level)) for text, level in column.pieces)
    return column._replace(pieces=pieces)


@dataclass
class _Spread:
    """A running mean and sum of squared deviations (Chan, Golub and LeVeque)."""

    rows: float = 0.0
    mean: float = 0.0
    squares: float = 0.0

    def add(self, values: Floats, counts: Floats) -> None:
        if not (rows := float(counts.sum())):
            return
        with np.errstate(all="ignore"):
            mean = float(values[0] + np.average(values - values[0], weights=counts))
            squares = float((counts * (values - mean) ** 2).sum())
        shift, share = mean - self.mean, rows / (self.rows + rows)
        self.squares += squares + self.rows * share * shift * shift
        self.mean += shift * share
        self.rows += rows


class _CovariateSurvey:
    def __init__(
        self, model: Model, mode: OutcomeMode, coding: Coding, texts: list[str], factors: set[str]
    ) -> None:
        self.model, self.mode, self.coding = model, mode, coding
        self.expressions = list(map(parse, texts))
        self.tallies: dict[str, Counter[str]] = {t: Counter() for t in texts if t in factors}
        calls = (call for expression in self.expressions for call in expression.learned)
        self.spreads = {moments_key(call): _Spread() for call in calls}
        self.samples = {each.text: list[Floats]() for each in self.expressions if each.df}
        """For each spline, its values: all of a small batch's, and some of a large one's."""
        self.usable = 0
        self.left_out: Counter[str] = Counter()

    def add(self, table: pa.Table) -> None:
        batch = Screening(self.model, table, self.mode)
        batch.decode(self.coding)
        factors, arguments = self._variables(batch)
        keep = batch.sieve.keep
        for text, column in factors.items():
            self.tallies[text].update(column.tally(keep))
            self._check_size(parse(text))
        counts = np.ones(keep.sum()) if batch.count is None else batch.count[keep]
        for key, spread in self.spreads.items():
            spread.add(arguments[key][keep], counts)
        for text, sample in self.samples.items():
            values = np.sort(arguments[text][keep])
            if self.usable + len(values) > _GLANCE_ROWS:
                values = np.append(values[::_THINNING], values[-1:])
            sample.append(values)
        self.usable += int(keep.sum())
        self.left_out.update(batch.left_out)

    def _variables(self, batch: Screening) -> tuple[dict[str, Column], dict[str, Floats]]:
        factors, arguments, columns = {}, {}, batch.columns
        for each in self.expressions:
            for call in each.learned:
                arguments[moments_key(call)] = finite(each, call.args[0], columns, batch.sieve, {})
            if not each.learned:
                values = variable(each, each.text in self.tallies, columns, batch.sieve, {})
                if isinstance(values, Column):
                    factors[each.text] = values
                else:
                    arguments[each.text] = values
        return factors, arguments

    def _check_size(self, expression: Expression) -> None:
        tally = self.tallies[expression.text]
        try:
            refuse_identifier(expression, tally)
        except DataError:
            self._check_words(expression)
            raise

    def _check_words(self, expression: Expression) -> None:
        if isinstance(expression.tree, ast.Name) and not expression.is_factor:
            refuse_stray_text(expression.tree.id, self.tallies[expression.text])

    def _check_usable(self) -> None:
        if not self.usable:
            raise no_usable_rows(self.left_out)

    def levels(
        self, in_formulas: set[str], pieces: list[tuple[str, str | None]]
    ) -> dict[str, tuple[str, ...]]:
        levels = {}
        for text, tally in self.tallies.items():
            self._check_usable()
            expression = parse(text)
            named = [level for each, level in pieces if each == text and level is not None]
            if named:
                levels[text] = table_levels(expression, tally, named)
            if text in in_formulas:
                self._check_words(expression)
                levels[text] = formula_levels(expression, dict.fromkeys(named, 0) | tally)
        return levels

    def knots(self) -> dict[str, Knots]:
        if self.samples:
            self._check_usable()
        return {text: knots_for(parse(text), np.hstack(x)) for text, x in self.samples.items()}

    def moments(self) -> dict[str, tuple[float, float]]:
        moments = {}
        for key, spread in self.spreads.items():
            self._check_usable()
            deviation = (spread.squares / max(spread.rows - 1, 1)) ** 0.5
            if not 0 < deviation < np.inf:
                state = "constant" if deviation == 0 else "too large"
                raise DataError(f"{shown(key)} is {state}, so it cannot be centred or scaled.")
            moments[key] = (spread.mean, deviation)
        return moments
