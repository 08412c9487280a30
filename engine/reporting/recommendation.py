"""A counterfactual in sentences and tables, for the terminal and the report alike."""

from dataclasses import dataclass
from functools import cached_property

from ..advertising.answer import Answer, Curve
from ..prediction.holdout import Record
from .formatting import CPM, GOALS, RATE, TIME, Unit, Words, describe, number, seconds, wrapped
from .tables import Table
from .trust import POOR_FIT, adequacy_text

_LISTED = 3  # Segments whose best lengths the headline names.
_TRIVIAL = 0.01  # A gain of this share of the level makes no headline.


@dataclass(frozen=True)
class Advice:
    result: Answer

    @cached_property
    def words(self) -> Words:
        return Words.of(self.result.model, self.result.labels)

    @property
    def unit(self) -> Unit:
        return GOALS[self.result.goal]

    @property
    def goal(self) -> str:
        """What the best exposure maximises."""
        if self.result.goal == "p_upper":
            return self.words.rate
        return "revenue net of cost" if self.result.cost else "revenue"

    @property
    def _heading(self) -> str:
        return "CPM" if self.result.goal == "cpm" else "rate, %"

    @property
    def _change_heading(self) -> str:
        return "CPM gain" if self.result.goal == "cpm" else "gain, points"

    @property
    def level(self) -> str:
        return f"{100 * (1 - self.result.alpha):g}% interval"

    def _gain(self, record: Record) -> str:
        interval = self.unit.interval(record, "gain", change=True)
        gain = self.unit.full(record["gain"], change=True)
        return f"{gain} ({self.level} {interval})" if interval else gain

    @property
    def segments_pay(self) -> bool:
        """Whether a length for each segment is clearly, and not trivially, better than one."""
        gain = self.result.targeting.get("segment")
        if not gain or (gain["gain_low"] is not None and gain["gain_low"] <= 0):
            return False
        return bool(gain["gain"] > _TRIVIAL * abs(self.result.best["value"]))

    def headline(self) -> str:
        if not self.segments_pay:
            return self._one_length()
        by, segments = ", ".join(self.result.by), self.result.segments
        if len(segments) > _LISTED:
            return f"Set the length by {by}: segments differ in what suits them."
        lengths = (f"{seconds(c.best['exposure'])} for {by} = {c.name}" for c in segments)
        return f"Use {', and '.join(lengths)}."

    def _one_length(self) -> str:
        best, today = self.result.best, self.result.today["exposure"]
        length, low = seconds(best["exposure"]), best["gain_low"]
        now = "today's lengths" if today is None else f"today's {seconds(today)}"
        if best["exposure"] == today or best["gain"] <= 0:
            other = "other " if best["exposure"] == today else ""
            return f"Keep {now}: no {other}length tried does better."
        if low is not None and low <= 0:
            return f"No length clearly beats {now}; {length} comes out highest."
        return f"An exposure of {length} gives the highest {self.goal}."

    def findings(self) -> list[str]:
        result, best, unit = self.result, self.result.best, self.unit
        text = f"At {seconds(best['exposure'])}, the {self.goal} is {unit.full(best['value'])}"
        if best["exposure"] != result.today["exposure"]:
            today = unit.plain(result.today[result.goal]) + "%" * (unit is RATE)
            text += f", against {today} today: {self._gain(best)}"
        if others := ", ".join(f"{x:g}" for x in sorted(best["as_good"])):
            text += f". Within the margin of error, these do as well: {others} s"
        targeting, verdict = " ".join(self._targeting()), self._one_length()
        if not self.segments_pay:
            return [f"{text}.", *filter(None, [targeting]), *self.assumption()]
        common = f"With one length for all, {verdict[0].lower()}{verdict[1:]} {text}."
        return [targeting, common, *self.assumption()]

    def _targeting(self) -> list[str]:
        """A gain by user is told only where it adds to that by segment."""
        sentences, told = [], self.unit.plain(0.0, change=True)
        for name in ("segment", "user"):
            if not (gain := self.result.targeting.get(name)):
                continue
            amount = self.unit.plain(gain["gain"], change=True)
            if name == "segment" or amount != told:
                text = f"A length for each {name} gains {self._gain(gain)}"
                sentences.append(f"{text} over the best one for all.")
            told = amount
        return sentences

    def assumption(self) -> list[str]:
        """What the recommendation owes to sigma0."""
        if not (curves := self.result.sensitivity):
            return []
        lengths = [curve["best"]["exposure"] for curve in curves]
        span = f"{curves[0]['sigma0']:.3g} to {curves[-1]['sigma0']:.3g}"
        if len(set(lengths)) == 1:
            effect = f"stays {seconds(lengths[0])}"
        else:
            effect = f"moves between {min(lengths):g} and {seconds(max(lengths))}"
        if choices := list(zip(*(curve["best_by_segment"] for curve in curves), strict=True)):
            moved = sum(len(set(each)) > 1 for each in choices)
            effect += f", and it changes in {moved or 'none'} of the {len(choices)} segments"
        return [
            "Figures at other lengths rest on sigma0, which data of one length cannot show. "
            f"For sigma0 from {span}, the best length for all {effect}."
        ]

    def _best_row(self) -> int:
        return [row["exposure"] for row in self.result.rows].index(self.result.best["exposure"])

    def _by_exposure(self, columns: dict[str, tuple[Unit, str]]) -> Table:
        """Columns are (unit, name) by heading. Today comes last, unless it is among the rows."""
        rows, today = self.result.rows, self.result.today
        body = []
        for row in rows if today in rows else [*rows, today]:
            mark = " (today)" if row == today and row["exposure"] is not None else ""
            cells = (u.with_interval(row, k, k.endswith("change")) for u, k in columns.values())
            body.append([seconds(row["exposure"]) + mark, *cells])
        return Table(["exposure", *columns], body, marked=self._best_row())

    def rates(self) -> Table:
        columns = {
            "rate, %": (RATE, "p_upper"),
            "change, points": (RATE, "p_upper_change"),
            "median user, %": (RATE, "median_p_upper"),
        }
        late = {"undecided, %": (RATE, "p_undecided")} if self.result.model.deadline else {}
        return self._by_exposure(columns | late)

    def times(self) -> Table:
        names = {self.words.upper: "mean_time_upper", self.words.lower: "mean_time_lower"}
        return self._by_exposure({f"{choice}, s": (TIME, name) for choice, name in names.items()})

    def revenue(self) -> Table:
        return self._by_exposure({"CPM": (CPM, "cpm"), "change": (CPM, "cpm_change")})

    def sensitivity(self) -> Table:
        curves, goal = self.result.sensitivity, self.result.goal
        body = [
            [seconds(row["exposure"]), *(self.unit.plain(c["rows"][j][goal]) for c in curves)]
            for j, row in enumerate(self.result.rows)
        ]
        best = ["best", *(seconds(c["best"]["exposure"]) for c in curves)]
        gain = [self._change_heading, *(self.unit.plain(c["best"]["gain"], True) for c in curves)]
        return Table(["exposure", *map(noise_label, curves)], [*body, best, gain], marked=len(body))

    def _groups(self, title: str, curves: list[Curve], drifts: tuple[str, ...] = ()) -> Table:
        heading = [title, "share, %", *drifts, f"{self._heading} today", "best", "at best"]
        body = [
            [
                curve.name,
                f"{100 * curve.share:.1f}",
                *(number(curve.user[name], 3) for name in drifts),
                self.unit.plain(curve.today[self.result.goal]),
                seconds(curve.best["exposure"]),
                self.unit.plain(curve.best["value"]),
                self.unit.with_interval(curve.best, "gain", change=True),
            ]
            for curve in curves
        ]
        return Table([*heading, self._change_heading], body)

    def segments(self) -> Table:
        return self._groups(", ".join(self.result.by), self.result.segments)

    def medoids(self) -> Table:
        return self._groups("user", self.result.medoids, ("mu0", "mu1"))

    def medoid_covariates(self) -> Table:
        medoids = self.result.medoids
        terms = [name for name in medoids[0].user if name not in ("mu0", "mu1")]
        body = [[term, *(f"{curve.user[term]:.3g}" for curve in medoids)] for term in terms]
        return Table(["term", *(curve.name for curve in medoids)], body)

    def text(self) -> str:
        result = self.result
        users = "" if result.n is None else f"; {result.n:,} rows"
        intervals = "" if result.today["p_upper_low"] is None else f"; {self.level}s in brackets"
        about = f"{describe(result.model)}; {result.method} method{users}{intervals}"
        tables = {f"The {self.words.rate}": self.rates(), "Mean response time": self.times()}
        if result.goal == "cpm":
            tables[f"The {self.goal} per thousand impressions"] = self.revenue()
        if result.segments:
            tables["Segments"] = self.segments()
        if result.medoids:
            tables["Medoid users"] = self.medoids()
        if result.sensitivity:
            tables[f"The {self.goal} under other values of sigma0"] = self.sensitivity()
        poor = [POOR_FIT, adequacy_text(result.assessment, self.words)]
        parts = [
            "\n".join(map(wrapped, poor)) if result.assessment.verdict == "poor" else "",
            "\n".join(map(wrapped, [self.headline(), *self.findings()])),
            wrapped(about, "Model: "),
            *(f"{wrapped(title)}\n{table.text()}" for title, table in tables.items()),
            "\n".join(wrapped(note, "Note: ") for note in result.notes),
        ]
        return "\n\n".join(filter(None, parts))


def noise_label(curve: Record) -> str:
    return f"sigma0 = {curve['sigma0']:.3g}" + (" (model)" if curve["assumed"] else "")
