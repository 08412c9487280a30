"""A length for each user: by a rule learned from measured outcomes, or else by the model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.io.columns import Columns
from ...data_schema.io.output import Record
from ...data_schema.rows import Floats, Mask
from ..data.block import Block
from ..data.population import Batch, rows_of
from ..likelihood.specified import Specified
from ..prediction.surface import Surface
from .answer import EVERYONE, Obstacle
from .projection import Projection
from .rule import Rule
from .rule_search import Scores, Search, known_values
from .rule_value import held_out_value, projected_value
from .standing import Standing, gap_in
from .study import Study

_TIE, _TIE_WITH_TODAY = 1e-4, 1e-3
"""Of lengths whose yields differ by the first share, the shortest is taken. Today's is kept within
the second."""
_RULE_ROWS = 65_536
"""A model's scores have no noise, so these are enough to learn a rule from."""


@dataclass(frozen=True)
class ByModel:
    """Gives each user the length at which the model expects the most."""

    study: Study
    missed: list[int]
    """The segments that the model misses, whose users it gives no length."""

    @cached_property
    def lengths(self) -> list[float]:
        return _choices(self.study)

    @cached_property
    def _specified(self) -> Specified:
        """New rows have no exposure yet, and their weights and clusters do not matter."""
        specified = self.study.specified.at_exposure(0.0)
        model = specified.model.replace(weight=None, count=None, cluster=None)
        return replace(specified, encoder=replace(specified.encoder, model=model))

    @property
    def encoder(self) -> Encoder:
        return self._specified.encoder

    @cached_property
    def columns(self) -> list[str]:
        """Those that a row needs."""
        study = self.study
        return [*self.encoder.columns(study.source, "served"), *study.question.columns]

    @cached_property
    def _surface(self) -> Surface:
        study = self.study
        sample = study.specified.values(study.drawn.batch.block.design)
        return Surface.over(sample, study.specified.observation, self.lengths, study.device)

    @cached_property
    def _terms(self) -> Floats:
        """At each length: what turns the model's chance into clicks at their usual worth, the other
        clicks at that worth, and the cost."""
        study, lengths = self.study, np.array(self.lengths)
        described, other_clicks = np.transpose([study.serving.at(x)[:, 0] for x in self.lengths])
        worth = study.revenue.by_length.at(lengths) if study.revenue else 1.0
        terms = described * worth, other_clicks * worth, study.question.cost * lengths
        return np.array(terms)[..., None]

    def yields(self, block: Block, worth: Floats) -> Floats:
        """What an impression of each row yields at each length: (lengths, rows)."""
        factor, other_clicks, cost = self._terms
        chances = self._surface.chances(self._specified.values(block.design))
        return np.asarray((factor * chances + other_clicks) * worth - cost)

    def best(self, table: pa.Table) -> tuple[Floats, Mask]:
        """The lengths of the rows that the model can describe, and which those are."""
        rows, study = self.encoder.encode(table, "served"), self.study
        if not len(rows.choice):
            return np.zeros(0), rows.keep
        batch = Batch(rows_of(table, rows.keep), Block.of(rows, None))
        segment = study.segments.of(batch)
        # Without a cost, a click's worth does not change which length is best.
        yields = self.yields(
            batch.block, study.worth(batch, segment) if study.question.cost else np.ones(1)
        )
        top = yields.max(0)
        best = np.take(self.lengths, (yields >= top - _TIE * abs(top)).argmax(0))
        if study.current is not None:
            today = yields[self.lengths.index(study.current)]
            best[today >= top - _TIE_WITH_TODAY * abs(top)] = study.current
        trusted, described = ~np.isin(segment, self.missed), rows.keep.copy()
        described[rows.keep] = trusted
        return best[trusted], described


class Learned(NamedTuple):
    rule: Rule
    value: Record
    by_model: ByModel | None
    """None where the rule itself gives the best lengths."""


def _choices(study: Study) -> list[float]:
    """Today's length is always among them, so that no user is given a worse one."""
    return sorted({*study.exposures, *([] if study.current is None else [study.current])})


def learn_policy(study: Study) -> Learned | Obstacle:
    """A policy or, where nothing is measured, why the model gives none."""
    if gap_in(study) is None:
        return _measured(study)
    standing = Standing(Projection(study, study.arms or [study.longest]))
    return standing.obstacle or _projected(study, [j - 1 for j in standing.missed_segments])


def _measured(study: Study) -> Learned:
    observed, question = study.observed[EVERYONE], study.question
    measurement = observed.group.measurement
    scores = Scores.measured(measurement, observed.candidates(_choices(study)), question)
    search = Search(
        measurement.assignment.traits.of_columns(study.covariates), scores, study.current
    )
    tree = search.tree(rows := np.arange(len(scores.weight)))
    known = known_values(tree, Columns(measurement.impressions.batch.table))
    rule = Rule(tree, known, search.one_length(rows), "measured")
    return Learned(rule, held_out_value(search, measurement, question), None)


def _projected(study: Study, missed: list[int]) -> Learned:
    by_model, whole, current = ByModel(study, missed), study.drawn.batch, study.current
    sample = whole.filter(np.arange(len(whole.block)) % (len(whole.block) // _RULE_ROWS + 1) == 0)
    block, lengths, segment = sample.block, by_model.lengths, study.segments.of(sample)
    yields = by_model.yields(block, study.worth(sample, segment))
    unsure = np.isin(segment, missed)  # For those users, no length is known to be better.
    yields[:, unsure] = yields[lengths.index(current) if current is not None else -1, unsure]
    exact = np.zeros(yields.shape)
    scores = Scores(
        lengths, yields, exact, exact, np.zeros(len(lengths)), block.row_weight, block.count
    )
    search = Search(study.traits_of(sample.table), scores, current)
    tree = search.tree(rows := np.arange(len(block)))
    fallback = search.one_length(rows) if current is None else current
    rule = Rule(tree, known_values(tree, Columns(whole.table)), fallback, "projected")
    value = projected_value(search, tree, study.question)
    return Learned(rule, value, by_model if study.covariates else None)
