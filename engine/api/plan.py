"""`plan`: the experiment that would test a projection."""

from dataclasses import dataclass
from typing import Any

from ...data_schema.io.output import PathLike, Record, check_output, json_text, write_text
from ..advertising.answer import Answer, Evidence
from ..advertising.counterfactual import Adviser
from ..advertising.plan import Planner, PlanOptions
from ..numerics.arithmetic import computing
from ..reporting.plan_summary import plan_text
from ..runtime import progress
from .counterfactual import open_study, with_provenance
from .inputs import ModelLike
from .signatures import takes

_NO_PLAN = dict.fromkeys(("arms", "n_per_arm", "power", "gain", "with_times"))


@dataclass(frozen=True, repr=False)
class Plan:
    """The arms of an experiment, and their size. docs/experiments.md describes each field.

    Examples
    --------
    >>> ddm.plan(None, "paper-homogeneous", exposure=[0, 30]).arms
    [0.0, 30.0]
    """

    arms: list[float | None] | None
    n_per_arm: int | None
    power: float | None
    gain: float | None
    with_times: int | None
    segments: list[Record]
    evidence: Evidence
    converged: bool
    lift: float | None
    counterfactual: Answer

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The text that the command prints."""
        return plan_text(self.counterfactual, self.lift)

    def to_json(self) -> str:
        """What the command prints with `--json`."""
        own = {name: x for name, x in vars(self).items() if name != "counterfactual"}
        asked = {name: getattr(self.counterfactual, name) for name in ("goal", "alpha", "notes")}
        return json_text(own | asked)

    def save(self, path: PathLike) -> None:
        """Write that to a file whose name ends in .json."""
        write_text(check_output(path, (), (".json",)), self.to_json())


@takes(PlanOptions)
def plan(data: Any, model: ModelLike, **options: Any) -> Plan:
    """The arms, the rows for each, and the power of an experiment that would test a projection.

    Parameters
    ----------
    data, model
        As for `counterfactual`.
    **options

    Examples
    --------
    >>> ddm.plan(None, "paper-homogeneous", exposure=[0, 30], power=0.9).power
    0.9
    """
    chosen = PlanOptions(**options)
    study = open_study(data, model, chosen, new_rows=chosen.today is not None)
    progress.stage("Planning")
    with computing():
        found = with_provenance(Planner(Adviser(study), chosen).answer(), study, data)
    segments = [
        {"name": each.name, "share": each.share, **(each.experiment or _NO_PLAN)}
        for each in found.segments
    ]
    return Plan(
        **(found.experiment or _NO_PLAN),
        segments=segments,
        evidence=found.evidence,
        converged=found.converged,
        lift=chosen.lift,
        counterfactual=found,
    )
