"""The experiment that would test a projection, for everyone and for each segment."""

from dataclasses import dataclass, replace

from ...data_schema.checks import require_number, require_whole
from ...data_schema.io.output import Record
from .answer import EVERYONE, Answer, Curve, segments_to_change
from .counterfactual import Adviser
from .experiment import POWER, Comparison, experiment_on_all
from .information import Information
from .question import Question


@dataclass(frozen=True, kw_only=True)
class PlanOptions(Question):
    """The options of a plan (docs/experiments.md).

    Parameters
    ----------
    power
        The chance that the experiment finds the difference.
    n_per_arm
        The impressions that each arm can have. The plan then gives their power.
    lift
        Plan for a gain of this share of today's figure, and not for the one that is projected.
    """

    power: float = POWER
    n_per_arm: int | None = None
    lift: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("power", self.power, 0.5, 0.999)
        require_whole("n_per_arm", self.n_per_arm, 1, 10**15)
        if self.lift is not None:
            require_number("lift, as a share of today's figure,", self.lift, 0.0001, 1)


@dataclass(frozen=True)
class Planner:
    adviser: Adviser
    options: PlanOptions

    def _with_times(self, group: int, test: Comparison) -> int | None:
        """The size that the model needs. What a click earns stays as uncertain as it was."""
        study, arms = self.adviser.study, [test.challenger.exposure, test.control.exposure]
        lengths = [x for x in arms if x is not None]
        if group not in self.adviser.designer.projected or len(lengths) < len(arms):
            return None
        users = study.drawn.batch
        users = users if group == EVERYONE else users.filter(study.segment_of_drawn + 1 == group)
        if not len(users.block):
            return None
        share = Information(study.specified, users.block, study.device).share_of_variance(lengths)
        of_clicks = test._replace(spread=1.0).variance
        return test.size(self.options.power, test.variance - (1 - share) * of_clicks)

    def _planned(self, group: int, curve: Curve) -> Curve:
        options, designer = self.options, self.adviser.designer
        test = (
            designer.of_lift(group, options.lift) if options.lift else designer.of_projection(group)
        )
        if test is None:
            return replace(curve, experiment=None)
        n = options.n_per_arm and max(round(options.n_per_arm * curve.share), 1)
        fewer = None if n else self._with_times(group, test)
        return replace(curve, experiment=test.record(options.power, n) | {"with_times": fewer})

    def answer(self) -> Answer:
        """The counterfactual's, with these plans for its experiments."""
        found = self.adviser.answer()
        everyone, *segments = (self._planned(*each) for each in self.adviser.curves.items())
        changing = segments_to_change(everyone, segments, found.targeting)
        overall: Record | None = experiment_on_all(everyone, changing)
        if overall and self.options.n_per_arm:
            overall = overall | {"n_per_arm": self.options.n_per_arm}
        return replace(found, everyone=everyone, segments=segments, experiment=overall)
