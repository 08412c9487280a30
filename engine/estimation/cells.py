"""The cells within which a fit is set beside its data: the levels of one column, or of several."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data_schema.encoding.outcome_columns import (
    follows_time,
    named_as_condition,
    named_as_outcome,
)
from ...data_schema.encoding.screening import model_columns
from ...data_schema.encoding.survey import covariate_columns
from ...data_schema.io.columns import Column, Columns, as_number, is_number, is_text
from ...data_schema.io.frames import as_table
from ...data_schema.io.sources import Source
from ...data_schema.limits import FEW_LEVELS
from ...data_schema.names import MISSING_LEVEL, fold
from ...data_schema.rows import UNDECIDED, UPPER, Ints
from ...data_schema.spec.model import Model
from ..data.block import Block
from ..numerics.arrays import compact, every_nth

_MOST_LEVELS = 100
"""Of one of the model's factors, or of their crossing. Another column may have only a few."""
_MOST_OTHERS, _GLANCE_ROWS = 30, 1024
_ORDERED_ROWS = 4096
_RARE, _TELLING = 0.2, 10
"""Ten rows that all have a choice which under 20% of all rows have, have been told that choice."""


class Split(NamedTuple):
    """One way to part the rows into cells."""

    columns: tuple[str, ...]
    cell: Ints
    """That of each row."""
    labels: list[tuple[str, ...]]
    """For each cell, its value or range in each column."""

    def name(self, cell: int) -> str:
        pairs = zip(self.columns, self.labels[cell], strict=True)
        return ", ".join(f"{column} = {label}" for column, label in pairs)


def other_columns(source: Source, model: Model, affordable: int = 0) -> list[str]:
    """Those that the model does not use, and whose first rows suit them for cells.

    With no more rows than are `affordable`, reading a few columns in vain is quicker than a look.
    """
    roles = [*model_columns(model, source.names, "required").values(), *model.after_response]
    used = set(map(fold, [*roles, *covariate_columns(source, model)]))

    def suits(name: str) -> bool:
        kind = source.type(name)
        return (is_number(kind) or is_text(kind)) and fold(name) not in used

    names = list(filter(suits, source.sound_names))
    if source.rows <= affordable and len(names) <= _MOST_OTHERS:
        return names
    if not names or (first := next(source.tables(names, _GLANCE_ROWS), None)) is None:
        return []
    return [name for name in names if _levels(first[name], FEW_LEVELS)][:_MOST_OTHERS]


def _levels(values: pa.ChunkedArray, most: int) -> tuple[Ints, list[str]] | None:
    """Each row's level, and their labels, unless there are too many."""
    if is_number(values.type) and not pa.types.is_integer(values.type):
        values = as_table({"x": Column("x", values).numbers + 0.0})[0]  # -0 is 0.
    if len(pc.unique(values[:_GLANCE_ROWS])) > most:
        return None
    encoded = values.combine_chunks().dictionary_encode("encode")
    if len(encoded.dictionary) > most:
        return None
    codes = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
    return codes.astype(np.int64), list(map(_label, encoded.dictionary.to_pylist()))


def _label(value: object) -> str:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return MISSING_LEVEL
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _by_value(name: str, values: pa.ChunkedArray, most: int) -> Split | None:
    if (levels := _levels(values, most)) is None or len(levels[1]) < 2:
        return None
    return Split((name,), levels[0], [(label,) for label in levels[1]])


def _by_quartile(column: Column) -> Split | None:
    x = column.numbers
    if not len(known := np.sort((few := x[every_nth(len(x), _GLANCE_ROWS)])[np.isfinite(few)])):
        return None
    cuts = np.unique(known[len(known) * np.arange(1, 4) // 4])
    edges = [f"{edge:.4g}" for edge in cuts]
    inner = [f"over {low} to {high}" for low, high in pairwise(edges)]
    labels = [f"up to {edges[0]}", *inner, f"over {edges[-1]}"]
    cell = (x > cuts[:, None]).sum(0)
    return Split((column.name,), cell, [(label,) for label in labels])


def ordered_split(name: str, table: pa.Table, rows: Ints) -> Split | None:
    """By the values that these rows hold, in order, or by their quartiles. Other rows are in 0."""
    values = table[name].take(rows)
    if levels := _levels(values, FEW_LEVELS):
        labels = sorted(set(levels[1]), key=lambda x: (as_number(x) or 0.0, x))
        own = np.array(list(map(labels.index, levels[1])))[levels[0]]
        split: Split | None = Split((name,), own, [(label,) for label in labels])
    else:
        split = _by_quartile(Column(name, values)) if is_number(values.type) else None
    if split is None:
        return None
    cell = np.zeros(table.num_rows, np.int64)
    cell[rows] = split.cell
    return split._replace(cell=cell)


def crossed(splits: list[Split], n: int) -> Split:
    """The combinations of as many of the splits, in turn, as leave few enough cells."""
    out = Split((), np.zeros(n, np.int64), [()])
    for each in splits:
        size = len(each.labels)
        used, cell = compact(out.cell * size + each.cell, len(out.labels) * size)
        if len(used) <= _MOST_LEVELS:
            labels = [out.labels[code // size] + each.labels[code % size] for code in used]
            out = Split(out.columns + each.columns, cell, labels)
    return out


def _follows_from_outcome(split: Split, known: Split, block: Block, by_time: Ints) -> bool:
    """Whether its name or its rows show that a column is made from the choice or the time.

    `known` are the covariates' cells, within which a column of accuracy is a copy of the choice.
    """
    if named_as_outcome(name := split.columns[0]) or named_as_condition(name):
        return named_as_outcome(name)
    shape = len(known.labels), len(split.labels), 2
    keys = (known.cell * shape[1] + split.cell) * 2 + (block.choice == UPPER)
    counts = np.bincount(keys, block.count * (block.choice != UNDECIDED), math.prod(shape))
    counts = counts.reshape(shape)
    if counts.sum(1).min(1).sum() >= _TELLING and not counts.min(2).any():
        return True
    by_level, totals = counts.sum(0), counts.sum((0, 1))
    rare = int(totals.argmin())
    told = (by_level[:, rare] >= _TELLING) & (by_level[:, 1 - rare] == 0)
    if totals[rare] < _RARE * totals.sum() and told.any():
        return True
    return follows_time(split.cell[by_time], block.time[by_time])


def splits_of(
    table: pa.Table, block: Block, covariates: list[str], others: list[str]
) -> tuple[list[Split], list[str]]:
    """All rows together; by each covariate and by their crossing; and by each other column.

    With them come the other columns that are skipped, since they follow from the response.
    """
    factors, ranges = [], []
    for name in covariates:
        numeric = is_number(table[name].type)
        if split := _by_value(name, table[name], FEW_LEVELS if numeric else _MOST_LEVELS):
            factors.append(split)
        elif numeric and (split := _by_quartile(Columns(table)[name])):
            ranges.append(split)
    known = crossed(factors, len(block))
    splits = [
        crossed([], len(block)),
        *factors,
        *ranges,
        *([known] if len(known.columns) > 1 else []),
    ]
    few = np.arange(len(block))[every_nth(len(block), _ORDERED_ROWS)]
    by_time, skipped = few[np.argsort(block.time[few], kind="stable")], list[str]()
    for split in filter(None, (_by_value(name, table[name], FEW_LEVELS) for name in others)):
        if _follows_from_outcome(split, known, block, by_time):
            skipped += split.columns
        else:
            splits.append(split)
    return splits, skipped
