"""The fit file: plain JSON, whose fields and types are those of `FitRecord`."""

import json
import math
import os
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec

from .encoding.encoder import Encoder
from .encoding.outcome import Coding
from .errors import ModelError
from .formulas.design import Design
from .formulas.expression import moments_key
from .formulas.formula import INTERCEPT, DesignColumn, offset_of
from .formulas.reference_grid import Typical
from .formulas.splines import Knots
from .formulas.syntax import parse
from .limits import MAX_INTERACTION, MAX_LEVELS, MAX_TERMS
from .spec.model import Model

FORMAT = 2
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Status(StrEnum):
    """How a fit ended. Each status but the first is also the code of a note that says more."""

    CONVERGED = "converged"
    AT_ZERO = "at_zero"
    NOT_IDENTIFIED = "not_identified"
    RUNS_OFF = "runs_off"
    FEW_DECIDE = "few_decide"
    NOT_CONVERGED = "not_converged"
    CHECK_FAILED = "check_failed"

    @property
    def converged(self) -> bool:
        return self in (Status.CONVERGED, Status.AT_ZERO, Status.NOT_IDENTIFIED)


class Note(NamedTuple):
    """A sentence for the reader, with a code for programs (docs/fit-file.md)."""

    code: str
    text: str


@dataclass(frozen=True)
class Estimate:
    value: float
    se: float | None
    """None where the data does not pin the estimate down."""
    mc_se: float | None = None
    """The part of `se` that is Monte Carlo error."""


@dataclass(frozen=True)
class Contamination:
    """What `contaminants = "auto"` added to a model, and what that changed."""

    added: list[str] = field(default_factory=list)
    gain: float | None = None
    """In log-likelihood. None if nothing was added, or the model as written has no likelihood."""
    as_written: dict[str, float] = field(default_factory=dict)
    """The estimates without them."""


@dataclass(frozen=True)
class Miss:
    """A share of the rows of one cell that the model gets wrong."""

    cell: dict[str, str]
    """Each column's value or range. Empty for all rows."""
    outcome: Literal["upper", "lower", "undecided"]
    by_time: float | None
    """None for the outcome's share of the cell. Otherwise the share is that of the outcome's own
    rows that come by this time."""
    n: float
    observed: float
    fitted: float
    p: float


@dataclass(frozen=True)
class Adequacy:
    """Whether a model reproduces its data, cell by cell (docs/trust.md)."""

    verdict: Literal["good", "poor", "unchecked"]
    rows: int = 0
    cells: int = 0
    columns: list[str] = field(default_factory=list)
    """Those that made cells."""
    skipped: list[str] = field(default_factory=list)
    """Those that made none, since they seem to follow from the response."""
    worst: list[Miss] = field(default_factory=list)
    """The misses that make the verdict poor, the worst first."""
    remedy: str = ""


UNCHECKED = Adequacy("unchecked")


@dataclass(frozen=True)
class SavedDesign:
    """What an `Encoder` has learned from the data."""

    labels: Coding
    terms: dict[str, tuple[DesignColumn, ...]]
    levels: dict[str, tuple[str, ...]]
    moments: dict[str, tuple[float, _Positive]]
    knots: dict[str, Knots] = field(default_factory=dict)
    typical: dict[str, Typical] = field(default_factory=dict)

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        design = encoder.design
        learned = design.levels, dict(design.moments), design.knots, design.typical
        return cls(encoder.coding, design.columns, *learned)

    def encoder(self, model: Model) -> Encoder:
        """The encoder of this model. Terms that cannot be the model's are an error."""
        design = Design(self.terms, self.levels, self.moments, self.knots, self.typical)
        named = Model(lower=self.labels.lower, upper=self.labels.upper)
        if not _belongs_to(design, model):
            raise ModelError("The fit file is damaged: its terms are not those of its model.")
        return Encoder(model, Coding(named.lower, named.upper), design)


def _belongs_to(design: Design, model: Model) -> bool:
    given = {name: x for name, x in model.parameters.items() if not isinstance(x, float)}
    if design.columns.keys() - set(map(offset_of, model.free)) != given.keys():
        return False
    checks = []
    for name, columns in design.columns.items():
        names = [column.name for column in columns]
        checks.append(0 < len(set(names)) == len(names) <= MAX_TERMS)
        checks.append(not isinstance(table := given.get(name), dict) or names == list(table))
        for term, pieces in columns:
            checks.append(len(pieces) <= MAX_INTERACTION and bool(pieces) != (term == INTERCEPT))
            checks += [level in design.codings.get(text, [None]) for text, level in pieces]
    for text in design.expressions:
        checks.append(len(design.levels.get(text, ())) <= MAX_LEVELS + MAX_TERMS)
        checks += [moments_key(call) in design.moments for call in parse(text).learned]
    checks += [len(x) > 1 and list(x) == sorted(set(x)) for x in design.knots.values()]
    return all(checks)


