"""The answer to a counterfactual, as plain records."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ...data_schema.fit_file import Adequacy
from ...data_schema.io.output import Record, json_number
from ...data_schema.names import Label
from ...data_schema.spec.model import Model

Evidence = Literal["measured", "projected", "withheld"]
Obstacle = Literal["unconverged", "poor", "misses"]
"""Why a model gives no advice. With the last, it misses figures that were observed."""
Gap = Literal["one length", "not comparable", "not asked"]
"""Why the data's own rows choose no length."""
EVERYONE = 0
"""The number of this group. Segment j, as `Segments` counts them, is group j + 1."""
PER_MILLE = 1000.0
TRIVIAL = 0.01
"""A gain of this share of the level is no reason to change anything."""


def with_limits(name: str, value: Any, low: Any, high: Any) -> Record:
    figures = {name: value, f"{name}_low": low, f"{name}_high": high}
    return {key: json_number(x) for key, x in figures.items()}


def is_trivial(gain: Any, level: Any) -> Any:
    return gain <= TRIVIAL * abs(level)


def gains(best: Record) -> bool:
    """Whether a gain was measured clearly, or is more than trivial and above zero by its limits.

    A clear gain can be small only because few users have the worse length today.
    """
    real = best["gain_low"] is None or best["gain_low"] > 0
    return bool(best.get("clear") or (real and not is_trivial(best["gain"], best["value"])))


@dataclass(frozen=True)
class Curve:
    """Some users' figures at each exposure. None marks a figure or a limit that is unknown."""

    name: str
    share: float
    rows: list[Record]
    today: Record
    best: Record | None
    evidence: Evidence = "projected"
    experiment: Record | None = None
    user: dict[str, float] = field(default_factory=dict)
    """A medoid's drifts and covariates."""

    @property
    def advised(self) -> Record:
        """`best`, of a curve that is known to have one."""
        assert self.best is not None
        return self.best

    def row_at(self, exposure: float | None) -> Record:
        return next((row for row in self.rows if row["exposure"] == exposure), self.today)


@dataclass(frozen=True, repr=False)
class Answer:
    """docs/counterfactuals.md describes each field."""

    model: Model
    labels: tuple[Label, Label]
    everyone: Curve
    by: list[str]
    segments: list[Curve]
    medoids: list[Curve]
    targeting: dict[str, Record]
    sensitivity: list[Record]
    prior_lean: list[Record]
    experiment: Record | None
    uses_model: bool
    obstacle: Obstacle | None
    gap: Gap | None
    randomised: bool | None
    current: float | None
    """Today's length, if all rows have the same one or it was named."""
    n: int | None
    method: str
    alpha: float
    cost: float
    converged: bool
    notes: list[str]
    assessment: Adequacy

    @property
    def adequacy(self) -> Record:
        """Whether the model reproduces the data, as for a fit."""
        return asdict(self.assessment)

    @property
    def evidence(self) -> Evidence:
        return self.everyone.evidence

    @property
    def rows(self) -> list[Record]:
        return self.everyone.rows

    @property
    def today(self) -> Record:
        return self.everyone.today

    @property
    def best(self) -> Record | None:
        return self.everyone.best

    @property
    def goal(self) -> str:
        """The figure that the best exposure maximises."""
        return "cpm" if "cpm" in self.today else "p_upper"


def segments_to_change(
    everyone: Curve, segments: list[Curve], targeting: dict[str, Record]
) -> list[Curve]:
    """Those that gain by a length of their own, if that does better than one length for all."""
    if not everyone.best or not (gain := targeting.get("segment")):
        return []
    if not gains(gain | {"value": everyone.best["value"]}):
        return []
    return [c for c in segments if c.best and c.evidence == everyone.evidence and gains(c.best)]
