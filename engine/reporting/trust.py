"""What a fit did about contaminants, and whether it reproduces its data, in sentences."""

import math

from ...data_schema.fit_file import Adequacy, FitRecord, Miss
from ...data_schema.names import listed
from ...data_schema.spec.parameters import GUESS, IDLE
from .formatting import RATE, Words
from .tables import Table

POOR_FIT = "The model fits this data poorly: do not act on it yet."
_MOST_CHANGES = 3
_KINDS = {GUESS.share: "fast guesses", IDLE.share: "idle responses", "lapse": "lapses"}


def contaminants_text(record: FitRecord) -> str:
    """What was added, and the estimates that it moved the most. Empty if nothing was."""
    added, gain = record.contaminants.added, record.contaminants.gain
    as_written, estimates = record.contaminants.as_written, record.estimates
    if not added:
        return ""
    kinds = (f"{_KINDS[name]} ({100 * estimates[name].value:.2g}% of rows)" for name in added)
    text = f"added {' and '.join(kinds)}"
    if gain is None:
        return f"{text}, without which some rows would be impossible."

    def move(name: str) -> float:
        return abs(estimates[name].value - as_written[name]) / (estimates[name].se or math.inf)

    changes = (
        f"{name} from {as_written[name]:.3g} to {estimates[name].value:.3g}"
        for name in sorted(as_written, key=move, reverse=True)[:_MOST_CHANGES]
    )
    return (
        f"{text}. That gains {gain:,.0f} in log-likelihood, and moves {', '.join(changes)}. "
        'contaminants = "none" fits the model as written.'
    )


def cell_name(miss: Miss) -> str:
    ranged = ("up to ", "over ")
    parts = (f"{k} {x}" if x.startswith(ranged) else f"{k} = {x}" for k, x in miss.cell.items())
    return " and ".join(parts) or "all rows"


def _rows_of(miss: Miss, words: Words) -> str:
    return {"upper": words.upper, "lower": words.lower, "undecided": "no response"}[miss.outcome]


def miss_text(miss: Miss, words: Words) -> str:
    where = f"Where {cell_name(miss)}" if miss.cell else "Over all rows"
    observed, fitted = (f"{100 * x:.3g}%" for x in (miss.observed, miss.fitted))
    if miss.by_time is None:
        what = f"{observed} have {_rows_of(miss, words)}"
    else:
        what = f"{observed} of the times of {_rows_of(miss, words)} are within {miss.by_time:.3g} s"
    return f"{where}, {what}, and the model expects {fitted}."


def adequacy_text(adequacy: Adequacy, words: Words) -> str:
    """What stands behind the verdict."""
    if adequacy.verdict == "poor":
        return f"{miss_text(adequacy.worst[0], words)} {adequacy.remedy}"
    if adequacy.verdict == "unchecked":
        return "The model has not been set beside observed choices and times."
    cells = f", and within cells of {listed(adequacy.columns, 4)}" if adequacy.columns else ""
    text = f"No choice rate or time quantile is clearly missed over all rows{cells}."
    if adequacy.skipped:
        text += (
            f" Taken to follow from the response, and not checked: {listed(adequacy.skipped, 4)}."
        )
    return text


def misses_table(adequacy: Adequacy, words: Words) -> Table:
    body = [
        [
            cell_name(miss),
            _rows_of(miss, words) + ("" if miss.by_time is None else f", by {miss.by_time:.3g} s"),
            f"{miss.n:,.0f}",
            *map(RATE.plain, (miss.observed, miss.fitted)),
        ]
        for miss in adequacy.worst
    ]
    return Table(["cell", "share of", "rows", "observed, %", "fitted, %"], body, left=2)