@dataclass(frozen=True)
class FitRecord:
    """docs/fit-file.md describes each field."""

    converged: bool
    status: Status
    gradient_norm: float | None
    condition_number: float | None
    method: str
    device: str
    optimizer: str
    n: Annotated[int, msgspec.Meta(gt=0)] | _Positive
    rows: int
    left_out: dict[str, int]
    log_likelihood: float
    seconds: float
    estimates: dict[str, Estimate]
    covariance_kind: str
    covariance: list[list[float]]
    weighted: bool
    latest_time: _Positive
    data_digest: str
    simulated_example: bool
    seed: int
    versions: dict[str, str]
    notes: list[str]
    note_codes: list[str]
    simulation: dict[str, int | float]
    check: dict[str, bool | int | float]
    model: Model
    design: SavedDesign
    undecided: float | None = None
    median_time: _Positive | None = None
    contaminants: Contamination = field(default_factory=Contamination)
    adequacy: Adequacy = UNCHECKED
    exposures: list[Annotated[float, msgspec.Meta(ge=0)]] = field(default_factory=list)

    def __post_init__(self) -> None:
        size = len(self.estimates)
        if [len(row) for row in self.covariance] != [size] * size:
            raise ValueError("'covariance' does not match the estimates")
        if self.converged != self.status.converged or len(self.notes) != len(self.note_codes):
            raise ValueError("'status' or 'note_codes' does not match the other fields")

    @cached_property
    def encoder(self) -> Encoder:
        return self.design.encoder(self.model)

    def to_dict(self) -> dict[str, Any]:
        saved: dict[str, Any] = msgspec.to_builtins(self, enc_hook=Model.to_dict)
        for estimate in saved["estimates"].values():
            if estimate.setdefault("mc_se") is None:
                del estimate["mc_se"]
        return {"format": FORMAT, **saved}

    @classmethod
    def from_dict(cls, saved: Any) -> "FitRecord":
        number = saved.get("format") if isinstance(saved, dict) else None
        if not isinstance(number, int) or number < 1:
            raise ModelError("This is not a fit file: it has no format number.")
        if number > FORMAT:
            raise ModelError(f"This fit file has format {number}. Upgrade ddm-engine to read it.")
        current = _from_format_1(saved) if number == 1 else saved
        try:
            return msgspec.convert(current, cls, dec_hook=lambda _, x: Model.from_dict(x))
        except msgspec.ValidationError as error:
            raise ModelError(f"The fit file is damaged: {error}.") from None


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 says only whether a fit converged, has no verdict, and its notes have no codes."""
    notes = saved.get("notes")
    return saved | {
        "status": Status.CONVERGED if saved.get("converged") else Status.NOT_CONVERGED,
        "gradient_norm": None,
        "condition_number": None,
        "undecided": None,
        "median_time": None,
        "adequacy": asdict(UNCHECKED),
        "note_codes": ["unknown"] * len(notes) if isinstance(notes, list) else [],
    }


@dataclass(frozen=True)
class _SavedGroup:
    group: dict[str, str | int | float | bool | None]
    fit: dict[str, Any] | None
    error: str | None


class GroupRecords(NamedTuple):
    """The content of the file that `fit --by` writes."""

    keys: dict[str, list[Any]]
    """By column."""
    results: list[FitRecord | str]

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        try:
            by = msgspec.convert(saved.get("by"), list[str])
            groups = msgspec.convert(saved["groups"], list[_SavedGroup])
        except msgspec.ValidationError as error:
            raise ModelError(f"The fit file is damaged: {error}.") from None
        if not (by and any(x.fit for x in groups)) or any(list(x.group) != by for x in groups):
            raise ModelError("The fit file is damaged: its groups lack their keys or their fits.")
        keys = {name: [each.group[name] for each in groups] for name in by}
        return cls(keys, [FitRecord.from_dict(x.fit) if x.fit else x.error or "" for x in groups])


def read_fit(path: str | os.PathLike[str]) -> FitRecord | GroupRecords:
    try:
        text = Path(path).expanduser().read_bytes()
        saved = json.loads(text, parse_float=_finite, parse_constant=_finite)
        grouped = isinstance(saved, dict) and "groups" in saved
        return GroupRecords.from_dict(saved) if grouped else FitRecord.from_dict(saved)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not a fit file, since it is not JSON: {error}.") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ModelError(f"The fit file is damaged: it holds {text} for a number.")
    return number
