"""Figures of a counterfactual: the paper's Figures 5 to 7, with intervals and observed points.

A line is always the model's, and a diamond always observed.
"""

from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data_schema.io.output import Record
from ...data_schema.rows import Floats
from ..advertising.answer import Answer, Curve
from .advice_tables import lean_label, noise_label
from .canvas import BLUE, GREEN, GREY, INK, canvas, label, legend_below
from .formatting import GOALS, RATE, TIME, Unit, Words, sentence_case

MAX_CURVES = 10
"""A figure shows the largest segments only."""
_EXPOSURE = "Ad length (s)"
_NUDGE = 0.012
"""Segments' points stand apart by this share of the axis, so that their bars can be told apart."""


def _values(rows: list[Record], name: str) -> Floats:
    return np.array([row[name] for row in sorted(rows, key=lambda row: row["exposure"])], float)


def _line(axes: Axes, rows: list[Record], name: str, unit: Unit, **style: Any) -> None:
    """A curve, in the band of its interval where it has one."""
    x = _values(rows, "exposure")
    (line,) = axes.plot(x, unit.factor * _values(rows, name), marker=".", **style)
    if any(row.get(f"{name}_low") is not None for row in rows):
        low, high = (unit.factor * _values(rows, f"{name}_{end}") for end in ("low", "high"))
        axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def _points(
    axes: Axes, rows: list[Record], name: str, unit: Unit, nudge: float = 0.0, **style: Any
) -> None:
    if not (rows := [row for row in rows if row[name] is not None]):
        return
    y, low, high = (unit.factor * _values(rows, name + end) for end in ("", "_low", "_high"))
    x, style = _values(rows, "exposure") + nudge, {"color": INK, "label": "observed"} | style
    axes.errorbar(x, y, [y - low, high - y], fmt="D", elinewidth=1.2, zorder=3, **style)


def _goal_label(result: Answer, name: str) -> str:
    if name == "cpm":
        return "Net revenue per 1,000" if result.cost else "Revenue per 1,000"
    return label(f"{sentence_case(Words.of(result.model, result.labels).rate)} (%)", 30)


def _level_and_change(result: Answer, name: str, colour: str) -> Figure:
    unit, rows = GOALS[name], result.rows
    with canvas(2, entries=3 if result.uses_model else 1) as (figure, (level, change)):
        if result.uses_model:
            _line(level, rows, name, unit, color=colour, label="model")
            _line(change, rows, f"{name}_change", unit, color=colour)
            if name == "p_upper" and any(abs(r["median_p_upper"] - r[name]) > 1e-7 for r in rows):
                _line(level, rows, "median_p_upper", unit, color=GREY, label="model, median user")
            if (today := result.today[f"observed_{name}"]) is not None:
                observed = unit.factor * (_values(rows, f"observed_{name}") - today)
                change.plot(_values(rows, "exposure"), observed, "D", color=INK)
        else:
            _points(change, rows, f"{name}_change", unit)
        _points(level, rows, f"observed_{name}", unit)
        change.axhline(0, color=INK, linewidth=0.8)
        level.set(xlabel=_EXPOSURE, ylabel=_goal_label(result, name), title="Level")
        points = "Percentage points" if unit is RATE else _goal_label(result, name)
        change.set(xlabel=_EXPOSURE, ylabel=points, title="Change from today")
        legend_below(level)
    return figure


def _variants(result: Answer, curves: list[Record], name_of: Callable[[Record], str]) -> Figure:
    others = iter(mpl.colormaps["copper"](np.linspace(0.85, 0.3, len(curves) - 1)))
    with canvas(entries=len(curves) + 1) as (figure, (axes,)):
        for curve in curves:
            style = {"color": BLUE} if curve["assumed"] else {"color": next(others), "ls": "--"}
            _line(
                axes, curve["rows"], result.goal, GOALS[result.goal], label=name_of(curve), **style
            )
        _points(axes, result.rows, f"observed_{result.goal}", GOALS[result.goal])
        axes.set(xlabel=_EXPOSURE, ylabel=_goal_label(result, result.goal), title="Everyone")
        legend_below(axes)
    return figure


def _largest(curves: list[Curve]) -> list[Curve]:
    largest = sorted(range(len(curves)), key=lambda j: -curves[j].share)[:MAX_CURVES]
    return [curves[j] for j in sorted(largest)]


def _segments(result: Answer) -> Figure:
    curves, goal, unit = _largest(result.segments), result.goal, GOALS[result.goal]
    step = _NUDGE * np.ptp(_values(result.rows, "exposure"))
    with canvas(entries=len(curves)) as (figure, (axes,)):
        for j, curve in enumerate(curves):
            name, nudge = label(curve.name, 20), step * (j - (len(curves) - 1) / 2)
            if modelled := result.uses_model and curve.evidence != "withheld":
                _line(axes, curve.rows, goal, unit, color=f"C{j}", label=name)
            style = {"color": f"C{j}", "label": None if modelled else name}
            _points(axes, curve.rows, f"observed_{goal}", unit, nudge, **style)
        title = label(f"By {', '.join(result.by)}", 36)
        axes.set(xlabel=_EXPOSURE, ylabel=_goal_label(result, goal), title=title)
        legend_below(axes)
    return figure


def _medoids(result: Answer) -> Figure:
    """Figures 5 and 6."""
    words, curves = Words.of(result.model, result.labels), _largest(result.medoids)
    panels = {
        "p_upper": (RATE, _goal_label(result, "p_upper")),
        "mean_time_upper": (TIME, label(f"Time, {words.upper} (s)", 30)),
        "mean_time_lower": (TIME, label(f"Time, {words.lower} (s)", 30)),
    }
    with canvas(3, entries=len(curves)) as (figure, row):
        for axes, (name, (unit, title)) in zip(row, panels.items(), strict=True):
            for j, curve in enumerate(curves):
                x, y = _values(curve.rows, "exposure"), unit.factor * _values(curve.rows, name)
                axes.plot(x, y, color=f"C{j}", label=curve.name, marker="o" if len(x) == 1 else "")
            axes.set(xlabel=_EXPOSURE, title=title)
        legend_below(row[0])
    return figure


def decision_plots(result: Answer) -> dict[str, Figure]:
    """There are none where advice is withheld."""
    if result.evidence == "withheld":
        return {}
    plots = {"counterfactual": _level_and_change(result, "p_upper", BLUE)}
    if result.goal == "cpm":
        plots["revenue"] = _level_and_change(result, "cpm", GREEN)
    if result.prior_lean:
        plots["prior_lean"] = _variants(result, result.prior_lean, lean_label)
    if result.sensitivity:
        plots["sensitivity"] = _variants(result, result.sensitivity, noise_label)
    if result.segments:
        plots["segments"] = _segments(result)
    if result.medoids:
        plots["medoids"] = _medoids(result)
    return plots
