"""The columns that are no covariates: the person, the ad's length, weights and counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..encoding.outcome_columns import named_as_accuracy, named_as_length
from ..io.columns import is_number
from .glance import Look, cells_of
from .outcomes import CLICK, has_fractions
from .trials import Trials

_WHO = (
    "subj(ect)?|sub|participants?|person|user|observer|animal|monkey|rat|mouse|worker|visitor"
    "|viewer|pp[nt]?|vpn?"
)
_PERSON = (
    rf"({_WHO})(( \w+)? ?(id|idx|nr|no|num|number|code|name))?|[psu]?id|(prolific|device) p?id"
)
BOOKKEEPING = (
    r"id|idx|index|n|nr|no|num(ber)?|count|trials?\d*$|(trial|block)(num|nr)|this\w*|block|session"
    r"|run|order|row|unnamed|column|date|dt|time|ms|frame ?rate|file|seed|delay|parity|version"
)
_OF_ADS = r"ads?|click(ed)?|campaign|impressions?|publisher|creative|install(ed)?|skip\w*|video"
_MOST_UNNAMED = 0.02
"""A column of people may be empty in this share of the responses."""
_ROWS_OF_A_PERSON = 20
"""At least, for a column whose name does not say that it holds people."""
_FEWEST_UNNAMED = 13
"""Such a column with fewer values could be a condition, by which the rows were sorted."""


@dataclass(frozen=True)
class Roles:
    trials: Trials

    @property
    def looks(self) -> list[Look]:
        return self.trials.looks

    @cached_property
    def is_ad_log(self) -> bool:
        """By a choice to click, or by two names. One, such as `video`, can be a lab's."""
        choice = self.trials.choice
        clicks = choice.named("click(s|ed)?") or bool({"click", "install"} & set(choice.levels))
        signs = sum(look.named(_OF_ADS) for look in self.looks) + choice.named(CLICK)
        return clicks or (signs > 1 and not named_as_accuracy(choice.name))

    def _amount(self, pattern: str) -> Look | None:
        return next(
            (x for x in self.looks if x.named_just(pattern) and is_number(x.column.type)), None
        )

    @cached_property
    def length(self) -> Look | None:
        found = (x for x in self.looks if named_as_length(x.name) and is_number(x.column.type))
        return next(found, None) if self.is_ad_log else None

    @cached_property
    def weight(self) -> Look | None:
        """In a lab, `weight` alone may be the person's or the stimulus's."""
        return self._amount("(sampl(e|ing) )" + "?" * self.is_ad_log + "weights?|ipw")

    @cached_property
    def count(self) -> Look | None:
        return self._amount("(n )?impressions|count|n") if self.is_ad_log else None

    @cached_property
    def named_people(self) -> list[Look]:
        return [look for look in self.looks if look.named_just(_PERSON) and not has_fractions(look)]

    @cached_property
    def person(self) -> Look | None:
        """One named so, or else one whose many values each fill a single stretch of the rows."""
        rows = self.trials.responses

        def repeats(look: Look) -> bool:
            known = look.codes[rows & (look.codes >= 0)]
            is_filled = len(known) >= (1 - _MOST_UNNAMED) * int(rows.sum())
            return is_filled and 1 < len(np.unique(known)) < len(known)

        def fills_stretches(look: Look) -> bool:
            people = len(look.levels)
            many = _FEWEST_UNNAMED <= people <= len(look.codes) / _ROWS_OF_A_PERSON
            return many and int(np.count_nonzero(np.diff(look.codes))) < people

        others = (
            x for x in self.looks if not (self.is_ad_log or x.named(BOOKKEEPING) or x.is_stimulus)
        )
        found = list(filter(repeats, self.named_people)) or filter(fills_stretches, others)
        return min(found, key=lambda look: look.named_just("id"), default=None)

    @property
    def person_keys(self) -> list[Look]:
        """The columns that tell people apart. Each group may number its own from 1."""
        if not (person := self.person):
            return []
        return [
            *(x for x in self.looks if x.named("group") and not self.lies_within(person, x)),
            person,
        ]

    def is_between_people(self, look: Look) -> bool:
        person = self.person
        return bool(person and (look in self.person_keys or self.lies_within(person, look)))

    def lies_within(self, finer: Look, coarser: Look) -> bool:
        """Whether each value of one column goes with only one of the other."""
        rows = self.trials.responses
        cells = cells_of(finer.codes, coarser.codes)
        return len(np.unique(cells[rows])) == len(np.unique(finer.codes[rows]))
