"""What the other columns are: the person, the ad's length, conditions, or further outcomes."""

import itertools
import keyword
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..encoding.outcome_columns import follows_time, named_as_length, named_as_outcome
from ..io.columns import is_number
from ..names import words_of
from ..rows import Floats, Ints, Mask
from .glance import FEW_LEVELS, Look
from .outcomes import stimulus_of

_PERSON = (
    r"subj\w*|sub|participants?\w*|person|user|uid|userid|pp?id|ppt?|ppn|sid|vpn?|observer|animal"
    r"|monkey|rat|mouse|worker\w*|prolific pid|device id|visitor|viewer"
)
_BOOKKEEPING = (
    r"id|idx|index|n|nr|no|num(ber)?|trials?\d*|this\w*|block|session|run|order|row|unnamed|column"
    r"|date|dt|time|ms|frame ?rate|file|seed"
)
_LATER = (
    r"\w*choice|keys|button|answer|action|like[d]?|follow|comment|forward|share[d]?|hate|stay"
    r"|dwell|enter|positive|reward|points|valid|exclude[d]?|bounce[d]?|cpm|earnings?"
)
"""Names of outcomes, besides those that a fit knows."""
_OF_ADS = r"ads?|click(ed)?|campaign|impression|publisher|creative|install(ed)?|skip\w*|video"
_INSTRUCTIONS = {"speed", "accuracy", "fast", "accurate", "neutral", "spd", "acc"}
_CODED_FACTOR = r"cond\w*|group|type|category|emphasis|instruction"
_LEAST_PEOPLE = 5
"""Errors that are clustered on fewer people are too rough to use."""
_MOST_CROSSED = 24
_ROWS_PER_TERM = 50
_ENOUGH_ROWS = 10
"""A column gives the choice away if it does so in every cell, and in at least so many rows."""
_FOLLOWS_TIME = 0.5
"""A column of many values with this rank correlation is taken to follow from the time."""


