"""A counterfactual's tables, and the text that the command prints."""

from collections.abc import Callable
from dataclasses import dataclass

from ...data_schema.io.output import Record
from ..advertising.answer import Answer, Curve
from .formatting import CPM, RATE, TIME, Unit, describe, number, seconds, wrapped
from .recommendation import Advice
from .tables import Table

_Columns = dict[str, tuple[Unit, str]]
"""A unit and the name of a figure, by heading."""
COUNT = Unit(1, 0, "", "")


def noise_label(curve: Record) -> str:
    return f"sigma0 = {curve['sigma0']:.3g}" + (" (model)" if curve["assumed"] else "")


def lean_label(curve: Record) -> str:
    return f"{curve['share']:.0%} before" + (" (model)" if curve["assumed"] else "")


def _cell(row: Record, unit: Unit, name: str) -> str:
    if unit is COUNT:
        return f"{row[name]:,}"
    return unit.with_interval(row, name, name.endswith("change"))


@dataclass(frozen=True)
class AdviceTables:
    """A table that does not apply has no rows."""

    advice: Advice

    @property
    def result(self) -> Answer:
        return self.advice.result

    @property
    def _goal_heading(self) -> str:
        return "CPM" if self.result.goal == "cpm" else "rate, %"

    def _by_exposure(self, columns: _Columns) -> Table:
        """The rows that have the first figure. Today comes last, unless it is among them."""
        result, first = self.result, next(iter(columns.values()))[1]
        same = [row for row in result.rows if row["exposure"] == result.current]
        today = same[0] if same else result.today
        rows = [x for x in (result.rows if same else [*result.rows, today]) if x[first] is not None]
        columns = {
            k: x for k, x in columns.items() if any(row.get(x[1]) is not None for row in rows)
        }
        body = [
            [
                seconds(row["exposure"])
                + " (today)" * (row is today and row["exposure"] is not None),
                *(_cell(row, unit, name) for unit, name in columns.values()),
            ]
            for row in rows
        ]
        leads = result.best and self.advice.advises and not self.advice.changing
        best = [result.everyone.advised["exposure"]] if leads else []
        marked = next((j for j, row in enumerate(rows) if row["exposure"] in best), None)
        return Table(["exposure", *columns], body, marked=marked)

    def _of_model(self, columns: _Columns) -> Table:
        applies = self.result.uses_model and next(iter(columns.values()))[1] in self.result.today
        return self._by_exposure(columns) if applies else Table([], [])

    def observed(self) -> Table:
        return self._by_exposure(
            {
                "impressions": (COUNT, "observed_n"),
                "rate, %": (RATE, "observed_p_upper"),
                "deliberate, %": (RATE, "observed_p_deliberate"),
                "CPM": (CPM, "observed_cpm"),
            }
        )

    def rates(self) -> Table:
        return self._of_model(
            {
                "rate, %": (RATE, "p_upper"),
                "change, points": (RATE, "p_upper_change"),
                "deliberate, %": (RATE, "p_deliberate"),
                "median user, %": (RATE, "median_p_upper"),
                "undecided, %": (RATE, "p_undecided"),
            }
        )

    def times(self) -> Table:
        words = self.advice.words
        names = {words.upper: "mean_time_upper", words.lower: "mean_time_lower"}
        return self._of_model({f"{choice}, s": (TIME, name) for choice, name in names.items()})

    def revenue(self) -> Table:
        return self._of_model({"CPM": (CPM, "cpm"), "change": (CPM, "cpm_change")})

    def _variants(self, curves: list[Record], label: Callable[[Record], str]) -> Table:
        unit, goal = self.advice.unit, self.result.goal
        body = [
            [seconds(row["exposure"]), *(unit.plain(c["rows"][j][goal]) for c in curves)]
            for j, row in enumerate(self.result.rows)
        ]
        body.append(["best", *(seconds(c["best"]["exposure"]) for c in curves)])
        body.append(
            [self.advice.gain_heading, *(unit.plain(c["best"]["gain"], True) for c in curves)]
        )
        return Table(
            ["exposure", *map(label, curves)], body if curves else [], marked=len(body) - 2
        )

    def sensitivity(self) -> Table:
        return self._variants(self.result.sensitivity, noise_label)

    def prior_lean(self) -> Table:
        return self._variants(self.result.prior_lean, lean_label)

    def _advised(self, curve: Curve) -> list[str]:
        unit = self.advice.unit
        if (best := curve.best) is None:
            return [unit.plain(curve.today[f"observed_{self.result.goal}"]), "-", "-", "-"]
        return [
            unit.plain(self.advice.today_of(curve)),
            seconds(best["exposure"]),
            unit.plain(best["value"]),
            unit.with_interval(best, "gain", change=True),
        ]

    def _groups(self, title: str, curves: list[Curve], more: dict[str, list[str]]) -> Table:
        heading = [title, "share, %", f"{self._goal_heading} today", "best", "at best"]
        body = [
            [c.name, f"{100 * c.share:.1f}", *self._advised(c), *(x[j] for x in more.values())]
            for j, c in enumerate(curves)
        ]
        return Table([*heading, self.advice.gain_heading, *more], body)

    def segments(self) -> Table:
        curves, more = self.result.segments, dict[str, list[str]]()
        if any(curve.evidence != self.result.evidence for curve in curves):
            more["evidence"] = [curve.evidence for curve in curves]
        if self.result.prior_lean:
            shares = (curve.best and curve.best["reverses_at"] for curve in curves)
            more["reverses at"] = [f"{share:.0%}" if share else "-" for share in shares]
        return self._groups(", ".join(self.result.by), curves, more)

    def medoids(self) -> Table:
        curves = self.result.medoids
        drifts = {name: [number(c.user[name], 3) for c in curves] for name in ("mu0", "mu1")}
        return self._groups("user", curves, drifts)

    def medoid_covariates(self) -> Table:
        medoids = self.result.medoids
        terms = [name for name in medoids[0].user if name not in ("mu0", "mu1")]
        body = [[term, *(f"{curve.user[term]:.3g}" for curve in medoids)] for term in terms]
        return Table(["term", *(curve.name for curve in medoids)], body)


def advice_text(result: Answer) -> str:
    advice = Advice(result)
    tables, goal = AdviceTables(advice), advice.goal
    users = "" if result.n is None else f"; {result.n:,} rows"
    intervals = "" if result.today["p_upper_low"] is None else f"; {advice.level}s in brackets"
    about = f"{describe(result.model)}; {result.method} method{users}{intervals}"
    titled = {
        "Observed, per impression served": tables.observed(),
        f"The {advice.words.rate}, by the model": tables.rates(),
        "Mean response time, by the model": tables.times(),
        f"The {goal} per thousand impressions, by the model": tables.revenue(),
        "Segments": tables.segments(),
        "Medoid users, by the model": tables.medoids(),
        f"The {goal} if some of a user's lean was there before the ad": tables.prior_lean(),
        f"The {goal} under other values of sigma0": tables.sensitivity(),
    }
    parts = [
        "\n".join(map(wrapped, [advice.headline(), *advice.findings()])),
        wrapped(about, "Model: "),
        *(f"{wrapped(title)}\n{table.text()}" for title, table in titled.items() if table.rows),
        "\n".join(wrapped(note, "Note: ") for note in result.notes),
    ]
    return "\n\n".join(filter(None, parts))
