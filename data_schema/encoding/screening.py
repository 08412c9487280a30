"""Which rows of a table are usable, with their outcomes, weights, clusters and exposures."""

import ast
from collections import Counter
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import DataError
from ..formulas.expression import evaluate
from ..formulas.syntax import parse
from ..io.columns import Column, Columns
from ..io.sources import Source
from ..names import counted, matches, shown
from ..rows import UNOBSERVED, Covariates, Floats, Mask, Rows, Sieve
from ..spec.model import Model
from .outcome import EXCLUDED, Coding, Outcome
from .selection import Filter
from .time_checks import SECONDS_KEYS

OutcomeMode = Literal["required", "optional", "ignored", "served"]
"""`served` ignores the outcome even in the filter: an impression counts whatever came of it."""


def has_outcomes(model: Model, names: list[str]) -> bool:
    return bool(matches(model.choice, names) and matches(model.time, names))


def model_columns(model: Model, names: list[str], mode: OutcomeMode) -> dict[str, str]:
    """The columns that the model reads for each role, as they were typed."""
    required = mode == "required"
    roles = {"choice": model.choice, "time": model.time}
    if mode in ("ignored", "served") or not (required or has_outcomes(model, names)):
        roles = {}
    for role in ("weight", "count", "cluster"):
        if (name := getattr(model, role)) and (required or matches(name, names)):
            roles[role] = name
    return roles | ({"exposure": model.exposure} if isinstance(model.exposure, str) else {})


def filter_columns(model: Model, names: list[str], mode: OutcomeMode) -> list[str]:
    """The columns that the filter reads. Only a fit needs those of the outcome to exist."""
    columns = parse(model.where).columns if model.where else ()
    optional = _tested_outcomes(model, mode)
    return [name for name in columns if name not in optional or matches(name, names)]


def _tested_outcomes(model: Model, mode: OutcomeMode) -> list[str]:
    columns = parse(model.where).columns if model.where and mode != "required" else ()
    return [name for name in columns if matches(name, [model.choice, model.time])]


def excluded_by(tests: list[ast.expr], table: pa.Table, outcomes: list[str]) -> Mask:
    """Where a test is false or unknown, unless it is unknown for want of an outcome."""
    if not tests:
        return np.zeros(table.num_rows, np.bool_)
    for name in outcomes:
        if not matches(name, table.column_names):
            table = table.append_column(name, pa.nulls(table.num_rows))
    columns = Columns(table)
    truth = evaluate(ast.BoolOp(ast.And(), tests), columns)
    unknown = np.isnan(truth)
    for name in outcomes:
        unknown &= ~columns[name].missing
    return np.asarray(unknown | (truth == 0))


def sample_rows(
    source: Source, model: Model, columns: list[str], most: int
) -> tuple[pa.Table, float]:
    """`Source.sample`, among the rows that pass the filter's tests of other columns."""
    if not (tests := Filter.of(model).others):
        return source.sample(columns, most)
    return source.sample(columns, most, lambda table: ~excluded_by(tests, table, []))


class Screening:
    """One batch. The filter comes first, so that nothing is asked of the rows that it excludes.

    Under a deadline, its tests of the outcome wait until the undecided rows are known. With
    `every_time`, so do its tests of the time, and the outcome shows what they would leave out.
    """

    def __init__(
        self, model: Model, table: pa.Table, mode: OutcomeMode, every_time: bool = False
    ) -> None:
        self.columns, self._selected = Columns(table), Sieve(table.num_rows)
        self._in_seconds = model.time_unit == "s"
        self._roles = model_columns(model, self.columns.names, mode)
        tests, tested = Filter.of(model), _tested_outcomes(model, mode)
        if mode == "served":
            tests = Filter([], [], [], tests.before_and_after()[0])
        first, later = tests.others + tests.mixed, list[ast.expr]()
        waits = bool(model.deadline) and "choice" in self._roles
        (later if waits else first).extend(tests.choice)
        (later if waits or every_time else first).extend(tests.time)
        self._selected.drop(excluded_by(first, table, tested), EXCLUDED)
        if self._selected.left_out:
            self.columns = self.columns.filter(self._selected.keep)
        self.sieve = Sieve(self.columns.rows)
        self.outcome = None
        if "choice" in self._roles:
            excluded = excluded_by(later, self.columns.table, tested)
            self.outcome = Outcome(model, self.columns, excluded, mode == "optional")

    def decode(self, coding: Coding) -> None:
        """Read the outcome and the other roles, and drop the rows where one is unusable."""
        rows = self.columns.rows
        if self.outcome:
            self.choice, self.time = self.outcome.choices_and_times(coding, self.sieve)
        else:
            self.choice, self.time = np.full(rows, UNOBSERVED, np.int8), np.full(rows, np.nan)
        self.weight, self.count, self.exposure = map(self._amount, ("weight", "count", "exposure"))
        self.cluster = self._column("cluster")
        if self.cluster:
            self.sieve.drop(self.cluster.missing, "cluster is missing")

    @property
    def left_out(self) -> dict[str, int]:
        return dict(Counter(self._selected.left_out) + Counter(self.sieve.left_out))

    def rows(self, design: Covariates) -> Rows:
        kept = np.flatnonzero(self.sieve.keep) if self.sieve.left_out else None

        def take(values: NDArray[Any] | None) -> Any:
            if values is None:
                return None
            return np.require(values, None, ("C", "W")) if kept is None else values.take(kept)

        keep = self.sieve.keep
        if self._selected.left_out:
            keep = self._selected.keep.copy()
            keep[self._selected.keep] = self.sieve.keep
        return Rows(
            keep=keep,
            choice=take(self.choice),
            time=take(self.time),
            weight=take(self.weight),
            count=take(self.count),
            cluster=take(self.cluster.hashes() if self.cluster else None),
            design=design,
            left_out=self.left_out,
        )

    def _column(self, role: str) -> Column | None:
        return self.columns[self._roles[role]] if role in self._roles else None

    def _amount(self, role: str) -> Floats | None:
        if (column := self._column(role)) is None:
            return None
        values = column.numbers
        self.sieve.drop(np.isnan(values), f"{role} is missing")
        self._refuse(role, column, (values < 0) | np.isinf(values), "finite and not negative")
        if role == "count":
            self._refuse(role, column, values != np.floor(values), "a whole number")
        if role == "exposure" and not (self._in_seconds or pa.types.is_duration(column.type)):
            too_long = values >= SECONDS_KEYS[role][1]
            self._refuse(role, column, too_long, "in seconds, whatever time_unit says")
        if role != "exposure":
            self.sieve.drop(values == 0, f"{role} is zero")
        return values

    def _refuse(self, role: str, column: Column, wrong: Mask, rule: str) -> None:
        if (wrong := wrong & self.sieve.keep).any():
            raise DataError(
                f"The {role} column {shown(column.name)} must be {rule}, but is not in "
                f"{counted(int(wrong.sum()), 'row')}, such as {column.numbers[wrong.argmax()]:g}."
            )
