"""Which columns hold the time and the choice, and how they are coded."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..io.columns import as_number, is_number
from ..names import Label, label_key, listed, shown, words_of
from ..rows import Floats, Mask
from .glance import FEW_LEVELS, Look

# Patterns of names, the likeliest first.
_RESPONSE_TIME = r"rts?|(resp(onse)?|reaction|decision|click|action) ?time|latency"
_OTHER_TIMES = (r"time|seconds|secs|ms", r"duration")
_NO_RESPONSE_TIME = r"length|exposure|video|isi|iti|soa|(ad|stim\w*|fix\w*|cue) (duration|time)"
_CLICK = r"click(ed)?|action"
_RESPONSE = r"choice|chosen|resp(onse)?|decision|answer|keys?|button"
_ACCURACY = r"corr(ect)?|acc(uracy)?"
_ACTED, _READY = r"action|acted|click(ed)?|close[d]?|resp\w*|rttime|key\w*", r"end(ed)?|skip\w*"

_UPPER = ("click", "clicked", "install", "yes", "y", "correct", "upper", "right", "accept", "word")
_TIMEOUT = re.compile(r"time[d _-]*out|no[ _-]?resp(onse)?|none|miss(ed)?|too[ _-]?(slow|late)")
_STRAY_SHARE = 0.05
"""A third value of the choice in more rows than this is a third alternative."""
_MILLISECONDS, _NEARLY_ALL = 100, 0.9
_UNITS = {"s": 1e11, "ms": 1e14, "us": 1e17}
"""The unit of a clock that counts from 1970 shows in its size."""
_PILE = 0.02
"""Timeouts whose times differ by less than this share were logged at the deadline."""


def _question(role: str, names: list[str]) -> DataError:
    return DataError(
        f"Which column holds the {role}? Name it with --{role}: one of {listed(names, 30)}."
    )


def _only(role: str, found: list[Look], exact: str) -> Look | None:
    """The one candidate, or the one whose name says nothing else."""
    plain = [look for look in found if re.fullmatch(exact, words_of(look.name))]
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
    varied = [x for x in times if len(x.levels) > min(FEW_LEVELS, len(x.codes) // 2)]
    varied = [x for x in varied if not (x.named(_NO_RESPONSE_TIME) or _counts_up(x))]
    for pattern in (*_OTHER_TIMES, r"\w+"):
        if found := _only("time", [look for look in varied if look.named(pattern)], "time"):
            return found.name
    raise _question("time", [look.name for look in times or looks])


def _is_timed(look: Look) -> bool:
    return bool((look.numbers > 0).any()) and not set(look.levels) <= {"0", "1", "-1"}


def _counts_up(look: Look) -> bool:
    """As a trial's number does, and a clock."""
    return bool((rises := np.diff(look.numbers) >= 0).sum() > _NEARLY_ALL * len(rises))


def _difference(moments: list[Look]) -> str | None:
    """From the last moment before which nobody could act, to the action."""
    acted = [look for look in moments if look.named(_ACTED)]
    if not (later := _only("time", acted, _ACTED)):
        return None
    gaps = {x: later.moments - x.moments for x in moments if x is not later}
    before = [
        x for x, gap in gaps.items() if (gap > 0).sum() > np.isfinite(later.moments).sum() / 2
    ]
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
    timed = time.numbers > 0
    answers = {x: _answers(x, timed) for x in looks if 2 <= len(x.levels) <= FEW_LEVELS}
    found = [x for x in answers if len(answers[x]) >= 2 and not x.is_stimulus]
    accuracies = [look for look in found if look.named(_ACCURACY)]
    responses = [x for x in found if x.named(_RESPONSE) and x not in accuracies]
    coded = [x for x in responses if len(answers[x]) == 2 and stimulus_of(x, looks)]
    clicks = [look for look in found if look.named(_CLICK) and not _tells_time(look, time)]
    rest = [look for look in found if len(answers[look]) == 2]
    for tier in (clicks, coded, accuracies, responses, rest):
        # Of Stim.ACC and Probe.ACC, the first goes with Stim.RT.
        same = [x for x in tier if words_of(x.name).split()[:1] == words_of(time.name).split()[:1]]
        if look := _only("choice", same or tier, f"{_CLICK}|{_RESPONSE}|{_ACCURACY}"):
            return look.name
    raise _question("choice", [look.name for look in found or looks])


