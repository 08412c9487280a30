"""The commands that lead from a fit to a decision: `counterfactual`, `evaluate` and `report`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from . import options as o
from .fit import exit_unless_sound, finish
from .terminal import showing_progress

_HOLD_OUT = {
    "after": o.numbers("Score those who wait so many seconds. Default: 0 and the quartiles."),
    "split": o.option(str, "Train on the earlier rows by this column of dates.", metavar="COLUMN"),
    "split_at": o.option(str, "The first date to hold out. Default: the one that halves the rows."),
    "trees": o.option(bool, "Score boosted trees too. Default: do."),
}


@o.grouping(question=o.QUESTION | o.DETAILS, columns=o.MODEL_KEYS, method=o.METHOD)
def counterfactual(
    question: o.Given,
    columns: o.Given,
    method: o.Given,
    data: o.Data = None,
    model: o.ModelOption = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Show what other ad lengths would do to clicks, response times and revenue."""
    with showing_progress():
        from .. import counterfactual
        from ..data_schema.io.output import RESULT_KINDS
        from .inputs import Inputs

        inputs = Inputs.open(data, model, out, RESULT_KINDS, columns)
        options = inputs.checked(question | method, optional=False)
        result = counterfactual(inputs.source, inputs.fitted(method), **options)
    finish(result, out, as_json, withheld=result.evidence == "withheld")


@o.grouping(question=o.QUESTION | o.DETAILS, columns=o.MODEL_KEYS, method=o.METHOD)
def report(
    question: o.Given,
    columns: o.Given,
    method: o.Given,
    out: Annotated[Path, Option("--out", "-o", help="The page to write: .html.")],
    data: o.Data = None,
    model: o.ModelOption = None,
    as_json: o.Json = False,
) -> None:
    """Write one self-contained page: the answer, the estimates, and how well they fit."""
    with showing_progress():
        from ..engine.api.report import PAGE_KINDS, report
        from ..engine.reporting.formatting import wrapped
        from .inputs import Inputs

        inputs = Inputs.open(data, model, out, PAGE_KINDS, columns)
        options = inputs.checked(question | method, optional=True)
        result = report(inputs.source, inputs.fitted(method), out, **options)
    if as_json:
        facts = ("headline", "evidence", "converged", "fits_poorly", "provenance")
        echo(json.dumps({"out": str(out), **{name: getattr(result, name) for name in facts}}))
    else:
        notes = (wrapped(note, "Note: ") for note in result.provenance)
        echo("\n".join([wrapped(result.headline), *notes, f"Wrote {out}."]))
    exit_unless_sound(result.converged)


@o.grouping(hold_out=_HOLD_OUT, columns=o.MODEL_KEYS, device=o.DEVICE)
def evaluate(
    hold_out: o.Given,
    columns: o.Given,
    device: o.Given,
    data: o.Data = None,
    model: o.ModelOption = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Score predicted choices on held-out rows, beside a logit and boosted trees."""
    with showing_progress():
        from .. import evaluate
        from ..engine.prediction.holdout import HoldOut
        from .inputs import Inputs

        inputs = Inputs.open(data, model, out, (".json",), columns)
        HoldOut(**hold_out)  # A mistake is named before a model is fitted.
        result = evaluate(inputs.source, inputs.fitted(device), **hold_out, **device)
    finish(result, out, as_json)
