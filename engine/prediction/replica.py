"""The observed rows beside many more that the model draws for the same covariates.

Any statistic of the two is then computed alike, whatever window, deadline or mixture the model has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ...data_schema.checks import as_list, require_whole
from ...data_schema.encoding.outcome_columns import named_as_stimulus, refuse_outcomes
from ...data_schema.encoding.screening import sample_rows
from ...data_schema.encoding.survey import covariate_columns
from ...data_schema.errors import DataError, ModelError
from ...data_schema.io.columns import Columns, is_number
from ...data_schema.io.sources import Source
from ...data_schema.limits import FEW_LEVELS
from ...data_schema.names import Label, listed, shown
from ...data_schema.rows import LOWER, UNDECIDED, UPPER, Choices, Floats, Ints, Mask, Rows
from ...data_schema.spec.model import Model
from ..estimation.cells import Split, crossed, ordered_split
from ..likelihood.options import MAX_SEED
from ..likelihood.routing import Routed, Routing
from ..numerics.arrays import spread_evenly
from ..observation.outcomes import Draws
from ..runtime.device import Device
from ..runtime.options import DeviceOptions

_MOST_ROWS, _DRAWS = 200_000, 200_000
_DECIMALS = 3
MOST_PANELS = 8


@dataclass(frozen=True, kw_only=True)
class PlotOptions(DeviceOptions):
    """The options of a plot (docs/lab-work.md).

    Parameters
    ----------
    by
        Columns. The first makes the conditions within a panel, and the others make the panels.
        A number with many values is parted at its quartiles. By default, the model's first two.
    correct
        A column that holds the right response. The choices are then shown as correct or error.
        By default, a covariate that has the choices' own labels, unless `by` names it.
    seed
        Of the simulation behind the fitted lines and the paths.
    """

    by: str | Sequence[str] | None = None
    correct: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("seed", self.seed, 0, MAX_SEED)
        if not all(isinstance(x, str) for x in [*as_list(self.by or []), self.correct or ""]):
            raise ModelError("by and correct must name columns.")


class Trials(NamedTuple):
    row: Ints
    """The place of each one's covariates in the table."""
    choice: Choices
    time: Floats
    weight: Floats

    def where(self, chosen: Mask) -> "Trials":
        return Trials(self.row[chosen], self.choice[chosen], self.time[chosen], self.weight[chosen])

    def of(self, choice: int) -> "Trials":
        return self.where(self.choice == choice)

    @property
    def decided(self) -> "Trials":
        return self.where(self.choice != UNDECIDED)

    def share(self, choice: int) -> float:
        return float(self.weight[self.choice == choice].sum() / self.weight.sum())

    def quantiles(self, levels: Floats) -> Floats:
        """Parzen's mid-quantiles, which do not snap to the frames of a screen."""
        if not len(self.time):
            return levels * np.nan
        times, place = np.unique(self.time.round(_DECIMALS), return_inverse=True)
        weight = np.bincount(place, self.weight)
        return np.asarray(np.interp(levels, (weight.cumsum() - weight / 2) / weight.sum(), times))


class Pair(NamedTuple):
    observed: Trials
    fitted: Trials


@dataclass(frozen=True)
class Replica:
    model: Model
    labels: tuple[Label, Label]
    trials: Pair
    conditions: Split
    panels: Split
    as_accuracy: bool
    """Whether the upper choice has been recoded as the correct one."""

    @classmethod
    def of(cls, source: Source, routing: Routing, options: PlotOptions) -> Self:
        model, labels = routing.usual.model, routing.usual.encoder.labels
        covariates = covariate_columns(source, model)
        chosen = list(map(source.column, as_list(options.by or [])))
        refuse_outcomes(model, chosen, "what conditions are made by")
        correct = [source.column(options.correct)] if options.correct else []
        names = list(dict.fromkeys([*routing.columns(source, "required"), *chosen, *correct]))
        table, _ = sample_rows(source, model, names, _MOST_ROWS)
        trials = _trials(table, routing, options.seed, options.open_device())
        used = trials.observed.row
        others = (name for name in covariates if name not in chosen)
        correct = (
            correct or [x for x in others if _holds_right_responses(table, x, labels, used)][:1]
        )
        by = chosen if options.by is not None else [x for x in covariates if x not in correct][:2]
        if correct:
            upper = _upper_is_right(table, correct[0], labels, used)
            trials = Pair(*(_as_accuracy(each, upper) for each in trials))
        splits = splits_by(table, by, used, options.by is not None, within=1)
        rows = table.num_rows
        return cls(
            model,
            labels,
            trials,
            crossed(splits[:1], rows),
            crossed(splits[1:], rows),
            bool(correct),
        )

    def cells(self, panel: int) -> dict[int, Pair]:
        """The trials of each condition that this panel has, by the condition's place."""
        cells = {}
        for place in range(len(self.conditions.labels)):
            rows = (self.panels.cell == panel) & (self.conditions.cell == place)
            pair = Pair(*(each.where(rows[each.row]) for each in self.trials))
            if len(pair.observed.row) and len(pair.fitted.row):
                cells[place] = pair
        return cells


