"""`counterfactual`: what other exposures would do (Section 5), over every row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.formulas.syntax import parse
from ...data_schema.io.sources import Source, open_source
from ...data_schema.names import matches
from ..api.example import example_covariates
from ..api.inputs import ModelLike, as_model, open_model, specify
from ..api.results import Fit
from ..data.population import Batch, Drawn, Population
from ..likelihood.specified import Specified
from ..model.predictors import INTERCEPT
from ..numerics.autodiff import Floats
from ..prediction.delta_method import Uncertainty
from ..reporting.provenance import provenance
from ..runtime import progress
from ..runtime.device import Cpu
from ..runtime.options import computing
from .aggregate import Forecaster, Scenario, Sums, Tally
from .answer import Counterfactual, Curve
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
    device: Cpu

    @cached_property
    def lengths(self) -> Floats:
        """The positive exposures in the data."""
        exposure = self.specified.users(self.drawn.batch.block, 1).predictors["exposure"]
        return np.unique(exposure[exposure > 0])

    @property
    def longest(self) -> float:
        return float(self.lengths.max(initial=0.0))

    @cached_property
    def sigma0(self) -> float:
        """Where it has covariates, its geometric mean."""
        block = self.drawn.batch.block
        logs = self.specified.users(block, block.users).predictors["sigma0"]
        return float(np.exp(np.average(logs, weights=block.mass) if len(logs) > 1 else logs[0]))

    @cached_property
    def noise_is_estimated(self) -> bool:
        """Whether the fitted data told sigma0 from gamma0, which takes several lengths."""
        layout, doubt = self.specified.layout, self.uncertainty.doubt
        free = {"sigma0", "gamma0"} <= layout.slices.keys() and len(doubt) > 0
        return free and not doubt[layout.slices["sigma0"]].any()

    @cached_property
    def scales(self) -> list[float]:
        assumed = len(self.lengths) == 1 and not self.noise_is_estimated
        return self.question.noise_scales(self.sigma0) if assumed else []

    @cached_property
    def segments(self) -> Segments:
        return Segments.learn(self.question.columns, self.drawn.batch)

    @cached_property
    def revenue(self) -> Revenue | None:
        install, payout = self.question.install, self.question.payout
        if install is None or payout is None:
            return None
        return learn_revenue(install, payout, self.population, self.segments, self.device)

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

    def summed(self, batch: Batch, medians: bool) -> tuple[Sums, Floats]:
        segment, drawn = self.segments.of(batch), self.drawn
        rows = drawn.usable + (0 if drawn.whole else len(drawn.batch.block))
        with progress.part(len(batch.block) / rows):
            return self.tally(batch.block, segment, self.worth(batch, segment), medians)

    def _every_batch(self) -> Iterator[Sums]:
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
            sums = reduce(Sums.plus, self._every_batch())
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
        predictors = self.specified.users(block, len(rows)).predictors
        drifts = {name: np.broadcast_to(predictors[name], len(rows)) for name in ("mu0", "mu1")}
        columns = drifts | {
            term: x
            for name, matrix in block.design.items()
            for term, x in zip(self.specified.layout.terms[name], matrix, strict=True)
            if term != INTERCEPT
        }
        return [
            replace(
                curves.curve(j + 1, f"medoid {number}"),
                user={name: float(x[j]) for name, x in (columns | drifts).items()},
            )
            for number, j in enumerate(np.argsort(-drifts["mu1"], kind="stable"), 1)
        ]

    def notes(self) -> list[str]:
        drawn, model = self.drawn, self.specified.model
        expressions = map(parse, self.specified.encoder.design.expressions)
        read = [name for expression in expressions for name in expression.columns]
        left_out = "; ".join(f"{count:,} {reason}" for reason, count in drawn.left_out.items())
        several = len(self.lengths) > 1 and "sigma0" not in model.free
        conditions = {
            f"Rows left out: {left_out}.": left_out,
            f"Means are over all {drawn.usable:,} rows; medians and medoids are from a random "
            f"sample of {len(drawn.batch.block):,}.": not drawn.whole,
            f"Figures are of those who decide within {model.window or 0:g} s.": model.window,
            f"Exposures beyond {self.longest:g} s, the longest in the data, are "
            "extrapolations.": max(self.question.exposures(self.longest)) > self.longest,
            "sigma0 was estimated from several exposure lengths, and the intervals include its "
            "error.": self.noise_is_estimated,
            "The data has several exposure lengths, so sigma0 need not be assumed: fit with "
            'sigma0 = "~ 1".': several,
            "No range of sigma0 is shown, since that needs data of one exposure length and a "
            "sigma0 that is assumed.": self.question.sigma0 is not None
            and self.question.noise_scales(self.sigma0)
            and not self.scales,
            f"{model.exposure} is also a covariate, and as such keeps each row's own "
            "value.": isinstance(model.exposure, str) and matches(model.exposure, read),
        }
        learned = self.revenue.notes if self.revenue else []
        return [*self.uncertainty.notes, *learned, *(k for k, v in conditions.items() if v)]


def _audience(data: Any, model: ModelLike, question: Question) -> tuple[Source, Specified]:
    """Without data, one row stands for users who are all alike."""
    if data is None:
        specified = specify(None, model, example_covariates(64, 0))[1]
        if question.revenue_columns or (specified.uniform and question.columns):
            raise DataError("Columns are named for segments or revenue, so give the data.")
        if specified.uniform:
            return open_source({"user": np.zeros(1)}), specified
    return specify(data, model)


def answer(data: Any, model: ModelLike, question: Question) -> Counterfactual:
    opened = open_model(model)
    question.suit(as_model(opened))
    device = question.open_device()
    source, specified = _audience(data, opened, question)
    question = replace(question, by=tuple(dict.fromkeys(map(source.column, question.columns))))
    population = Population(source, specified.encoder, "ignored", question.columns)
    uncertainty = Uncertainty.of(opened, question.alpha)
    progress.stage("Trying exposures")
    with computing():
        study = _Study(question, specified, uncertainty, population, population.sample(), device)
        curves = study.curves()
        names = enumerate(study.segments.names, 1)
        return Counterfactual(
            model=specified.model,
            labels=specified.encoder.labels,
            everyone=curves.curve(0, "everyone"),
            by=list(question.columns),
            segments=[curves.curve(j, name) for j, name in names if curves.sums.mass[j]],
            medoids=study.medoids(question.medoids) if question.medoids else [],
            targeting=curves.targeting(),
            sensitivity=[curves.under_sigma0(scale, study.sigma0) for scale in study.scales],
            n=None if data is None and specified.uniform else study.drawn.usable,
            method=question.method,
            alpha=question.alpha,
            cost=question.cost,
            converged=not isinstance(opened, Fit) or opened.converged,
            notes=[*provenance(opened, data is None and not specified.uniform), *study.notes()],
        )


def counterfactual(data: Any, model: ModelLike, **options: Any) -> Counterfactual:
    """Click rates, response times and revenue at other exposures, with intervals.

    `data` holds the users' covariates, and needs no outcome. `model` is a fit, or a model with no
    formula. The options are the fields of `Question`.
    """
    return answer(data, model, Question.of(options))
