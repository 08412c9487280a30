"""`ddm-engine fit`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from . import options as o
from .terminal import showing_progress

NOT_CONVERGED = 3


class FitMethod(StrEnum):
    exact = "exact"
    simulated = "simulated"
    lemma1 = "lemma1"


class Optimizer(StrEnum):
    bfgs = "bfgs"
    nelder_mead = "nelder-mead"


class Errors(StrEnum):
    auto = "auto"
    hessian = "hessian"
    sandwich = "sandwich"
    cluster = "cluster"
    bootstrap = "bootstrap"


def fit(
    data: o.Data = None,
    model: o.ModelOption = None,
    out: o.Out = None,
    as_json: o.Json = False,
    by: Annotated[
        str | None,
        Option(help="Fit each group of rows on its own.", metavar="COLUMN[,COLUMN...]"),
    ] = None,
    method: Annotated[FitMethod, Option(help="How the model is estimated.")] = FitMethod.exact,
    optimizer: Annotated[Optimizer, Option(help="How the maximum is sought.")] = Optimizer.bfgs,
    se: Annotated[Errors, Option(help="The kind of standard errors.")] = Errors.auto,
    bootstrap: Annotated[int | None, Option(help="Bootstrap with this many draws.", min=2)] = None,
    sample: Annotated[int | None, Option(help="Fit a random sample of this size.", min=2)] = None,
    upper_share: Annotated[
        float | None,
        Option(help="Oversample the upper choice to this share, and weight it back.", min=0, max=1),
    ] = None,
    check: Annotated[
        bool, Option(help="End an exact fit by checking it against simulated paths.")
    ] = True,
    memory: Annotated[
        float | None, Option(help="Megabytes of rows to keep in memory. Default: 512.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="Where a long run keeps its progress. Default: beside --out.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="Spread the work over this Dask cluster.", metavar="ADDRESS")
    ] = None,
    choice: o.Choice = None,
    time: o.Time = None,
    upper: o.Upper = None,
    lower: o.Lower = None,
    time_unit: o.TimeUnit = None,
    device: o.DeviceOption = o.Device.auto,
    threads: o.Threads = None,
    users: o.Users = None,
    paths: o.Paths = None,
    seed: o.Seed = None,
) -> None:
    """Estimate a model. With no DATA, fit the simulated example campaign."""
    with showing_progress():
        from .. import fit
        from ..engine.api.group_fits import KINDS
        from .inputs import Inputs

        columns = o.given(choice=choice, time=time, upper=upper, lower=lower, time_unit=time_unit)
        inputs = Inputs.open(data, model, out, (".json",) if by is None else KINDS, **columns)
        options = o.given(
            method=method, optimizer=optimizer, se=se, bootstrap=bootstrap, sample=sample,
            upper_share=upper_share, check=check, memory=memory, device=device, threads=threads,
            users=users, paths=paths, seed=seed, scheduler=scheduler,
            checkpoint=checkpoint or (out and out.with_name(f".{out.name}.resume")),
        )  # fmt: skip
        if by is not None:  # A column's own name may hold a comma.
            options["by"] = by if inputs.source and by in inputs.source.names else by.split(",")
        result = fit(inputs.source, inputs.model, **options)
    try:
        if out:
            result.save(out)
    finally:  # If the disk has filled meanwhile, the result is still shown.
        echo(result.to_json().rstrip() if as_json else result.summary())
    if not result.converged:
        raise Exit(NOT_CONVERGED)