def splits_by(table: pa.Table, by: list[str], used: Ints, chosen: bool, within: int) -> list[Split]:
    """The first `within` columns share a panel. Too many values are an error if `by` was chosen."""
    splits = {name: ordered_split(name, table, used) for name in by}
    if chosen and (many := [name for name in by if splits[name] is None]):
        raise DataError(f"Column {shown(many[0])} has over {FEW_LEVELS} values, too many to plot.")
    found = [split for split in splits.values() if split]
    if np.prod([len(split.labels) for split in found[within:]]) <= MOST_PANELS:
        return found
    if chosen:
        raise DataError(
            f"{listed(by[within:])} would make over {MOST_PANELS} panels. Name fewer columns."
        )
    return found[:within]


def _trials(table: pa.Table, routing: Routing, seed: int, device: Device) -> Pair:
    encoded = [(x, x.specified.encoder.encode(x.table)) for x in routing.parts(table)]
    if not (parts := [(part, rows) for part, rows in encoded if len(rows.choice)]):
        raise DataError("There are no usable rows to plot.")
    observed = [
        Trials(x.places[rows.keep], rows.choice, rows.time, _weight(rows)) for x, rows in parts
    ]
    total, fitted, first = sum(each.weight.sum() for each in observed), [], 0
    for (part, rows), own in zip(parts, observed, strict=True):
        size = int(np.ceil(_DRAWS * own.weight.sum() / total))
        fitted.append(_drawn(part, rows, own, Draws(seed, first + np.arange(size), device)))
        first += size
    return Pair(*(Trials(*map(np.concatenate, zip(*x, strict=True))) for x in (observed, fitted)))


def _weight(rows: Rows) -> Floats:
    factors = [x for x in (rows.weight, rows.count) if x is not None]
    return np.asarray(np.prod([np.ones(len(rows.choice)), *factors], axis=0))


def _drawn(part: Routed, rows: Rows, observed: Trials, draws: Draws) -> Trials:
    """With times as the data has them: none at 0, and a rounded one in its interval's middle."""
    specified, size = part.specified, len(draws.rows)
    index = spread_evenly(observed.weight, size)
    choice, time = specified.observation.exact.sample(
        specified.values(rows.design).take(index), draws
    )
    seen = (choice == UNDECIDED) | (time > 0)
    if grid := specified.model.recording.grid:
        time = np.mean(grid.interval(grid.multiple(time)), axis=0)
    weight = np.full(size, observed.weight.sum() / size)
    return Trials(observed.row[index], choice, time, weight).where(seen)


def _holds_right_responses(
    table: pa.Table, name: str, labels: tuple[Label, Label], used: Ints
) -> bool:
    """Any dummy has the values 0 and 1, so there the name must say so too."""
    worded = not is_number(table[name].type) or named_as_stimulus(name)
    return worded and bool(Columns(table)[name].is_in(labels)[used].all())


def _upper_is_right(table: pa.Table, name: str, labels: tuple[Label, Label], used: Ints) -> Mask:
    column = Columns(table)[name]
    if not column.is_in(labels)[used].all():
        raise DataError(
            f"correct must name a column that holds only {listed(labels)}, as the choices do."
        )
    return column.is_in([labels[UPPER]])


def _as_accuracy(trials: Trials, upper_is_right: Mask) -> Trials:
    right = np.where((trials.choice == UPPER) == upper_is_right[trials.row], UPPER, LOWER)
    return trials._replace(choice=np.where(trials.choice == UNDECIDED, UNDECIDED, right))
