"""`report`: one page on a fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import nan
from typing import TYPE_CHECKING, Any, overload

from ...data_schema.encoding.model_source import source_for
from ...data_schema.errors import DataError, DDMError
from ...data_schema.io.output import PathLike, check_output, write_text
from ...data_schema.io.sources import Source
from ...data_schema.spec.model import Model
from ..advertising.answer import Evidence
from ..advertising.question import Question
from ..numerics.arithmetic import computing
from ..prediction.goodness_of_fit import Checks
from ..prediction.holdout import HoldOut, held_out
from ..prediction.replica import MOST_PANELS, PlotOptions, Replica
from ..reporting.findings import Findings
from ..reporting.formatting import Words, describe, joined
from ..reporting.provenance import provenance
from ..runtime import progress
from .conditions import conditions_table
from .counterfactual import GroupCounterfactuals, counterfactual
from .evaluate import Evaluation, observed_rows
from .group_fits import GroupFits
from .inputs import AnyModel, ModelLike, Opened, adequacy_on, as_model, fits_in, open_any, route
from .results import Fit
from .signatures import takes
from .simulate import or_example

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE_KINDS = (".html", ".htm")
_MEDOIDS = 6


class _Page(ABC):
    @property
    @abstractmethod
    def headline(self) -> str: ...

    @abstractmethod
    def _drawn(self) -> str: ...

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    @cached_property
    def html(self) -> str:
        """The page."""
        progress.stage("Drawing")
        return self._drawn()

    def save(self, path: PathLike) -> None:
        """Write the page to a file whose name ends in .html."""
        write_text(check_output(path, (), PAGE_KINDS), self.html)


class Report(Findings, _Page):
    """All that the page says. docs/report.md describes its parts.

    Examples
    --------
    >>> page = fit.report(data, exposure=[0, 30])
    >>> page.html.startswith("<!doctype html>")
    True
    """

    def _drawn(self) -> str:
        from ..reporting.page import page_html

        return page_html(self)


@dataclass(frozen=True, repr=False)
class GroupReport(_Page):
    """One page on the fits of all groups.

    Examples
    --------
    >>> sorted(ddm.fit_by(data, "leaky", "ios").report(data).plots())
    ['accuracy', 'estimates', 'quantiles']
    """

    fits: GroupFits
    replica: Replica
    counterfactual: GroupCounterfactuals | None
    provenance: list[str]

    @property
    def converged(self) -> bool:
        return self.fits.converged

    @property
    def evidence(self) -> Evidence | None:
        """The strongest that any group's advice has. None for a single-stage model."""
        return self.counterfactual.evidence if self.counterfactual else None

    @property
    def _verdicts(self) -> Counter[str]:
        return Counter(fit.record.adequacy.verdict for fit in fits_in(self.fits))

    @property
    def fits_poorly(self) -> bool:
        """Whether any group's fit is poor."""
        return self._verdicts["poor"] > 0

    @property
    def headline(self) -> str:
        good, groups = self._verdicts["good"], len(self.fits)
        return (
            f"The model reproduces the choices and response times of {good:,} of {groups:,} groups."
        )

    def plots(self) -> dict[str, Figure]:
        """Each figure, by name."""
        from ..reporting.condition_plots import usual_plots
        from ..reporting.fit_plots import estimates_plot

        terms: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        for row in self.fits.table().to_pylist():
            if row["converged"] and row["term"].partition(".")[0] in self.fits.model.free:
                terms[row["term"]].append((row["estimate"], row["low"] or nan, row["high"] or nan))
        first = dict(islice(terms.items(), MOST_PANELS))
        return usual_plots(self.replica) | ({"estimates": estimates_plot(first)} if first else {})

    def _drawn(self) -> str:
        from ..reporting.page import rendered

        fits, converged = self.fits, sum(fit.converged for fit in fits_in(self.fits))
        counts = {"Groups": len(fits), "Converged": converged, "Poor fits": self._verdicts["poor"]}
        return rendered(
            "groups",
            self.plots(),
            headline=self.headline,
            trusted=self.converged and not self.fits_poorly,
            by=joined(fits.groups.column_names),
            counts={name: f"{count:,}" for name, count in counts.items()},
            description=describe(fits.model),
            advice=self.counterfactual and self.counterfactual.overview(),
            conditions=conditions_table(fits),
            groups=fits.overview(),
        )


@overload
def report(
    data: Any, model: GroupFits, out: PathLike | None = None, **options: Any
) -> GroupReport: ...
@overload
def report(data: Any, model: ModelLike, out: PathLike | None = None, **options: Any) -> Report: ...
@takes(Question)
def report(data: Any, model: AnyModel, out: PathLike | None = None, **options: Any) -> Any:
    """One self-contained page: the answer, the estimates, and how well they fit.

    Parameters
    ----------
    data
        A path or a table, with choices and times.
    model
        A fit, the fits of groups, or a model with a value for every parameter.
    out
        Where to write the page, if anywhere.
    **options

    Examples
    --------
    >>> ddm.report(data, fit, "report.html", exposure=[0, 5, 30]).converged
    True
    """
    opened, question = open_any(model), Question(**options)
    source = None if data is None else source_for(data, as_model(opened))
    if out is not None:
        check_output(out, source.paths if source else (), PAGE_KINDS)
    question.validate(as_model(opened), optional=True)
    progress.stage("Checking the fit")
    result = (
        _of_groups(source, opened, options)
        if isinstance(opened, GroupFits)
        else _of_one(source, opened, options)
    )
    if out is not None:
        result.save(out)
    return result


def _replica(source: Source | None, model: Opened, options: dict[str, Any]) -> Replica:
    devices = {name: options[name] for name in ("device", "threads") if name in options}
    source, routing = route(or_example(source), model, observed=True)
    with computing():
        return Replica.of(source, routing, PlotOptions(**devices))


def _of_groups(source: Source | None, fits: GroupFits, options: dict[str, Any]) -> GroupReport:
    if source is None:
        raise DataError("This sets the fits beside observed choices and times, so give the data.")
    advice = counterfactual(source, fits, **options) if fits.model.two_stage else None
    return GroupReport(fits, _replica(source, fits, options), advice, provenance(fits.model, False))


def _of_one(source: Source | None, opened: Model | Fit, options: dict[str, Any]) -> Report:
    question = Question(**options)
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
    has_conditions = specified.model.has_covariates and not advice
    return Report(
        opened,
        Words.of(specified.model, specified.encoder.labels),
        advice,
        advice.assessment if advice else adequacy_on(source, opened, checks.device),
        times,
        slow_errors,
        evaluation,
        drawn.usable,
        drawn.left_out,
        provenance(opened, source is None),
        notes,
        conditions_table(opened) if isinstance(opened, Fit) and has_conditions else None,
        None if advice else _replica(source, opened, options),
    )
