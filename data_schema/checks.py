"""Checks of the single values that users give, as keys of a model or as options."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

from .errors import ModelError
from .limits import MAX_LISTED
from .names import shown, suggestion


def refuse_unknown(keys: Iterable[str], known: Iterable[str], noun: str) -> None:
    names = list(known)
    for key in keys:
        if key not in names:
            raise ModelError(f"Unknown {noun} {shown(key)}. {suggestion(key, names, noun + 's')}")


def require_one_of(name: str, value: object, options: Sequence[object]) -> None:
    if value not in options:
        listing = ", ".join(map(str, options))
        raise ModelError(f"{name} must be one of {listing}, not {shown(value)}.")


def require_whole(name: str, value: Any, low: int, high: int) -> None:
    """None passes, as an option that was not given."""
    if value is not None and not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ModelError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def as_list(given: Any) -> list[Any]:
    """One value or several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def column_list(name: str, given: Any) -> list[str]:
    """The name of one column, or those of several."""
    names = as_list(given)
    if not all(isinstance(each, str) for each in names):
        raise ModelError(f"{name} must name columns, and {shown(given)} does not.")
    return names


def number_list(name: str, given: Any, low: float) -> list[float]:
    """One number or several, each once and in the order given."""
    values = as_list(given)
    for value in values:
        require_number(f"Each {name}", value, low)
    if len(values) > MAX_LISTED:
        raise ModelError(f"{name} takes at most {MAX_LISTED} values, not {len(values):,}.")
    return list(dict.fromkeys(map(float, values)))


def require_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and low <= value <= high):
        span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        span = "that is finite" if low == -math.inf else span
        raise ModelError(f"{name} must be a number {span}, not {shown(value)}.")
