"""A model: which columns hold the outcome, which clock runs, and what each parameter is."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, Literal, NoReturn

from ..checks import as_list
from ..errors import ModelError
from ..formulas.syntax import check_filter
from ..limits import MAX_FORMULA_LENGTH, MAX_STEPS, MAX_TERMS
from ..names import Label, fold, label_key, listed, shown
from ..units import UNITS_PER_SECOND
from .other_names import refuse_unknown_names
from .parameters import CONTAMINANT_DEFAULTS, CONTAMINANTS, PARAMETERS, SHARES, Link
from .recording import ROUNDINGS, Grid, Recording

Specification = str | float | dict[str, float]

FIRST_STAGE = ("mu0", "gamma0", "sigma0")
SECTIONS: dict[str, tuple[str, ...]] = {
    "data": (
        *("choice", "time", "upper", "lower", "time_unit", "window", "deadline"),
        *("timeout", "unseen", "resolution", "rounding", "contaminants"),
        *("weight", "count", "cluster", "where", "after_response"),
    ),
    "process": ("exposure", "step", "bound_shape"),
    "parameters": tuple(PARAMETERS),
}
_TABLES = ("links", "initial")
"""The sections that are one keyword each."""
_SECTION_OF = {key: section for section, keys in SECTIONS.items() for key in keys}
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(SECTIONS["data"] + SECTIONS["process"]),
    **{"choice": "click", "time": "response_time", "exposure": 0.0, "bound_shape": "exponential"},
    **{"rounding": "nearest", "contaminants": "auto", "after_response": ()},
    **{name: parameter.default for name, parameter in PARAMETERS.items()},
    **{"mu1": "~ 1", "bound": "~ 1", "links": {}, "initial": {}},
}


_UNSEEN = {"lower": 0, "upper": 1, "none": None}
_FINE_RESOLUTION = 0.1
"""Rounding to this share of a step, or less, hardly ever moves a time into another step."""


class Model:
    """An immutable model. Its keywords are the keys of a model file (docs/model-file.md).

    A keyword that is given as None keeps its default.

    Parameters
    ----------
    choice, time
        The columns of the outcome.
    upper, lower
        The values that mean each choice. They are needed unless the choices are 0 and 1.
    time_unit
        That of the time column: "s", "ms", "us", "ns" or "min". All other times are in seconds.
    window, deadline
        Later rows are left out under a window, and kept as undecided under a deadline. A window
        is its upper end, or a pair of both ends.
    timeout
        The values of the choice or time column that mean "no response".
    unseen
        The choice that leaves no response, as in a go/no-go task: "lower", "upper" or "none".
    resolution, rounding
        The seconds to which times were rounded, and how: "nearest", "down" or "up".
    contaminants
        "auto" lets a fit add `guess`, `idle` or `lapse` where the data demands it; "none" does not.
    weight, count, cluster
        Columns of sampling weights, of how many rows each one stands for, and of clusters.
    where
        A condition that rows must meet, such as "age >= 18". Its bounds on the time are a window.
    after_response
        Other columns that are known only after the response.
    exposure
        Seconds before anyone can act, or the name of a column. 0 is the single-stage model.
    step
        Seconds per step of the discrete clock. Without it, time is continuous.
    bound_shape
        How barriers collapse: "exponential" or "hyperbolic".
    mu1, bound, and the other parameters
        Each is a formula such as "~ volume + wifi", which is estimated; a number, which is fixed;
        or a dict of fixed coefficients by term, on the link's scale.
    links
        Such as {"bound": "identity"}, for coefficients on the parameter's own scale.
    initial
        Starting values, by the names of the estimates.

    Examples
    --------
    >>> model = ddm.Model(choice="correct", time="rt", mu1="~ coherence", ndt="~ 1")
    >>> model.replace(ndt=0.3).free
    ('mu1', 'bound')
    """

    __signature__ = inspect.Signature([
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None) for key in _DEFAULTS
    ])  # fmt: skip
    __slots__ = ("_named", "_values")
    _named: dict[str, Any]
    _values: dict[str, Any]

    choice: str
    time: str
    upper: Label | None
    lower: Label | None
    time_unit: str | None
    window: float | tuple[float, float] | None
    deadline: float | None
    timeout: tuple[Label, ...] | None
    unseen: str | None
    resolution: float | None
    rounding: str
    contaminants: str
    weight: str | None
    count: str | None
    cluster: str | None
    where: str | None
    after_response: tuple[str, ...]
    exposure: float | str
    step: float | None
    bound_shape: Literal["exponential", "hyperbolic"]
    links: dict[str, Link]
    initial: dict[str, float]

    def __init__(self, /, **keywords: Any) -> None:
        refuse_unknown_names(keywords, _DEFAULTS, "key")
        given = {key: keywords[key] for key in _DEFAULTS if keywords.get(key) is not None}
        self.__setstate__({key: _READERS[key](key, value) for key, value in given.items()})
        self._check_columns()
        self._check_limits()
        self._check_steps()
        self._check_process()
        self._check_contaminants()

    def __getstate__(self) -> tuple[tuple[str, Any], ...]:
        return tuple(self._named.items())

    def __setstate__(self, state: Any) -> None:
        named = dict(state)
        object.__setattr__(self, "_named", named)
        object.__setattr__(self, "_values", _DEFAULTS | _implied(named) | named)

    def __getattr__(self, name: str) -> Any:
        if name not in _DEFAULTS:
            raise AttributeError(f"A Model has no attribute {name!r}.")
        return _copied(self._values[name])

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Model cannot be changed. Use model.replace({name}=...).")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._values == other._values

    def __hash__(self) -> int:
        return hash(tuple(value for value in self._values.values() if not isinstance(value, dict)))

    def __repr__(self) -> str:
        return f"Model({', '.join(f'{key}={value!r}' for key, value in self._named.items())})"

    @property
    def parameters(self) -> dict[str, Specification]:
        """Every parameter's formula, number or table, with the defaults filled in."""
        return {name: _copied(self._values[name]) for name in PARAMETERS}

    @property
    def free(self) -> tuple[str, ...]:
        """The parameters that are estimated."""
        return tuple(name for name in PARAMETERS if isinstance(self._values[name], str))

    @property
    def two_stage(self) -> bool:
        return self.exposure != 0

    @property
    def has_covariates(self) -> bool:
        """Whether rows can differ in their process, by a term or by their exposure."""
        given = (x for x in self.parameters.values() if not isinstance(x, float))
        constant = all(x == "~ 1" or list(x) == ["Intercept"] for x in given)
        return isinstance(self.exposure, str) or not constant

    @property
    def window_ends(self) -> tuple[float, float]:
        """Both ends of the window: 0 and infinity where there is none."""
        return self.window if isinstance(self.window, tuple) else (0.0, self.window or math.inf)

    @property
    def recording(self) -> Recording:
        """The window, the deadline and the rounding, as they apply to true times."""
        rounded = self.resolution and self.resolution > _FINE_RESOLUTION * (self.step or 0.0)
        grid = Grid(self.resolution or 0.0, self.rounding) if rounded else None
        return Recording.of(self.window_ends, self.deadline, _UNSEEN[self.unseen or "none"], grid)

    @property
    def limit(self) -> float | None:
        """The deadline, or else the window's upper end."""
        return self.recording.limit

    @property
    def decides_at_once(self) -> bool:
        """Whether a start can lie beyond a barrier, and be a response at time 0."""
        spread = self.two_stage or self.uses("start_range")
        return spread and not (self.step or self.uses("ndt"))

    @property
    def is_mixture(self) -> bool:
        """Whether some rows are lapses, guesses or idle."""
        return any(map(self.uses, SHARES))

    def link(self, name: str) -> Link:
        """The scale of a parameter's coefficients."""
        return self.links.get(name, PARAMETERS[name].link)

    def uses(self, name: str) -> bool:
        """False only where the parameter is fixed at 0."""
        return bool(self._values[name] != 0)

    def replace(self, /, **changes: Any) -> "Model":
        """A model with these keywords changed. None brings a keyword's default back.

        Examples
        --------
        >>> ddm.read_model("two-stage").replace(mu1="~ volume", step=None).step is None
        True
        """
        return Model(**self._named | changes)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """What was named, in the sections of a model file."""
        sections = {
            section: {key: _plain(self._named[key]) for key in keys if key in self._named}
            for section, keys in SECTIONS.items()
        }
        sections |= {name: getattr(self, name) for name in _TABLES}
        return {name: keys for name, keys in sections.items() if keys}

    @classmethod
    def from_dict(cls, sections: object) -> "Model":
        keywords: dict[str, Any] = {}
        for section, content in _mapping("A model", sections).items():
            if section in _SECTION_OF:
                raise ModelError(f"{section} belongs under [{_SECTION_OF[section]}].")
            refuse_unknown_names([section], [*SECTIONS, *_TABLES], "section")
            keys = _mapping(f"[{section}]", content)
            keywords |= {section: keys} if section in _TABLES else _in_section(section, keys)
        return cls(**keywords)

    def _check_columns(self) -> None:
        if self.choice == self.time:
            raise ModelError(f"choice and time both name the column {shown(self.time)}.")
        if None not in (self.upper, self.lower) and label_key(self.upper) == label_key(self.lower):
            raise ModelError(f"upper and lower are both {shown(self.upper)}.")

    def _check_limits(self) -> None:
        if isinstance(self.window, float) and self.deadline:
            raise ModelError(
                "Give a window (later rows are left out) or a deadline (they are undecided), "
                "not both. To leave out responses under a deadline, give both ends of the window."
            )
        if self.timeout and not self.limit:
            raise ModelError("timeout marks rows with no response in time, so give the deadline.")
        if self.recording.unseen is not None and not self.deadline:
            raise ModelError("An unseen choice needs a deadline: how long was a response awaited?")
        if "rounding" in self._named and self.resolution is None:
            raise ModelError("rounding needs a resolution: the seconds to which times are rounded.")
        if self.recording.after >= (self.recording.until or math.inf):
            raise ModelError("The window holds no time at which a response could be seen.")

    def _check_steps(self) -> None:
        """On the discrete clock, every edge must be that of a step."""
        if not (step := self.step):
            return
        recording, grid = self.recording, self.recording.grid
        if grid and not all(_whole_steps(x, step) for x in grid.interval(1)):
            raise ModelError(
                f"Times rounded to {grid.width:g} s ({grid.rounding}) stand for intervals that cut "
                f"through steps of {step:g} s. Use a step of {grid.width / 2:g} s, or none."
            )
        edges = (
            ("deadline", self.deadline),
            ("window", recording.until),
            ("window", recording.after),
        )
        for name, edge in edges:
            if edge and edge / step > MAX_STEPS + 0.5:
                raise ModelError(
                    f"The {name} holds {edge / step:,.0f} steps, and the limit is {MAX_STEPS:,}. "
                    "Use a longer step, or leave it out for continuous time."
                )
            if edge and not _whole_steps(edge, step):
                raise ModelError(
                    f"The {name} ({edge:g} s) must be a multiple of step ({step:g} s)."
                )

    def _check_contaminants(self) -> None:
        for share, *others in CONTAMINANTS:
            if not self.uses(share) and (named := sorted(self._named.keys() & others)):
                raise ModelError(f"{named[0]} needs a share: set {share}, or leave {named[0]} out.")
            for name in others if self.uses(share) else ():
                if PARAMETERS[name].link == "log" and not self.uses(name):
                    raise ModelError(f"{name} must be positive, not 0.")
        if sum(x for name in SHARES if isinstance(x := self._values[name], float)) >= 1:
            raise ModelError("lapse, guess and idle must add up to less than 1.")

    def _check_process(self) -> None:
        idle = [name for name in FIRST_STAGE if name in self._named]
        if idle and not self.two_stage:
            raise ModelError(
                f"{idle[0]} acts during the exposure, and the model has none. "
                f"Set exposure, or leave {idle[0]} out."
            )
        ndt, spread = self._values["ndt"], self._values["ndt_range"]
        if self.uses("ndt_range") and not self.uses("ndt"):
            raise ModelError("ndt_range is a spread around ndt, so it needs an ndt.")
        if isinstance(ndt, float) and isinstance(spread, float) and spread > 2 * ndt:
            raise ModelError(f"ndt_range ({spread:g}) can be at most twice ndt ({ndt:g}).")


