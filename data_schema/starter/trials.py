"""Which rows are trials, and what became of those that hold no response."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..encoding.outcome_columns import named_as_outcome
from ..names import Label
from ..rows import Floats, Mask
from .glance import Look
from .outcomes import NO_RESPONSE, PILE, as_label

_PRACTICE = r"^prac|practi[cs]e"
_OTHER_SCREENS = r"^(fix(ation)?|feedback|instruct\w*|blank|iti|break|train(ing)?|warm.?up|demo)$"
_NAMES_SCREENS = r"screen|zone|task|phase|display|sender|part|block\w*|procedure|trial type"
"""Elsewhere, "feedback" and "training" can be conditions."""
_FEW_ROWS = 3
_LAST_PART, _CROWDED = 0.1, 4
"""With so many responses in the last tenth before the slowest, a deadline has cut them off."""
_PILE_RATIO = 3
"""A pile has this many times the rows of the equal stretch before it."""
_SET_APART = 2
"""A pile at this multiple of all other times is a code, such as 9999."""


@dataclass(frozen=True)
class Trials:
    looks: list[Look]
    """Of the columns besides the outcomes."""
    choice: Look
    time: Look
    seconds: Floats
    upper: Mask
    lower: Mask

    @cached_property
    def _timed(self) -> Mask:
        """The rows with a choice and a time, some of which may yet be timeouts."""
        return np.asarray((self.upper | self.lower) & (self.seconds > 0))

    @cached_property
    def _labelled(self) -> tuple[list[str], Mask]:
        """The conditions that leave out what is labelled as no trial, and the rows they keep."""
        conditions, kept = [], np.ones(len(self.seconds), np.bool_)
        for look in self.looks:
            marks = look.matching(_PRACTICE)
            marks += look.matching(_OTHER_SCREENS) if look.named(_NAMES_SCREENS) else []
            marks += look.matching("^(1|yes)$") if look.named_just("(is )?practi[cs]e") else []
            passes = ~look.column.is_in(marks)
            if (kept & ~passes).any() and (kept & passes & self._timed).any():
                test = f"{look.spelt} not in {list(map(as_label, dict.fromkeys(marks)))!r}"
                if (passes & self._timed & (look.codes < 0)).sum() > (
                    passes & self._timed
                ).sum() / 2:
                    test = f"(missing({look.spelt}) or {test})"
                else:
                    passes &= look.codes >= 0
                conditions.append(test)
                kept &= passes
        return conditions, kept

    @cached_property
    def _in_loop(self) -> Look | None:
        """A column that missed trials fill, and the other rows with no response do not."""
        kept = self._labelled[1]
        silent = kept & ~self._timed
        lacking = {
            look: np.count_nonzero(silent & (look.codes < 0))
            for look in self.looks
            if (look.codes[kept & self._timed] >= 0).all() and not named_as_outcome(look.name)
        }
        telling = [look for look, count in lacking.items() if 0 < count < silent.sum()]
        return max(telling, key=lacking.__getitem__, default=None)

    @cached_property
    def kept(self) -> Mask:
        """The rows that are trials, with or without a response."""
        return self._labelled[1] & (self._in_loop.codes >= 0 if self._in_loop else True)

    @cached_property
    def responses(self) -> Mask:
        return np.asarray(self.kept & self._timed & ~self._piled)

    @cached_property
    def _piled(self) -> Mask:
        """The rows that share the latest time, if they are too many for chance."""
        times = np.where(self.kept, self.seconds, np.nan)
        latest = np.max(times, where=np.isfinite(times), initial=0)
        pile = times > latest * (1 - PILE)
        before = ~pile & (times > latest * (1 - 2 * PILE))
        enough = pile.sum() > _FEW_ROWS + _PILE_RATIO * (before.sum() + 1)
        return np.asarray(pile & enough & (times < latest / _SET_APART).any())

    def _deadline(self) -> float | None:
        """Where timeouts were logged or, if they have no times, where the responses are cut off."""
        times, missed = self.seconds[self.responses], self.kept & ~self.responses
        if missed.sum() < _FEW_ROWS or not len(times):
            return None
        labelled = self.choice.column.is_in(self.choice.matching(NO_RESPONSE))
        waited = self.seconds[missed & labelled & (self.seconds > 0)]
        if not len(waited) or np.std(waited) > PILE * np.median(waited):
            waited = self.seconds[self._piled & (self.seconds < _SET_APART * times.max())]
        is_code = self._piled.any() and set(f"{self.time.numbers[self._piled][0]:.0f}") == {"9"}
        if len(waited) and not is_code:
            return _to_milliseconds(np.median(waited), np.floor)
        one_sided = (
            not (self.responses & self.upper).any() or not (self.responses & self.lower).any()
        )
        crowded = np.count_nonzero(times > (1 - _LAST_PART) * times.max()) >= _CROWDED
        return _to_milliseconds(times.max(), np.ceil) if crowded or one_sided else None

    def keys(self, step: float | None) -> dict[str, Any]:
        """`where`, `deadline` and `timeout`, as far as they are needed."""
        conditions, keys = list(self._labelled[0]), dict[str, Any]()
        if (deadline := self._deadline()) and step:
            deadline = float(step * np.floor(deadline / step + PILE))
        if deadline:
            conditions += [f"not missing({self._in_loop.spelt})"] if self._in_loop else []
            keys["deadline"] = deadline
            keys |= {"timeout": codes} if (codes := self._timeout_codes()) else {}
        elif words := [x for x in self.time.words if x != "none" and self._is_timeout(x)]:
            conditions.append(f"{self.time.spelt} not in {words!r}")
        return keys | ({"where": " and ".join(conditions)} if conditions else {})

    @staticmethod
    def _is_timeout(word: str) -> bool:
        return bool(re.match(NO_RESPONSE, word))

    def _timeout_codes(self) -> list[Label]:
        """An empty time, or 0, is one of them only if timeouts have no pile of their own."""
        missed = self.kept & ~self.responses & (not self._piled.any())
        chosen = self.upper | self.lower
        codes = [*self.choice.matching(NO_RESPONSE), *filter(self._is_timeout, self.time.words)]
        codes += [""] if (missed & chosen & self.time.column.missing).any() else []
        codes += ["0"] if (missed & chosen & (self.seconds == 0)).any() else []
        return list(map(as_label, dict.fromkeys(codes)))


def _to_milliseconds(seconds: Any, rounding: np.ufunc) -> float:
    return float(rounding(np.round(1e3 * seconds, 6)) / 1e3)
