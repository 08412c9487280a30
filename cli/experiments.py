"""The commands that lead from advice to its test and its use: `plan` and `policy`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option, echo

from . import options as o
from .fit import exit_unless_sound, finish
from .terminal import showing_progress

if TYPE_CHECKING:
    from ..engine.api.policy import Policy

_DESIGN = {
    "power": o.option(float, "The chance of finding the difference. Default: 0.8."),
    "n_per_arm": o.option(int, "Give the power of so many impressions in each arm.", min=1),
    "lift": o.option(float, "Plan for a gain of this share, as 0.1, and not the projected one."),
}
_TABLE = Option(
    "--out", "-o", help="Write each row's length: .parquet, .csv, .tsv, .arrow, .jsonl."
)
_SAVE_RULE = Option(help="Write the rule as .json, .sql or .txt.")
_USE_RULE = Option(help="Score DATA by a rule that was saved as .json, with no model.")


@o.grouping(design=_DESIGN, question=o.QUESTION, columns=o.MODEL_KEYS, method=o.METHOD)
def plan(
    design: o.Given,
    question: o.Given,
    columns: o.Given,
    method: o.Given,
    data: o.Data = None,
    model: o.ModelOption = None,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Design the experiment that would test a projection: its arms, rows and power."""
    with showing_progress():
        from .. import plan
        from ..engine.advertising.plan import PlanOptions
        from .inputs import Inputs

        inputs = Inputs.open(data, model, out, (".json",), columns)
        options = inputs.checked(question | method, optional=False) | design
        PlanOptions(**options)  # A mistake is named before a model is fitted.
        result = plan(inputs.source, inputs.fitted(method), **options)
    finish(result, out, as_json, withheld=result.evidence == "withheld" and not result.arms)


@o.grouping(question=o.QUESTION, columns=o.MODEL_KEYS, device=o.DEVICE)
def policy(
    question: o.Given,
    columns: o.Given,
    device: o.Given,
    data: o.Data = None,
    model: o.ModelOption = None,
    out: Annotated[Path | None, _TABLE] = None,
    save_rule: Annotated[Path | None, _SAVE_RULE] = None,
    use_rule: Annotated[Path | None, _USE_RULE] = None,
    as_json: o.Json = False,
) -> None:
    """Give each row its best ad length, and a short rule that can be deployed."""
    if use_rule and (model or question or columns):
        raise BadParameter("--use-rule takes no model and no question: the rule holds the answer")
    if out and not data:
        raise BadParameter("--out needs DATA, whose rows it describes")
    with showing_progress():
        from .. import load_policy, policy
        from ..data_schema.io.output import TABLE_KINDS, check_output, json_text
        from ..engine.api.policy import RULE_KINDS
        from .inputs import Inputs

        inputs = Inputs.open(data, model, out, TABLE_KINDS, columns)
        if save_rule:
            read = [
                *filter(None, [model, use_rule]),
                *(inputs.source.paths if inputs.source else ()),
            ]
            check_output(save_rule, read, RULE_KINDS)
        if use_rule:
            result = load_policy(use_rule)
        else:
            options = inputs.checked(question | device, optional=False)
            result = policy(inputs.source, inputs.fitted(device), **options)
        if result.rule and save_rule:
            result.save_rule(save_rule)
        written = _write_lengths(result, inputs.source, out) if result.rule and out else {}
    echo(json_text(result.to_dict() | written).rstrip() if as_json else _text(result, written))
    exit_unless_sound(result.converged, withheld=result.evidence == "withheld")


def _write_lengths(result: "Policy", source: object, out: Path) -> o.Given:
    from ..data_schema.io.output import write_tables

    fallbacks: list[int] = []

    def counted(table: Any) -> Any:
        fallbacks.append(int(table["fallback"].to_numpy().sum()))
        return table

    rows = write_tables(out, map(counted, result.score_batches(source)))
    return {"out": str(out), "rows": rows, "fallback_rows": sum(fallbacks)}


def _text(result: "Policy", written: o.Given) -> str:
    if not (written and result.rule):
        return result.summary()
    text = (
        f"{result.summary()}\n\nWrote the lengths of {written['rows']:,} rows to {written['out']}."
    )
    if count := written["fallback_rows"]:
        text += (
            f"\n{count:,} of them have a missing value or a new level, or are outside the model's "
            f"filter, and got {result.rule.fallback:g} s."
        )
    return text
