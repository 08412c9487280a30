"""The commands that write a table: `simulate` and `predict`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from . import options as o
from .terminal import showing_progress

_OUT = Option("--out", "-o", help="The table to write: .parquet, .csv, .tsv, .arrow or .jsonl.")
TableOut = Annotated[Path, _OUT]
_ROWS = {"rows": o.option(int, "Rows to draw. Default: one for each of DATA.", min=1)}
_CASE = {
    "after": o.option(float, "Predict for those who have waited so many seconds.", min=0),
    "exposure": o.option(float, "Predict as if every row had an ad of so many seconds.", min=0),
}


def _announce(as_json: bool, rows: int, out: Path, text: str, **facts: object) -> None:
    sentence = f"Wrote {rows:,} {text} to {out}."
    echo(json.dumps({"rows": rows, "out": str(out), **facts}) if as_json else sentence)


@o.grouping(options=_ROWS | o.DEVICE | o.SEED, columns=o.COLUMNS)
def simulate(
    options: o.Given,
    columns: o.Given,
    out: TableOut,
    data: o.Data = None,
    model: o.ModelOption = None,
    as_json: o.Json = False,
) -> None:
    """Draw choices and times. Covariates come from DATA, or else from the example campaign."""
    with showing_progress():
        from ..data_schema.io.output import TABLE_KINDS, write_tables
        from ..engine.api.example import TRUTH
        from ..engine.api.simulate import fresh_seed, simulate_batches
        from .inputs import Inputs

        inputs = Inputs.open(data, model or TRUTH, out, TABLE_KINDS, columns)
        seed = options.setdefault("seed", fresh_seed())
        written = write_tables(out, simulate_batches(inputs.source, inputs.model, **options))
    _announce(as_json, written, out, f"simulated rows, with seed {seed},", seed=seed)


@o.grouping(case=_CASE, columns=o.MODEL_KEYS, method=o.METHOD)
def predict(
    case: o.Given,
    columns: o.Given,
    method: o.Given,
    out: TableOut,
    data: o.Data = None,
    model: o.ModelOption = None,
    as_json: o.Json = False,
) -> None:
    """Write each row's chance of the upper choice, mean times and log-likelihood."""
    with showing_progress():
        from .. import example_campaign, predict_batches
        from ..data_schema.io.output import TABLE_KINDS, write_tables
        from .inputs import Inputs

        inputs = Inputs.open(data, model, out, TABLE_KINDS, columns)
        source = inputs.source or example_campaign()
        tables = predict_batches(source, inputs.fitted(method), **case, **method)
        written = write_tables(out, tables)
    what = "predictions" if data else "predictions for the simulated example campaign"
    _announce(as_json, written, out, what)
