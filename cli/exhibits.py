"""The commands that set figures side by side: `conditions`, `compare`, `recover`, `replicate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from . import options as o
from .terminal import showing_progress

_Fits = Annotated[list[str], Argument(help="Fits saved by `fit --out`.")]
_OUT = Option("--out", "-o", help="Also write it as .txt, .md, .csv, .tex or .json.")
_Out = Annotated[Path | None, _OUT]
_FORMATS = o.choices("text", "markdown", "csv", "latex")
_FORMAT = {"format": o.option(_FORMATS, "The format of standard output. Default: text.")}


def _show(
    make: Callable[[], Any], inputs: list[str], style: o.Given, out: Path | None, as_json: bool
) -> None:
    from ..data_schema.io.output import check_output
    from ..engine.reporting.tables import FORMATS

    if out:
        check_output(out, inputs, tuple(FORMATS))
    with showing_progress():
        result = make()
    if out:
        result.save(out)
    echo(result.render("json") if as_json else result.render(**style))


_CONDITIONS = o.NOTATION | {
    "by": o.option(str, "Columns that make the conditions. Default: each parameter's own."),
    "at": o.option(list[str], "Values of a column: coh=0,0.5. It can be repeated."),
    "person": o.option(str, "Of the groups' columns, those that tell people apart."),
    "alpha": o.QUESTION["alpha"],
}
_STUDY = {
    "runs": o.option(int, "Data sets to simulate. Default: enough for 100 fits.", min=1),
    "rows": o.option(int, "Rows in each. Default: those of DATA.", min=1),
    "fitted": o.option(str, "The model to fit. Default: the one that made the data."),
}


@o.grouping(style=_FORMAT, options=_CONDITIONS)
def conditions(
    style: o.Given,
    options: o.Given,
    fit: Annotated[str, Argument(help="A fit saved by `fit --out`, with or without --by.")],
    out: _Out = None,
    as_json: o.Json = False,
) -> None:
    """Show each parameter on its own scale in each condition, with intervals and contrasts."""
    from .. import conditions

    pairs = (each.partition("=") for each in options.pop("at", []))
    at = {name: list(map(o.number_or_text, values.split(","))) for name, _, values in pairs}
    options |= {key: options[key].split(",") for key in ("by", "person") if key in options}
    _show(lambda: conditions(fit, at=at, **options), [fit], style, out, as_json)


@o.grouping(style=_FORMAT, options=_STUDY | o.DEVICE | o.SEED)
def recover(
    style: o.Given,
    options: o.Given,
    model: Annotated[str, Option("--model", "-m", help="The truth: a fit, or fixed values.")],
    data: o.Data = None,
    out: _Out = None,
    as_json: o.Json = False,
) -> None:
    """Simulate DATA's design from known values, fit again, and show bias, error and coverage."""
    from .. import recover
    from ..data_schema.io.sources import open_source

    source = open_source(data) if data else None
    inputs = [model, *map(str, source.paths if source else ())]
    _show(lambda: recover(source, model, **options), inputs, style, out, as_json)


@o.grouping(style=_FORMAT)
def compare(style: o.Given, fits: _Fits, out: _Out = None, as_json: o.Json = False) -> None:
    """Set fits side by side, with likelihood-ratio tests where one is nested in another."""
    from .. import compare

    _show(lambda: compare(fits), fits, style, out, as_json)


@o.grouping(style=_FORMAT, method=o.METHOD)
def replicate(style: o.Given, method: o.Given, out: _Out = None, as_json: o.Json = False) -> None:
    """Recompute the paper's figures, and show them beside the published ones."""
    from .. import replicate

    _show(lambda: replicate(**method), [], style, out, as_json)
