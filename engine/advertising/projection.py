"""What the model says of other exposures (Section 5), over every row, and what that rests on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from ...data_schema.formulas.formula import INTERCEPT
from ...data_schema.formulas.syntax import parse
from ...data_schema.io.output import Record
from ...data_schema.names import by_reason, matches
from ...data_schema.rows import Floats
from ...data_schema.spec.model import within
from ..data.population import Batch
from ..prediction.delta_method import Uncertainty
from ..runtime import progress
from .aggregate import Forecaster, Scenario, ScenarioSums, Tally
from .answer import Curve
from .click_values import ByLength
from .curves import Curves
from .prior_lean import PriorLean
from .segments import find_medoids
from .study import Study


@dataclass(frozen=True)
class Projection:
    study: Study
    exposures: list[float]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty.of(self.study.model, self.study.question.alpha)

    @cached_property
    def sigma0(self) -> float:
        """Where it has covariates, its geometric mean."""
        block = self.study.drawn.batch.block
        logs = self.study.specified.values(block.design).predictors["sigma0"]
        mean = np.average(logs, weights=block.row_weight) if len(logs) > 1 else logs[0]
        return float(np.exp(mean))

    @cached_property
    def noise_is_estimated(self) -> bool:
        """Whether the fitted data told sigma0 from gamma0, which takes several lengths."""
        predictor, doubt = self.study.specified.predictor, self.uncertainty.doubt
        free = {"sigma0", "gamma0"} <= predictor.slices.keys() and len(doubt) > 0
        return free and not doubt[predictor.slices["sigma0"]].any()

    @property
    def positive_lengths(self) -> int:
        return int(np.count_nonzero(self.study.exposures_in_data))

    @cached_property
    def scales(self) -> list[float]:
        assumed = self.positive_lengths == 1 and not self.noise_is_estimated
        return self.study.question.noise_scales(self.sigma0) if assumed else []

    @cached_property
    def tally(self) -> Tally:
        study, question = self.study, self.study.question
        scenarios = list(dict.fromkeys(map(Scenario, [*self.exposures, study.today])))
        # No sigma0 changes the start after no exposure, or after the one in the data.
        moved = [x for x, _ in scenarios if x not in (None, 0, study.longest)]
        block = study.drawn.batch.block
        return Tally(
            Forecaster(study.specified, question, study.device, block, study.longest),
            scenarios,
            len(self.exposures),
            [Scenario(x, scale) for scale in self.scales if scale != 1 for x in moved],
            question.cost,
            len(study.segments.names),
            study.serving,
            study.revenue.by_length if study.revenue else ByLength(),
        )

    def _summed(self, batch: Batch) -> ScenarioSums:
        segment = self.study.segments.of(batch)
        return self.tally(batch.block, segment, self.study.worth(batch, segment), medians=False)[0]

    def _every_batch(self) -> Iterator[ScenarioSums]:
        """A few batches at once, one to a thread."""
        batches, device = self.study.population.batches(), self.study.device
        while group := list(islice(batches, min(device.threads, 4))):
            with progress.part(0.0):
                parts = device.map(self._summed, group)
            progress.tick(sum(len(batch.block) for batch in group) / self.study.drawn.usable)
            yield from parts

    @cached_property
    def _worth(self) -> Floats:
        return self.study.worth(self.study.drawn.batch, self.study.segment_of_drawn)

    def _curves_of(self, tally: Tally, sums: ScenarioSums, medians: Floats) -> Curves:
        today = tally.scenarios.index(Scenario(self.study.today))
        return Curves(tally, sums, medians, self.uncertainty, self.study.revenue, today)

    @cached_property
    def curves(self) -> Curves:
        """Means are of every row. Medians are of the sample, which is all rows unless many."""
        drawn, segment = self.study.drawn, self.study.segment_of_drawn
        with progress.part(1.0 if drawn.whole else 0.0):
            sums, medians = self.tally(drawn.batch.block, segment, self._worth, medians=True)
        if not drawn.whole:
            sums = reduce(ScenarioSums.plus, self._every_batch())
        return self._curves_of(self.tally, sums, medians)

    @cached_property
    def prior_lean(self) -> PriorLean | None:
        """None where the data has several lengths, which can show it."""
        study = self.study
        if len(study.exposures_in_data) > 1 or not study.longest:
            return None
        with progress.part(0.0):
            sample, segment = study.drawn.batch.block, study.segment_of_drawn
            return PriorLean.of(self.curves, sample, segment, self._worth, study.device)

    @cached_property
    def by_group(self) -> dict[int, Curve]:
        """The curves of everyone and of each segment that has rows, by the group's number."""
        names, curves = ["everyone", *self.study.segments.names], {}
        for j in map(int, np.flatnonzero(self.curves.sums.weight)):
            curve = self.curves.curve(j, names[j])
            assert curve.best
            reversal = self.prior_lean.reversal(j, curve.best) if self.prior_lean else None
            curves[j] = replace(curve, best=curve.best | {"reverses_at": reversal})
        return curves

    def sensitivity(self) -> list[Record]:
        return [self.curves.under_sigma0(scale, self.sigma0) for scale in self.scales]

    def medoids(self, k: int) -> list[Curve]:
        """Numbered from the largest mu1 to the smallest, as in Table 4."""
        sample, specified = self.study.drawn.batch, self.study.specified
        rows, shares = find_medoids(sample, k)
        block = replace(sample.block.take(rows), count=shares, weight=None)
        tally = replace(
            self.tally, shifted=[], segments=len(rows), serving=self.tally.serving.pooled
        )
        with progress.part(0.0):
            worth = self._worth[rows] if len(self._worth) > 1 else self._worth
            curves = self._curves_of(
                tally, *tally(block, np.arange(len(rows)), worth, medians=True)
            )
        values, terms = specified.values(block.design), specified.encoder.terms
        drifts = {k: values.natural(k).broadcast(len(rows)).value for k in ("mu0", "mu1")}
        columns = drifts | {
            term: x
            for name in filter(block.design.__contains__, terms)
            for term, x in zip(terms[name], block.design[name], strict=True)
            if term != INTERCEPT
        }
        users = [{k: float(x[j]) for k, x in (columns | drifts).items()} for j in range(len(rows))]
        order = enumerate(np.argsort(-drifts["mu1"], kind="stable"), 1)
        return [replace(curves.curve(j + 1, f"medoid {i}"), user=users[j]) for i, j in order]

    def notes(self) -> list[str]:
        study, drawn, model = self.study, self.study.drawn, self.study.specified.model
        expressions = map(parse, study.specified.encoder.design.expressions)
        read = [name for expression in expressions for name in expression.columns]
        notes = [*self.uncertainty.notes, *(study.revenue.notes if study.revenue else [])]
        if drawn.left_out and not (
            study.impressions and study.impressions.left_out == drawn.left_out
        ):
            notes.append(f"Rows left out of the model's figures: {by_reason(drawn.left_out)}.")
        if not drawn.whole:
            notes.append(
                f"Means are over all {drawn.usable:,} rows; medians and medoids are from a random "
                f"sample of {len(drawn.batch.block):,}."
            )
        if served := study.serving.notes():
            notes += served
        elif model.recording.selects:
            notes.append(f"Figures are of those who decide {within(model)}.")
        if max(self.exposures) > (longest := study.longest):
            notes.append(f"Exposures beyond {longest:g} s, the data's longest, are extrapolations.")
        if isinstance(model.exposure, str) and matches(model.exposure, read):
            notes.append(f"{model.exposure} is also a covariate, and as such keeps its own values.")
        return notes + self._notes_on_sigma0()

    def _notes_on_sigma0(self) -> list[str]:
        notes, question = [], self.study.question
        if self.noise_is_estimated:
            notes.append("sigma0 was estimated, and the intervals include its error.")
        if self.positive_lengths > 1 and "sigma0" not in self.study.specified.model.free:
            notes.append('With several exposure lengths, sigma0 need not be assumed: use "~ 1".')
        if question.sigma0 is not None and question.noise_scales(self.sigma0) and not self.scales:
            notes.append("No range of sigma0 is shown: that needs one length, and sigma0 assumed.")
        return notes
