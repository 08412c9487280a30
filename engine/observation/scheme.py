"""How a model's wrappers are put together."""

from dataclasses import dataclass
from functools import cached_property

from ...data_schema.spec.model import Model
from ..model.family import Family
from .delayed import Delayed
from .limits import Censored, Truncated, Unlimited
from .mixture import LAPSE_COUNTER, Mixture, Uniform
from .nondecision import ONSET
from .outcomes import OutcomeModel
from .response_times import ResponseTimes


@dataclass(frozen=True)
class Observation:
    """A family, and all that stands between its decisions and the rows."""

    model: Model
    family: Family
    latest: float | None
    """The latest time that was fitted."""

    @property
    def span(self) -> float:
        """Lapses are uniform up to this time."""
        return self.model.limit or self.latest or 0.0

    @property
    def onset(self) -> float:
        return ONSET if self.family.sharp_onset and self.model.uses("ndt") else 0.0

    def of(self, times: ResponseTimes) -> OutcomeModel:
        """The law of a row, given that of the response times by either method."""
        model, family = self.model, self.family
        law: OutcomeModel = Unlimited(times)
        if model.window:
            law = Truncated(times, model.window)
        if model.deadline:
            law = Censored(times, model.deadline)
        if model.uses("lapse"):
            lapses = Uniform(family.choices, self.span, family.step, LAPSE_COUNTER)
            law = Mixture(law, lapses, "lapse", LAPSE_COUNTER)
        return law

    @cached_property
    def exact(self) -> OutcomeModel:
        return self.of(Delayed(self.family, self.onset))
