"""Figures of a counterfactual: the paper's Figures 5 to 7, with intervals."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data_schema.rows import Floats
from ..advertising.answer import Answer, Curve
from ..prediction.holdout import Record
from .canvas import BLUE, GREEN, GREY, INK, canvas, label
from .formatting import GOALS, RATE, TIME, Unit, Words, sentence_case
from .recommendation import Advice, noise_label

MAX_CURVES = 10
"""A figure shows the largest segments only."""
_EXPOSURE = "Exposure (s)"


def _values(rows: list[Record], name: str) -> Floats:
    return np.array([row[name] for row in sorted(rows, key=lambda row: row["exposure"])], float)


def _line(axes: Axes, rows: list[Record], name: str, unit: Unit, **style: Any) -> None:
    """A curve, in the band of its interval where it has one."""
    x = _values(rows, "exposure")
    (line,) = axes.plot(x, unit.factor * _values(rows, name), marker="o", **style)
    if any(row.get(f"{name}_low") is not None for row in rows):
        low, high = (unit.factor * _values(rows, f"{name}_{end}") for end in ("low", "high"))
        axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def _goal_label(result: Answer, name: str) -> str:
    if name == "cpm":
        return "CPM, net of cost" if result.cost else "CPM"
    return label(f"{sentence_case(Words.of(result.model, result.labels).rate)} (%)", 36)


def _level_and_change(result: Answer, name: str, colour: str) -> Figure:
    unit, rows = GOALS[name], result.rows
    with canvas(2) as (figure, (level, change)):
        _line(level, rows, name, unit, color=colour, label="mean over users")
        if name == "p_upper" and any(abs(r["median_p_upper"] / r[name] - 1) > 1e-6 for r in rows):
            _line(level, rows, "median_p_upper", unit, color=GREY, label="median user")
            level.legend()
        _line(change, rows, f"{name}_change", unit, color=colour)
        change.axhline(0, color=INK, linewidth=0.8)
        if name == result.goal:
            best = result.best["exposure"]
            for axes in (level, change):
                axes.axvline(best, color=GREY, linewidth=0.8, linestyle=":")
        level.set(xlabel=_EXPOSURE, ylabel=_goal_label(result, name), title="Level")
        points = "Percentage points" if unit is RATE else "CPM"
        change.set(xlabel=_EXPOSURE, ylabel=points, title="Change from today")
    return figure


def _sensitivity(result: Answer) -> Figure:
    others = iter(mpl.colormaps["copper"](np.linspace(0.85, 0.3, len(result.sensitivity) - 1)))
    with canvas(legend=2.0, height=2.9) as (figure, (axes,)):
        for curve in result.sensitivity:
            style = {"color": BLUE} if curve["assumed"] else {"color": next(others), "ls": "--"}
            unit = GOALS[result.goal]
            _line(axes, curve["rows"], result.goal, unit, label=noise_label(curve), **style)
        axes.set(xlabel=_EXPOSURE, ylabel=_goal_label(result, result.goal))
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
    return figure


def _largest(curves: list[Curve]) -> list[Curve]:
    largest = sorted(range(len(curves)), key=lambda j: -curves[j].share)[:MAX_CURVES]
    return [curves[j] for j in sorted(largest)]


def _segments(result: Answer) -> Figure:
    curves, title = _largest(result.segments), label(", ".join(result.by), 26)
    names = [label(curve.name, 26) for curve in curves]
    with canvas(legend=0.7 + 0.08 * max(map(len, [title, *names]))) as (figure, (axes,)):
        for j, (curve, name) in enumerate(zip(curves, names, strict=True)):
            _line(axes, curve.rows, result.goal, GOALS[result.goal], color=f"C{j}", label=name)
        axes.set(xlabel=_EXPOSURE, ylabel=_goal_label(result, result.goal))
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1.1), title=title, alignment="left")
    return figure


def _medoids(result: Answer) -> Figure:
    """Figures 5 and 6."""
    words, curves = Advice(result).words, _largest(result.medoids)
    panels = {
        "p_upper": (RATE, _goal_label(result, "p_upper")),
        "mean_time_upper": (TIME, label(f"Time, {words.upper} (s)", 24)),
        "mean_time_lower": (TIME, label(f"Time, {words.lower} (s)", 24)),
    }
    with canvas(3, legend=1.15) as (figure, row):
        for axes, (name, (unit, title)) in zip(row, panels.items(), strict=True):
            for j, curve in enumerate(curves):
                x, y = _values(curve.rows, "exposure"), unit.factor * _values(curve.rows, name)
                axes.plot(x, y, color=f"C{j}", label=curve.name, marker="o" if len(x) == 1 else "")
            axes.set(xlabel=_EXPOSURE, title=title)
        row[-1].legend(loc="upper left", bbox_to_anchor=(1.02, 1.05), handlelength=1.2)
    return figure


def decision_plots(result: Answer) -> dict[str, Figure]:
    plots = {"counterfactual": _level_and_change(result, "p_upper", BLUE)}
    if result.goal == "cpm":
        plots["revenue"] = _level_and_change(result, "cpm", GREEN)
    if result.sensitivity:
        plots["sensitivity"] = _sensitivity(result)
    if result.segments:
        plots["segments"] = _segments(result)
    if result.medoids:
        plots["medoids"] = _medoids(result)
    return plots
