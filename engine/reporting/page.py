"""The report as one HTML page, with no script and nothing to fetch. `page.html.j2` lays it out."""

from functools import cache

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from ... import __version__
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import PARAMETERS
from ..estimation.estimates import Estimates
from .advice_tables import AdviceTables
from .canvas import svg_panels
from .decision_plots import MAX_CURVES
from .findings import Findings
from .fit_checks import prediction_table, prediction_verdict, times_table
from .fit_summary import fact_lines, link_scales
from .formatting import describe, number, printable, seconds, sentence_case
from .provenance import SIMULATED
from .recommendation import Advice
from .tables import Table
from .trust import adequacy_text, contaminants_text, misses_table


@cache
def _environment() -> jinja2.Environment:
    """Every text that it prints is escaped, and has its control characters spelt out."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda x: printable(x) if type(x) is str else x,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(seconds=seconds, sentence_case=sentence_case)
    return environment


def rendered(template: str, plots: dict[str, Figure], **content: object) -> str:
    figures = {name: Markup(svg_panels(x, name)) for name, x in plots.items()}
    page = _environment().get_template(f"{template}.html.j2")
    return page.render(figures=figures, version=__version__, **content)


def _estimates(fit: Estimates) -> Table:
    columns, predictor, links = fit.columns(), fit.specified.predictor, link_scales(fit)
    body = []
    for j, (term, name) in enumerate(zip(columns["term"], predictor.owners, strict=True)):
        meaning = PARAMETERS[name].meaning + (f" ({links[name]} scale)" if name in links else "")
        figures = (number(columns[key][j]) for key in ("estimate", "se", "low", "high"))
        body.append([term, meaning if j == predictor.slices[name].start else "", *figures])
    return Table(["term", "meaning", "estimate", "std. err.", "2.5%", "97.5%"], body, left=2)


def _given_values(model: Model) -> Table:
    given = [[name, str(x)] for name, x in model.parameters.items() if model.uses(name)]
    return Table(["parameter", "value"], given, left=2)


def _row_counts(report: Findings) -> Table:
    counts = {"usable": report.usable} | {f"left out: {k}": n for k, n in report.left_out.items()}
    body = [[name, f"{n:,}", f"{100 * n / sum(counts.values()):.1f}"] for name, n in counts.items()]
    return Table(["", "rows", "share, %"], body)


def page_html(report: Findings) -> str:
    model, scores = report.model, report.evaluation
    advice = report.counterfactual and Advice(report.counterfactual)
    return rendered(
        "page",
        report.plots(),
        conditions=report.conditions,
        report=report,
        trusted=advice.advises if advice else report.converged and not report.fits_poorly,
        advice=advice,
        simulated=SIMULATED,
        tables=advice and AdviceTables(advice),
        description=describe(model if isinstance(model, Model) else model.model),
        fit=None if isinstance(model, Model) else model,
        facts=[] if isinstance(model, Model) else fact_lines(model),
        values=_given_values(model) if isinstance(model, Model) else _estimates(model),
        fit_verdict=adequacy_text(report.adequacy, report.words),
        misses=misses_table(report.adequacy, report.words),
        contaminants="" if isinstance(model, Model) else contaminants_text(model.record),
        times=times_table(report.times, report.words),
        prediction_verdict=scores and prediction_verdict(scores),
        scores=scores and prediction_table(scores),
        row_counts=_row_counts(report),
        max_curves=MAX_CURVES,
    )
