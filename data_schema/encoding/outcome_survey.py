"""What a sample of the outcomes shows: their unit, and how they were selected and recorded."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..io.columns import Columns, is_number
from ..io.sources import Source
from ..names import shown
from ..rows import UPPER, Floats, Mask
from ..spec.model import Model
from .choice_survey import ChoiceSurvey
from .outcome import Coding, after
from .outcome_columns import refuse_copied_time
from .rounding import check_rounding
from .screening import OutcomeMode, Screening, excluded_by, sample_rows
from .selection import Filter, filter_ends, refuse_holes, refuse_lost_choice
from .survey import needed_columns
from .time_checks import SECONDS_KEYS, check_unit, refuse_long_keys, refuse_signs
from .timeouts import (
    STRAY_SHARE,
    Labelled,
    refuse_ambiguous,
    refuse_pile,
    refuse_withheld,
    with_hidden_timeouts,
)

_SAMPLED_ROWS = 16_384
"""Enough to show a fault that a thousandth of the rows have."""
_ORDERED_ROWS = 2048
"""Of those, to see whether a covariate is in the order of the times."""


class OutcomeSample:
    """The outcomes of some rows from all over the data, whatever the filter does with the time."""

    def __init__(
        self, source: Source, model: Model, mode: OutcomeMode, covariates: Sequence[str] = ()
    ) -> None:
        self.source, self.model, self.covariates = source, model, covariates
        columns = list(dict.fromkeys([*needed_columns(source, model, mode, []), *covariates]))
        try:
            self.table, self.stands_for = sample_rows(source, model, columns, _SAMPLED_ROWS)
            batch = Screening(model, self.table, mode, every_time=True)
            self.count = np.ones(batch.columns.rows)
            if model.count and mode == "required":
                self.count = np.nan_to_num(batch.columns[model.count].numbers, posinf=0).clip(0)
        except DataError:  # Read in turn, the error gains its file and its true count.
            list(source.map(lambda table: Screening(model, table, mode), columns))
            with source.named():
                raise
        assert batch.outcome is not None
        self.columns, self.outcome = batch.columns, batch.outcome

    def _repeated(self, values: Floats, rows: Mask) -> Floats:
        """The values of these rows, each about as often as its count says."""
        scale = min(_SAMPLED_ROWS / max(self.count.sum(), 1), 1.0)
        return np.repeat(values[rows], np.ceil(self.count[rows] * scale).astype(int))

    def check_times(self, usual: float | None = None) -> None:
        """`usual` is a typical time of the rows to which the model was fitted, if it has been."""
        model, outcome = self.model, self.outcome
        written = outcome.written[~outcome.listed]
        kept = outcome.written[~(outcome.listed | outcome.excluded)]
        times = np.sort(kept[(kept > 0) & np.isfinite(kept)])
        if not len(times):
            return
        with self.source.named():
            refuse_signs(model, times, -written[written < 0])
            check_unit(model, times, pa.types.is_duration(self.source.type(model.time)), usual)
        if usual is None:
            refuse_long_keys(model, times, self._keys_in_seconds())

    def _keys_in_seconds(self) -> dict[str, object]:
        """A window that comes from the filter was typed in the column's own unit."""
        keys = {key: getattr(self.model, key) for key in SECONDS_KEYS}
        ends = zip(self.model.window_ends, filter_ends(self.source, self.model), strict=True)
        keys["window"] = max((own for own, implied in ends if implied != own < np.inf), default=0.0)
        return keys

    def refuse_bias(self, choices: ChoiceSurvey) -> None:
        """Stop a fit that these rows show would be biased, and that no change of model can mend."""
        model, outcome = self.model, self.outcome
        rows = Labelled(outcome, choices.coding, self.count)
        written = self._repeated(outcome.written, rows.responses)
        holes = outcome.excluded & outcome.in_window & rows.labelled & ~rows.undecided
        few = np.flatnonzero(rows.responses)
        few = few[:: len(few) // _ORDERED_ROWS + 1]
        with self.source.named():
            self._refuse_filter_of_all()
            if choices.seen.sum() == 1 and model.unseen is None:
                self._refuse_lost_choice(choices.coding)
            refuse_withheld(model, rows)
            refuse_holes(model, written, outcome.written[holes & ~outcome.on_window_edge])
            refuse_ambiguous(model, rows)
            refuse_pile(model, written)
            size = max(self.count[rows.responses].sum() * self.stands_for, 1)
            zeros = rows.total(
                (outcome.written == 0) & rows.labelled & ~(rows.undecided | outcome.excluded)
            )
            check_rounding(model, written, size, zeros / max(rows.total(rows.responses), 1))
            in_order = few[np.argsort(outcome.time[few], kind="stable")]
            refuse_copied_time(
                (self.columns[name] for name in self.covariates), outcome.time, in_order
            )

    def _refuse_filter_of_all(self) -> None:
        outcome, model = self.outcome, self.model
        if (timed := outcome.written > 0).any() and outcome.excluded[timed].all():
            raise DataError(
                f"There are no usable rows, since where leaves out every time. It compares them as "
                f"column {shown(model.time)} holds them, such as "
                f"{np.median(self.columns[model.time].numbers[timed]):g}."
            )

    def _refuse_lost_choice(self, coding: Coding) -> None:
        columns, model = Columns(self.table), self.model
        dropped = excluded_by(Filter.of(model).choice, self.table, [])
        if dropped.any() and is_number(columns[model.time].type):
            dropped &= columns[model.time].numbers > 0
        refuse_lost_choice(
            model, coding, columns[model.choice].tally(dropped) if dropped.any() else ()
        )

    def as_recorded(self, choices: ChoiceSurvey) -> Model:
        """The model for a fit, with what these rows show of timeouts and of an unseen choice."""
        model, time = self.model, self.outcome.time
        rows = Labelled(self.outcome, choices.coding, self.count)
        with self.source.named():
            times = self._repeated(time, rows.responses)
            model = with_hidden_timeouts(model, times, bool(rows.undecided.any()))
        piled = rows.responses & after(time, model.deadline or np.inf)
        lower, upper = (rows.total(rows.responses & x & ~piled) for x in (rows.lower, rows.upper))
        if model.unseen or not (undecided := rows.total(piled | rows.undecided)):
            return model
        if lower <= STRAY_SHARE * undecided < upper:
            return model.replace(unseen="lower")
        # Clicks are rare by nature, and an ad that has none has no unseen ones.
        never_upper = lower and not (choices.seen[UPPER] or model.two_stage)
        return model.replace(unseen="upper") if never_upper else model
