"""Which labels stand for the two choices, and whether both are ever made."""

from itertools import chain

import numpy as np

from ..errors import DataError
from ..io.sources import Source
from ..names import label_key, listed, shown
from ..spec.model import Model
from .outcome import Coding, Outcome
from .screening import Screening
from .survey import needed_columns

_LISTED_LABELS = 12


class ChoiceSurvey:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.coding = Coding(model.lower, model.upper)
        self.seen = np.zeros(2, dtype=np.bool_)
        """Whether a response has each choice."""
        self._labels: dict[str, int] = {}

    def add(self, outcome: Outcome | None) -> bool:
        """Whether both choices have now been seen."""
        assert outcome is not None
        self.coding = outcome.learn(self.coding)
        for side, label in enumerate((self.coding.lower, self.coding.upper)):
            self.seen[side] |= (outcome.holding(label) & outcome.chosen).any()
        if not self.seen.all() and len(self._labels) < _LISTED_LABELS:
            self._labels |= outcome.choice.tally(outcome.chosen & ~outcome.at_deadline)
        return bool(self.seen.all())

    def check(self) -> None:
        """A label that no row holds is misspelt, unless the model names all that they do hold."""
        model = self.model
        named = {label_key(x) for x in (model.lower, model.upper) if x is not None}
        unnamed = set(map(label_key, self._labels)) - named
        for role, seen in zip(("lower", "upper"), self.seen, strict=True):
            if (label := getattr(model, role)) is not None and unnamed and not seen:
                remedy = " If nobody made that choice, name both upper and lower."
                raise DataError(
                    f"{role} is {shown(label)}, but no usable row of the choice column "
                    f"{shown(model.choice)} holds it. Its values are {listed(self._labels)}."
                    + (remedy if len(named) == 1 else "")
                )


def learn_coding(source: Source, model: Model, sample: Outcome) -> ChoiceSurvey:
    """From a sample. If that lacks a choice, read on until both have been seen."""
    columns, survey = needed_columns(source, model, "required", []), ChoiceSurvey(model)
    outcomes = source.map(lambda table: Screening(model, table, "required").outcome, columns)
    if not any(map(survey.add, chain([sample], outcomes))):
        with source.named():
            survey.check()
        # Either there is only one choice, or the labels are unclear.
        list(source.map(lambda t: Screening(model, t, "required").decode(survey.coding), columns))
    return survey
