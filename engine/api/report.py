"""`report`: one page on a fit."""

from functools import cached_property
from typing import Any

from ...data_schema.encoding.model_source import source_for
from ...data_schema.errors import DDMError
from ...data_schema.io.output import PathLike, check_output, write_text
from ..advertising.question import Question
from ..numerics.arithmetic import computing
from ..prediction.goodness_of_fit import Checks
from ..prediction.holdout import HoldOut, held_out
from ..reporting.findings import Findings
from ..reporting.formatting import Words
from ..reporting.provenance import provenance
from ..runtime import progress
from .counterfactual import counterfactual
from .evaluate import Evaluation, observed_rows
from .inputs import ModelLike, adequacy_on, as_model, open_model
from .signatures import takes

PAGE_KINDS = (".html", ".htm")
_MEDOIDS = 6


class Report(Findings):
    """All that the page says. docs/report.md describes its parts.

    Examples
    --------
    >>> page = fit.report(data, exposure=[0, 30])
    >>> page.html.startswith("<!doctype html>")
    True
    """

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    @cached_property
    def html(self) -> str:
        """The page."""
        from ..reporting.page import page_html

        progress.stage("Drawing")
        return page_html(self)

    def save(self, path: PathLike) -> None:
        """Write the page to a file whose name ends in .html."""
        write_text(check_output(path, (), PAGE_KINDS), self.html)


@takes(Question)
def report(data: Any, model: ModelLike, out: PathLike | None = None, **options: Any) -> Report:
    """One self-contained page: the answer, the estimates, and how well they fit.

    Parameters
    ----------
    data
        A path or a table, with choices and times.
    model
        A fit, or a model with a value for every parameter.
    out
        Where to write the page, if anywhere.
    **options

    Examples
    --------
    >>> ddm.report(data, fit, "report.html", exposure=[0, 5, 30]).converged
    True
    """
    opened, question = open_model(model), Question(**options)
    source = None if data is None else source_for(data, as_model(opened))
    if out is not None:
        check_output(out, source.paths if source else (), PAGE_KINDS)
    question.validate(as_model(opened), optional=True)
    progress.stage("Checking the fit")
    with computing():
        specified, drawn = observed_rows(source, opened)
        checks = Checks(specified, drawn.batch.block, question.open_device())
        times, slow_errors = checks.times(), checks.slow_errors()
        size = f"{len(drawn.batch.block):,} of the {drawn.usable:,} rows"
        notes = [] if drawn.whole else [f"The checks of fit use a random sample of {size}."]
        try:
            quick = HoldOut(trees=False, device=question.device, threads=question.threads)
            evaluation = Evaluation(**vars(held_out(opened, specified, drawn, quick)))
        except DDMError as error:  # The rest of the page stands without it.
            evaluation = None
            notes.append(f"There are no held-out scores. {error}")
    options = {"medoids": _MEDOIDS if len(drawn.batch.traits) else None} | options
    advice = counterfactual(source, opened, **options) if specified.model.two_stage else None
    result = Report(
        opened,
        Words.of(specified.model, specified.encoder.labels),
        advice,
        advice.assessment if advice else adequacy_on(source, opened, checks.device),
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
