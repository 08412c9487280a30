"""The commented model file that `init` writes, guessed from the data's columns."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from .encoding.encoder import Encoder
from .errors import DataError
from .io.columns import Column, Columns, as_number, is_number
from .io.sources import Source
from .names import Label, label_key, listed, words_of
from .rows import Mask
from .spec.model import Model
from .spec.parameters import CONTAMINANT_DEFAULTS, PARAMETERS

# Words in the name of a choice or a time column, the likeliest first.
_CHOICE_WORDS = ("click", "clicked", "choice", "response", "resp", "correct", "accuracy", "acc")
_TIME_WORDS = ("rt", "response time", "reaction time", "latency", "time", "duration", "seconds")
_UPPER_WORDS = ("yes", "y", "click", "install", "correct", "upper", "right", "accept", "word")
_MOST_LEVELS = 12
_MOST_COVARIATES = 12


def template(source: Source, **data_overrides: Any) -> str:
    """A model file that runs on this data. Keywords are keys of [data], and replace guesses."""
    given = Model(**data_overrides).to_dict().get("data", {})
    for role in given.keys() & {"choice", "time"}:
        given[role] = source.column(given[role])
    table = next(source.tables(), None)
    with source.named():
        if table is None:
            raise DataError("There are no rows.")
        columns = Columns(table)
        data = _guess(columns, given) | given
    Encoder.learn(source, Model(**data))
    covariates = [name for name in columns.names if name not in data.values()]
    return "\n".join(_lines(data, data.keys() - given.keys(), _covariates(columns, covariates)))


def _guess(columns: Columns, given: dict[str, Any]) -> dict[str, Any]:
    names = [name for name in columns.names if name not in (given.get("choice"), given.get("time"))]
    times = (name for name in names if _could_be_time(columns[name]))
    time = given.get("time") or _pick("time", list(times), _TIME_WORDS, columns)
    choices = (name for name in names if name != time and _could_be_choice(columns[name]))
    choice = given.get("choice") or _pick("choice", list(choices), _CHOICE_WORDS, columns)
    data: dict[str, Any] = {"choice": choice, "time": time}
    timed = columns[time].numbers > 0
    data |= _labels(columns[choice], timed, given)
    duration = pa.types.is_duration(columns[time].type)
    if timed.any() and not duration and np.median(columns[time].numbers[timed]) >= 100:
        data["time_unit"] = "ms"
    return data


def _pick(role: str, candidates: list[str], words: tuple[str, ...], columns: Columns) -> str:
    exact = (name for word in words for name in candidates if words_of(name) == word)
    partial = (
        name for word in words for name in candidates if f" {word} " in f" {words_of(name)} "
    )
    if name := next(exact, None) or next(partial, None):
        return name
    if len(candidates) == 1:
        return candidates[0]
    raise DataError(
        f"Cannot tell which column is the {role}. Name it with --{role}: "
        f"one of {listed(candidates or columns.names, 30)}."
    )


def _values(column: Column) -> set[str]:
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        return set()
    if is_number(column.type):
        return set(map(label_key, np.unique(column.numbers[~column.missing])[:1000].tolist()))
    return {label_key(label) for label in column.labels[:1000] if label}


def _could_be_time(column: Column) -> bool:
    if not is_number(column.type):
        return words_of(column.name) in _TIME_WORDS[:3]
    positive = column.numbers[column.numbers > 0]
    plausible = len(positive) and (pa.types.is_duration(column.type) or np.median(positive) < 1e7)
    return bool(plausible) and not _values(column) <= {"0", "1", "-1"}


def _could_be_choice(column: Column) -> bool:
    most = 5 if words_of(column.name) in _CHOICE_WORDS else 2
    return 2 <= len(_values(column)) <= most


def _labels(column: Column, rows: Mask, given: dict[str, Any]) -> dict[str, Label]:
    """upper and lower, unless the values speak for themselves. They are the two commonest."""
    tally = column.tally(rows)
    spelling = {label_key(label): label for label in sorted(tally, key=tally.__getitem__)}
    named = {role: given[role] for role in ("upper", "lower") if role in given}
    if not named and any(spelling.keys() <= {"1", lower} for lower in ("0", "-1")):
        return {}
    taken = set(map(label_key, named.values()))
    commonest = sorted(spelling.keys() - taken, key=lambda key: (-tally[spelling[key]], key))
    keys = commonest[: 2 - len(named)]
    keys.sort(key=lambda key: (key not in _UPPER_WORDS, -(as_number(key) or 0), key))
    roles = [role for role in ("upper", "lower") if role not in named]
    return named | {
        role: int(key) if re.fullmatch("-?[0-9]{1,18}", spelling[key]) else spelling[key]
        for role, key in zip(roles, keys, strict=False)
    }


def _covariates(columns: Columns, names: list[str]) -> list[str]:
    """The columns that could enter a formula, as a formula spells them."""
    usable = []
    for name in names:
        values = len(_values(columns[name]))
        fits = values > 1 and (is_number(columns[name].type) or values <= _MOST_LEVELS)
        if fits and name.isprintable() and "`" not in name:
            usable.append(name if name.isidentifier() else f"`{name}`")
    return usable[:_MOST_COVARIATES]


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _entry(key: str, value: object, comment: str, active: bool = False) -> str:
    line = f"{'' if active else '# '}{key} = {_toml(value)}"
    return f"{line:<32}  # {comment}"


_DATA_KEYS = {
    "choice": ("click", "the column of choices"),
    "time": ("response_time", "the column of response times"),
    "upper": ("install", "the value that means the upper choice"),
    "lower": ("close", "with both named, rows with other values are left out"),
    "time_unit": ("ms", "of the time column; all other times are in seconds"),
    "window": (15, "leave out later rows"),
    "deadline": (5, "or keep them, as undecided"),
    "timeout": (["None"], "values of the choice or time that mean no response"),
    "resolution": (1, "the seconds to which times were rounded"),
    "contaminants": ("none", "fit the model as written, with no guess or idle added"),
    "where": ("age >= 18", "use only these rows"),
    "weight": ("weight", "a column of sampling weights"),
    "count": ("n", "a column that says how many rows each one stands for"),
    "cluster": ("user", "a column by which standard errors are clustered"),
}
_FIXED_EXAMPLES = {"sigma1": 1, "sigma0": 1, "lapse": 0.02}


def _lines(data: dict[str, Any], guessed: set[str], covariates: list[str]) -> Iterable[str]:
    yield "# A model for ddm-engine. Check the guesses, and remove a # to use a line.\n\n[data]"
    for key, (example, comment) in _DATA_KEYS.items():
        comment = f"guessed: {comment}" if key in guessed else comment
        yield _entry(key, data.get(key, example), comment, active=key in data)
    yield "\n[process]"
    yield _entry("exposure", 30, "seconds before anyone can act, or a column's name")
    yield _entry("step", 0.25, "seconds per step; leave out for continuous time")
    yield '\n[parameters]\n# A formula such as "~ 1" or "~ a + b" is estimated. A number is fixed.'
    for name, parameter in PARAMETERS.items():
        if name in CONTAMINANT_DEFAULTS:
            continue
        value = _FIXED_EXAMPLES.get(name, "~ 1")
        yield _entry(name, value, parameter.meaning, active=name in ("mu1", "bound"))
    if covariates:
        yield "\n# To let the drift depend on the data's other columns, replace mu1 above by:"
        yield f"# mu1 = {_toml('~ ' + ' + '.join(covariates))}"
    yield ""
