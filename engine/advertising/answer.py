"""The answer to a counterfactual, as plain records."""

from dataclasses import asdict, dataclass, field

from ...data_schema.fit_file import UNCHECKED, Adequacy
from ...data_schema.names import Label
from ...data_schema.spec.model import Model
from ..prediction.holdout import Record


@dataclass(frozen=True)
class Curve:
    """Some users' figures at each exposure. None marks a figure or a limit that is unknown."""

    name: str
    share: float
    rows: list[Record]
    today: Record
    best: Record
    user: dict[str, float] = field(default_factory=dict)
    """A medoid's drifts and covariates."""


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
    n: int | None
    method: str
    alpha: float
    cost: float
    converged: bool
    notes: list[str]
    assessment: Adequacy = UNCHECKED

    @property
    def adequacy(self) -> Record:
        """Whether the model reproduces the data, as for a fit."""
        return asdict(self.assessment)

    @property
    def rows(self) -> list[Record]:
        return self.everyone.rows

    @property
    def today(self) -> Record:
        return self.everyone.today

    @property
    def best(self) -> Record:
        return self.everyone.best

    @property
    def goal(self) -> str:
        """The figure that the best exposure maximises."""
        return "cpm" if "cpm" in self.today else "p_upper"
