"""Why there is no advice, and what to try next, in sentences."""

from ...data_schema.fit_file import Adequacy
from ..advertising.answer import Gap, Obstacle
from .formatting import Words
from .trust import adequacy_text

_OBSTACLES: dict[Obstacle, str] = {
    "unconverged": "the fit did not converge",
    "poor": "the model fits this data poorly",
    "misses": "the model misses what was observed",
}
_EXPERIMENT = (
    "An experiment needs no model: show some users other lengths at random, and name the column of "
    "lengths as exposure. plan --lift 0.1 says how many rows would show a change of 10%."
)
_GAPS: dict[Gap, tuple[str, str]] = {
    "one length": ("no other length was measured", _EXPERIMENT),
    "not comparable": ("its lengths cannot be compared", _EXPERIMENT),
    "not asked": (
        "none of the lengths asked for was measured",
        "Leave exposure out, to choose among the lengths that were.",
    ),
}
"""What each is, and its remedy."""


def no_recommendation(obstacle: Obstacle, gap: Gap) -> str:
    return f"No recommendation: {_OBSTACLES[obstacle]}, and {_GAPS[gap][0]}."


def remedies(obstacle: Obstacle, gap: Gap, adequacy: Adequacy, words: Words) -> list[str]:
    own = {
        "unconverged": "Read the notes of the fit, and try a simpler model.",
        "poor": adequacy_text(adequacy, words),
        "misses": "Fit the model to these rows, with the columns that matter in its formulas.",
    }
    return [own[obstacle], _GAPS[gap][1]]
