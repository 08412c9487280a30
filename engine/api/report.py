"""`report`: all that the page says, computed once, and the figures of it."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...data_schema.errors import DDMError
from ...data_schema.io.output import check_output, write_text
from ...data_schema.io.sources import open_source
from ...data_schema.spec.model import Model
from ..advertising.answer import Counterfactual
from ..advertising.counterfactual import answer
from ..advertising.question import Question
from ..prediction.goodness_of_fit import Checks, SlowErrors, Times
from ..prediction.holdout import Evaluation, held_out, observed_rows
from ..reporting.formatting import Words
from ..reporting.provenance import provenance
from ..runtime import progress
from ..runtime.options import computing
from .inputs import ModelLike, as_model, open_model
from .results import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = (".html", ".htm")
_MEDOIDS = 6


@dataclass(frozen=True, repr=False)
class Report:
    model: Model | Fit
    words: Words
    counterfactual: Counterfactual | None
    """None for a single-stage model."""
    times: dict[int, Times]
    slow_errors: SlowErrors | None
    evaluation: Evaluation | None
    usable: int
    left_out: dict[str, int]
    provenance: list[str]
    notes: list[str]

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    @property
    def fits_poorly(self) -> bool:
        return any(each.poor for each in self.times.values())

    @property
    def converged(self) -> bool:
        return not isinstance(self.model, Fit) or self.model.converged

    @property
    def headline(self) -> str:
        from ..reporting.recommendation import Advice

        if not self.converged:
            return "The fit did not converge: do not act on this page."
        if self.fits_poorly:
            return "The model fits this data poorly: do not act on it yet."
        if self.counterfactual:
            return Advice(self.counterfactual).headline()
        return "The model reproduces the choices and response times."

    def plots(self) -> dict[str, Figure]:
        """Each figure that applies, by name."""
        from ..reporting.fit_plots import slow_errors_plot, times_plot

        plots = self.counterfactual.plots() if self.counterfactual else {}
        if self.times:
            plots["times"] = times_plot(self.times, self.words)
        if self.evaluation:
            plots["calibration"] = self.evaluation.plot()
        if self.slow_errors:
            plots["slow_errors"] = slow_errors_plot(self.slow_errors)
        return plots

    @cached_property
    def html(self) -> str:
        from ..reporting.page import Page

        progress.stage("Drawing")
        return Page(self).html()

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(check_output(path, (), KINDS), self.html)


def report(
    data: Any, model: ModelLike, out: str | os.PathLike[str] | None = None, **options: Any
) -> Report:
    """One self-contained page on a fit, written to `out` if that is given.

    `data` holds choices and times. The options are those of `counterfactual`.
    """
    opened, question = open_model(model), Question.of(options)
    source = None if data is None else open_source(data)
    if out is not None:
        check_output(out, source.paths if source else (), KINDS)
    question.suit(as_model(opened), optional=True)
    progress.stage("Checking the fit")
    with computing():
        specified, drawn = observed_rows(source, opened)
        checks = Checks(specified, drawn.batch.block, question.open_device())
        times, slow_errors = checks.times(), checks.slow_errors()
        size = f"{len(drawn.batch.block):,} of the {drawn.usable:,} rows"
        notes = [] if drawn.whole else [f"The checks of fit use a random sample of {size}."]
        try:
            evaluation = held_out(opened, specified, drawn, question)
        except DDMError as error:  # The rest of the page stands without it.
            evaluation = None
            notes.append(f"There are no held-out scores. {error}")
    if question.medoids is None and len(drawn.batch.covariates):
        question = replace(question, medoids=_MEDOIDS)
    result = Report(
        opened,
        Words.of(specified.model, specified.encoder.labels),
        answer(source, opened, question) if specified.model.two_stage else None,
        times,
        slow_errors,
        evaluation,
        drawn.usable,
        drawn.left_out,
        provenance(opened, data is None),
        notes,
    )
    if out is not None:
        result.save(out)
    return result
