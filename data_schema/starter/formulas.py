"""The formulas of a first model: few terms, each of which the rows can estimate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..io.columns import is_number
from ..rows import Floats, Mask
from .covariates import Covariates
from .glance import Look, cells_of
from .outcomes import has_fractions

_INSTRUCTIONS = {"speed", "accuracy", "fast", "accurate", "neutral", "spd", "acc"}
_CODED_FACTOR = r"cond\w*|group|type|category|emphasis|instruction"
_ITEM = r"stim\w*|item|image|file"
_MOST_CROSSED = 24
_ROWS_PER_TERM = 50


def _is_factor(look: Look) -> bool:
    coded = len(look.levels) > 2 and look.is_discrete and look.named(_CODED_FACTOR)
    two_codes = len(look.levels) == 2 and set(look.levels) != {"0", "1"}
    return coded or two_codes or not is_number(look.column.type)


@dataclass(frozen=True)
class Formulas:
    covariates: Covariates

    @property
    def _rows(self) -> Mask:
        return self.covariates.trials.responses

    @cached_property
    def _offered(self) -> list[Look]:
        """Without a lab's traits of people, so that the model also serves for each person alone."""
        covariates, roles = self.covariates, self.covariates.roles
        return [
            look
            for look in covariates.before_response
            if (look.is_discrete or has_fractions(look))
            and (roles.is_ad_log or not roles.is_between_people(look))
            and not covariates.may_follow_time(look)
        ]

    @cached_property
    def of_bound(self) -> list[Look]:
        """A call for speed or for accuracy moves the barriers."""
        return [look for look in self._offered if set(look.levels) <= _INSTRUCTIONS][:1]

    @cached_property
    def of_drift(self) -> list[Look]:
        """The stimulus comes first. A factor that only subdivides another is left out, unless it
        is a kind of stimulus, as a word's frequency is."""
        stimulus, within = self.covariates.stimulus, self.covariates.roles.lies_within
        offered = [look for look in self._offered if look not in self.of_bound]
        chosen: list[Look] = []
        for look in sorted(
            offered, key=lambda x: (x is not stimulus, _is_factor(x) and len(x.levels))
        ):
            coarser = [other for other in chosen if _is_factor(look) and within(look, other)]
            replaces = coarser == [stimulus] and len(look.levels) > 2 and not look.named(_ITEM)
            tried = [other for other in chosen if other not in coarser] + [look]
            if (replaces or not coarser) and (len(tried) == 1 or self._is_estimable(tried)):
                chosen = tried
        return chosen

    @property
    def unused(self) -> list[Look]:
        return [
            x for x in self.covariates.before_response if x not in self.of_drift + self.of_bound
        ]

    def _is_estimable(self, looks: list[Look]) -> bool:
        columns: list[Floats | Mask] = [np.ones(len(self._rows))]
        for look in looks:
            if _is_factor(look):
                columns += [look.codes == code for code in np.unique(look.codes[self._rows])[1:]]
            else:
                columns.append(np.nan_to_num(look.numbers))
                columns += [look.codes < 0] if self._has_gaps(look) else []
        matrix = np.array(columns, float)[:, self._rows]
        affordable = len(matrix) <= self._rows.sum() // _ROWS_PER_TERM
        return bool(affordable and np.linalg.matrix_rank(matrix) == len(matrix))

    def formula(self, looks: list[Look]) -> str:
        """A condition moves the drift toward the right response, so it is crossed with that."""
        terms = list(map(self.term, looks))
        if (
            len(looks) < 2
            or looks[0] is not self.covariates.stimulus
            or not self._can_cross(*looks)
        ):
            return "~ " + (" + ".join(terms) or "1")
        others = terms[1] if len(terms) == 2 else f"({' + '.join(terms[1:])})"
        return f"~ {terms[0]} * {others}"

    def _can_cross(self, stimulus: Look, *others: Look) -> bool:
        sizes = [len(np.unique(x.codes[self._rows])) if _is_factor(x) else 2 for x in others]
        cells = (len(np.unique(cells_of(stimulus.codes, x.codes)[self._rows])) for x in others)
        full = all(filled >= 2 * size for filled, size in zip(cells, sizes, strict=True))
        return full and 2 * sum(sizes) <= min(
            _MOST_CROSSED, int(self._rows.sum()) // _ROWS_PER_TERM
        )

    def _has_gaps(self, look: Look) -> bool:
        return bool((look.codes[self._rows] < 0).any())

    def term(self, look: Look) -> str:
        """In a way that keeps the rows where the column has no value."""
        name = look.spelt
        if not _is_factor(look):
            return f"fill({name}, 0) + missing({name})" if self._has_gaps(look) else name
        if self._has_gaps(look):
            return f"C({name}, keep_missing=True)"
        return f"C({name})" if len(look.words) < len(look.levels) else name
