"""`ddm-engine plot`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from . import options as o
from .terminal import showing_progress

_IMAGE_KINDS = (".png", ".svg", ".pdf")
_DOTS_PER_INCH = 200
_KINDS = o.choices("quantiles", "cdf", "accuracy", "delta", "paths")
_PLOT = {
    "kind": o.option(_KINDS, "What to draw. Default: quantiles, a quantile-probability plot."),
    "by": o.option(str, "Columns: the first makes the conditions, and the others make panels."),
    "correct": o.option(str, "A column of the right responses, to show correct ones and errors."),
}


@o.grouping(options=_PLOT | o.SEED, columns=o.MODEL_KEYS, device=o.DEVICE)
def plot(
    options: o.Given,
    columns: o.Given,
    device: o.Given,
    out: Annotated[Path, Option("--out", "-o", help="The image to write: .png, .svg or .pdf.")],
    data: o.Data = None,
    model: o.ModelOption = None,
) -> None:
    """Draw observed against fitted choices and times by condition, or sample paths."""
    with showing_progress():
        from .. import plot
        from ..data_schema.io.output import atomic
        from .inputs import Inputs

        inputs = Inputs.open(data, model, out, _IMAGE_KINDS, columns)
        figure = plot(
            inputs.source, inputs.fitted(device), **inputs.with_by_split(options), **device
        )
        with atomic(out) as temporary:
            figure.savefig(temporary, format=out.suffix[1:].lower(), dpi=_DOTS_PER_INCH)
    echo(f"Wrote {out}.")