@dataclass(frozen=True)
class OtherColumns:
    """The columns besides the outcomes, in the rows that hold a response."""

    looks: list[Look]
    choice: Look
    seconds: Floats
    upper: Mask
    rows: Mask

    @cached_property
    def is_ad_log(self) -> bool:
        names = any(look.named(_OF_ADS) for look in (*self.looks, self.choice))
        return names or bool({"click", "install"} & set(self.choice.levels))

    @cached_property
    def length(self) -> Look | None:
        found = (x for x in self.looks if named_as_length(x.name) and is_number(x.column.type))
        return next(found, None) if self.is_ad_log else None

    @cached_property
    def person(self) -> Look | None:
        """One named so, or else one whose values each fill a single stretch of the rows."""
        repeated = [x for x in self.looks if 1 < len(x.levels) < 0.9 * len(x.codes)]
        repeated = [x for x in repeated if (x.codes[self.rows] >= 0).all()]
        named = [x for x in repeated if x.named(_PERSON) or words_of(x.name) == "id"]
        in_runs = [
            x
            for x in repeated
            if np.count_nonzero(np.diff(x.codes)) < len(x.levels) > FEW_LEVELS
            and not (self.is_ad_log or x.named(_BOOKKEEPING) or x.is_stimulus)
        ]
        return max(named or in_runs, key=lambda look: len(look.levels), default=None)

    @property
    def person_keys(self) -> list[str]:
        """The columns that tell people apart. Each group may number its own from 1."""
        if not (person := self.person):
            return []
        groups = (x for x in self.looks if x.named("group") and not self._lies_within(person, x))
        return [*(look.name for look in groups), person.name]

    @property
    def has_enough_people(self) -> bool:
        return self.person is not None and len(self.person.levels) >= _LEAST_PEOPLE

    @cached_property
    def stimulus(self) -> Look | None:
        return stimulus_of(self.choice, self.looks)

    @cached_property
    def _candidates(self) -> list[Look]:
        def could_serve(look: Look) -> bool:
            if look is self.stimulus:
                return True
            later = named_as_outcome(look.name) or look.named(_LATER)
            aside = (later or look.named(_BOOKKEEPING)) and not look.is_stimulus
            varies = len(np.unique(look.codes[self.rows & (look.codes >= 0)])) > 1
            fits = len(look.levels) <= FEW_LEVELS or is_number(look.column.type)
            spellable = look.name.isprintable() and "`" not in look.name
            return varies and fits and spellable and not aside and not look.is_clock

        return [x for x in self.looks if x not in (self.person, self.length) and could_serve(x)]

    @cached_property
    def after_response(self) -> list[Look]:
        """Those whose rows show that they follow from the response, though their names do not."""
        few = [look for look in self._candidates if len(look.levels) <= FEW_LEVELS]
        alone = [x for x in self._candidates if self._follows_time(x) or self._gives_choice(x)]
        pairs = itertools.combinations([look for look in few if look not in alone], 2)
        together = [x for pair in pairs if self._gives_choice(*pair) for x in pair]
        found = dict.fromkeys(alone + together)
        return [look for look in found if not (look is self.stimulus or look.is_stimulus)]

    def _follows_time(self, look: Look) -> bool:
        rows = np.flatnonzero(self.rows & (look.codes >= 0))
        rows = rows[np.argsort(self.seconds[rows], kind="stable")]
        if len(look.levels) <= FEW_LEVELS:
            return follows_time(look.codes[rows], self.seconds[rows])
        values = look.column.numbers[rows]
        ranks = np.searchsorted(np.sort(values), values)
        return bool(abs(np.corrcoef(ranks, np.arange(len(rows)))[0, 1]) > _FOLLOWS_TIME)

    def _gives_choice(self, *looks: Look) -> bool:
        """Whether no cell of these columns has both choices. Of many values, only absence tells."""
        codes = [x.codes if len(x.levels) <= FEW_LEVELS else np.minimum(x.codes, 0) for x in looks]
        cell, upper = _cells(codes)[self.rows], self.upper[self.rows]
        shares = np.bincount(cell, upper)[cell] / np.bincount(cell)[cell]
        unusual = min(upper.sum(), (~upper).sum())
        # As a payout does, a column may have a value only after one of the choices.
        absent = codes[0][self.rows] < 0
        one_sided = absent.any() and len(set(upper[~absent])) == 1 and len(looks) == 1
        return bool(unusual >= _ENOUGH_ROWS and (one_sided or np.isin(shares, (0, 1)).all()))

    @cached_property
    def before_response(self) -> list[Look]:
        """Those that could enter a formula."""
        return [look for look in self._candidates if look not in self.after_response]

    @cached_property
    def instruction(self) -> Look | None:
        """A call for speed or for accuracy, which moves the barriers."""
        found = (x for x in self.before_response if set(x.levels) <= _INSTRUCTIONS)
        return None if self.is_ad_log else next(found, None)

    @cached_property
    def conditions(self) -> list[Look]:
        """Those that the drift starts with: each adds something, and the rows can afford them."""
        offered = [x for x in self.before_response if x is not self.instruction]
        offered = [x for x in offered if len(x.levels) <= FEW_LEVELS or _is_measure(x)]
        offered.sort(key=lambda look: (look is not self.stimulus, not look.is_stimulus))
        chosen, room = list[Look](), self.rows.sum() // _ROWS_PER_TERM
        for look in offered:
            if any(self._refines(other, look) for other in chosen):
                continue
            tried = [other for other in chosen if not self._refines(look, other)] + [look]
            if len(tried) == 1 or self._is_estimable(tried, room):
                chosen = tried
        return chosen

    def _refines(self, finer: Look, coarser: Look) -> bool:
        return is_factor(finer) and self._lies_within(finer, coarser)

    def _lies_within(self, finer: Look, coarser: Look) -> bool:
        """Whether each value of one column goes with only one of the other."""
        cells = _cells([finer.codes, coarser.codes])[self.rows]
        return len(set(cells)) == len(set(finer.codes[self.rows]))

    def _is_estimable(self, looks: list[Look], room: int) -> bool:
        columns: list[Floats | Mask] = [np.ones(len(self.rows))]
        for look in looks:
            if is_factor(look):
                columns += [look.codes == code for code in np.unique(look.codes[self.rows])[1:]]
            else:
                absent = look.column.missing
                columns += [np.nan_to_num(look.column.numbers)] + [absent] * int(
                    absent[self.rows].any()
                )
        matrix = np.array(columns, float)[:, self.rows]
        return len(matrix) <= room and np.linalg.matrix_rank(matrix) == len(matrix)

    def formula(self, looks: list[Look]) -> str:
        """A condition moves the drift toward the right response, so it is crossed with that."""
        terms = list(map(self.term, looks))
        if len(looks) > 1 and looks[0] is self.stimulus and self._fills_crossing(looks):
            return f"~ {terms[0]} * " + (
                terms[1] if len(terms) == 2 else f"({' + '.join(terms[1:])})"
            )
        return "~ " + (" + ".join(terms) or "1")

    def _fills_crossing(self, looks: list[Look]) -> bool:
        sizes = [len(look.levels) if is_factor(look) else 2 for look in looks]
        cells = (len(set(_cells([looks[0].codes, x.codes])[self.rows])) for x in looks[1:])
        full = all(n >= 2 * size for n, size in zip(cells, sizes[1:], strict=True))
        return full and 2 * sum(sizes[1:]) <= min(_MOST_CROSSED, self.rows.sum() // _ROWS_PER_TERM)

    def term(self, look: Look) -> str:
        """As a formula spells it, in a way that keeps the rows where it has no value."""
        plain = look.name.isidentifier() and not keyword.iskeyword(look.name)
        name = look.name if plain else f"`{look.name}`"
        if (look.codes[self.rows] < 0).any():
            return (
                f"C({name}, keep_missing=True)"
                if is_factor(look)
                else f"fill({name}, 0) + missing({name})"
            )
        numbered = len(look.words) < len(look.levels)
        return f"C({name})" if is_factor(look) and numbered else name


def is_factor(look: Look) -> bool:
    coded = 2 < len(look.levels) <= FEW_LEVELS and look.named(_CODED_FACTOR)
    return coded or not is_number(look.column.type)


def _is_measure(look: Look) -> bool:
    """Whole numbers with many values may be the numbers of items."""
    numbers = look.column.numbers
    return bool((np.nan_to_num(numbers) % 1).any())


def _cells(codes: list[Ints]) -> Ints:
    """A number for each combination of codes."""
    return np.asarray(np.ravel_multi_index([x + 1 for x in codes], [x.max() + 2 for x in codes]))
