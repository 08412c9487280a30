"""The data's side of advice: the users, their segments, and what was measured of them."""

import ast
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from ...data_schema.encoding.outcome_columns import refuse_outcomes
from ...data_schema.encoding.screening import model_columns
from ...data_schema.encoding.survey import covariate_columns
from ...data_schema.errors import ModelError
from ...data_schema.fit_file import Adequacy
from ...data_schema.formulas.syntax import parse
from ...data_schema.io.sources import Source
from ...data_schema.names import listed, matches
from ...data_schema.rows import Floats, Ints
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import GUESS
from ..data.population import Batch, Drawn, Population
from ..estimation.estimates import Estimates
from ..likelihood.specified import Specified
from ..runtime.device import Device
from .answer import EVERYONE
from .assignment import Assignment
from .click_values import revenue_of
from .conditions import Traits
from .confounders import possible_confounders, traits_of_confounders
from .impressions import Impressions, nominal
from .measurement import Group, Measurement, Outcome
from .observed import Observed
from .question import Question
from .revenue import Revenue, learn_revenue
from .segments import Segments
from .serving import Serving
from .taps import tap_time_by_data, tap_time_by_model


@dataclass(frozen=True)
class Study:
    source: Source
    model: Model | Estimates
    specified: Specified
    question: Question
    assessment: Adequacy
    device: Device

    @classmethod
    def of(
        cls,
        source: Source,
        model: Model | Estimates,
        specified: Specified,
        question: Question,
        assessment: Adequacy,
    ) -> Self:
        by = tuple(dict.fromkeys(map(source.column, question.columns)))
        refuse_outcomes(specified.model, by, "a segment")
        question, device = replace(question, by=by), question.open_device()
        return cls(source, model, specified.for_new_rows(), question, assessment, device)

    @property
    def is_given(self) -> bool:
        """Whether the model's values are the user's own premise, and not estimates."""
        return isinstance(self.model, Model)

    @property
    def written(self) -> Model:
        """The model with its own exposure, which rows that have had no ad are read without."""
        return self.model if isinstance(self.model, Model) else self.model.model

    @property
    def converged(self) -> bool:
        return isinstance(self.model, Model) or self.model.converged

    @cached_property
    def population(self) -> Population:
        extra = self.question.columns
        return Population(self.source, self.specified.encoder, "served", extra)

    @cached_property
    def drawn(self) -> Drawn:
        """A sample of the users whom the model can describe."""
        return self.population.sample()

    @cached_property
    def exposures_in_data(self) -> Floats:
        """The distinct exposures of the data or, if it has no column of them, of the fit."""
        if self.specified.exposure is not None and isinstance(self.model, Estimates):
            return np.array(self.model.record.exposures or self.question.exposures([]))
        return np.unique(self.specified.values(self.drawn.batch.block.design).exposure)

    @property
    def longest(self) -> float:
        return float(self.exposures_in_data.max())

    @property
    def arms(self) -> list[float]:
        return self.impressions.lengths if self.impressions else []

    @cached_property
    def exposures(self) -> list[float]:
        """The lengths to choose among."""
        close = self.arms and nominal(np.array(self.longest)) == self.arms[-1]
        return self.question.exposures(self.arms if close else [*self.arms, self.longest])

    @property
    def today(self) -> float | None:
        """The exposure that gains are measured from. None: each row's own, from its column."""
        named, own = self.question.today, self.specified.model.exposure
        if named is not None:
            return float(named)
        return None if isinstance(own, str) or self.specified.exposure is not None else own

    @property
    def current(self) -> float | None:
        """The same, but a number also where a column holds only one."""
        return (
            self.longest if self.today is None and len(self.exposures_in_data) == 1 else self.today
        )

    def mean_exposure(self, group: int) -> float:
        """The mean length of a group's ads as they were served."""
        if self.impressions and group in self.observed:
            return float(self.observed[group].group.mean(self.impressions.exposure))
        return float(self.specified.values(self.drawn.batch.block.design).exposure.mean())

    def click_spread(self, group: int) -> float:
        """The mean square of a click's revenue over its squared mean, in a group."""
        if not (self.measurement and self.question.revenue_columns and group in self.observed):
            return 1.0
        (y, spread), mean = self.measurement.outcomes["cpm"], self.observed[group].group.mean
        clicks = mean(self.measurement.outcomes["p_upper"].y)
        return float(mean(y**2 + spread) * clicks / mean(y) ** 2) if mean(y) > 0 else 1.0

    @cached_property
    def covariates(self) -> list[str]:
        """What is known of a user before the ad: the model's columns, and the segments'."""
        model = self.specified.model
        names = dict.fromkeys([*covariate_columns(self.source, model), *self.question.columns])
        lengths = matches(model.exposure, list(names)) if isinstance(model.exposure, str) else []
        return [name for name in names if name not in lengths]

    def traits_of(self, table: pa.Table) -> Traits:
        trees = (parse(text).tree for text in self.specified.encoder.design.levels)
        factors = [self.source.column(tree.id) for tree in trees if isinstance(tree, ast.Name)]
        return Traits.of(table, self.covariates, factors)

    @cached_property
    def _confounders(self) -> list[str]:
        model, question = self.specified.model, self.question
        if not isinstance(model.exposure, str):
            return []
        roles = model_columns(model, self.source.names, "optional").values()
        used = [*roles, *self.covariates, *question.revenue_columns, *model.after_response]
        return possible_confounders(self.source, self.assessment, [model.choice, *used])

    @cached_property
    def impressions(self) -> Impressions | None:
        if self.specified.exposure is not None:
            return None
        traits = self.covariates if isinstance(self.specified.model.exposure, str) else []
        columns = [*traits, *self._confounders, *self.question.columns]
        encoder = self.specified.encoder
        return Impressions.read(self.source, encoder, [*columns, *self.question.revenue_columns])

    @cached_property
    def segments(self) -> Segments:
        sample = self.impressions.batch if self.impressions else self.drawn.batch
        return Segments.learn(self.question.columns, sample)

    @cached_property
    def segment_of_drawn(self) -> Ints:
        """The segment of each row of `drawn`."""
        return self.segments.of(self.drawn.batch)

    @cached_property
    def _segment_of_impression(self) -> Ints:
        assert self.impressions
        return self.segments.of(self.impressions.batch)

    def _assignment(self, impressions: Impressions) -> Assignment:
        table = impressions.batch.table
        if len(impressions.lengths) < 2:
            return Assignment.of(impressions, Traits.of(table, []), Traits.of(table, []))
        others = traits_of_confounders(table, self._confounders, impressions.outcome.time)
        return Assignment.of(impressions, self.traits_of(table), others)

    @cached_property
    def tap_time(self) -> float | None:
        """Up to this many seconds, a click is taken for an accidental tap."""
        if self.specified.model.uses(GUESS.share):
            return tap_time_by_model(self.specified.values(self.drawn.batch.block.design))
        unsound = not self.is_given and (self.assessment.verdict == "poor" or not self.converged)
        return tap_time_by_data(self.impressions) if self.impressions and unsound else None

    @cached_property
    def measurement(self) -> Measurement | None:
        if not (impressions := self.impressions):
            return None
        if (today := self.question.today) is not None and today not in self.arms:
            lengths = listed(self.arms) or "none"
            raise ModelError(f"today must be one of the data's common lengths: {lengths}.")
        click, time = impressions.outcome.click, impressions.outcome.time
        counted = {"p_upper": click}
        if self.tap_time is not None and not np.isnan(time).all():
            tap = click & (time > 0) & (time <= self.tap_time)
            counted |= {"p_accidental": tap, "p_deliberate": click & ~tap}
        outcomes = {name: Outcome(rows.astype(float)) for name, rows in counted.items()}
        if self.question.goal == "cpm":
            outcomes["cpm"] = revenue_of(impressions, self.question)
        return Measurement(impressions, self._assignment(impressions), outcomes)

    @cached_property
    def observed(self) -> dict[int, Observed]:
        """The figures of everyone and of each segment that has rows, by the group's number."""
        if not self.measurement:
            return {}
        rows: dict[int, Ints | slice] = {EVERYONE: slice(None)}
        if self.question.columns:
            segment = self._segment_of_impression
            rows |= {int(j) + 1: np.flatnonzero(segment == j) for j in np.unique(segment)}
        return {j: Observed(Group(self.measurement, x), self.question) for j, x in rows.items()}

    @cached_property
    def serving(self) -> Serving:
        if self.impressions and matches(self.specified.model.time, self.source.names):
            segments = len(self.segments.names)
            return Serving.of(self.impressions, self._segment_of_impression, segments)
        return (
            Serving.as_fitted(self.model.record) if isinstance(self.model, Estimates) else Serving()
        )

    @cached_property
    def revenue(self) -> Revenue | None:
        if self.question.payout is None:
            return None
        return learn_revenue(self.question, self.population, self.segments, self.arms, self.device)

    def worth(self, batch: Batch, segment: Ints) -> Floats:
        """What a click is worth, for each row or for all."""
        return self.revenue.per_click(batch, segment, self.device) if self.revenue else np.ones(1)
