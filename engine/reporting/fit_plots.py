"""Figures that set a model beside the data."""

import numpy as np
from matplotlib.figure import Figure

from ...data_schema.io.output import Record
from ...data_schema.rows import Floats
from ..estimation.estimates import critical_value
from ..prediction.goodness_of_fit import SlowErrors, Times
from ..prediction.holdout import HeldOutScores
from .canvas import BLUE, GREY, INK, ORANGE, canvas, label, legend_below
from .fit_checks import choice_name
from .formatting import Words, sentence_case

_REACH = critical_value(0.05)


def times_plot(times: dict[int, Times], words: Words, poor: bool) -> Figure:
    """Figure 2, with the fitted densities."""
    with canvas(len(times)) as (figure, row):
        for axes, (choice, each) in zip(row, times.items(), strict=True):
            edges, width = each.edges, each.edges[1]
            axes.stairs(each.observed / width, edges, fill=True, color="#c9d1d9", label="observed")
            colour = ORANGE if poor else BLUE
            axes.plot(edges[1:] - width / 2, each.fitted / width, color=colour, label="fitted")
            title = label(choice_name(words, choice), 36)
            axes.set(xlabel="Response time (s)", title=title, xlim=(0, edges[-1]))
            axes.set_ylabel("Density (per second)")
            axes.legend(loc="upper right")
    return figure


def estimates_plot(terms: dict[str, list[tuple[float, float, float]]]) -> Figure:
    """For each term, every group's estimate with the ends of its interval."""
    with canvas(len(terms)) as (figure, row):
        for axes, (term, groups) in zip(row, terms.items(), strict=True):
            value, low, high = np.array(sorted(groups), float).T
            axes.plot(places := np.arange(len(value)), value, "o", color=BLUE)
            reach = np.ptp(axes.get_ylim()) / 2  # A wild interval must not flatten the others.
            axes.set_ylim(value.min() - reach, value.max() + reach)
            axes.vlines(places, low, high, color=BLUE, linewidth=0.8)
            axes.set(title=label(term, 40), xlabel="Groups", xticks=[])
    return figure


def _percent(records: list[Record], name: str) -> Floats:
    return np.array([100 * record[name] for record in records])


def calibration_plot(evaluation: HeldOutScores) -> Figure:
    words, rows = Words.of(evaluation.model, evaluation.labels), evaluation.rows
    rate = label(f"{sentence_case(words.rate)} (%)", 36)
    with canvas(2) as (figure, (groups, waiting)):
        for name, colour, marker in (("logit", GREY, "s"), ("model", BLUE, "o")):
            points = evaluation.calibration[name]
            x, y, se = (_percent(points, key) for key in ("predicted", "observed", "se"))
            groups.errorbar(x, y, _REACH * se, fmt=marker, color=colour, elinewidth=1, label=name)
        groups.axline((x[0], x[0]), slope=1, color=INK, linewidth=0.8)
        groups.set(xlabel="Predicted (%)", ylabel="Observed (%)", title="Groups by prediction")
        groups.legend(loc="upper left")
        after, reach = [row["after"] for row in rows], _REACH * _percent(rows, "observed_se")
        waiting.plot(after, _percent(rows, "predicted"), "o-", color=BLUE, label="model")
        observed = _percent(rows, "observed")
        waiting.errorbar(after, observed, reach, fmt="D", color=INK, elinewidth=1, label="observed")
        title = f"{sentence_case(words.who)} with no response yet"
        waiting.set(xlabel="Seconds without a response", ylabel=rate, title=title)
        waiting.legend()
    return figure


def slow_errors_plot(slow: SlowErrors) -> Figure:
    """Figure 4."""
    with canvas(entries=2) as (figure, (axes,)):
        axes.plot(slow.drift, slow.fitted, color=BLUE, label="fitted")
        reach = _REACH * slow.error
        axes.errorbar(slow.drift, slow.observed, reach, fmt="D", color=INK, lw=1, label="observed")
        axes.set(xlabel=f"{slow.parameter}, the fitted drift", ylabel="Extra time (s)")
        legend_below(axes)
    return figure
