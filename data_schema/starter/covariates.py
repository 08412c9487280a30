"""Which of the remaining columns are known before the response, and so could explain it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..encoding.outcome_columns import follows_time, named_as_accuracy, named_as_outcome
from ..io.columns import is_number
from .glance import Look, cells_of
from .outcomes import stimulus_of
from .roles import BOOKKEEPING, Roles
from .trials import Trials

_LATER = (
    r"\w*choice|keys|button|answer|action|conf|like[d]?|follow|comment|forward|share[d]?|hate|stay"
    r"|dwell|enter|positive|reward|points|valid|exclude[d]?|filter|attempt|bounce[d]?|cpm|earnings?"
)
"""Names of outcomes, besides those that a fit knows."""
_ENOUGH_ROWS = 10
"""A column gives the choice away if it does so in every cell, and in at least so many rows."""
_FOLLOWS_TIME, _MAY_FOLLOW_TIME = 0.9, 0.5
"""Rank correlations with the time. Between these, a column may as well be a strong cause."""
_AGREEMENT = 0.15
"""A stimulus agrees with the response this much more, or less, than half of the time."""


@dataclass(frozen=True)
class Covariates:
    trials: Trials
    roles: Roles

    @cached_property
    def right_response(self) -> Look | None:
        return stimulus_of(self.trials.choice, self.trials.looks)

    @cached_property
    def _candidates(self) -> list[Look]:
        roles = self.roles
        taken = (roles.person, roles.length, roles.weight, roles.count, *roles.named_people)

        def could_serve(look: Look) -> bool:
            later = named_as_outcome(look.name) or look.named(_LATER)
            aside = later or (look.named(BOOKKEEPING) and not self._is_a_trait(look))
            fits = (look.is_discrete or is_number(look.column.type)) and not look.is_clock
            return look is self.right_response or (fits and (look.is_stimulus or not aside))

        return [
            x for x in self.trials.looks if x not in taken and self._varies(x) and could_serve(x)
        ]

    def _is_a_trait(self, look: Look) -> bool:
        return self.roles.is_ad_log and look.named("version")

    def _varies(self, look: Look) -> bool:
        return len(np.unique(look.codes[self.trials.responses & (look.codes >= 0)])) > 1

    @cached_property
    def after_response(self) -> list[Look]:
        """Those whose rows show that they follow from the response, though their names do not."""
        others = [look for look in self._candidates if look is not self.right_response]
        found = [x for x in others if self._follows_time(x) or self._gives_choice(x)]
        few = [x for x in self._candidates if x.is_discrete and x not in found]
        for pair in itertools.combinations(few, 2):
            if self._gives_choice(*pair):  # As a stimulus and an accuracy do.
                known = [x for x in pair if x is self.right_response] or [
                    x for x in pair if x.is_stimulus
                ]
                found += [look for look in pair if look not in known]
        return list(dict.fromkeys(found))

    @cached_property
    def before_response(self) -> list[Look]:
        return [look for look in self._candidates if look not in self.after_response]

    def may_follow_time(self, look: Look) -> bool:
        return self._follows_time(look, _MAY_FOLLOW_TIME)

    def _follows_time(self, look: Look, least: float = _FOLLOWS_TIME) -> bool:
        rows = np.flatnonzero(self.trials.responses & (look.codes >= 0))
        rows = rows[np.argsort(self.trials.seconds[rows], kind="stable")]
        if look.is_discrete:
            return follows_time(look.codes[rows], self.trials.seconds[rows])
        ranks = np.searchsorted(np.sort(look.numbers[rows]), look.numbers[rows])
        return bool(abs(np.corrcoef(ranks, np.arange(len(rows)))[0, 1]) > least)

    def _gives_choice(self, *looks: Look) -> bool:
        """Whether no cell of these columns has both choices. Of many values, only absence tells."""
        rows = self.trials.responses
        codes = [x.codes if x.is_discrete else np.minimum(x.codes, 0) for x in looks]
        cell, upper = cells_of(*codes)[rows], self.trials.upper[rows]
        shares = np.bincount(cell, upper)[cell] / np.bincount(cell)[cell]
        # As a payout does, a column may have a value only after one of the choices.
        absent = codes[0][rows] < 0
        one_sided = len(looks) == 1 and absent.any() and len(set(upper[~absent])) == 1
        rarer = min(upper.sum(), (~upper).sum())
        return bool(rarer >= _ENOUGH_ROWS and (one_sided or np.isin(shares, (0, 1)).all()))

    def _agreements(self, look: Look) -> np.ndarray:
        """For each person: how often the first value goes with the upper choice, less a half."""
        rows, person = self.trials.responses, self.roles.person
        people = np.unique(
            person.codes[rows] if person else np.zeros(rows.sum()), return_inverse=True
        )[1]
        agrees = (look.codes == look.codes[rows].max()) == self.trials.upper
        return np.asarray(np.bincount(people, agrees[rows]) / np.bincount(people) - 0.5)

    @cached_property
    def stimulus(self) -> Look | None:
        """The column that says which way the evidence points, in whatever words."""
        if (
            self.right_response
            or self.roles.is_ad_log
            or named_as_accuracy(self.trials.choice.name)
        ):
            return self.right_response
        pairs = (
            x for x in self.before_response if len(np.unique(x.codes[self.trials.responses])) == 2
        )
        strength = {look: np.median(abs(self._agreements(look))) for look in pairs}
        return max(
            (x for x in strength if strength[x] > _AGREEMENT),
            key=strength.__getitem__,
            default=None,
        )

    @property
    def keys_are_counterbalanced(self) -> bool:
        agreements = self._agreements(self.stimulus) if self.stimulus else np.zeros(1)
        return bool(agreements.min() < -_AGREEMENT and agreements.max() > _AGREEMENT)
