"""From tables to the arrays that a model needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from ..formulas.design import Design
from ..formulas.formula import CONSTANT
from ..io.sources import BATCH_ROWS, Source
from ..names import Label
from ..rows import Rows
from ..spec.model import Model
from ..units import UNITS_PER_SECOND
from .choice_survey import learn_coding
from .outcome import Coding
from .outcome_columns import refuse_filter_by_time, refuse_outcomes
from .outcome_survey import OutcomeSample
from .screening import OutcomeMode, Screening
from .selection import refuse_selection, with_filter_as_window
from .survey import covariate_columns, learn_design, needed_columns, with_typical_values

_BATCH_CELLS = 2**24


def refuse_unfit_columns(source: Source, model: Model) -> None:
    """Stop a fit whose filter or covariates use the outcome."""
    refuse_selection(model)
    needed_columns(source, model, "required", [])  # A missing outcome is the first thing to say.
    refuse_outcomes(model, covariate_columns(source, model), "a covariate")
    refuse_outcomes(model, [model.weight, model.count], "a weight or a count")


@dataclass(frozen=True)
class Encoder:
    """A model, with what it has learned from data: the choice coding, levels and scaling."""

    model: Model
    coding: Coding
    design: Design
    skips_unseen: bool = False
    """Whether a row with a level that was not learned is left out. Otherwise it is an error."""

    @classmethod
    def learn(cls, source: Source, model: Model, outcome: OutcomeMode = "required") -> "Encoder":
        """Its model is this one, with the window that `where` implies."""
        model, coding = with_filter_as_window(source, model), Coding(model.lower, model.upper)
        if outcome == "required":
            sample = OutcomeSample(source, model, outcome)
            sample.check_times()
            coding = learn_coding(source, model, sample.outcome).coding
        return cls(model, coding, learn_design(source, model, outcome, coding))

    @classmethod
    def for_fit(cls, source: Source, model: Model) -> "Encoder":
        """`learn`, for data that the model is to be estimated from.

        What would bias the estimates is refused, or else enters the encoder's model.
        """
        refuse_unfit_columns(source, model)
        model = with_filter_as_window(source, model)
        sample = OutcomeSample(source, model, "required", covariate_columns(source, model))
        sample.check_times()
        choices = learn_coding(source, model, sample.outcome)
        sample.refuse_bias(choices)
        with source.named():
            refuse_filter_by_time(source, model)
        model, coding = sample.as_recorded(choices), choices.coding
        design = learn_design(source, model, "required", coding)
        return cls(model, coding, with_typical_values(design, sample.columns))

    def with_parameters(self, added: Mapping[str, str | float]) -> "Encoder":
        """The encoder of a model with these parameters too, each a number or "~ 1"."""
        model = self.model.replace(**added)
        columns = dict.fromkeys(model.free, (CONSTANT,)) | self.design.columns
        ordered = {name: columns[name] for name in model.parameters if name in columns} | columns
        return Encoder(model, self.coding, replace(self.design, columns=ordered))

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
        if self.skips_unseen:
            self.design.drop_unseen(variables, batch.sieve)
        return batch.rows(self.design.covariates(variables, batch.sieve.keep, batch.exposure))

    def read(
        self, source: Source, outcome: OutcomeMode = "required", rows: int = BATCH_ROWS
    ) -> Iterator[Rows]:
        """One `Rows` for each of `source.tables(rows=rows)`."""
        columns = self.columns(source, outcome)
        return source.map(lambda table: self.encode(table, outcome), columns, rows)
