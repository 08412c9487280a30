"""All that advice rests on: the users, what was measured of them, and how far the model holds."""

import ast
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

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
from ..numerics.arrays import quantiles
from ..runtime.device import Device
from .assignment import Assignment
from .click_values import revenue_of
from .conditions import Traits
from .impressions import Impressions
from .measurement import Group, Measurement, Outcome
from .observed import Observed
from .question import Question
from .revenue import Revenue, learn_revenue
from .segments import Segments
from .serving import Serving

_TAP_MEDIANS = 2.0
"""A click is counted as accidental if it comes within so many median times of a guess."""
_TAP_SHARE_OF_TIME, _MANY_TAPS = 0.25, 0.05
"""With no model to go by, it is within a quarter of the median time, if 5% of the clicks are."""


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
        question, device = replace(question, by=by), question.open_device()
        return cls(source, model, specified.for_new_rows(), question, assessment, device)

    @property
    def is_given(self) -> bool:
        """Whether the model's values are the user's own premise, and not estimates."""
        return isinstance(self.model, Model)

    @property
    def converged(self) -> bool:
        return isinstance(self.model, Model) or self.model.converged

    @property
    def model_holds(self) -> bool:
        """Whether anything may be projected."""
        return self.is_given or (self.converged and self.assessment.verdict != "poor")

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
        """If the data has no column of them, those of the fit."""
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
        """Those to choose among."""
        close = self.arms and np.isclose(self.longest, self.arms[-1])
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
        """Of a group's rows as they were served."""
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
    def _other_columns(self) -> list[str]:
        """Those that might have decided a length: dates, and the cells of the fit's check."""
        model, source = self.specified.model, self.source
        if not isinstance(model.exposure, str):
            return []
        dates = [x for x in source.sound_names if _is_date(source.type(x))]
        names = [*(x for x in self.assessment.columns if x in source.names), *dates]
        used = [*self.covariates, model.exposure, *self.question.revenue_columns]
        return [x for x in names if not matches(x, [*used, *model.after_response])]

    @cached_property
    def impressions(self) -> Impressions | None:
        if self.specified.exposure is not None:
            return None
        traits = self.covariates if isinstance(self.specified.model.exposure, str) else []
        columns = [*traits, *self._other_columns, *self.question.columns]
        encoder = self.specified.encoder
        return Impressions.read(self.source, encoder, [*columns, *self.question.revenue_columns])

    @cached_property
    def segments(self) -> Segments:
        sample = self.impressions.batch if self.impressions else self.drawn.batch
        return Segments.learn(self.question.columns, sample)

    @cached_property
    def _segment_of_impression(self) -> Ints:
        assert self.impressions
        return self.segments.of(self.impressions.batch)

    def _assignment(self, impressions: Impressions) -> Assignment:
        table = impressions.batch.table
        if len(impressions.lengths) < 2:
            return Assignment.of(impressions, Traits.of(table, []), Traits.of(table, []))
        others = _with_dates_as_numbers(table, self._other_columns)
        return Assignment.of(impressions, self.traits_of(table), others)

    @cached_property
    def tap_time(self) -> float | None:
        """Up to this many seconds, a click is taken for an accidental tap."""
        if self.specified.model.uses(GUESS.share):
            values = self.specified.values(self.drawn.batch.block.design)
            return _TAP_MEDIANS * float(np.median(values.natural(GUESS.time).value))
        if self.model_holds or not self.impressions:
            return None
        (click, modelled, _, time), weight = (
            self.impressions.outcome,
            self.impressions.block.row_weight,
        )
        if not (timed := modelled & (time > 0)).any():
            return None
        limit = _TAP_SHARE_OF_TIME * float(quantiles(time[timed], weight[timed], [0.5])[0])
        return (
            limit
            if weight @ (click & timed & (time <= limit)) > _MANY_TAPS * (weight @ click)
            else None
        )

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
        """By group: 0 is everyone, and the segments that have rows follow from 1."""
        if not self.measurement:
            return {}
        rows: dict[int, Ints | slice] = {0: slice(None)}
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
        """Of a click, for each row or for all."""
        return self.revenue.per_click(batch, segment, self.device) if self.revenue else np.ones(1)


def _is_date(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _with_dates_as_numbers(table: pa.Table, names: list[str]) -> Traits:
    """A date that some rows lack, such as that of an install, may follow from the response."""
    kept = [x for x in names if not (_is_date(table[x].type) and table[x].null_count)]
    for name in (x for x in kept if _is_date(table[x].type)):
        ticks = table[name].cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        table = table.set_column(table.column_names.index(name), name, ticks)
    return Traits.of(table, kept)
