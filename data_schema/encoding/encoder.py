"""From tables to the arrays that a model needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..errors import ModelError
from ..formulas.design import Design
from ..formulas.expression import moments_key
from ..formulas.formula import INTERCEPT, DesignColumn
from ..formulas.syntax import parse
from ..io.sources import BATCH_ROWS, Source
from ..limits import MAX_INTERACTION, MAX_LEVELS, MAX_TERMS
from ..rows import Rows
from ..spec.model import UNITS_PER_SECOND, Label, Model
from .outcome import Coding
from .screening import OutcomeMode, Sample
from .survey import learn_coding, learn_design, needed_columns

_BATCH_CELLS = 2**24


@dataclass(frozen=True)
class Encoder:
    """A model, with what it has learned from data: the choice coding, levels and scaling."""

    model: Model
    coding: Coding
    design: Design

    @classmethod
    def learn(cls, source: Source, model: Model, outcome: bool = True) -> "Encoder":
        coding = learn_coding(source, model) if outcome else Coding(model.lower, model.upper)
        return cls(model, coding, learn_design(source, model, _mode(outcome), coding))

    @property
    def terms(self) -> dict[str, list[str]]:
        """The names of the design columns of each parameter that has a formula or a table."""
        return {name: [c.name for c in columns] for name, columns in self.design.columns.items()}

    @property
    def labels(self) -> tuple[Label, Label]:
        """The values that stand for the lower and the upper choice."""
        return self.coding.labels

    @property
    def time_scale(self) -> float:
        """Seconds per unit of a numeric time column."""
        return 1 / UNITS_PER_SECOND[self.model.time_unit or "s"]

    @property
    def batch_rows(self) -> int:
        """A batch size at which the design matrices take at most 128 MB."""
        terms = sum(map(len, set(self.design.columns.values())))
        return min(BATCH_ROWS, _BATCH_CELLS // max(terms, 1))

    def columns(self, source: Source, outcome: OutcomeMode | bool = "required") -> list[str]:
        """The real names of the columns that `encode` reads."""
        return needed_columns(source, self.model, _mode(outcome), self.design.expressions)

    def encode(self, table: pa.Table, outcome: OutcomeMode = "required") -> Rows:
        sample = Sample(self.model, table, outcome)
        sample.decode(self.coding)
        variables = self.design.variables(sample.columns, sample.sieve)
        return sample.rows(self.design.matrices(variables, sample.sieve.keep))

    def read(
        self, source: Source, outcome: OutcomeMode = "required", rows: int = BATCH_ROWS
    ) -> Iterator[Rows]:
        """One `Rows` for each of `source.tables(rows=rows)`."""
        columns = self.columns(source, outcome)
        return source.map(lambda table: self.encode(table, outcome), columns, rows)

    def to_dict(self) -> dict[str, Any]:
        return {
            "labels": {"lower": self.coding.lower, "upper": self.coding.upper},
            "terms": {
                name: [[c.name, [list(piece) for piece in c.pieces]] for c in columns]
                for name, columns in self.design.columns.items()
            },
            "levels": {text: list(levels) for text, levels in self.design.levels.items()},
            "moments": {text: list(pair) for text, pair in self.design.moments.items()},
        }

    @classmethod
    def from_dict(cls, model: Model, saved: Any) -> "Encoder":
        """The inverse of `to_dict`, which trusts nothing in `saved`."""
        try:
            named = Model(lower=saved["labels"]["lower"], upper=saved["labels"]["upper"])
            design = _saved_design(model, saved)
            _check_design(model, design)
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
            raise ModelError(f"The saved terms and levels are damaged ({error!r}).") from None
        return cls(model, Coding(named.lower, named.upper), design)


def _mode(outcome: OutcomeMode | bool) -> OutcomeMode:
    return outcome if isinstance(outcome, str) else "required" if outcome else "ignored"


def _text(value: object) -> str:
    _require(isinstance(value, str), "text was expected")
    return str(value)


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise ValueError(rule)


def _saved_design(model: Model, saved: Any) -> Design:
    def column(name: object, pieces: Any) -> DesignColumn:
        read = ((_text(text), None if level is None else _text(level)) for text, level in pieces)
        return DesignColumn(_text(name), tuple(read))

    names = [name for name, given in model.parameters.items() if not isinstance(given, float)]
    _require(set(saved["terms"]) == set(names), "the terms are not those of the model")
    return Design(
        {name: tuple(column(*each) for each in saved["terms"][name]) for name in names},
        {text: tuple(map(_text, levels)) for text, levels in saved["levels"].items()},
        {text: (float(mean), float(sd)) for text, (mean, sd) in saved["moments"].items()},
    )


def _check_design(model: Model, design: Design) -> None:
    for name, columns in design.columns.items():
        names, given = [column.name for column in columns], model.parameters[name]
        _require(0 < len(set(names)) == len(names) <= MAX_TERMS, f"the terms of {name}")
        _require(not isinstance(given, dict) or names == list(given), f"the table of {name}")
        for column in columns:
            _require(len(column.pieces) <= MAX_INTERACTION, "the size of a term")
            _require(bool(column.pieces) != (column.name == INTERCEPT), "the intercept")
            for text, level in column.pieces:
                _require(level in design.levels.get(text, [None]), "a level is not listed")
    for text in design.expressions:
        _require(len(design.levels.get(text, ())) <= MAX_LEVELS + MAX_TERMS, "too many levels")
        for call in parse(text).learned:
            mean, deviation = design.moments[moments_key(call)]
            _require(math.isfinite(mean) and 0 < deviation < math.inf, "a mean or deviation")
