"""A policy in sentences: its evidence, its rule, and what that is worth."""

from ..advertising.rule import Rule
from ..advertising.study import Study
from ..prediction.holdout import Record
from .formatting import GOALS, Words, wrapped
from .rule_text import rule_text
from .trust import adequacy_text

_PROJECTED = (
    "Projected: this rule is worth testing. It rests on the model, and on assumptions that "
    "counterfactual sets out. plan gives the size of the test."
)
_NOT_RANDOM = "Measured, but not at random: this rule did best, and is worth testing."


def obstacle_text(study: Study) -> list[str]:
    """Why a study gives no policy, and what to try."""
    words = Words.of(study.specified.model, study.specified.encoder.labels)
    if not study.converged:
        cause = "The fit did not converge."
    elif study.assessment.verdict == "poor":
        cause = f"The model fits poorly. {adequacy_text(study.assessment, words)}"
    else:
        cause = "The model misses the figures that were measured at the data's lengths."
    return [cause, "A rule needs no model if it is learned from the outcomes of several lengths."]


def _worth(value: Record, goal: str, held_out: bool) -> str:
    unit = GOALS[goal]
    text = "On held-out rows, a rule learned so yields" if held_out else "By the model, it yields"
    text += f" {unit.with_interval(value, 'value')}{unit.suffix}."
    for name, over in (("gain", "today"), ("gain_over_one", "the best one length for all")):
        if value[name] is not None:
            gain = unit.with_interval(value, name, change=True)
            text += f" It gains {gain}{unit.change_suffix} over {over}."
    return text


def policy_text(
    rule: Rule | None, goal: str, value: Record | None, randomised: bool | None, notes: list[str]
) -> str:
    if rule is None:
        return "\n".join(map(wrapped, ["No recommendation, and nothing was measured.", *notes]))
    measured = rule.evidence == "measured"
    headline = _NOT_RANDOM if randomised is False else "Measured: the rule that did best."
    parts = [
        wrapped(headline if measured else _PROJECTED),
        rule_text(rule),
        wrapped(_worth(value, goal, measured)) if value else "",
        "\n".join(wrapped(note, "Note: ") for note in notes),
    ]
    return "\n\n".join(filter(None, parts))
