"""A planned experiment in sentences and a table."""

from ..advertising.answer import Answer
from .formatting import joined, seconds, sentence_case, wrapped
from .recommendation import Advice, experiment_text
from .tables import Table

_HOW = (
    "Assign each impression at random, keep its length in a column, and name that column as "
    "exposure. counterfactual then measures the result: give it the present length as today. If "
    "whole users or campaigns are assigned, name them as cluster, and expect to need more rows."
)


def plan_table(advice: Advice) -> Table:
    curves = advice.result.everyone, *advice.result.segments
    body = [
        [
            advice.name_of(curve),
            joined(map(seconds, plan["arms"])),
            advice.unit.plain(plan["gain"], change=True),
            f"{plan['n_per_arm']:,}",
            f"{plan['power']:.0%}",
            f"{plan['with_times']:,}" if plan["with_times"] else "-",
        ]
        for curve in curves
        if (plan := curve.experiment)
    ]
    heading = ["users", "arms", advice.gain_heading, "their rows per arm", "power", "with times"]
    return Table(heading, body, left=2)


def _aim(gain: float, lift: float | None) -> str:
    if lift:
        return f"The plan is for a gain of {lift:.0%}. To test another length, name it as exposure."
    if gain < 0:
        return "The shortest length is projected to lose, and an experiment could check that."
    return "The plan is for the projected gain. If the true one is smaller, it needs more rows."


def plan_text(result: Answer, lift: float | None) -> str:
    advice, lines = Advice(result), list[str]()
    if plan := result.experiment:
        lines += [_aim(plan["gain"], lift), f"{sentence_case(experiment_text(plan))}."]
        if fewer := plan["with_times"]:
            lines.append(
                f"If the model holds, a fit that also uses the response times needs {fewer:,} in "
                f"each arm, which is {1 - fewer / plan['n_per_arm']:.0%} fewer."
            )
        lines.append(_HOW)
    elif lift:
        lines.append("A plan needs a length other than today's, and some clicks to size it by.")
    else:
        lines.append("There is no projection to test. Give lift to plan for a gain that you name.")
    table = plan_table(advice)
    parts = [
        "\n".join(map(wrapped, [advice.headline(), *lines])),
        table.text() if table.rows else "",
        "\n".join(wrapped(note, "Note: ") for note in result.notes),
    ]
    return "\n\n".join(filter(None, parts))
