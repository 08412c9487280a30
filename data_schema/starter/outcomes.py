"""Which columns hold the time and the choice, and how they are coded."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from ..encoding.outcome_columns import named_as_accuracy
from ..errors import DataError
from ..io.columns import as_number
from ..limits import FEW_LEVELS
from ..names import Label, label_key, listed, shown, words_of
from ..rows import Mask
from .glance import Look

# Patterns of names, the likeliest first.
_RESPONSE_TIME = r"rts?|(resp(onse)?|reaction|decision|click|action) ?time|latency"
_OTHER_TIMES = (r"time|seconds|secs|ms", r"duration", r"column \d+|\w*(zeit|tijd|temps|tiempo)")
_NO_RESPONSE_TIME = r"length|exposure|video|isi|iti|soa|(ad|stim\w*|fix\w*|cue) (duration|time)"
CLICK = r"click(s|ed)?|action"
_RESPONSE = r"choice|chosen|resp(onse)?|decision|keys?|button"
_ACTED = r"action|acted|event|click(ed)?|close[d]?|resp\w*|rttime|key\w*"
_READY = r"end(ed)?|complete[d]?|skip\w*"

_UPPER = (
    *("click", "clicked", "install", "yes", "y", "correct", "upper", "right", "accept", "word"),
    *("hit", "ja", "wahr", "richtig", "vrai"),
)
NO_RESPONSE = r"^(time[d _-]*out|no[ _-]?resp(onse)?|none|miss(ed)?|too[ _-]?(slow|late))$"
_STRAY_SHARE = 0.05
"""A third value of the choice in more rows than this is a third alternative."""
_MILLISECONDS = 100
_NEARLY_ALL = 0.9
_UNITS = {"s": 1e11, "ms": 1e14, "us": 1e17}
"""The unit of a clock that counts from 1970 shows in its size."""
_MIXED = 0.25
"""In order of time, a choice changes about twice as often as its rarer value occurs. A flag that
is made from the time changes less than this often."""
PILE = 0.02
"""Times that differ by less than this share were all logged at a deadline."""


def _question(role: str, names: list[str]) -> DataError:
    return DataError(
        f"Which column holds the {role}? Name it with --{role}: one of {listed(names, 30)}."
    )


def _only(role: str, found: list[Look], exact: str) -> Look | None:
    """The one candidate, or the one whose name says nothing else."""
    plain = [look for look in found if look.named_just(exact)]
    if len(found := plain[:1] or found) > 1:
        raise _question(role, [look.name for look in found])
    return found[0] if found else None


def find_time(looks: list[Look]) -> str:
    """A column named as a response time, a difference of two moments, or a column that could be."""
    times = [x for x in looks if _is_timed(x) and not x.is_clock]
    named = [look for look in times if look.named(_RESPONSE_TIME)]
    # The key that ends the instructions has a time too, but in few rows.
    filled = {look.name: np.count_nonzero(look.numbers > 0) for look in named}
    named = [look for look in named if 2 * filled[look.name] > max(filled.values())]
    if found := _only("time", named, _RESPONSE_TIME):
        return found.name
    if difference := _difference([look for look in looks if look.is_clock]):
        return difference
    others = [x for x in times if not (x.named(_NO_RESPONSE_TIME) or _counts_up(x))]
    varied = [x for x in others if len(x.levels) > min(FEW_LEVELS, len(x.codes) // 2)]
    tiers = [[x for x in varied if x.named(pattern)] for pattern in _OTHER_TIMES]
    tiers += [[x for x in others if x.named(_OTHER_TIMES[0])], list(filter(has_fractions, varied))]
    for tier in tiers:
        if found := _only("time", tier, "time"):
            return found.name
    raise _question("time", [look.name for look in times or looks])


def has_fractions(look: Look) -> bool:
    """Whole numbers with many values may be those of people or of items."""
    return bool((np.nan_to_num(look.numbers) % 1).any())


def _is_timed(look: Look) -> bool:
    return bool((look.numbers > 0).any()) and not set(look.levels) <= {"0", "1", "-1"}


def _counts_up(look: Look) -> bool:
    """As a trial's number does, and a clock."""
    rises = np.diff(look.numbers) > 0
    return bool(rises.sum() > _NEARLY_ALL * len(rises))


def _difference(clocks: list[Look]) -> str | None:
    """From the last moment before which nobody could act, to the action."""
    acted = [look for look in clocks if look.named(_ACTED)]
    if len(acted) > 1 and np.sum([np.isfinite(x.moments) for x in acted], axis=0).max() == 1:
        raise DataError(
            f"Each action has its time in a column of its own: {listed(x.name for x in acted)}. "
            "Merge those into one column, since a row has one time."
        )
    if not (later := _only("time", acted, _ACTED)):
        return None
    gaps = {x: later.moments - x.moments for x in clocks if x is not later}
    half = np.isfinite(later.moments).sum() / 2
    before = [look for look, gap in gaps.items() if (gap > 0).sum() > half]
    before = [look for look in before if look.named(_READY)] or before
    earlier = min(before, key=lambda look: np.nanmedian(gaps[look]), default=None)
    return f"{later.name} - {earlier.name}" if earlier else None


