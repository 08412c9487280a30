"""The text summary of a fit."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...data_schema.spec.model import FIRST_STAGE, Model
from ...data_schema.spec.parameters import PARAMETERS

if TYPE_CHECKING:
    from ..api.results import Fit

ERROR_KINDS = {
    "hessian": "Hessian",
    "sandwich": "sandwich",
    "cluster": "clustered",
    "bootstrap": "bootstrap",
}
_HEADINGS = {
    "estimate": "estimate", "se": "std. err.", "mc_se": "MC err.", "z": "z", "p": "P>|z|",
    "low": "[0.025", "high": "0.975]",
}  # fmt: skip


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def wrapped(text: str, label: str = "") -> str:
    """The text as a paragraph for a terminal."""
    return textwrap.fill(
        printable(text),
        100,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )


def number(x: float, decimals: int = 4) -> str:
    if not math.isfinite(x):
        return "-"
    return f"{x:.{decimals}f}" if x == 0 or 10 ** (1 - decimals) <= abs(x) < 1e6 else f"{x:.2e}"


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Lines of a table whose first `left` columns are text, with a rule under its heading."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(w) if j < left else cell.rjust(w)
            for j, (cell, w) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    ]
    return [line.rstrip() for line in (lines[0], "-" * len(lines[0]), *lines[1:])]


def describe(model: Model) -> str:
    """The stages, clock and limit of a model, in a few words."""
    exposure = (
        f"column {model.exposure}" if isinstance(model.exposure, str) else f"{model.exposure:g} s"
    )
    parts = [f"two-stage, exposure {exposure}" if model.two_stage else "single-stage"]
    parts.append(f"steps of {model.step:g} s" if model.step else "continuous time")
    if model.limit:
        parts.append(f"{'window' if model.window else 'deadline'} {model.limit:g} s")
    return ", ".join(parts)


def _facts(fit: Fit) -> dict[str, str]:
    record, model = fit.record, fit.model
    rows = f"{record.rows:,} used" + (
        f", standing for {record.n:,}" if record.n != record.rows else ""
    )
    fixed = [
        f"{name} = {value:g}" if isinstance(value, float) else f"{name} (by term)"
        for name, value in model.parameters.items()
        if name not in model.free and value != 0 and (model.two_stage or name not in FIRST_STAGE)
    ]
    criteria = "  (weighted)" if fit.aic is None else f"   AIC {fit.aic:,.2f}   BIC {fit.bic:,.2f}"
    facts = {
        "Data": "the example campaign (simulated, not real)" if record.simulated_example else "",
        "Model": describe(model),
        "Fixed": ", ".join(fixed),
        "Method": f"{record.method}, {record.optimizer}, on {record.device}, "
        f"{record.seconds:.2f} s",
        "Rows": rows,
        "Left out": "; ".join(f"{count:,} {reason}" for reason, count in record.left_out.items()),
        "Log-likelihood": f"{fit.llf:,.2f}{criteria}",
        "Standard errors": ERROR_KINDS.get(record.covariance_kind, record.covariance_kind),
        "Converged": "yes" if record.converged else "NO",
    }
    if record.simulation:
        users, paths, total, width = (
            record.simulation.get(k, 0) for k in ("users", "paths", "total_paths", "bin_width")
        )
        if noise := record.simulation.get("log_likelihood_mc_se"):
            facts["Log-likelihood"] = f"{fit.llf:,.2f} (MC err. {noise:.2g}){criteria}"
        facts["Standard errors"] += ", with the Monte Carlo (MC) error included"
        facts["Simulation"] = (
            f"{users:,} users x {paths:,} paths, {total:.2g} in all; "
            f"bins of {width:.4g} s; seed {record.seed}"
        )
    if check := record.check:
        facts["Path check"] = (
            f"{check.get('paths', 0):,} simulated paths "
            f"{'agree' if check.get('agrees') else 'DISAGREE'} "
            f"(histograms p = {check.get('p_histograms', 0):.2g}, "
            f"log-likelihood p = {check.get('p_log_likelihood', 0):.2g})"
        )
    return {label: text for label, text in facts.items() if text}


def summary(fit: Fit) -> str:
    columns = fit.columns()
    terms = columns.pop("term")
    shown = {
        "z": lambda x: f"{x:.2f}" if math.isfinite(x) else "-",
        "p": lambda x: f"{x:.3f}" if math.isfinite(x) else "-",
    }
    body = [
        [term, *(shown.get(key, number)(column[j]) for key, column in columns.items())]
        for j, term in enumerate(terms)
    ]
    lines = [f"{label + ':':<17}{printable(text)}" for label, text in _facts(fit).items()]
    lines += ["", *aligned([["", *(_HEADINGS[key] for key in columns)], *body])]
    layout = fit.specified.layout
    links = [
        f"{name} ({PARAMETERS[name].link})"
        for name in layout.slices
        if not layout.is_bare(name) and PARAMETERS[name].link != "identity"
    ]
    notes = [
        *fit.notes,
        *([f"Coefficients are on the link's scale for {', '.join(links)}."] if links else []),
    ]
    if notes:
        lines += ["", *(wrapped(note, "Note: ") for note in notes)]
    return "\n".join(lines)
