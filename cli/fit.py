"""`ddm-engine fit`."""

from pathlib import Path
from typing import Any

from typer import Exit, echo

from . import options as o
from .terminal import showing_progress

NOT_CONVERGED, WITHHELD = 3, 4
_ERRORS = o.choices("auto", "hessian", "sandwich", "cluster", "bootstrap")
_FITTING = o.METHOD | {
    "method": o.option(o.choices("exact", "simulated", "lemma1"), "How to fit. Default: exact."),
    "by": o.option(str, "Fit each group of rows on its own.", metavar="COLUMN[,COLUMN...]"),
    "optimizer": o.option(o.choices("bfgs", "nelder-mead"), "How to search. Default: bfgs."),
    "se": o.option(_ERRORS, "The kind of standard errors. Default: auto."),
    "bootstrap": o.option(int, "Bootstrap with this many draws.", min=2),
    "sample": o.option(int, "Fit a random sample of this size.", min=2),
    "upper_share": o.option(float, "Oversample the upper choice to this share.", min=0, max=1),
    "check": o.option(bool, "Check an exact fit against simulated paths. Default: do."),
    "memory": o.option(float, "Megabytes of rows to keep in memory. Default: 512."),
    "checkpoint": o.option(Path, "Where a long run keeps its progress. Default: beside --out."),
    "scheduler": o.option(str, "Spread the work over this Dask cluster.", metavar="ADDRESS"),
}


def finish(
    result: Any, out: Path | None, as_json: bool, withheld: bool = False, **style: str
) -> None:
    """Write and print a result, and exit with its status."""
    try:
        if out:
            result.save(out)
    finally:  # If the disk has filled meanwhile, the result is still shown.
        echo(result.to_json().rstrip() if as_json else result.summary(**style))
    exit_unless_sound(result.converged, withheld)


def exit_unless_sound(converged: bool, withheld: bool = False) -> None:
    """Withheld advice goes before a fit that did not converge."""
    if withheld or not converged:
        raise Exit(WITHHELD if withheld else NOT_CONVERGED)


@o.grouping(options=_FITTING, style=o.NOTATION, columns=o.MODEL_KEYS)
def fit(
    options: o.Given,
    style: o.Given,
    columns: o.Given,
    data: o.Data = None,
    model: o.ModelOption = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Estimate a model. With no DATA, fit the simulated example campaign."""
    with showing_progress():
        from .. import fit
        from ..data_schema.io.output import RESULT_KINDS
        from .inputs import Inputs

        kinds = RESULT_KINDS if "by" in options else (".json",)
        inputs = Inputs.open(data, model, out, kinds, columns)
        if out:
            options.setdefault("checkpoint", out.with_name(f".{out.name}.resume"))
        result = fit(inputs.source, inputs.model, **inputs.with_by_split(options))
    finish(result, out, as_json, **style)
