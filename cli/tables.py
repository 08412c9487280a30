"""The commands that write a table: `simulate` and `predict`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from . import options as o
from .terminal import showing_progress


def _report(as_json: bool, rows: int, out: Path, text: str, **facts: object) -> None:
    echo(
        json.dumps({"rows": rows, "out": str(out), **facts})
        if as_json
        else f"Wrote {rows:,} {text} to {out}."
    )


def simulate(
    out: o.TableOut,
    data: o.Data = None,
    model: o.ModelOption = None,
    rows: Annotated[
        int | None, Option(help="Rows to draw. Default: one for each of DATA.", min=1)
    ] = None,
    as_json: o.Json = False,
    choice: o.Choice = None,
    time: o.Time = None,
    upper: o.Upper = None,
    lower: o.Lower = None,
    time_unit: o.TimeUnit = None,
    device: o.DeviceOption = o.Device.auto,
    threads: o.Threads = None,
    seed: o.Seed = None,
) -> None:
    """Draw choices and times. Covariates come from DATA, or else from the example campaign."""
    with showing_progress():
        from .. import simulate_batches
        from ..data_schema.io.output import TABLE_KINDS, write_tables
        from ..engine.api.example import TRUTH
        from ..engine.api.simulate import fresh_seed
        from .inputs import Inputs

        columns = o.given(choice=choice, time=time, upper=upper, lower=lower, time_unit=time_unit)
        inputs = Inputs.open(data, model or TRUTH, out, TABLE_KINDS, **columns)
        seed = fresh_seed() if seed is None else seed
        options = o.given(rows=rows, device=device, threads=threads)
        written = write_tables(
            out, simulate_batches(inputs.source, inputs.model, seed=seed, **options)
        )
    _report(as_json, written, out, f"simulated rows, with seed {seed},", seed=seed)


def predict(
    out: o.TableOut,
    data: o.Data = None,
    model: o.ModelOption = None,
    after: Annotated[
        float, Option(help="Predict for users who have not acted after this many seconds.", min=0)
    ] = 0.0,
    as_json: o.Json = False,
    choice: o.Choice = None,
    time: o.Time = None,
    upper: o.Upper = None,
    lower: o.Lower = None,
    time_unit: o.TimeUnit = None,
    method: o.MethodOption = o.Method.exact,
    device: o.DeviceOption = o.Device.auto,
    threads: o.Threads = None,
    users: o.Users = None,
    paths: o.Paths = None,
    seed: o.Seed = None,
) -> None:
    """Write each row's chance of the upper choice, mean times and log-likelihood."""
    with showing_progress():
        from .. import example_campaign, predict_batches
        from ..data_schema.io.output import TABLE_KINDS, write_tables
        from .inputs import Inputs

        columns = o.given(choice=choice, time=time, upper=upper, lower=lower, time_unit=time_unit)
        inputs = Inputs.open(data, model, out, TABLE_KINDS, **columns)
        options = o.given(
            method=method, device=device, threads=threads, users=users, paths=paths, seed=seed
        )
        source = inputs.source or example_campaign()
        written = write_tables(
            out, predict_batches(source, inputs.fitted(**options), after=after, **options)
        )
    _report(
        as_json,
        written,
        out,
        "predictions" + ("" if data else " for the simulated example campaign"),
    )
