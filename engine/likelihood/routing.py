"""Which values each row gets: those of one model, or of its own group's fit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ...data_schema.encoding.screening import OutcomeMode
from ...data_schema.io.columns import Column, Columns
from ...data_schema.io.sources import Source
from ...data_schema.rows import Ints
from .specified import Specified

NO_FIT = "its group has no fit"
"""Why a row is left out."""


class Routed(NamedTuple):
    specified: Specified
    table: pa.Table
    places: Ints
    """Of these rows, in the table that they were taken from."""
    group: int = 0
    """The place of `specified` among the models."""


@dataclass(frozen=True)
class Routing:
    models: tuple[Specified, ...]
    keys: pa.Table | None = None
    """A row for each model, or None if there is one for all rows."""

    @cached_property
    def usual(self) -> Specified:
        """One that stands for all, and has seen both choices if any has."""
        return max(self.models, key=lambda each: each.encoder.coding.complete)

    def changed(self, change: Callable[[Specified], Specified]) -> Self:
        return replace(self, models=tuple(map(change, self.models)))

    def columns(self, source: Source, outcome: OutcomeMode) -> list[str]:
        by = [] if self.keys is None else self.keys.column_names
        keys = [source.column(name, "The fits were made by it.") for name in by]
        return list(dict.fromkeys([*self.usual.encoder.columns(source, outcome), *keys]))

    def parts(self, table: pa.Table) -> Iterator[Routed]:
        """Each group's rows, in their order. Those of a group that has no fit are in none."""
        if self.keys is None or not table.num_rows:
            yield Routed(self.usual, table, np.arange(table.num_rows))
            return
        columns = [Columns(table)[name] for name in self.keys.column_names]
        known = zip(*(_labels(self.keys, column) for column in columns), strict=True)
        groups = {key: group for group, key in enumerate(known)}
        codes = np.array([column.codes for column in columns])
        order = np.lexsort(codes)
        for rows in np.split(order, np.flatnonzero(np.diff(codes[:, order]).any(0)) + 1):
            key = tuple(column.labels[column.codes[rows[0]]] for column in columns)
            if (group := groups.get(key)) is not None:
                yield Routed(self.models[group], table.take(rows), rows, group)


def _labels(keys: pa.Table, like: Column) -> list[str]:
    """The groups' keys as this column spells them. A saved date, for one, has lost its type."""
    column = Columns(keys)[like.name]
    with suppress(pa.ArrowException):
        column = Column(like.name, column.values.cast(like.type))
    return [column.labels[code] for code in column.codes]
