"""How a model's wrappers are put together."""

from dataclasses import dataclass
from functools import cached_property

from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import GUESS, IDLE, SHARES
from ..model.family import Family
from .contaminants import ContaminantLaw, Gompertz, LogLogistic, RecordedContaminant, Uniform
from .delayed import Delayed
from .mixture import Mixture
from .nondecision import ONSET
from .outcomes import OutcomeModel
from .recorded import Recorded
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
        law = Recorded(times, self.model.recording)
        others = {name: self.component(name) for name in SHARES if self.model.uses(name)}
        return Mixture(law, others) if others else law

    def component(self, share: str) -> OutcomeModel:
        """The law of the rows that this parameter is the share of."""
        step = self.family.step
        laws = {
            "lapse": ContaminantLaw(Uniform(), step, None, self.span),
            GUESS.share: ContaminantLaw(Gompertz(), step, GUESS),
            IDLE.share: ContaminantLaw(LogLogistic(), step, IDLE),
        }
        return RecordedContaminant(laws[share], self.model.recording)

    @cached_property
    def exact(self) -> OutcomeModel:
        return self.of(Delayed(self.family, self.onset))
