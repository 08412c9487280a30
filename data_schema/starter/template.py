"""The commented model file that `init` writes."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..encoding.encoder import Encoder
from ..encoding.model_source import source_for, time_ends, with_time
from ..encoding.outcome import in_seconds
from ..errors import DataError
from ..io.sources import FILE, Source
from ..names import shown
from ..notices import notice
from ..spec.builtin import BUILTIN
from ..spec.model import SECTIONS, Model
from ..spec.parameters import CONTAMINANT_DEFAULTS, PARAMETERS
from . import outcomes
from .cautions import cautions, includes_the_ad
from .covariates import Covariates
from .formulas import Formulas
from .glance import glance, whole_runs
from .roles import Roles
from .trials import Trials

_LEAST_PEOPLE = 5
"""Errors that are clustered on fewer people are too rough to use."""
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
    with np.errstate(all="ignore"):  # Columns may hold infinities.
        keys, trials = _outcomes(runs := whole_runs(source), given)
        if includes_the_ad(trials, roles := Roles(trials)):
            keys, trials = _outcomes(runs, given | _from_the_ads_end(keys, roles))
            roles = Roles(trials)
        formulas = Formulas(covariates := Covariates(trials, roles))
        keys |= _process(formulas) | _columns(source, covariates)
        keys |= trials.keys(keys.get("step"))
        remarks = list(cautions(covariates))
    Encoder.learn(source_for(source, model := Model(**keys)), model)
    for remark in remarks:
        notice(remark)
    return "\n".join(_lines(keys, given, formulas, remarks))


def _outcomes(source: Source, given: dict[str, Any]) -> tuple[dict[str, Any], Trials]:
    """The keys that say how to read the choice and the time, and the rows as those read them."""
    named = [source.column(given["choice"])] if "choice" in given else []
    looks = glance(source, named)
    with source.named():
        name = given.get("time") or outcomes.find_time([x for x in looks if x.name not in named])
    ends = [] if name in source.names else time_ends(name, source.names)
    name = (source := with_time(source, name)).column(name)
    by_name = {look.name: look for look in looks}
    time = by_name.get(name) or glance(source, [name])[-1]
    others = [look for look in looks if look.name not in (name, *ends[:1])]
    with source.named():
        if not time.is_numeric:
            _ = time.column.numbers  # This names the text that it holds.
        choice = by_name[named[0] if named else outcomes.find_choice(others, time)]
        keys: dict[str, Any] = outcomes.labels(choice, time, given)
    if unit := given.get("time_unit") or outcomes.time_unit(time, [by_name[x] for x in ends]):
        keys["time_unit"] = unit
    seconds = in_seconds(Model(time_unit=unit), time.column.without(time.column.is_in(time.words)))
    upper = choice.column.is_in([keys.get("upper", 1)])
    lower = choice.column.is_in([keys["lower"]] if "lower" in keys else [0, -1])
    others.remove(choice)
    trials = Trials(others, choice, time, seconds, upper, lower & ~upper)
    return keys | {"choice": choice.name, "time": time.name}, trials


def _from_the_ads_end(keys: dict[str, Any], roles: Roles) -> dict[str, str]:
    assert roles.length is not None
    if "time_unit" in keys or " - " in keys["time"]:
        raise DataError(
            f"The times, {shown(keys['time'])}, include the ad: each exceeds its "
            f"{shown(roles.length.name)}. Add a column that counts from the ad's end."
        )
    return {"time": f"{keys['time']} - {roles.length.name}"}


def _columns(source: Source, covariates: Covariates) -> dict[str, Any]:
    """Where a lab's files name no person, each file is taken for one."""
    roles = covariates.roles
    keys: dict[str, Any] = {
        k: x.name for k, x in (("weight", roles.weight), ("count", roles.count)) if x
    }
    if roles.person and len(roles.person.levels) >= _LEAST_PEOPLE:
        keys["cluster"] = roles.person.name
    elif not (roles.person or roles.is_ad_log) and len(source.paths) >= _LEAST_PEOPLE:
        keys |= {"cluster": FILE} if FILE in source.made else {}
    if covariates.after_response:
        keys["after_response"] = [look.name for look in covariates.after_response]
    return keys


def _process(formulas: Formulas) -> dict[str, Any]:
    """For an ad, the paper's model, with a first stage if its length is known. Else the classic."""
    roles = formulas.covariates.roles
    keys = {
        "mu1": formulas.formula(formulas.of_drift),
        "bound": formulas.formula(formulas.of_bound),
    }
    if not roles.is_ad_log:
        return keys | {"ndt": "~ 1"} | ({"start": "~ 1"} if formulas.covariates.stimulus else {})
    if roles.length:
        keys |= {"exposure": roles.length.name, "mu0": keys["mu1"], "gamma0": "~ 1"}
    paper = BUILTIN["leaky"].to_dict()
    return paper["process"] | paper["parameters"] | keys


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _lines(
    keys: dict[str, Any], given: dict[str, Any], formulas: Formulas, remarks: list[str]
) -> Iterable[str]:
    roles = formulas.covariates.roles
    kind = "an ad log" if roles.is_ad_log else "trials of an experiment"
    yield f"# A first model for {kind}. Check the guesses, and remove a # to use a line."
    yield from (f"# {remark}" for remark in remarks)
    for section, names in SECTIONS.items():
        yield f"\n[{section}]"
        if section == "parameters":
            yield '# A formula such as "~ 1" or "~ a + b" is estimated. A number is fixed.'
        for key in names:
            irrelevant = key in _OF_ADS_ONLY and not roles.is_ad_log
            if key in _KEYS and key not in CONTAMINANT_DEFAULTS and not irrelevant:
                example, comment = _KEYS[key]
                line = f"{'' if key in keys else '# '}{key} = {_toml(keys.get(key, example))}"
                guessed = key in keys and key not in given and section != "parameters"
                yield f"{line:<32}  # {'guessed: ' * guessed}{comment}"
    if unused := formulas.unused[:_MOST_OFFERED]:
        yield "\n# If they are known before the response, a formula can also use:"
        yield f"# {' + '.join(map(formulas.term, unused))}"
    if roles.person and not roles.is_ad_log:
        by = ",".join(look.name for look in roles.person_keys)
        yield f"\n# To fit each person alone, add --by {_toml(by)}."
    yield ""
