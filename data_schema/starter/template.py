"""The commented model file that `init` writes."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..encoding.encoder import Encoder
from ..encoding.model_source import source_for, time_ends, with_time
from ..encoding.outcome import in_seconds
from ..io.sources import FILE, Source
from ..spec.builtin import BUILTIN
from ..spec.model import SECTIONS, Model
from ..spec.parameters import CONTAMINANT_DEFAULTS, PARAMETERS
from . import outcomes
from .covariates import OtherColumns
from .glance import Look, glance

_LEAST_FILES = 5
"""With so many files of lab data and no column of people, each file is taken for one person."""
_MOST_OFFERED = 12
_KEYS: dict[str, tuple[object, str]] = {
    "choice": ("response", "the column of choices"),
    "time": ("rt", "the column of response times"),
    "upper": ("yes", "the value that means the upper choice"),
    "lower": ("no", "with both named, rows with other values are left out"),
    "time_unit": ("ms", "of the time column; all other times are in seconds"),
    "window": (15, "leave out later rows"),
    "deadline": (5, "keep later rows, as undecided"),
    "timeout": (["None"], "values of the choice or time that mean no response"),
    "resolution": (1, "the seconds to which times were rounded"),
    "contaminants": ("none", "fit the model as written, with no guess or idle added"),
    "where": ("age >= 18", "use only these rows"),
    "weight": ("weight", "a column of sampling weights"),
    "count": ("n", "a column that says how many rows each one stands for"),
    "cluster": ("person", "standard errors allow for likeness within each value"),
    "after_response": (["rating"], "columns that are known only after the response"),
    "exposure": (30, "seconds before anyone can act, or a column's name"),
    "step": (0.25, "seconds per step; leave out for continuous time"),
    **{name: ("~ 1", parameter.meaning) for name, parameter in PARAMETERS.items()},
    **{
        name: (x, PARAMETERS[name].meaning)
        for name, x in {"sigma1": 1, "sigma0": 1, "lapse": 0.02}.items()
    },
}
_OF_ADS_ONLY = ("exposure", "mu0", "gamma0", "sigma0")


def template(source: Source, **data_overrides: Any) -> str:
    """A model file that runs on this data. Keywords are keys of [data], and replace guesses."""
    given = Model(**data_overrides).to_dict().get("data", {})
    looks = glance(source)
    with np.errstate(all="ignore"):  # Columns may hold infinities.
        keys, columns = _outcomes(source, looks, given)
        keys |= _clusters(source, columns) | _process(columns)
    if columns.after_response:
        keys["after_response"] = [look.name for look in columns.after_response]
    model = Model(**keys)
    Encoder.learn(source_for(source, model), model)
    return "\n".join(_lines(keys, given, columns))


def _look_at(source: Source, name: str, looks: list[Look]) -> Look:
    """A column that the glance left out is read now, so that its fault is named."""
    real = source.column(name)
    known = next((look for look in looks if look.name == real), None)
    return known or glance(source, [real])[0]


def _outcomes(
    source: Source, looks: list[Look], given: dict[str, Any]
) -> tuple[dict[str, Any], OtherColumns]:
    """The keys that say how to read the choice and the time, and the remaining columns."""
    named = [source.column(given["choice"])] if "choice" in given else []
    with source.named():
        name = given.get("time") or outcomes.find_time([x for x in looks if x.name not in named])
    ends = [] if name in source.names else time_ends(name, source.names)
    time = _look_at(with_time(source, name), name, looks)
    others = [look for look in looks if look.name not in (time.name, *ends)]
    with source.named():
        if not time.is_numeric:
            _ = time.column.numbers  # This names the text that it holds.
        name = named[0] if named else outcomes.find_choice(others, time)
    choice = _look_at(source, name, looks)
    unit = given.get("time_unit") or outcomes.time_unit(time, [x for x in looks if x.name in ends])
    seconds = in_seconds(Model(time_unit=unit), time.column.without(time.column.is_in(time.words)))
    with source.named():
        labels = outcomes.labels(choice, time, given)
    keys = {"choice": choice.name, "time": time.name, **labels} | (
        {"time_unit": unit} if unit else {}
    )
    upper = choice.column.is_in([labels.get("upper", 1)])
    lower = choice.column.is_in([labels["lower"]] if "lower" in labels else [0, -1])
    others = [look for look in others if look.name != choice.name]
    columns = OtherColumns(
        others, choice, seconds, upper, np.asarray((upper | lower) & (seconds > 0))
    )
    return keys | outcomes.timeouts(choice, time, seconds), columns


def _clusters(source: Source, columns: OtherColumns) -> dict[str, str]:
    if columns.person and columns.has_enough_people:
        return {"cluster": columns.person.name}
    each_a_person = not (columns.person or columns.is_ad_log) and len(source.paths) >= _LEAST_FILES
    return {"cluster": FILE} if each_a_person and FILE in source.made else {}


def _process(columns: OtherColumns) -> dict[str, Any]:
    """For an ad, the paper's model, with a first stage if its length is known. Else the classic."""
    drift = columns.formula(columns.conditions)
    if columns.is_ad_log:
        paper = BUILTIN["leaky"].to_dict()
        keys = paper["process"] | paper["parameters"] | {"mu1": drift, "bound": "~ 1"}
        stage = columns.length and {"exposure": columns.length.name, "mu0": drift, "gamma0": "~ 1"}
        return keys | (stage or {})
    bound = columns.formula([columns.instruction] if columns.instruction else [])
    lean = {"start": "~ 1"} if columns.stimulus else {}
    return {"mu1": drift, "bound": bound, "ndt": "~ 1"} | lean


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _lines(keys: dict[str, Any], given: dict[str, Any], columns: OtherColumns) -> Iterable[str]:
    kind = "an ad log" if columns.is_ad_log else "trials of an experiment"
    yield f"# A first model for {kind}. Check the guesses, and remove a # to use a line."
    for section, names in SECTIONS.items():
        yield f"\n[{section}]"
        if section == "parameters":
            yield '# A formula such as "~ 1" or "~ a + b" is estimated. A number is fixed.'
        for key in names:
            irrelevant = key in _OF_ADS_ONLY and not columns.is_ad_log
            if key in _KEYS and key not in CONTAMINANT_DEFAULTS and not irrelevant:
                example, comment = _KEYS[key]
                line = f"{'' if key in keys else '# '}{key} = {_toml(keys.get(key, example))}"
                guessed = key in keys and key not in given and section != "parameters"
                yield f"{line:<32}  # {'guessed: ' * guessed}{comment}"
    yield from _advice(columns)
    yield ""


def _advice(columns: OtherColumns) -> Iterable[str]:
    used = [*columns.conditions, columns.instruction]
    if unused := [x for x in columns.before_response if x not in used][:_MOST_OFFERED]:
        yield "\n# If they are known before the response, a formula can also use:"
        yield f"# {_toml(columns.formula(unused)[2:])[1:-1]}"
    if columns.person and not columns.is_ad_log:
        yield f"\n# To fit each person alone, add --by {_toml(','.join(columns.person_keys))}."
    if columns.is_ad_log and not columns.length:
        yield "\n# The data does not say how long the ad could not be skipped. Set exposure."
