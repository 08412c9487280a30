"""The field's own plots of a fit by condition. Points are observed, and lines are fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data_schema.encoding.outcome_columns import named_as_accuracy
from ...data_schema.errors import ModelError
from ...data_schema.rows import LOWER, UPPER, Floats
from ..prediction.replica import Pair, Replica, Trials
from .canvas import BLUE, GREEN, GREY, INK, ORANGE, canvas, label, legend_below
from .formatting import Words, sentence_case

_USUAL_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_CURVE = np.linspace(0.002, 0.98, 80)
_BINS = 5
_LEAST_TRIALS = 5
"""Of one choice in one condition, for their quantiles to be shown."""
_STYLES = {UPPER: ("o", "-"), LOWER: ("x", "--")}


def colours(count: int) -> list[str | tuple[float, ...]]:
    few = [BLUE, ORANGE, GREEN, "#8250df"]
    return (
        [*few]
        if count <= len(few)
        else list(map(tuple, colormaps["viridis"](np.linspace(0, 0.9, count))))
    )


def _observed_quantiles(trials: Trials, levels: Floats) -> Floats:
    return trials.quantiles(levels) * (1 if len(trials.time) >= _LEAST_TRIALS else np.nan)


@dataclass(frozen=True)
class _Panel:
    replica: Replica
    axes: Axes
    cells: dict[int, Pair]

    @property
    def choice_names(self) -> dict[int, str]:
        if self.is_accuracy:
            return {UPPER: "correct", LOWER: "error"}
        lower, upper = self.replica.labels
        if isinstance(upper, str):
            return {UPPER: upper, LOWER: str(lower)}
        words = Words.of(self.replica.model, self.replica.labels)
        return {UPPER: words.upper, LOWER: words.lower}

    @property
    def is_accuracy(self) -> bool:
        model = self.replica.model
        return self.replica.as_accuracy or (named_as_accuracy(model.choice) and model.upper is None)

    def draw(self, place: int, x: Floats, y: Floats, style: str) -> None:
        colour = colours(len(self.replica.conditions.labels))[place]
        self.axes.plot(x, y, style, color=colour, linewidth=1.4, markersize=5)

    def key(self, places: list[int], with_choices: bool) -> None:
        split = self.replica.conditions
        for place in places if split.columns else ():
            colour = colours(len(split.labels))[place]
            self.axes.plot([], [], "s", color=colour, label=label(split.name(place), 26))
        for choice, name in self.choice_names.items() if with_choices else ():
            self.axes.plot(
                [], [], _STYLES[choice][0], color=INK, label=label(f"observed {name}", 26)
            )
        if not with_choices:
            self.axes.plot([], [], "o", color=INK, label="observed")
        self.axes.plot([], [], color=GREY, label="fitted")

    def quantiles(self) -> None:
        """Ratcliff's quantile-probability plot. A line joins one fitted quantile of all cells."""
        fitted = []
        for place, (observed, drawn) in self.cells.items():
            for choice, (marker, _) in _STYLES.items():
                times = _observed_quantiles(observed.of(choice), _USUAL_LEVELS)
                self.draw(place, np.full(len(times), observed.share(choice)), times, marker)
                fitted.append([drawn.share(choice), *drawn.of(choice).quantiles(_USUAL_LEVELS)])
        share, *curves = np.array(sorted(fitted)).T
        self.axes.plot(share, np.transpose(curves), ".-", color=GREY, linewidth=1, zorder=1)
        self.axes.set(
            xlabel="Share of responses", ylabel="Quantiles of time (s)", xlim=(-0.03, 1.03)
        )

    def cdf(self) -> None:
        """Defective distribution functions: each rises to its choice's share."""
        for place, (observed, drawn) in self.cells.items():
            for choice, (marker, line) in _STYLES.items():
                times = _observed_quantiles(observed.of(choice), _USUAL_LEVELS)
                self.draw(place, times, _USUAL_LEVELS * observed.share(choice), marker)
                self.draw(
                    place, drawn.of(choice).quantiles(_CURVE), _CURVE * drawn.share(choice), line
                )
        self.axes.set(xlabel="Response time (s)", ylabel="Cumulative share")

    def accuracy(self) -> None:
        """The conditional accuracy function."""
        for place, pair in self.cells.items():
            for trials, style in zip(pair, "o-", strict=True):
                self.draw(place, *by_fifths(trials.decided), style)
        share = "Accuracy" if self.is_accuracy else f"Share of {self.choice_names[UPPER]}"
        self.axes.set(xlabel="Mean time of each fifth (s)", ylabel=label(sentence_case(share), 36))

    def delta(self) -> None:
        """Each condition's times less the first's, of correct responses where those are known."""

        def times(trials: Trials) -> Floats:
            return by_fifths(trials.of(UPPER) if self.is_accuracy else trials.decided)[0]

        (first, base), *others = self.cells.items()
        for place, pair in others:
            for one, other, style in zip(map(times, pair), map(times, base), "o-", strict=True):
                self.draw(place, (one + other) / 2, one - other, style)
        self.axes.axhline(0, color=INK, linewidth=0.8)
        than = label(self.replica.conditions.labels[first][0], 14)
        kind = "Correct times" if self.is_accuracy else "Times"
        self.axes.set(xlabel="Mean time of each fifth (s)", ylabel=f"{kind} less {than} (s)")


def by_fifths(trials: Trials) -> tuple[Floats, Floats]:
    """The mean time, and the share of the upper choice, within each fifth of the times.

    Trials with one time are shared between the fifths that they span.
    """
    times, place = np.unique(trials.time, return_inverse=True)
    weights = trials.weight, trials.weight * trials.time, trials.weight * (trials.choice == UPPER)
    total, *sums = (np.append(0, np.bincount(place, x, len(times)).cumsum()) for x in weights)
    edges = np.linspace(0, total[-1], _BINS + 1)
    time, upper = (np.diff(np.interp(edges, total, x)) / np.diff(edges) for x in sums)
    return time, upper


KINDS: dict[str, Callable[[_Panel], None]] = {
    "quantiles": _Panel.quantiles,
    "cdf": _Panel.cdf,
    "accuracy": _Panel.accuracy,
    "delta": _Panel.delta,
}


def condition_plot(replica: Replica, kind: str) -> Figure:
    panels = {
        place: x for place in range(len(replica.panels.labels)) if (x := replica.cells(place))
    }
    places = sorted({place for cells in panels.values() for place in cells})
    if kind == "delta" and len(places) < 2:
        raise ModelError("A delta plot compares conditions, so name their column with `by`.")
    if kind == "delta":  # Every panel has the same base.
        panels = {place: cells for place, cells in panels.items() if places[0] in cells}
    with canvas(len(panels), entries=len(places) + 3) as (figure, row):
        for axes, (place, cells) in zip(row, panels.items(), strict=True):
            KINDS[kind](panel := _Panel(replica, axes, cells))
            panel.key(
                places[1:] if kind == "delta" else places, with_choices=kind in ("quantiles", "cdf")
            )
            axes.set_title(label(replica.panels.name(place), 40))
            legend_below(axes)
        limits = [limit for axes in row for limit in axes.get_ylim()]
        for axes in row:
            axes.set_ylim(min(limits), max(limits))
    return figure


def usual_plots(replica: Replica) -> dict[str, Figure]:
    """Those of a report."""
    return {kind: condition_plot(replica, kind) for kind in ("quantiles", "accuracy")}