def within(model: Model) -> str:
    """The window, in words."""
    low, high = model.window_ends
    if high == math.inf:
        return f"after {low:g} s"
    return f"between {low:g} and {high:g} s" if low else f"within {high:g} s"


def _implied(named: dict[str, Any]) -> dict[str, Specification]:
    """The defaults that depend on other keys."""
    implied: dict[str, Specification] = {}
    if named.get("exposure"):
        implied |= {"mu0": "~ 1", "gamma0": "~ 1"}
    for share, *shapes in CONTAMINANTS:
        if given := named.get(share):
            implied |= {
                k: "~ 1" if isinstance(given, str) else CONTAMINANT_DEFAULTS[k] for k in shapes
            }
    return implied


def _whole_steps(seconds: float, step: float) -> bool:
    return math.isclose(seconds / step, round(seconds / step), rel_tol=1e-9)


def _plain(value: Any) -> Any:
    """As JSON holds it, with null for the end of a window that has none."""
    if isinstance(value, tuple):
        return [None if each == math.inf else each for each in value]
    return _copied(value)


def _copied(value: Any) -> Any:
    return dict(value) if isinstance(value, dict) else value


def _in_section(section: str, keys: dict[str, Any]) -> dict[str, Any]:
    refuse_unknown_names(keys, _SECTION_OF, "key")
    for key in keys:
        if _SECTION_OF[key] != section:
            raise ModelError(f"{key} belongs under [{_SECTION_OF[key]}], not [{section}].")
    return keys


