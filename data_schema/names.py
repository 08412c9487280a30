"""Matching a name as it was typed to the name that exists, and wording for messages."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from .errors import DataError

Label = str | bool | int | float
"""A value of the choice column."""
MISSING_LEVEL = "(missing)"
"""The name of the rows that have no value, where they make a level, a cell or a segment."""


def fold(name: str) -> str:
    """The name without its letter case, padding and choice of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def words_of(name: str) -> str:
    """The words of a name, in small letters and with spaces between: keyResp.RT is key resp rt."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", fold(spaced)))


def label_key(label: object) -> str:
    """What labels are compared by: 1, 1.0, "1" and true are one label, as are "Yes" and "yes"."""
    text = fold(str(label))
    whole, _, decimals = text.partition(".")
    if whole.lstrip("+-").isdecimal() and not decimals.strip("0"):
        return whole.removeprefix("+")
    return {"true": "1", "false": "0"}.get(text, text)


def shown(value: object) -> str:
    """A value as a message quotes it: on one line, and short."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(values: Iterable[object], most: int = 12) -> str:
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(shown, items[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def by_reason(left_out: Mapping[str, int]) -> str:
    """How many rows were left out for each reason, in words."""
    return "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())


def no_usable_rows(left_out: Mapping[str, int]) -> DataError:
    reasons = by_reason(left_out) or "none; the data is empty"
    return DataError(f"There are no usable rows. Left out: {reasons}.")


def suggestion(name: str, known: Iterable[str], plural: str) -> str:
    """A sentence with the nearest known name or, if none is near, with all of them."""
    folded = {fold(each): each for each in known}
    near = difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.65)
    if near:
        return f"Did you mean {shown(folded[near[0]])}?"
    return f"The {plural} are {listed(folded.values(), 30)}." if folded else "There are none."


def distinct(names: Iterable[str]) -> list[str]:
    """Column names with each repeated one numbered, so that none is picked by accident."""
    given = list(names)
    totals = Counter(given)
    result: dict[str, None] = {}
    for name in given:
        candidate, number = name, 0
        while candidate in result or totals[candidate] > (0 if number else 1):
            number += 1
            candidate = f"{name} ({number})"
        result[candidate] = None
    return list(result)


def matches(name: str, names: Sequence[str]) -> list[str]:
    """The names that `name` may stand for. An exact match is the only one."""
    if name in names:
        return [name]
    key = fold(name)
    return [each for each in names if fold(each) == key]


def find_column(name: str, names: Sequence[str]) -> str:
    """The real name of the column that the user typed as `name`."""
    found = matches(name, names)
    if len(found) == 1:
        return found[0]
    found = found or matches(f"{name} (1)", names) + matches(f"{name} (2)", names)
    if len(found) > 1:
        raise DataError(f"More than one column is named {shown(name)}. Use one of {listed(found)}.")
    raise DataError(f"There is no column {shown(name)}. {suggestion(name, names, 'columns')}")
