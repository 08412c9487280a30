"""A fitted model, and how it compares with one that has other contaminants."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.fit_file import Note
from ...data_schema.rows import Floats
from ...data_schema.spec.parameters import GUESS, Contaminant
from ..model.parameters import Point
from ..model.workspace import Accuracy, Workspace
from ..numerics import autodiff as ad
from ..observation.mixture import Mixture
from ..observation.nondecision import nondecision_time
from .diagnostics import Estimation
from .influence import RowScores
from .problem import Problem
from .starting import coefficients

_LEAST_NDT = 0.95
"""Of ndt, what must be left once a contaminant is added or changed."""
_NEXT_TO_NDT = 2 / 3
"""Guesses whose median is over this share of ndt run on into the decisions."""
_CLEAR = 20.0
"""A row is clearly a contaminant's if that makes it so many times as likely."""


@dataclass(frozen=True)
class Candidate:
    """A model, and its fit."""

    encoder: Encoder
    problem: Problem
    found: Estimation

    @cached_property
    def rows(self) -> RowScores:
        return RowScores.of(self.problem, self.found)

    @property
    def estimates(self) -> dict[str, float]:
        scaling = self.problem.data.scaling
        values = scaling.predictor.reported(scaling.matrix @ self.found.optimum.theta)[0]
        return dict(zip(scaling.predictor.names, map(float, values), strict=True))

    @property
    def ndt(self) -> float:
        """The shortest of any row."""
        values = self.problem.predictor.values(
            self.problem.data.pilot.design, self.found.optimum.theta
        )
        ndt, spread = nondecision_time(values)
        return float((ndt.value - spread.value / 2).min())

    def remarks(self, added: list[str]) -> list[Note]:
        """Where added guesses look like the early end of a spread that the model lacks."""
        if GUESS.share not in added or self.encoder.model.uses("ndt_range"):
            return []
        if not 0 < _NEXT_TO_NDT * self.ndt < self.estimates[GUESS.time]:
            return []
        text = "The guesses come just before the decisions, as a spread of ndt would make them."
        return [Note("guess_near_ndt", f'{text} Compare a fit with ndt_range = "~ 1".')]

    def keeps_ndt_of(self, other: "Candidate") -> bool:
        """Real contaminants shorten ndt, so allowing for them never does.

        A component can instead take all the errors, and leave a model in which nobody errs. That
        model has wide barriers and a shorter ndt.
        """
        return self.ndt >= _LEAST_NDT * other.ndt

    def gain_over(self, other: "Candidate") -> float:
        gain = self.found.log_likelihood - other.found.log_likelihood
        return gain * self.found.objective.per_weight

    def as_start_of(self, problem: Problem, point: Point) -> list[Floats]:
        """These estimates, with `point` for what they lack. Nothing if they did not converge."""
        predictor = problem.predictor
        theta = coefficients(point, predictor, problem.data.pilot)
        for name, at in self.problem.predictor.slices.items():
            if name in predictor.slices:
                theta[predictor.slices[name]] = self.found.optimum.theta[at]
        return [theta] if self.found.converged else []

    def losses_without(self, share: str) -> Floats:
        """What each of the pilot's rows would lose in log-likelihood without this contaminant."""
        law, block = self.problem.observation.exact, self.problem.data.pilot
        assert isinstance(law, Mixture)
        values = self.problem.predictor.values(block.design, self.found.optimum.theta)
        work = Workspace(self.problem.device, Accuracy.ROUGH)
        logs = [term.rows for term in law.terms(values, block.outcomes, work)]
        place = 1 + list(law.others).index(share)
        return ad.log_add(*logs).value - ad.log_add(*logs[:place], *logs[place + 1 :]).value

    def separation(self, kind: Contaminant) -> tuple[float, float]:
        """How far the contaminant's rows lie from all else: their mean loss in log-likelihood
        without it, and the part of them that is clearly its own."""
        block, loss = self.problem.data.pilot, self.losses_without(kind.share)
        own = -np.expm1(-loss) @ block.row_weight
        clear = (loss > np.log(_CLEAR)) @ block.row_weight
        return float(loss @ block.row_weight / own), float(clear / own)

    def differs_from(self, smaller: "Candidate") -> bool:
        """Whether some coefficient of the smaller model is off by more than its error here."""
        found = self.found
        shared = np.isin(self.problem.predictor.owners, smaller.problem.predictor.owners)
        variances = np.diag(found.diagnosis.bread)[shared] / found.objective.per_weight
        moves = found.optimum.theta[shared] - smaller.found.optimum.theta
        return not smaller.found.converged or bool((moves**2 > variances).any())
