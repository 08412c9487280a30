"""`contaminants = "auto"`: add guesses and idle responses to a model where the data demands it.

One response at 50 ms, or at ten minutes, can move every estimate by many standard errors. But a
contaminant can also stand in for something else that the model lacks, such as a spread of ndt. So
one is added only if it gains much, changes some estimate, and keeps its place. It is judged with
its default shape, which is too broad to patch a small misfit. Once added, its shape is estimated.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.errors import DDMError
from ...data_schema.fit_file import Contamination, Note
from ...data_schema.rows import Floats
from ...data_schema.spec.parameters import (
    CONTAMINANT_DEFAULTS,
    CONTAMINANTS,
    GUESS,
    IDLE,
    Contaminant,
)
from ..model.parameters import Point
from ..model.predictors import LinearPredictor
from ..model.workspace import Accuracy, Workspace
from ..numerics import autodiff as ad
from ..observation.mixture import Mixture
from ..observation.nondecision import nondecision_time
from .contaminant_screen import expected_gain
from .diagnostics import Estimation
from .influence import RowScores
from .mle import pilot_mle, quick_mle
from .problem import Problem
from .starting import coefficients

_BY_CHANCE, _PER_ROW, _PER_OWN_ROW, _PER_LOG_ROWS = 7.0, 0.01, 2.0, 3.0
"""Chance alone hardly ever gains 7 in log-likelihood. Other faults of a model gain more with its n
rows, but little for each of the m that they give to the contaminant. So it must gain the least of
7 + n / 100, 7 + 2 m and 3 log n."""
_LEAST_NDT = 0.95
"""Of ndt, what must be left once a contaminant is added or changed."""
_NEXT_TO_NDT = 2 / 3
"""Guesses whose median is over this share of ndt run on into the decisions."""
_ERRORS = 3.0
"""Standard deviations by which the responses before ndt may fall short of the lapses expected."""
_LEAST_ROWS = 20
"""Fewer rows cannot tell what is usual from what is not."""
_WORTH_A_FIT = 0.5
"""The mixture is fitted if the screen promises this share of that gain."""
_LARGEST, _COSTLY = 1 / 3, 4.0
"""A contaminant keeps its place if its share is under a third, and its rows would lose 4 in
log-likelihood on average without it."""
_SMALL, _CLEAR, _CLEAR_PART = 0.1, 20.0, 0.2
"""With a share under 10%, it is enough that it makes a fifth of its rows 20 times as likely, or
else that the model then reproduces the data."""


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


@dataclass(frozen=True)
class Chooser:
    """Holds the model as it was written."""

    encoder: Encoder
    problem: Problem
    reproduces_data: Callable[[Candidate], bool]

    def _least_gain(self, share: float) -> float:
        n = self.problem.pilot().effective_n
        by_rows = _BY_CHANCE + min(_PER_ROW, _PER_OWN_ROW * share) * n
        return max(min(by_rows, _PER_LOG_ROWS * math.log(n)), _BY_CHANCE)

    def _with(self, parameters: Mapping[str, str | float]) -> tuple[Encoder, Problem]:
        encoder = self.encoder.with_parameters(parameters)
        return encoder, self.problem.with_predictor(LinearPredictor(encoder.model, encoder.terms))

    def _trial(
        self, added: list[Contaminant], near: Candidate | None, point: Point, floor: float = -np.inf
    ) -> Candidate | None:
        """A fit with these contaminants at their default shapes, if one rises above the floor."""
        shapes = {kind.shape: CONTAMINANT_DEFAULTS[kind.shape] for kind in added}
        encoder, problem = self._with({kind.share: "~ 1" for kind in added} | shapes)
        found = quick_mle(problem, near.as_start_of(problem, point) if near else [], floor)
        fits = (Candidate(encoder, problem, each) for each in found)
        return next(
            (each for each in fits if not point or not near or each.keeps_ndt_of(near)), None
        )

    def _matters(self, kind: Contaminant, larger: Candidate, smaller: Candidate) -> bool:
        usable = larger.found.converged or not smaller.found.converged
        return (
            usable
            and larger.gain_over(smaller) > self._least_gain(larger.estimates[kind.share])
            and larger.differs_from(smaller)
        )

    def _keeps_its_place(self, kind: Contaminant, fitted: Candidate) -> bool:
        share, (loss, clear) = fitted.estimates[kind.share], fitted.separation(kind)
        if share < _LARGEST and loss > _COSTLY:
            return True
        return share < _SMALL and (clear > _CLEAR_PART or self.reproduces_data(fitted))

    def _with_one_more(
        self, current: Candidate, added: list[Contaminant]
    ) -> tuple[list[Contaminant], Candidate] | None:
        absent = [kind for kind in CONTAMINANTS if not current.encoder.model.uses(kind.share)]
        screened = {kind: expected_gain(current.problem, current.rows, kind) for kind in absent}
        floor = current.found.log_likelihood + _BY_CHANCE / current.found.objective.per_weight
        for kind, (gain, point) in sorted(screened.items(), key=lambda each: -each[1].gain):
            if gain > _WORTH_A_FIT * self._least_gain(point[kind.share]):
                larger = self._trial([*added, kind], current, point, floor)
                if (
                    larger
                    and self._matters(kind, larger, current)
                    and self._keeps_its_place(kind, larger)
                ):
                    return [*added, kind], larger
        return None

    def _needed(self, written: Candidate | None) -> tuple[list[Contaminant], Candidate | None]:
        """The contaminants to add, and their trial fit."""
        added, current = list[Contaminant](), written
        if current is None:
            added, current = [GUESS], self._trial([GUESS], None, {})
            if current is None or not (
                current.found.converged and self._keeps_its_place(GUESS, current)
            ):
                return [], None
        while more := self._with_one_more(current, added):
            added, current = more
        if len(added) > 1 and written:  # The first may only have made up for the second's lack.
            alone = self._trial(added[1:], current, {})
            if alone and not self._matters(added[0], current, alone):
                return added[1:], alone
        return added, current

    def _as_lapses(self, fitted: Candidate, added: list[Contaminant]) -> Candidate | None:
        """The fit with lapses in place of the added contaminants, if that is better.

        Responses at uniformly random times are partly hidden among the decisions, where neither a
        guess nor an idle response would be. Against idle ones, Akaike's criterion decides.
        """
        if self.encoder.model.uses("lapse") or not self.encoder.model.uses("ndt"):
            return None
        encoder, problem = self._with({"lapse": "~ 1"})
        spared = len(fitted.estimates) - len(problem.predictor.names) if IDLE in added else 0
        floor = fitted.found.log_likelihood - spared / fitted.found.objective.per_weight
        share = sum(fitted.estimates[kind.share] for kind in added)
        found = quick_mle(problem, fitted.as_start_of(problem, {"lapse": share}), floor)
        if not found or found[0].log_likelihood < floor or not found[0].converged:
            return None
        lapses = Candidate(encoder, problem, pilot_mle(problem, [found[0].optimum.theta]))
        block, ndt, share = (
            problem.data.pilot,
            max(fitted.ndt, lapses.ndt),
            lapses.estimates["lapse"],
        )
        after, span = encoder.model.recording.after, problem.observation.span
        weight = block.row_weight * lapses.found.objective.per_weight
        expected = share * weight.sum() * max(ndt - after, 0.0) / (span - after)
        early = weight @ (block.time < ndt) >= max(expected - _ERRORS * math.sqrt(expected), 1)
        return lapses if early and lapses.keeps_ndt_of(fitted) and share < _LARGEST else None

    def choose(self) -> tuple[Candidate, Contamination]:
        """The pilot's fit of the model with the contaminants that it needs, and what they did."""
        model, written = self.encoder.model, None
        enough = self.problem.data.summary.count >= _LEAST_ROWS
        automatic = model.contaminants == "auto" and enough
        try:
            written = Candidate(self.encoder, self.problem, pilot_mle(self.problem))
        except DDMError:  # One row before any possible ndt rules out the model as written.
            could_help = automatic and model.uses("ndt") and not model.uses(GUESS.share)
            added, trial = self._needed(None) if could_help else ([], None)
            if trial is None:
                raise
        else:
            added, trial = self._needed(written) if automatic else ([], written)
        assert trial is not None
        if not added:
            return trial, Contamination()
        encoder, problem = self._with({kind.share: "~ 1" for kind in added})
        final = trial
        with suppress(DDMError):
            starts = trial.as_start_of(problem, CONTAMINANT_DEFAULTS)
            shaped = Candidate(encoder, problem, pilot_mle(problem, starts))
            if (shaped.found.converged or not trial.found.converged) and shaped.keeps_ndt_of(trial):
                final = shaped
        names = [kind.share for kind in CONTAMINANTS if kind in added]
        if lapses := self._as_lapses(final, added):
            final, names = lapses, ["lapse"]
        if written is None:
            return final, Contamination(names)
        return final, Contamination(names, final.gain_over(written), written.estimates)