def time_unit(time: Look, ends: list[Look]) -> str | None:
    """None for seconds. `ends` are the columns that the time is the difference of, if any."""
    positive = time.numbers[time.numbers > 0]
    if pa.types.is_duration(time.column.type) or not len(positive):
        return None
    if ends and (size := np.nanmedian(ends[0].column.numbers)) > _UNITS["s"]:
        return next((unit for unit, below in _UNITS.items() if size < below), "ns")
    return "ms" if np.median(positive) >= _MILLISECONDS else None


def find_choice(looks: list[Look], time: Look) -> str:
    """A response is used as it is where a column says which one was right. Else accuracy is."""
    few = [x for x in looks if x.levels and x.is_discrete and not x.is_stimulus]
    answers = {look: _answers(look, time) for look in few}
    found = [look for look in few if len(answers[look]) >= 2]
    accuracies = [look for look in found if named_as_accuracy(look.name)]
    responses = [x for x in found if x.named(_RESPONSE) and x not in accuracies]
    coded = [x for x in responses if len(answers[x]) == 2 and stimulus_of(x, looks)]
    clicks = [look for look in found if look.named(CLICK) and not _tells_time(look, time)]
    # In a go/no-go task, only one response has a time.
    withheld = np.mean(~(time.numbers > 0)) > _STRAY_SHARE and not responses
    single = [
        x for x in few if withheld and len(answers[x]) == 1 and x.named(f"{CLICK}|{_RESPONSE}")
    ]
    rest = [look for look in found if len(answers[look]) == 2]
    for tier in (clicks, coded, single, accuracies, responses, rest):
        # Of Stim.ACC and Probe.ACC, the first goes with Stim.RT.
        same = [x for x in tier if words_of(x.name).split()[:1] == words_of(time.name).split()[:1]]
        if look := _only("choice", same or tier, f"{CLICK}|{_RESPONSE}|correct|acc(uracy)?"):
            return look.name
    raise _question("choice", [look.name for look in found or looks])


def _tells_time(choice: Look, time: Look) -> bool:
    """Whether the two values part the times almost cleanly, as a flag for a long view does."""
    codes = choice.codes[np.argsort(np.nan_to_num(time.numbers))]
    rarer = min((codes == 0).mean(), (codes == 1).mean())
    return len(choice.levels) == 2 and bool(np.mean(codes[1:] != codes[:-1]) < _MIXED * rarer)


def stimulus_of(choice: Look, looks: list[Look]) -> Look | None:
    """The column that says which response was right, in the responses' own words."""
    for look in looks:
        alike = len(look.levels) == 2 and set(look.levels) <= set(choice.levels)
        is_given = look.is_stimulus or (look.words and not look.named(_RESPONSE))
        if alike and is_given and look is not choice:
            return look
    return None


def _tally(choice: Look, rows: Mask) -> dict[str, int]:
    """By the commonest spelling of each label, and the commonest label first."""
    tally, spelling, totals = choice.column.tally(rows), dict[str, str](), dict[str, int]()
    for label in sorted(tally, key=lambda label: (-tally[label], label)):
        usual = spelling.setdefault(label_key(label), label)
        totals[usual] = totals.get(usual, 0) + tally[label]
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _answers(choice: Look, time: Look) -> list[str]:
    """The labels that have times, but for those of timeouts and for strays beyond the first two."""
    timed = time.numbers > 0
    tally = {
        k: n for k, n in _tally(choice, timed).items() if not re.match(NO_RESPONSE, label_key(k))
    }

    def is_third(label: str) -> bool:
        times = time.numbers[timed & (choice.codes == choice.levels.index(label_key(label)))]
        piled = np.ptp(times) < PILE * times.min()
        return tally[label] > _STRAY_SHARE * sum(tally.values()) and not piled

    return [label for place, label in enumerate(tally) if place < 2 or is_third(label)]


def labels(choice: Look, time: Look, given: dict[str, Any]) -> dict[str, Label]:
    """upper and lower, unless the values speak for themselves."""
    named = {role: given[role] for role in ("upper", "lower") if role in given}
    held = set(map(label_key, _tally(choice, time.numbers > 0)))
    if not named and any(held <= {"1", lower} for lower in ("0", "-1")):
        return {}
    answers = _answers(choice, time)
    if len(answers) > 2 and len(named) < 2:
        raise DataError(
            f"Which two choices should be modelled? Column {shown(choice.name)} holds "
            f"{listed(answers)}. Name them with --upper and --lower."
        )
    others = [x for x in answers if label_key(x) not in map(label_key, named.values())]
    others.sort(key=lambda x: (label_key(x) not in _UPPER, -(as_number(x) or 0), label_key(x)))
    roles = [role for role in ("upper", "lower") if role not in named]
    return named | {role: as_label(label) for role, label in zip(roles, others, strict=False)}


def as_label(text: str) -> Label:
    return int(text) if re.fullmatch("-?[0-9]{1,18}", text) else text
