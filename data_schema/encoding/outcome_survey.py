"""What the outcomes of the data show: their coding, their unit, and how they were recorded."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..io.sources import Source
from ..names import label_key, listed, shown
from ..rows import LOWER, UPPER, Floats, Mask
from ..spec.model import Model
from .outcome import Coding, Outcome, after
from .rounding import check_rounding
from .screening import OutcomeMode, Screening
from .selection import Filter
from .survey import needed_columns
from .time_checks import check_times
from .timeouts import before_pile, refuse_ambiguous, refuse_pile

_SAMPLED_ROWS = 16_384
"""Enough to show a fault that a thousandth of the rows have."""
_LISTED_LABELS = 12


class Choosing(NamedTuple):
    coding: Coding
    seen: Mask
    """Whether a response has each choice."""


def learn_coding(sample: "OutcomeSample") -> Choosing:
    """From the sample. If that lacks a choice, read on until both have been seen."""
    source, model = sample.source, sample.model
    columns, survey = needed_columns(source, model, "required", []), _CodingSurvey(model)
    outcomes = source.map(lambda table: Screening(model, table, "required").outcome, columns)
    if not any(map(survey.add, chain([sample.outcome], outcomes))):
        with source.named():
            survey.check()
        # Either there is only one choice, or the labels are unclear.
        list(source.map(lambda t: Screening(model, t, "required").decode(survey.coding), columns))
    return Choosing(survey.coding, survey.seen)


class _CodingSurvey:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.coding = Coding(model.lower, model.upper)
        self.seen = np.zeros(2, dtype=np.bool_)
        self.labels: dict[str, int] = {}

    def add(self, outcome: Outcome | None) -> bool:
        assert outcome is not None
        self.coding = outcome.learn(self.coding)
        for side, label in enumerate((self.coding.lower, self.coding.upper)):
            self.seen[side] |= (outcome.holding(label) & outcome.chosen).any()
        if not self.seen.all() and len(self.labels) < _LISTED_LABELS:
            self.labels |= outcome.choice.tally(outcome.chosen & ~outcome.at_deadline)
        return bool(self.seen.all())

    def check(self) -> None:
        """A label that no row holds is misspelt, unless the model names all that they do hold."""
        model = self.model
        named = {label_key(x) for x in (model.lower, model.upper) if x is not None}
        unnamed = set(map(label_key, self.labels)) - named
        for role, seen in zip(("lower", "upper"), self.seen, strict=True):
            if (label := getattr(model, role)) is not None and unnamed and not seen:
                remedy = " If nobody made that choice, name both upper and lower."
                raise DataError(
                    f"{role} is {shown(label)}, but no usable row of the choice column "
                    f"{shown(model.choice)} holds it. Its values are {listed(self.labels)}."
                    + (remedy if len(named) == 1 else "")
                )


class OutcomeSample:
    """The outcomes of some rows from all over the data."""

    def __init__(self, source: Source, model: Model, mode: OutcomeMode) -> None:
        self.source, self.model = source, model
        columns = needed_columns(source, model, mode, [])
        try:
            batch = Screening(model, source.sample(columns, _SAMPLED_ROWS), mode)
            counted = model.count and mode == "required"
            count = batch.columns[model.count or ""].numbers if counted else 1.0
        except DataError:  # Read in turn, the error gains its file and its true count.
            list(
                source.map(lambda t: Screening(model, t, mode).decode(Coding(None, None)), columns)
            )
            raise
        assert batch.outcome is not None
        self.outcome = batch.outcome
        self.count = np.broadcast_to(np.nan_to_num(count, posinf=0).clip(0), batch.columns.rows)

    def _repeated(self, values: Floats, rows: Mask) -> Floats:
        """The values of these rows, each about as often as its count says."""
        scale = min(_SAMPLED_ROWS / max(self.count.sum(), 1), 1.0)
        return np.repeat(values[rows], np.ceil(self.count[rows] * scale).astype(int))

    def check_times(self, usual: float | None = None) -> None:
        """`usual` is a typical time of the rows to which the model was fitted, if it has been."""
        model, outcome = self.model, self.outcome
        duration = pa.types.is_duration(self.source.type(model.time))
        with self.source.named():
            written = outcome.written[~(outcome.excluded | outcome.listed)]
            check_times(model, written, duration, usual)

    def as_recorded(self, choosing: Choosing) -> Model:
        """The model for a fit, with what these rows show of timeouts and of an unseen choice."""
        model, outcome, (coding, seen) = self.model, self.outcome, choosing
        lower, upper = outcome.holding(coding.lower), outcome.holding(coding.upper)
        responses = outcome.chosen & (lower | upper)
        rows = self.source.rows * self.count.sum() / min(max(self.source.rows, 1), _SAMPLED_ROWS)
        with self.source.named():
            if Filter.of(model).choice and seen.sum() == 1 and not model.unseen:
                raise DataError(
                    "where leaves only one choice, and selecting rows by their choice would bias "
                    f"the fit. Take {shown(model.choice)} out of where."
                )
            refuse_ambiguous(model, outcome, coding, self.count)
            refuse_pile(model, self._repeated(outcome.written, responses))
            check_rounding(model, self._repeated(outcome.written, responses), max(rows, 1))
        earlier = before_pile(model, self._repeated(outcome.time, responses))
        piled = responses & after(outcome.time, earlier.deadline or np.inf)
        timed_out = piled.any() or outcome.undecided(lower, upper).any()
        no_lower = not (responses & lower & ~piled).any() if piled.any() else not seen[LOWER]
        go_no_go = seen[UPPER] and no_lower and timed_out and model.unseen is None
        return earlier.replace(unseen="lower") if go_no_go else earlier
