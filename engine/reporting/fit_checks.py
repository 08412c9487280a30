"""How well a model fits and predicts, in sentences and tables."""

from ...data_schema.rows import LOWER, UPPER
from ..prediction.baselines import BASELINES
from ..prediction.goodness_of_fit import Times
from ..prediction.holdout import HeldOutScores
from .formatting import RATE, TIME, Unit, Words
from .tables import Table

_LOSS = Unit(1, 5, "", "")


def choice_name(words: Words, choice: int) -> str:
    return {UPPER: words.upper, LOWER: words.lower}[choice]


def times_table(times: dict[int, Times], words: Words) -> Table:
    heading = ["choice", "share, %", "fitted", "mean time, s", "fitted", "misplaced, %", "noise, %"]
    body = [
        [
            choice_name(words, choice),
            *map(RATE.plain, each.shares),
            *map(TIME.plain, each.means),
            *(f"{100 * share:.1f}" for share in (each.misplaced, each.noise)),
        ]
        for choice, each in times.items()
    ]
    return Table(heading, body)


def prediction_verdict(evaluation: HeldOutScores) -> str:
    first = evaluation.rows[0]
    if first["advantage_low"] > 0:
        verb, moral = "better than", ", so response times helped"
    elif first["advantage_high"] < 0:
        verb, moral = "worse than", ", so response times did not help"
    else:
        verb, moral = "about as well as", ""
    trees = (
        f" Boosted trees have {_LOSS.plain(first['log_loss_trees'])}."
        if "log_loss_trees" in first
        else ""
    )
    return (
        f"On held-out rows, the model predicts the choice {verb} a logit on the same covariates"
        f"{moral}: its log-loss is {_LOSS.plain(first['log_loss_model'])} against "
        f"{_LOSS.plain(first['log_loss_logit'])}.{trees}"
    )


def prediction_table(evaluation: HeldOutScores) -> Table:
    losses = [name for name in ("model", *BASELINES) if f"log_loss_{name}" in evaluation.rows[0]]
    heading = [
        "no act by",
        "rows",
        "rate, %",
        "predicted",
        "log-loss",
        *losses[1:],
        "logit - model",
    ]
    body = [
        [
            f"{row['after']:g} s",
            f"{row['n']:,}",
            RATE.plain(row["observed"]),
            RATE.plain(row["predicted"]),
            *(_LOSS.plain(row[f"log_loss_{name}"]) for name in losses),
            _LOSS.with_interval(row, "advantage", change=True),
        ]
        for row in evaluation.rows
    ]
    return Table(heading, body, notes=evaluation.notes)
