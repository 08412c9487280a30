"""The report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

import numpy as np
from matplotlib.figure import Figure

from ... import __version__
from ...data_schema.spec.parameters import PARAMETERS
from ..api.inputs import as_model
from ..api.report import Report
from ..api.results import Fit
from .canvas import svg
from .decision_plots import MAX_CURVES
from .fit_checks import fit_verdict, prediction_table, prediction_verdict, times_table
from .fit_summary import describe, number
from .formatting import RATE, seconds, sentence_case
from .recommendation import Advice
from .tables import Table, markup

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _tag(name: str, text: str, kind: str = "") -> str:
    """An element that holds this text, as text."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{markup(text)}</{name}>"


def _list(items: list[str], kind: str) -> str:
    return f'<ul class="{kind}">{"".join(_tag("li", x) for x in items)}</ul>' if items else ""


def _section(title: str, *parts: str) -> str:
    return "\n".join(["<section>", _tag("h2", title), *filter(None, parts), "</section>"])


def _folded(title: str, inner: str) -> str:
    return f"<details>{_tag('summary', title)}{inner}</details>"


def _card(title: str, value: str, detail: str, kind: str = "") -> str:
    parts = _tag("span", title) + _tag("strong", value) + _tag("span", detail)
    return f'<div class="card {kind}">{parts}</div>'


def _answer_cards(advice: Advice) -> list[str]:
    result, unit = advice.result, advice.unit
    best, today = result.best, result.today
    sign, goal = ("%", sentence_case(advice.goal)) if unit is RATE else ("", "CPM")
    gains = {"Gain over today": best} if best["gain"] else {}
    if advice.segments_pay:
        gains["Gain by segment"] = result.targeting["segment"]
    level, now = (unit.plain(x) + sign for x in (best["value"], today[result.goal]))
    length = "varies" if today["exposure"] is None else seconds(today["exposure"])
    return [
        _card("Best length for all", seconds(best["exposure"]), f"today: {length}"),
        _card(goal, level, f"today: {now}"),
        *(
            _card(
                title + ", points" * (unit is RATE),
                unit.plain(gain["gain"], change=True),
                unit.interval(gain, "gain", change=True),
            )
            for title, gain in gains.items()
        ),
    ]


