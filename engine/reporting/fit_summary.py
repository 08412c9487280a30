"""The text summary of a fit."""

import math

from ...data_schema.fit_file import FitRecord, Status
from ...data_schema.names import by_reason
from ...data_schema.spec.model import FIRST_STAGE
from ..estimation.estimates import Estimates
from .formatting import Words, describe, number, printable, wrapped
from .tables import Table
from .trust import adequacy_text, contaminants_text

_ERROR_KINDS = {"hessian": "Hessian", "cluster": "clustered"}
_INDENT, _SENTENCES = 17, ("Contaminants", "Adequacy")
_HEADINGS = {
    "estimate": "estimate", "se": "std. err.", "mc_se": "MC err.", "z": "z", "p": "P>|z|",
    "low": "[0.025", "high": "0.975]",
}  # fmt: skip


def _ending(record: FitRecord) -> str:
    parts = [] if record.status is Status.CONVERGED else [record.status.replace("_", " ")]
    if record.gradient_norm is not None:
        parts.append(f"gradient norm {record.gradient_norm:.0e}")
    if record.condition_number is not None:
        parts.append(f"condition number {record.condition_number:,.0f}")
    return ("yes" if record.converged else "NO") + (f" ({', '.join(parts)})" if parts else "")


def _adequacy(record: FitRecord) -> str:
    if (verdict := record.adequacy.verdict) == "unchecked":
        return verdict
    text = adequacy_text(record.adequacy, Words.of(record.model, record.encoder.labels))
    return f"{'POOR' if verdict == 'poor' else verdict}. {text}"


def fact_lines(fit: Estimates) -> list[str]:
    """What stands above the table of estimates."""
    record, model = fit.record, fit.model
    standing = f", standing for {record.n:,}" if record.n != record.rows else ""
    standing += f"; {record.undecided:,.0f} undecided" if record.undecided else ""
    fixed = [
        f"{name} = {value:g}" if isinstance(value, float) else f"{name} (by term)"
        for name, value in model.parameters.items()
        if name not in model.free and value != 0 and (model.two_stage or name not in FIRST_STAGE)
    ]
    criteria = "  (weighted)" if fit.aic is None else f"   AIC {fit.aic:,.2f}   BIC {fit.bic:,.2f}"
    search = "" if record.method == "lemma1" else f", {record.optimizer}"
    facts = {
        "Data": "the example campaign (simulated, not real)" if record.simulated_example else "",
        "Model": describe(model),
        "Fixed": ", ".join(fixed),
        "Contaminants": contaminants_text(record),
        "Method": f"{record.method}{search}, on {record.device}, {record.seconds:.2f} s",
        "Rows": f"{record.rows:,} used{standing}",
        "Left out": by_reason(record.left_out),
        "Log-likelihood": f"{fit.llf:,.2f}{criteria}",
        "Standard errors": _ERROR_KINDS.get(record.covariance_kind, record.covariance_kind),
        "Converged": _ending(record),
        "Adequacy": _adequacy(record),
    }
    if record.simulation:
        sizes = ("users", "paths", "total_paths", "bin_width")
        users, paths, total, width = (record.simulation.get(k, 0) for k in sizes)
        if noise := record.simulation.get("log_likelihood_mc_se"):
            facts["Log-likelihood"] = f"{fit.llf:,.2f} (MC err. {noise:.2g}){criteria}"
        facts["Standard errors"] += ", with the Monte Carlo (MC) error included"
        who = Words.of(model, record.encoder.labels).who
        facts["Simulation"] = (
            f"{users:,} {who} x {paths:,} paths, {total:.2g} in all; "
            f"bins of {width:.4g} s; seed {record.seed}"
        )
    if check := record.check:
        facts["Path check"] = (
            f"{check.get('paths', 0):,} simulated paths "
            f"{'agree' if check.get('agrees') else 'DISAGREE'} "
            f"(histograms p = {check.get('p_histograms', 0):.2g}, "
            f"log-likelihood p = {check.get('p_log_likelihood', 0):.2g})"
        )
    lines = (
        wrapped(text, f"{label}:".ljust(_INDENT))
        if label in _SENTENCES
        else f"{label}:".ljust(_INDENT) + printable(text)
        for label, text in facts.items()
        if text
    )
    return [line for text in lines for line in text.splitlines()]


def _cell(column: str, x: float) -> str:
    decimals = {"z": 2, "p": 3}.get(column)
    return f"{x:.{decimals}f}" if decimals and math.isfinite(x) else number(x)


def link_scales(fit: Estimates) -> dict[str, str]:
    """The link of each parameter whose coefficients are not on its own scale."""
    predictor = fit.specified.predictor
    links = {k: fit.model.link(k) for k in predictor.slices if not predictor.intercept_only(k)}
    return {name: link for name, link in links.items() if link != "identity"}


def estimates_table(fit: Estimates) -> Table:
    columns, notes = fit.columns(), fit.notes
    body = [
        [term, *(_cell(key, column[j]) for key, column in columns.items())]
        for j, term in enumerate(columns.pop("term"))
    ]
    if links := ", ".join(f"{name} ({link})" for name, link in link_scales(fit).items()):
        notes.append(f"Coefficients are on the link's scale for {links}.")
    return Table(["", *(_HEADINGS[key] for key in columns)], body, notes=notes)
