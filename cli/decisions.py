"""The commands that lead from a fit to a decision: `counterfactual`, `evaluate` and `report`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Exit, Option, echo

from . import options as o
from .fit import NOT_CONVERGED
from .terminal import showing_progress

if TYPE_CHECKING:
    from .inputs import Inputs


def _numbers(text: str | None) -> list[float] | None:
    if text is None or text == "none":
        return None if text is None else []
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise BadParameter(
            f"give numbers with commas between, such as 0,5,30, not {text!r}"
        ) from None


def _checked_numbers(text: str | None) -> str | None:
    _numbers(text)
    return text


def _number_or_column(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _question(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="The question", **more)


Exposure = Annotated[
    str | None,
    _question(
        "Lengths to try, in seconds: 0,5,30. Default: the paper's, up to today's.",
        callback=_checked_numbers,
    ),
]
By = Annotated[str | None, _question("Columns whose values make segments: os,country.")]
Medoids = Annotated[int | None, _question("How many typical users to find by k-means.", min=0)]
Install = Annotated[str | None, _question("Installs per click: a number, or a column to learn.")]
Payout = Annotated[str | None, _question("Revenue per install: a number, or a column to learn.")]
Cost = Annotated[float, _question("The cost of one second of one exposure.", min=0)]
Sigma0 = Annotated[
    str | None,
    _question(
        "Other values of sigma0 to show, or none. Default: half and twice the model's.",
        callback=_checked_numbers,
    ),
]
Alpha = Annotated[float, _question("The chance that an interval misses.", min=0, max=1)]
_ASKED = ("medoids", "cost", "alpha")
_COMPUTED = ("method", "device", "threads", "users", "paths", "seed")
_COLUMNS = ("choice", "time", "upper", "lower", "time_unit")


def _some(arguments: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return o.given(**{name: arguments.get(name) for name in names})


def _open(arguments: dict[str, Any], kinds: tuple[str, ...]) -> "Inputs":
    from .inputs import Inputs

    data, model, out = (arguments[name] for name in ("data", "model", "out"))
    return Inputs.open(data, model, out, kinds, **_some(arguments, _COLUMNS))


def _asked(arguments: dict[str, Any], inputs: "Inputs", optional: bool) -> dict[str, Any]:
    """The question's options, checked before a model is fitted for it."""
    from ..engine.advertising.question import Question
    from ..engine.api.inputs import as_model

    by, source = arguments["by"], inputs.source
    options = _some(arguments, (*_ASKED, *_COMPUTED)) | o.given(
        by=by and ([by] if source and by in source.names else by.split(",")),
        **{name: _numbers(arguments[name]) for name in ("exposure", "sigma0")},
        **{name: _number_or_column(arguments[name]) for name in ("install", "payout")},
    )
    question = Question.of(options)
    question.suit(as_model(inputs.model), optional)
    if source:
        for name in (*question.columns, *question.revenue_columns):
            source.column(name)
    return options


def counterfactual(
    data: o.Data = None,
    model: o.ModelOption = None,
    out: o.Out = None,
    as_json: o.Json = False,
    exposure: Exposure = None,
    by: By = None,
    medoids: Medoids = None,
    install: Install = None,
    payout: Payout = None,
    cost: Cost = 0.0,
    sigma0: Sigma0 = None,
    alpha: Alpha = 0.05,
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
    """Show what other ad lengths would do to clicks, response times and revenue."""
    arguments = dict(locals())
    with showing_progress():
        from .. import counterfactual
        from ..engine.advertising.answer import KINDS

        inputs = _open(arguments, KINDS)
        options = _asked(arguments, inputs, optional=False)
        fitted = inputs.fitted(**_some(arguments, _COMPUTED))
        result = counterfactual(inputs.source, fitted, **options)
    try:
        if out:
            result.save(out)
    finally:
        echo(result.to_json().rstrip() if as_json else result.summary())
    if not result.converged:
        raise Exit(NOT_CONVERGED)


def report(
    out: Annotated[Path, Option("--out", "-o", help="The page to write: .html.")],
    data: o.Data = None,
    model: o.ModelOption = None,
    as_json: o.Json = False,
    exposure: Exposure = None,
    by: By = None,
    medoids: Medoids = None,
    install: Install = None,
    payout: Payout = None,
    cost: Cost = 0.0,
    sigma0: Sigma0 = None,
    alpha: Alpha = 0.05,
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
    """Write one self-contained page: the answer, the estimates, and how well they fit."""
    arguments = dict(locals())
    with showing_progress():
        from .. import report
        from ..engine.api.report import KINDS
        from ..engine.reporting.fit_summary import wrapped

        inputs = _open(arguments, KINDS)
        options = _asked(arguments, inputs, optional=True)
        fitted = inputs.fitted(**_some(arguments, _COMPUTED))
        result = report(inputs.source, fitted, out, **options)
    if as_json:
        facts = ("headline", "converged", "fits_poorly", "provenance")
        echo(json.dumps({"out": str(out), **{name: getattr(result, name) for name in facts}}))
    else:
        notes = (wrapped(note, "Note: ") for note in result.provenance)
        echo("\n".join([wrapped(result.headline), *notes, f"Wrote {out}."]))
    if not result.converged:
        raise Exit(NOT_CONVERGED)


def evaluate(
    data: o.Data = None,
    model: o.ModelOption = None,
    out: o.Out = None,
    as_json: o.Json = False,
    after: Annotated[
        str | None,
        Option(
            help="Score those who have not acted by these seconds. Default: 0 and the quartiles.",
            callback=_checked_numbers,
        ),
    ] = None,
    choice: o.Choice = None,
    time: o.Time = None,
    upper: o.Upper = None,
    lower: o.Lower = None,
    time_unit: o.TimeUnit = None,
    device: o.DeviceOption = o.Device.auto,
    threads: o.Threads = None,
) -> None:
    """Score predicted choices on held-out rows, beside a logit on the same covariates."""
    arguments = dict(locals())
    with showing_progress():
        from .. import evaluate
        from ..data_schema.io.output import write_text
        from ..engine.advertising.question import number_list

        inputs, options = _open(arguments, (".json",)), _some(arguments, _COMPUTED)
        times = None if after is None else number_list("after", _numbers(after), 0)
        result = evaluate(inputs.source, inputs.fitted(**options), after=times, **options)
    if out:
        write_text(out, result.to_json())
    echo(result.to_json().rstrip() if as_json else result.summary())
    if not result.converged:
        raise Exit(NOT_CONVERGED)
