"""A length for each user: by a rule learned from measured outcomes, or else by the model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.io.columns import Columns
from ...data_schema.rows import Floats, Mask
from ..data.block import Block
from ..data.population import Batch, rows_of
from ..likelihood.specified import Specified
from ..prediction.holdout import Record
from ..prediction.surface import Surface
from .counterfactual import Adviser
from .rule import Rule
from .rule_search import Scores, Search, known_values
from .study import Study

_TIE = 1e-4
"""Lengths whose yields differ by this share are as good, and the shortest is taken."""
_RULE_ROWS = 65_536
"""A model's scores have no noise, so these are enough to learn a rule from."""


@dataclass(frozen=True)
class ByModel:
    """Gives each user the length at which the model expects the most."""

    study: Study

    @cached_property
    def lengths(self) -> list[float]:
        return sorted(self.study.exposures)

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
    def _surface(self) -> Surface:
        study = self.study
        sample = study.specified.values(study.drawn.batch.block.design)
        return Surface.over(sample, study.specified.observation, self.lengths, study.device)

    @cached_property
    def _terms(self) -> Floats:
        """At each length, a yield is (a p + b) times a click's usual worth, less c."""
        study, lengths = self.study, np.array(self.lengths)
        described, other_clicks = np.transpose([study.serving.at(x)[:, 0] for x in self.lengths])
        worth = study.revenue.by_length.at(lengths) if study.revenue else 1.0
        terms = described * worth, other_clicks * worth, study.question.cost * lengths
        return np.array(terms)[..., None]

    def yields(self, block: Block, worth: Floats) -> Floats:
        """Per impression: (lengths, rows)."""
        a, b, c = self._terms
        chances = self._surface.chances(self._specified.values(block.design))
        return np.asarray((a * chances + b) * worth - c)

    def best(self, table: pa.Table) -> tuple[Floats, Mask]:
        """The lengths of the rows that the model can describe, and which those are."""
        rows, study = self.encoder.encode(table, "served"), self.study
        if not len(rows.choice):
            return np.zeros(0), rows.keep
        block, worth = Block.of(rows, None), np.ones(1)
        if study.question.cost:  # Otherwise a click's worth does not change which length is best.
            batch = Batch(rows_of(table, rows.keep), block)
            worth = study.worth(batch, study.segments.of(batch))
        yields = self.yields(block, worth)
        top = yields.max(0)
        return np.take(self.lengths, (yields >= top - _TIE * abs(top)).argmax(0)), rows.keep


class Learned(NamedTuple):
    rule: Rule
    value: Record
    by_model: ByModel | None
    """None where the rule itself gives the best lengths."""


def learn_policy(study: Study) -> Learned | None:
    """None where nothing is measured, and the model does not hold."""
    arms = study.observed[0].candidates(study.exposures) if study.observed else []
    if arms:
        return _measured(study, arms)
    holds = Adviser(study).projection if len(study.arms) > 1 else study.model_holds
    return _projected(study) if holds else None


def _measured(study: Study, arms: list[int]) -> Learned:
    measurement = study.observed[0].group.measurement
    table = measurement.impressions.batch.table
    scores = Scores.measured(measurement, arms, study.question)
    search = Search(measurement.assignment.traits.of_columns(study.covariates), scores)
    tree = search.tree(np.arange(len(scores.weight)))
    rule = Rule(tree, known_values(tree, Columns(table)), scores.best(slice(None)), "measured")
    return Learned(rule, search.held_out(measurement, study.question), None)


def _projected(study: Study) -> Learned:
    by_model, sample = ByModel(study), study.drawn.batch
    sample = sample.filter(
        np.arange(len(sample.block)) % (len(sample.block) // _RULE_ROWS + 1) == 0
    )
    block, lengths = sample.block, by_model.lengths
    yields = by_model.yields(block, study.worth(sample, study.segments.of(sample)))
    scores = Scores(lengths, yields, np.zeros(yields.shape), block.row_weight, block.count)
    search = Search(study.traits_of(sample.table), scores)
    tree, current = search.tree(np.arange(len(block))), study.current
    fallback = scores.best(slice(None)) if current is None else current
    rule = Rule(tree, known_values(tree, Columns(study.drawn.batch.table)), fallback, "projected")
    today = yields[lengths.index(current)] if current in lengths and current is not None else None
    value = search.projected(tree, today, study.question)
    return Learned(rule, value, by_model if study.covariates else None)
