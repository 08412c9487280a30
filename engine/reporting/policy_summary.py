"""A policy in sentences: its evidence, its rule, and what that is worth."""

from ...data_schema.io.output import Record
from ..advertising.answer import Obstacle
from ..advertising.rule import Rule, Split
from ..advertising.standing import gap_in
from ..advertising.study import Study
from .formatting import GOALS, Words, seconds, sentence_case, wrapped
from .rule_text import rule_text
from .withholding import no_recommendation, remedies


def why_withheld(study: Study, obstacle: Obstacle) -> list[str]:
    gap, words = gap_in(study), Words.of(study.specified.model, study.specified.encoder.labels)
    assert gap, "Where a length is measured, nothing is withheld."
    return [no_recommendation(obstacle, gap), *remedies(obstacle, gap, study.assessment, words)]


def _headline(
    rule: Rule, value: Record | None, randomised: bool | None, today: float | None
) -> str:
    if not isinstance(rule.tree, Split) and rule.tree == today:
        return f"{sentence_case(rule.evidence)}: keep today's {seconds(today)} for everyone."
    if rule.evidence == "projected":
        return (
            "Projected: this rule is worth testing. It rests on the model, and on assumptions that "
            "counterfactual sets out. plan gives the size of the test."
        )
    if value is None:
        return "This rule was learned from measured outcomes."
    if randomised is False:
        return "Measured, but not at random: this rule did best, and is worth testing."
    if (value["gain_low"] or 0) > 0:
        return "Measured: use this rule."
    return "Measured: no rule clearly beats today. This one comes out highest."


def _worth(value: Record, goal: str, held_out: bool) -> str:
    unit = GOALS[goal]

    def figure(name: str, change: bool) -> str:
        limits = unit.interval(value, name, change)
        return unit.full(value[name], change) + (f" ({limits})" if limits else "")

    text = "On held-out rows, a rule learned so yields" if held_out else "By the model, it yields"
    text += f" {figure('value', False)}."
    for name, over in (("gain", "today"), ("gain_over_one", "one length for all")):
        if value[name]:
            text += f" Against {over}, that is {figure(name, True)}."
    return text


def policy_text(
    rule: Rule, goal: str, value: Record | None, randomised: bool | None, today: float | None
) -> str:
    worth = [wrapped(_worth(value, goal, rule.evidence == "measured"))] if value else []
    return "\n\n".join(
        [wrapped(_headline(rule, value, randomised, today)), rule_text(rule), *worth]
    )
