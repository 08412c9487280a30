"""The commands that set figures side by side: `compare` and `replicate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from . import options as o
from .terminal import showing_progress


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"


FormatOption = Annotated[Format, Option("--format", help="The format of standard output.")]
ExhibitOut = Annotated[
    Path | None, Option("--out", "-o", help="Also write it as .txt, .md, .csv, .tex or .json.")
]


def _check(out: Path | None, inputs: list[str]) -> None:
    from ..data_schema.io.output import check_output
    from ..engine.reporting.tables import FORMATS

    if out:
        check_output(out, inputs, tuple(FORMATS))


def compare(
    fits: Annotated[list[str], Argument(help="Fits saved by `fit --out`.")],
    format: FormatOption = Format.text,
    out: ExhibitOut = None,
    as_json: o.Json = False,
) -> None:
    """Set fits side by side, with likelihood-ratio tests where one is nested in another."""
    from .. import compare

    _check(out, fits)
    result = compare(fits)
    if out:
        result.save(out)
    echo(result.render("json" if as_json else format))


def replicate(
    format: FormatOption = Format.text,
    out: ExhibitOut = None,
    as_json: o.Json = False,
    method: o.MethodOption = o.Method.exact,
    device: o.DeviceOption = o.Device.auto,
    threads: o.Threads = None,
    paths: o.Paths = None,
    seed: o.Seed = None,
) -> None:
    """Recompute the paper's figures, and show them beside the published ones."""
    _check(out, [])
    with showing_progress():
        from .. import replicate

        result = replicate(
            **o.given(method=method, device=device, threads=threads, paths=paths, seed=seed)
        )
    if out:
        result.save(out)
    echo(result.render("json" if as_json else format))