def _tells_time(choice: Look, time: Look) -> bool:
    """Whether the two values part the times almost cleanly, as a flag for a long view does."""
    order = np.argsort(np.nan_to_num(time.numbers))
    codes = choice.codes[order]
    rarer = min((codes == 0).mean(), (codes == 1).mean())
    return len(choice.levels) == 2 and bool(np.mean(codes[1:] != codes[:-1]) < rarer / 4)


def stimulus_of(choice: Look, looks: list[Look]) -> Look | None:
    """The column that says which response was right, in the responses' own words."""
    for look in looks:
        alike = (
            look is not choice and len(look.levels) == 2 and set(look.levels) <= set(choice.levels)
        )
        if alike and (look.is_stimulus or (look.words and not look.named(_RESPONSE))):
            return look
    return None


def _tally(choice: Look, rows: Mask) -> dict[str, int]:
    """By the commonest spelling of each label, and the commonest label first."""
    tally, spelling, totals = choice.column.tally(rows), dict[str, str](), dict[str, int]()
    for label in sorted(tally, key=lambda label: (-tally[label], label)):
        usual = spelling.setdefault(label_key(label), label)
        totals[usual] = totals.get(usual, 0) + tally[label]
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _answers(choice: Look, timed: Mask) -> list[str]:
    """The labels that are neither a timeout's nor a stray one's. The commonest two always count."""
    tally = {k: n for k, n in _tally(choice, timed).items() if not _TIMEOUT.fullmatch(label_key(k))}
    least = _STRAY_SHARE * sum(tally.values())
    return [label for j, label in enumerate(tally) if j < 2 or tally[label] > least]


def labels(choice: Look, time: Look, given: dict[str, Any]) -> dict[str, Label]:
    """upper and lower, unless the values speak for themselves."""
    timed = time.numbers > 0
    named = {role: given[role] for role in ("upper", "lower") if role in given}
    held = set(map(label_key, _tally(choice, timed)))
    if not named and any(held <= {"1", lower} for lower in ("0", "-1")):
        return {}
    answers = _answers(choice, timed)
    if len(answers) > 2 and len(named) < 2:
        raise DataError(
            f"Which two choices should be modelled? Column {shown(choice.name)} holds "
            f"{listed(answers)}. Name them with --upper and --lower."
        )
    others = [x for x in answers if label_key(x) not in map(label_key, named.values())]
    others.sort(key=lambda x: (label_key(x) not in _UPPER, -(as_number(x) or 0), label_key(x)))
    roles = [role for role in ("upper", "lower") if role not in named]
    return named | {
        role: int(label) if re.fullmatch("-?[0-9]{1,18}", label) else label
        for role, label in zip(roles, others, strict=False)
    }


def timeouts(choice: Look, time: Look, seconds: Floats) -> dict[str, Any]:
    """The deadline, where rows that are marked as timeouts show it. Otherwise they are left out."""
    marks = [x for x in choice.levels if _TIMEOUT.fullmatch(x)]
    waited = seconds[choice.column.is_in(marks) & (seconds > 0)]
    if len(waited) and np.ptp(np.quantile(waited, [0.1, 0.9])) < _PILE * np.median(waited):
        return {"deadline": float(f"{np.median(waited):.2g}"), "timeout": marks}
    stray = [word for word in time.words if word != "none"]
    if stray and not is_number(time.column.type):
        return {"where": f"`{time.name}` not in {stray!r}"}
    return {}
