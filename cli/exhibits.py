"""The commands that set figures side by side: `compare` and `replicate`."""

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
