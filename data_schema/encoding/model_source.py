"""Data as one model reads it: with its time worked out, and without files that hold no trials."""

import re
from dataclasses import replace
from typing import Any

from ..io.parts import Part
from ..io.sources import Source, open_source
from ..names import counted, matches
from ..notices import notice
from ..spec.model import Model

ABORTED = 0.5
"""A file with no outcomes is an aborted run, or notes, up to this share of the longest's rows."""


def source_for(data: Any, model: Model) -> Source:
    return without_aborted_runs(with_time(open_source(data), model.time), model.choice, model.time)


def time_ends(time: str, names: list[str]) -> list[str]:
    """The two columns whose difference `time` spells, or none."""
    for minus in re.finditer("-", time):
        ends = (time[: minus.start()], time[minus.end() :])
        if all(found := [matches(end.strip().strip("`"), names) for end in ends]):
            return [each[0] for each in found]
    return []


def with_time(source: Source, time: str) -> Source:
    if matches(time, source.names) or not (ends := time_ends(time, source.names)):
        return source
    return source.with_difference(time, *ends)


def without_aborted_runs(source: Source, choice: str, time: str) -> Source:
    """A longer file that lacks those columns may name them otherwise, so it stays, as an error."""
    outcomes = [choice, *source.parts_of(time)]

    def has_trials(part: Part) -> bool:
        return any(matches(name, part.schema.names) for name in outcomes)

    longest = max((x.part.rows for x in source.members if has_trials(x.part)), default=0)
    kept = []
    for member in source.members:
        if has_trials(part := member.part) or not 0 < part.rows <= ABORTED * longest:
            kept.append(member)
        else:
            rows, lacking = counted(part.rows, "row"), f"neither {choice!r} nor {time!r}"
            notice(f"{part.path or 'A table'}: Passed over its {rows}, since it has {lacking}.")
    return replace(source, members=tuple(kept))
