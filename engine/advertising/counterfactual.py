"""What other exposures would do (Section 5), over every row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from ...data_schema.formulas.formula import INTERCEPT
from ...data_schema.formulas.syntax import parse
from ...data_schema.io.sources import Source
from ...data_schema.names import by_reason, matches
from ...data_schema.rows import Floats
from ...data_schema.spec.model import Model, within
from ..data.population import Batch, Drawn, Population
from ..estimation.estimates import Estimates
from ..likelihood.specified import Specified
from ..prediction.delta_method import Uncertainty
from ..runtime import progress
from ..runtime.device import Device
from .aggregate import Forecaster, Scenario, ScenarioSums, Tally
from .answer import Answer, Curve
from .curves import Curves
from .question import Question
from .revenue import Revenue, learn_revenue
from .segments import Segments, find_medoids


@dataclass(frozen=True)
class _Study:
    question: Question
    specified: Specified
    uncertainty: Uncertainty
    population: Population
    drawn: Drawn
    device: Device

    @cached_property
    def lengths(self) -> Floats:
        """The positive exposures in the data."""
        exposure = self.specified.values(self.drawn.batch.block.design).exposure
        return np.unique(exposure[exposure > 0])

    @property
    def longest(self) -> float:
        return float(self.lengths.max(initial=0.0))

    @cached_property
    def sigma0(self) -> float:
        """Where it has covariates, its geometric mean."""
        block = self.drawn.batch.block
        logs = self.specified.values(block.design).predictors["sigma0"]
        mean = np.average(logs, weights=block.row_weight) if len(logs) > 1 else logs[0]
        return float(np.exp(mean))

    @cached_property
    def noise_is_estimated(self) -> bool:
        """Whether the fitted data told sigma0 from gamma0, which takes several lengths."""
        predictor, doubt = self.specified.predictor, self.uncertainty.doubt
        free = {"sigma0", "gamma0"} <= predictor.slices.keys() and len(doubt) > 0
        return free and not doubt[predictor.slices["sigma0"]].any()

    @cached_property
    def scales(self) -> list[float]:
        assumed = len(self.lengths) == 1 and not self.noise_is_estimated
        return self.question.noise_scales(self.sigma0) if assumed else []

    @cached_property
    def segments(self) -> Segments:
        return Segments.learn(self.question.columns, self.drawn.batch)

    @cached_property
    def revenue(self) -> Revenue | None:
        if self.question.payout is None:
            return None
        return learn_revenue(self.question, self.population, self.segments, self.device)

    @cached_property
    def tally(self) -> Tally:
        exposures, today = self.question.exposures(self.longest), self.specified.model.exposure
        scenarios = [Scenario(x) for x in exposures]
        if today not in exposures:
            scenarios.append(Scenario(None if isinstance(today, str) else today))
        # No sigma0 changes the start after no exposure, or after the one in the data.
        moved = [x for x in exposures if x not in (0, self.longest)]
        shifted = [Scenario(x, scale) for scale in self.scales if scale != 1 for x in moved]
        block = self.drawn.batch.block
        forecaster = Forecaster(self.specified, self.question, self.device, block, self.longest)
        count = len(self.segments.names)
        return Tally(forecaster, scenarios, len(exposures), shifted, self.question.cost, count)

    def worth(self, batch: Batch, segment: np.ndarray) -> Floats:
        return self.revenue.per_click(batch, segment, self.device) if self.revenue else np.ones(1)

    def summed(self, batch: Batch, medians: bool) -> tuple[ScenarioSums, Floats]:
        segment, drawn = self.segments.of(batch), self.drawn
        rows = drawn.usable + (0 if drawn.whole else len(drawn.batch.block))
        with progress.part(len(batch.block) / rows):
            return self.tally(batch.block, segment, self.worth(batch, segment), medians)

    def _every_batch(self) -> Iterator[ScenarioSums]:
        """A few batches at once, one to a thread."""
        batches = self.population.batches()
        while group := list(islice(batches, min(self.device.threads, 4))):
            with progress.part(0.0):
                parts = self.device.map(lambda batch: self.summed(batch, False)[0], group)
            progress.tick(sum(len(batch.block) for batch in group) / self.drawn.usable)
            yield from parts

    def curves(self) -> Curves:
        """Means are of every row. Medians are of the sample, which is all rows unless many."""
        sums, medians = self.summed(self.drawn.batch, medians=True)
        if not self.drawn.whole:
            sums = reduce(ScenarioSums.plus, self._every_batch())
        return Curves(self.tally, sums, medians, self.uncertainty, self.revenue)

    def medoids(self, k: int) -> list[Curve]:
        """Numbered from the largest mu1 to the smallest, as in Table 4."""
        sample = self.drawn.batch
        rows, shares = find_medoids(sample, k)
        block = replace(sample.block.take(rows), count=shares, weight=None)
        batch = Batch(sample.table.select([]), block)
        tally = replace(self.tally, shifted=[], segments=len(rows))
        with progress.part(0.0):
            worth = self.worth(batch, self.segments.of(sample)[rows])
            summed = tally(block, np.arange(len(rows)), worth, medians=True)
        curves = Curves(tally, *summed, self.uncertainty, self.revenue)
        values, terms = self.specified.values(block.design), self.specified.encoder.terms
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
        drawn, model = self.drawn, self.specified.model
        expressions = map(parse, self.specified.encoder.design.expressions)
        read = [name for expression in expressions for name in expression.columns]
        notes = [*self.uncertainty.notes, *(self.revenue.notes if self.revenue else [])]
        if drawn.left_out:
            notes.append(f"Rows left out: {by_reason(drawn.left_out)}.")
        if not drawn.whole:
            notes.append(
                f"Means are over all {drawn.usable:,} rows; medians and medoids are from a random "
                f"sample of {len(drawn.batch.block):,}."
            )
        if model.recording.selects:
            notes.append(f"Figures are of those who decide {within(model)}.")
        if max(self.question.exposures(longest := self.longest)) > longest:
            notes.append(f"Exposures beyond {longest:g} s, the data's longest, are extrapolations.")
        if isinstance(model.exposure, str) and matches(model.exposure, read):
            notes.append(f"{model.exposure} is also a covariate, and as such keeps its own values.")
        return notes + self._notes_on_sigma0()

    def _notes_on_sigma0(self) -> list[str]:
        notes, asked = [], self.question.sigma0 is not None
        if self.noise_is_estimated:
            notes.append("sigma0 was estimated, and the intervals include its error.")
        if len(self.lengths) > 1 and "sigma0" not in self.specified.model.free:
            notes.append('With several exposure lengths, sigma0 need not be assumed: use "~ 1".')
        if asked and self.question.noise_scales(self.sigma0) and not self.scales:
            notes.append("No range of sigma0 is shown: that needs one length, and sigma0 assumed.")
        return notes


def answer(
    source: Source, model: Model | Estimates, specified: Specified, question: Question
) -> Answer:
    device = question.open_device()
    question = replace(question, by=tuple(dict.fromkeys(map(source.column, question.columns))))
    population = Population(source, specified.encoder, "ignored", question.columns)
    uncertainty = Uncertainty.of(model, question.alpha)
    progress.stage("Trying exposures")
    study = _Study(question, specified, uncertainty, population, population.sample(), device)
    curves, names = study.curves(), enumerate(study.segments.names, 1)
    return Answer(
        model=specified.model,
        labels=specified.encoder.labels,
        everyone=curves.curve(0, "everyone"),
        by=list(question.columns),
        segments=[curves.curve(j, name) for j, name in names if curves.sums.weight[j]],
        medoids=study.medoids(question.medoids) if question.medoids else [],
        targeting=curves.targeting(),
        sensitivity=[curves.under_sigma0(scale, study.sigma0) for scale in study.scales],
        n=study.drawn.usable,
        method=question.method,
        alpha=question.alpha,
        cost=question.cost,
        converged=isinstance(model, Model) or model.converged,
        notes=study.notes(),
    )