def _mapping(key: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise ModelError(f"{key} must be a table of names and values, not {shown(value)}.")
    return dict(value)


def _number(key: str, value: Any) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if math.isfinite(value):
                return float(value)
    raise ModelError(f"{key} must be a finite number, not {shown(value)}.")


def _seconds(key: str, value: object) -> float:
    seconds = _number(key, value)
    if seconds <= 0:
        raise ModelError(f"{key} must be a positive number of seconds, not {seconds:g}.")
    return seconds


def _window(key: str, value: object) -> float | tuple[float, float]:
    if len(ends := as_list(value)) == 1 and ends[0] is value:
        return _seconds(key, value)
    if len(ends) != 2:
        raise ModelError(f"{key} is its upper end, or both ends as [0.1, 2], not {shown(value)}.")
    low = _number(key, ends[0])
    high = math.inf if ends[1] in (None, math.inf) else _seconds(key, ends[1])
    if not 0 <= low < high:
        raise ModelError(f"{key} must run from 0 or more to a later time, not {shown(value)}.")
    return low, high


def _resolution(key: str, value: object) -> float:
    return _seconds(key, value) if _number(key, value) else 0.0


def _timeouts(key: str, value: object) -> tuple[Label, ...]:
    """An empty text stands for an empty cell."""
    return tuple("" if x is None or x == "" else _label(key, x) for x in as_list(value))


def _columns(key: str, value: object) -> tuple[str, ...]:
    return tuple(_column(key, each) for each in as_list(value))


def _column(key: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ModelError(f"{key} must be the name of a column, not {shown(value)}.")
    return value


def _label(key: str, value: Any) -> Label:
    value = value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value
    if isinstance(value, bool) or (isinstance(value, str) and value.strip()):
        return value
    if isinstance(value, Real):
        number = _number(key, value)
        return int(value) if isinstance(value, Integral) else number
    raise ModelError(f"{key} must be one value of the choice column, not {shown(value)}.")


def _one_of(*options: str) -> Callable[[str, object], str]:
    def read(key: str, value: object) -> str:
        if not isinstance(value, str) or fold(value) not in options:
            raise ModelError(f"{key} must be one of {listed(options)}, not {shown(value)}.")
        return fold(value)

    return read


def _filter(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise ModelError(f'{key} must be a condition in quotes, such as "rt > 0.1".')
    check_filter(value)
    return value


def _exposure(key: str, value: object) -> float | str:
    if isinstance(value, str):
        return _column(key, value)
    return _seconds(key, value) if _number(key, value) else 0.0


def _own_scale(name: str, value: object) -> float:
    """A parameter's value, within the range of its link or at a default of 0."""
    number, parameter = _number(name, value), PARAMETERS[name]
    valid, expected = {
        "identity": (True, ""),
        "log": (number > 0, "positive" if parameter.default else "0 or positive"),
        "logit": (0 < number < 1, "at least 0 and below 1"),
        "tanh": (-1 < number < 1, "between -1 and 1"),
    }[parameter.link]
    if not valid and number != parameter.default:
        raise ModelError(f"{name} must be {expected}, not {number:g}.")
    return number


def _coefficients(key: str, value: object, prefix: str = "") -> dict[str, float]:
    """Numbers by name. TOML reads an unquoted `mu1.volume` as a table in a table."""
    if len(prefix) > 200:
        raise ModelError(f"{key} is nested too deeply.")
    flat: dict[str, float] = {}
    for name, entry in _mapping(key, value).items():
        if isinstance(entry, Mapping):
            flat |= _coefficients(key, entry, f"{prefix}{name}.")
        else:
            flat[prefix + name] = _number(f"{shown(prefix + name)} in {key}", entry)
    return flat


def _parameter(name: str, value: object) -> Specification:
    if isinstance(value, Mapping):
        table = _coefficients(name, value)
        if not 0 < len(table) <= MAX_TERMS:
            raise ModelError(f"The table of {name} must hold 1 to {MAX_TERMS:,} coefficients.")
        return table
    if not isinstance(value, str):
        return _own_scale(name, value)
    if len(value) > MAX_FORMULA_LENGTH:
        raise ModelError(f"The formula of {name} is longer than {MAX_FORMULA_LENGTH:,} characters.")
    formula = value.replace("\N{NO-BREAK SPACE}", " ").strip()
    if not formula.startswith("~") or formula == "~":
        raise ModelError(
            f'{name} = {shown(value)} is not a formula. Write "~ 1" or "~ a + b" to estimate '
            f"{name}, or a number without quotes to fix it."
        )
    return "~ " + formula[1:].strip()


def _initial(key: str, value: object) -> dict[str, float]:
    values = _coefficients(key, value)
    refuse_unknown_names((name.partition(".")[0] for name in values), PARAMETERS, "parameter")
    for name in values.keys() & PARAMETERS.keys():
        if _own_scale(name, values[name]) == 0 and PARAMETERS[name].positive:
            raise ModelError(f"The initial value of {name} must be positive.")
    return values


def _links(key: str, value: object) -> dict[str, Link]:
    links = _mapping(key, value)
    refuse_unknown_names(links, PARAMETERS, "parameter")
    for name, link in links.items():
        usual = PARAMETERS[name].link
        # The prior on contaminants is stated on their usual scales.
        options = {usual} if PARAMETERS[name].owner == "mixture" else {usual, "identity"}
        links[name] = _one_of(*sorted(options))(f"The link of {name}", link)
    return links


_READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("choice", "time", "weight", "count", "cluster"), _column),
    **dict.fromkeys(("upper", "lower"), _label),
    **dict.fromkeys(("deadline", "step"), _seconds),
    **dict.fromkeys(PARAMETERS, _parameter),
    "time_unit": _one_of(*UNITS_PER_SECOND),
    "bound_shape": _one_of("exponential", "hyperbolic"),
    "window": _window,
    "timeout": _timeouts,
    "unseen": _one_of(*_UNSEEN),
    "resolution": _resolution,
    "rounding": _one_of(*ROUNDINGS),
    "contaminants": _one_of("auto", "none"),
    "where": _filter,
    "after_response": _columns,
    "exposure": _exposure,
    "links": _links,
    "initial": _initial,
}
