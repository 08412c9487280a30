"""How names, numbers, choices and intervals are worded."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...data_schema.names import Label, fold, label_key
from ...data_schema.spec.model import Model, within

_WIDTH = 100
_CLICK = ("click", "clicked")


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def wrapped(text: str, label: str = "") -> str:
    """The text as a paragraph for a terminal."""
    paragraph = textwrap.TextWrapper(_WIDTH, label, " " * len(label))
    paragraph.break_long_words = paragraph.break_on_hyphens = False
    return paragraph.fill(printable(text))


def number(x: float, decimals: int = 4) -> str:
    if not math.isfinite(x):
        return "-"
    return f"{x:.{decimals}f}" if x == 0 or 10 ** (1 - decimals) <= abs(x) < 1e6 else f"{x:.2e}"


def describe(model: Model) -> str:
    """The stages, clock and limit of a model, in a few words."""
    length = model.exposure
    exposure = f"column {length}" if isinstance(length, str) else seconds(length)
    parts = [f"two-stage, exposure {exposure}" if model.two_stage else "single-stage"]
    parts.append(f"steps of {model.step:g} s" if model.step else "continuous time")
    if isinstance(model.window, tuple):
        parts.append(f"window {within(model)}")
    elif model.window:
        parts.append(f"window {model.window:g} s")
    if model.deadline:
        parts.append(f"deadline {model.deadline:g} s")
    if model.recording.unseen is not None:
        parts.append(f"{model.unseen} choice unseen")
    if grid := model.recording.grid:
        parts.append(f"times rounded to {grid.width:g} s ({grid.rounding})")
    return ", ".join(parts)


class Words(NamedTuple):
    upper: str
    lower: str
    rate: str
    who: str
    """What a row is, in the plural."""

    @classmethod
    def of(cls, model: Model, labels: tuple[Label, Label]) -> "Words":
        named, upper = fold(model.choice) in _CLICK, label_key(labels[1])
        if upper in _CLICK or (named and upper == "1"):
            return cls("click", "no click", "click rate", "users")
        lower, upper = (f"{model.choice} = {label}" for label in labels)
        return cls(upper, lower, f"rate of {upper}", "users" if model.two_stage else "trials")


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def seconds(exposure: float | None) -> str:
    return "as now" if exposure is None else f"{exposure:g} s"


class Unit(NamedTuple):
    """How one kind of figure is shown."""

    factor: float
    decimals: int
    suffix: str
    change_suffix: str

    def plain(self, x: float | None, change: bool = False) -> str:
        if x is None:
            return "-"
        if not change:
            return self._level(x * self.factor)
        rounded = round(x * self.factor, self.decimals)
        return f"{rounded:+.{self.decimals}f}" if rounded else f"{0:.{self.decimals}f}"

    def _level(self, x: float) -> str:
        return f"{x:.2g}" if 0 < x < 10 ** (1 - self.decimals) else f"{x:.{self.decimals}f}"

    def full(self, x: float | None, change: bool = False) -> str:
        suffix = self.change_suffix if change else self.suffix
        return self.plain(x, change) + ("" if x is None else suffix)

    def interval(self, record: Mapping[str, Any], name: str, change: bool = False) -> str:
        """Empty where there is none, or it is too narrow to show."""
        low, high = (self.plain(record[f"{name}_{end}"], change) for end in ("low", "high"))
        return "" if low == high else f"{low} to {high}"

    def with_interval(self, record: Mapping[str, Any], name: str, change: bool = False) -> str:
        interval = self.interval(record, name, change)
        return self.plain(record[name], change) + (f" ({interval})" if interval else "")


RATE = Unit(100, 2, "%", " points")
TIME = Unit(1, 2, " s", " s")
CPM = Unit(1, 3, " per thousand impressions", " per thousand")
GOALS = {"p_upper": RATE, "cpm": CPM}
