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

import numpy as np

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.errors import DDMError
from ...data_schema.fit_file import Contamination
from ...data_schema.spec.parameters import (
    CONTAMINANT_DEFAULTS,
    CONTAMINANTS,
    GUESS,
    IDLE,
    Contaminant,
)
from ..model.parameters import Point
from ..model.predictors import LinearPredictor
from .candidate import Candidate
from .contaminant_screen import expected_gain
from .mle import pilot_mle, quick_mle
from .problem import Problem

_BY_CHANCE, _PER_ROW, _PER_OWN_ROW, _PER_LOG_ROWS = 7.0, 0.01, 2.0, 3.0
"""Chance alone hardly ever gains 7 in log-likelihood. Other faults of a model gain more with its n
rows, but little for each of the m that they give to the contaminant. So it must gain the least of
7 + n / 100, 7 + 2 m and 3 log n."""
_ERRORS = 3.0
"""Standard deviations by which the responses before ndt may fall short of the lapses expected."""
_LEAST_ROWS = 20
"""Fewer rows cannot tell what is usual from what is not."""
_WORTH_A_FIT = 0.5
"""The mixture is fitted if the screen promises this share of that gain."""
_LARGEST, _COSTLY = 1 / 3, 4.0
"""A contaminant keeps its place if its share is under a third, and its rows would lose 4 in
log-likelihood on average without it."""
_SMALL, _CLEAR_PART = 0.1, 0.2
"""With a share under 10%, it is enough that a fifth of its rows are clearly its own, or else that
the model then reproduces the data."""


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
        if near and point:  # `near` lacks a contaminant that these have.
            fits = (each for each in fits if each.keeps_ndt_of(near))
        return next(fits, None)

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
        block, share = problem.data.pilot, lapses.estimates["lapse"]
        ndt = max(fitted.ndt, lapses.ndt)
        after, span = encoder.model.recording.after, problem.observation.span
        weight = block.row_weight * lapses.found.objective.per_weight
        expected = share * weight.sum() * max(ndt - after, 0.0) / (span - after)
        early = weight @ (block.time < ndt) >= max(expected - _ERRORS * math.sqrt(expected), 1)
        return lapses if early and lapses.keeps_ndt_of(fitted) and share < _LARGEST else None

    def choose(self) -> tuple[Candidate, Contamination]:
        """The pilot's fit of the model with the contaminants that it needs, and what they did."""
        model, written = self.encoder.model, None
        enough = self.problem.data.summary.count >= _LEAST_ROWS
        enough &= self.problem.typical_time > (model.step or 0.0)  # Else times say next to nothing.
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
