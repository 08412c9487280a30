"""From tables to the arrays that a model needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ..formulas.design import Design
from ..io.sources import BATCH_ROWS, Source
from ..names import Label
from ..rows import Rows
from ..spec.model import Model
from ..units import UNITS_PER_SECOND
from .outcome import Coding
from .screening import OutcomeMode, Screening
from .survey import learn_coding, learn_design, needed_columns

_BATCH_CELLS = 2**24


@dataclass(frozen=True)
class Encoder:
    """A model, with what it has learned from data: the choice coding, levels and scaling."""

    model: Model
    coding: Coding
    design: Design

    @classmethod
    def learn(cls, source: Source, model: Model, outcome: OutcomeMode = "required") -> "Encoder":
        coding = Coding(model.lower, model.upper)
        if outcome == "required":
            coding = learn_coding(source, model)
        return cls(model, coding, learn_design(source, model, outcome, coding))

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

    def columns(self, source: Source, outcome: OutcomeMode = "required") -> list[str]:
        """The real names of the columns that `encode` reads."""
        return needed_columns(source, self.model, outcome, self.design.expressions)

    def encode(self, table: pa.Table, outcome: OutcomeMode = "required") -> Rows:
        batch = Screening(self.model, table, outcome)
        batch.decode(self.coding)
        variables = self.design.variables(batch.columns, batch.sieve)
        return batch.rows(self.design.covariates(variables, batch.sieve.keep, batch.exposure))

    def read(
        self, source: Source, outcome: OutcomeMode = "required", rows: int = BATCH_ROWS
    ) -> Iterator[Rows]:
        """One `Rows` for each of `source.tables(rows=rows)`."""
        columns = self.columns(source, outcome)
        return source.map(lambda table: self.encode(table, outcome), columns, rows)
