"""All that a report says, and its figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...data_schema.fit_file import Adequacy
from ...data_schema.spec.model import Model
from ..advertising.answer import Answer, Evidence
from ..estimation.estimates import Estimates
from ..prediction.goodness_of_fit import SlowErrors, Times
from ..prediction.holdout import HeldOutScores
from ..prediction.replica import Replica
from .formatting import Words
from .recommendation import Advice
from .tables import Table
from .trust import POOR_FIT

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Findings:
    model: Model | Estimates
    words: Words
    counterfactual: Answer | None
    """None for a single-stage model."""
    adequacy: Adequacy
    times: dict[int, Times]
    slow_errors: SlowErrors | None
    evaluation: HeldOutScores | None
    usable: int
    left_out: dict[str, int]
    provenance: list[str]
    notes: list[str]
    conditions: Table | None
    """The parameters by condition, for a single-stage fit that has conditions."""
    replica: Replica | None

    @property
    def fits_poorly(self) -> bool:
        """Whether the model misses the observed choices or times (docs/trust.md)."""
        return self.adequacy.verdict == "poor"

    @property
    def converged(self) -> bool:
        return isinstance(self.model, Model) or self.model.converged

    @property
    def evidence(self) -> Evidence | None:
        """What the advice rests on. None for a single-stage model."""
        return self.counterfactual.evidence if self.counterfactual else None

    @property
    def headline(self) -> str:
        """The one sentence to act on."""
        if self.counterfactual:
            return Advice(self.counterfactual).headline()
        if not self.converged:
            return "The fit did not converge: do not act on this page."
        if self.fits_poorly:
            return POOR_FIT
        if self.adequacy.verdict == "unchecked":
            return "The model could not be checked against this data."
        return "The model reproduces the choices and response times."

    def plots(self) -> dict[str, Figure]:
        """Each figure that applies, by name."""
        from .condition_plots import usual_plots
        from .decision_plots import decision_plots
        from .fit_plots import calibration_plot, slow_errors_plot, times_plot

        plots = decision_plots(self.counterfactual) if self.counterfactual else {}
        if self.times:
            plots["times"] = times_plot(self.times, self.words, self.fits_poorly)
        if self.replica:
            plots |= usual_plots(self.replica)
        if self.evaluation:
            plots["calibration"] = calibration_plot(self.evaluation)
        if self.slow_errors:
            plots["slow_errors"] = slow_errors_plot(self.slow_errors)
        return plots