@dataclass(frozen=True)
class Page:
    report: Report

    @cached_property
    def _plots(self) -> dict[str, Figure]:
        return self.report.plots()

    @cached_property
    def _advice(self) -> Advice | None:
        return Advice(self.report.counterfactual) if self.report.counterfactual else None

    @property
    def _trusted(self) -> bool:
        return self.report.converged and not self.report.fits_poorly

    @property
    def _advising(self) -> bool:
        return self._trusted and self._advice is not None

    def _figure(self, name: str, caption: str) -> str:
        if name not in self._plots:
            return ""
        return f'<figure id="{name}">{svg(self._plots[name])}{_tag("figcaption", caption)}</figure>'

    def html(self) -> str:
        decision = self._decision(self._advice) if self._advice else []
        checks = [self._fit(), self._prediction(), self._slow_errors()]
        ordered = [*decision, self._estimates(), *checks]
        if not self._trusted:  # The evidence against the model comes before what it would advise.
            ordered = [*checks, self._estimates(), *decision]
        style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
        parts = [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            _tag("title", self.report.headline),
            f"<style>\n{style}</style></head><body><main>",
            self._answer(),
            *ordered,
            self._rows(),
            _tag("footer", f"Made by ddm-engine {__version__}."),
            "</main></body></html>\n",
        ]
        return "\n".join(filter(None, parts))

    def _answer(self) -> str:
        report, advice = self.report, self._advice
        findings = [fit_verdict(report.times, report.words)]
        if not report.converged and isinstance(report.model, Fit):
            findings = [*report.model.notes, *findings]
        if advice and self._trusted:
            findings = advice.findings()
        if report.evaluation:
            findings.append(prediction_verdict(report.evaluation))
        about = f"{report.usable:,} rows; {describe(as_model(report.model))}"
        parts = [
            '<header class="warning">' if not self._trusted else "<header>",
            _tag("p", f"Drift-diffusion report · {about}", "about"),
            _tag("h1", report.headline),
            f'<div class="cards">{"".join(self._cards())}</div>',
            _list(findings, "findings"),
            _list(report.provenance, "provenance"),
            "</header>",
        ]
        return "\n".join(parts)

    def _cards(self) -> list[str]:
        report, advice = self.report, self._advice
        cards = _answer_cards(advice) if advice and self._trusted else []
        if report.times:
            worst = max(report.times.values(), key=lambda each: each.misplaced - each.noise)
            detail = f"misplaced: {worst.misplaced:.1%}, by chance {worst.noise:.1%}"
            grade = "poor" if report.fits_poorly else "good"
            cards.append(_card("Fit to the data", sentence_case(grade), detail, grade))
        return cards

    def _decision(self, advice: Advice) -> list[str]:
        result = advice.result
        doubt = "These figures follow from a model that the data does not support. "
        bands = f" Bands and brackets are {advice.level}s." * (
            result.today["p_upper_low"] is not None
        )
        notes = [note for note in result.notes if note not in self.report.provenance]
        sections = [
            _section(
                "What other lengths would do",
                "" if self._trusted else _tag("p", doubt + advice.headline(), "doubt"),
                self._figure(
                    "counterfactual",
                    f"The {advice.words.rate} if everyone had the same exposure.{bands}",
                ),
                advice.rates().html(),
                _folded("Mean response times", advice.times().html()),
                _list(notes, "notes"),
            )
        ]
        if result.goal == "cpm":
            amount = np.format_float_positional(result.cost, trim="-")
            cost = f", less {amount} for each second of each exposure" if result.cost else ""
            caption = f"Revenue per thousand impressions (CPM), in the payout's currency{cost}."
            revenue = self._figure("revenue", caption + bands), advice.revenue().html()
            sections.insert(0 if self._trusted else 1, _section("What it is worth", *revenue))
        if advice.segments_pay and self._trusted:
            return [self._segments(advice), *sections, self._assumption(advice)]
        return [*sections, self._assumption(advice), self._segments(advice)]

    def _assumption(self, advice: Advice) -> str:
        if not advice.result.sensitivity:
            return ""
        remedy = (
            "Showing some users a shorter ad, and fitting with exposure as a column, settles it."
        )
        return _section(
            "What rests on assumption",
            _tag("p", " ".join([*advice.assumption(), remedy])),
            self._figure(
                "sensitivity",
                "sigma0 is the noise of the evidence during the exposure. Each of these curves "
                "fits the data exactly as well, and the intervals do not include this doubt.",
            ),
            _folded("The figures", advice.sensitivity().html()),
        )

    def _segments(self, advice: Advice) -> str:
        result, parts = advice.result, []
        if result.segments:
            shown = (
                f"The {MAX_CURVES} largest segments" if result.segments[MAX_CURVES:] else "Segments"
            )
            caption = f"{shown} by {' and '.join(result.by)}. Gains are over today."
            parts += [self._figure("segments", caption), advice.segments().html()]
        if result.medoids:
            caption = (
                "Each medoid is the user nearest to the centre of a cluster of similar users. "
                "Where mu0 is positive, the exposure moves a user toward the upper choice."
            )
            parts += [self._figure("medoids", caption), advice.medoids().html()]
            parts.append(_folded("Who the medoids are", advice.medoid_covariates().html()))
        return _section("For whom", *parts) if parts else ""

    def _estimates(self) -> str:
        fit = self.report.model
        if not isinstance(fit, Fit):
            given = [[name, str(x)] for name, x in fit.parameters.items() if fit.uses(name)]
            return _section("Given values", Table(["parameter", "value"], given, left=2).html())
        columns, layout = fit.columns(), fit.specified.layout
        body = []
        for j, (term, name) in enumerate(zip(columns["term"], layout.owners, strict=True)):
            parameter, first = PARAMETERS[name], j == layout.slices[name].start
            linked = not layout.is_bare(name) and parameter.link != "identity"
            meaning = parameter.meaning + f" ({parameter.link} scale)" * linked
            figures = (number(columns[key][j]) for key in ("estimate", "se", "low", "high"))
            body.append([term, meaning * first, *figures])
        facts = fit.summary().partition("\n\n")[0].splitlines()
        heading = ["term", "meaning", "estimate", "std. err.", "2.5%", "97.5%"]
        return _section(
            "Estimates",
            Table(heading, body, left=2).html(),
            _list(fit.notes, "notes"),
            _folded("About the fit", f"<pre>{'<br>'.join(map(markup, facts))}</pre>"),
        )

    def _fit(self) -> str:
        report = self.report
        return _section(
            "Observed against fitted",
            _tag("p", fit_verdict(report.times, report.words)) if self._advising else "",
            self._figure(
                "times",
                "Response times of each choice. Misplaced is the share of times that would have "
                "to move for the bars to match the line; noise is what chance alone would leave.",
            ),
            times_table(report.times, report.words).html(),
            _list(report.notes, "notes"),
        )

    def _prediction(self) -> str:
        if not (evaluation := self.report.evaluation):
            return ""
        return _section(
            "Prediction",
            self._figure(
                "calibration",
                "Estimates come from a random half of the rows, and are scored on the other half. "
                "Calibrated points lie on the diagonal. Bars are 95% intervals, and a lower "
                "log-loss is better.",
            ),
            prediction_table(evaluation).html(),
            _list(evaluation.notes, "notes"),
        )

    def _slow_errors(self) -> str:
        if not self.report.slow_errors:
            return ""
        words = self.report.words
        caption = (
            f"How much longer {words.upper} takes than {words.lower}, in groups of users with a "
            "like drift. Bars are 95% intervals."
        )
        return _section("Slow errors", self._figure("slow_errors", caption))

    def _rows(self) -> str:
        report = self.report
        if not report.left_out:
            return _section("Rows left out", _tag("p", f"None: all {report.usable:,} are usable."))
        counts = {"usable": report.usable} | {
            f"left out: {k}": n for k, n in report.left_out.items()
        }
        total = sum(counts.values())
        body = [[name, f"{n:,}", f"{100 * n / total:.1f}"] for name, n in counts.items()]
        return _section("Rows left out", Table(["", "rows", "share, %"], body).html())
