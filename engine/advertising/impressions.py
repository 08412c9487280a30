"""Every impression that was served, with its length and what came of it. No model is involved."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.encoding.outcome import EXCLUDED
from ...data_schema.encoding.served import Responses, responses
from ...data_schema.formulas.design import Design
from ...data_schema.io.columns import Columns
from ...data_schema.io.sources import Source
from ...data_schema.limits import MAX_ARMS
from ...data_schema.names import by_reason, matches
from ...data_schema.rows import EXPOSURE, Floats, Ints, Mask
from ..data.block import Block
from ..data.population import Batch, Population
from .sampling_error import Units, dealt_into_folds

MOST_HELD = 2**20
"""So many clicks are held, and as many other impressions. Clicks are rare, and they carry nearly
all the information, so a sample of the others loses next to nothing."""
LEAST_IN_ARM = 30
_ARMS_COVER = 0.8
"""If the commonest lengths hold less than this share of the rows, lengths vary too finely."""
_JITTER, _MOST_JITTER = 0.02, 0.09
"""A length within this share, and these seconds, of a multiple of 0.5 s is that: 29.98 s is 30."""
_DECIMALS = 5
"""Lengths are rounded to these. Beyond them, a float32 differs from the number that was typed."""


@dataclass(frozen=True, eq=False)
class Impressions:
    batch: Batch
    """Its weights make up for any sampling."""
    stands_for: Floats
    """How many impressions each row stands for."""
    outcome: Responses
    exposure: Floats
    fold: Ints
    """For cross-fitting."""
    left_out: dict[str, int]
    notes: list[str]

    @classmethod
    def read(cls, source: Source, encoder: Encoder, columns: list[str]) -> "Impressions | None":
        """Read them, with these columns too. None where the data does not say who clicked."""
        model = encoder.model
        outcomes = [name for name in (model.choice, model.time) if matches(name, source.names)]
        if model.choice not in outcomes:
            return None
        bare = replace(encoder, design=Design({}, {}, {}))
        population = Population(source, bare, "served", (*outcomes, *columns))
        batch, scale, left_out, notes = _held(population)
        if not Columns(batch.table)[model.choice].is_in(encoder.labels).any():
            return None
        rows, count, fold = dealt_into_folds(batch.block)
        block, scale = replace(batch.block.take(rows), count=count), scale[rows]
        table = batch.table if len(rows) == batch.table.num_rows else batch.table.take(rows)
        weight = scale if block.weight is None else scale * block.weight
        own = block.design[EXPOSURE][0] if EXPOSURE in block.design else np.array(model.exposure)
        return cls(
            Batch(table, replace(block, weight=weight)),
            block.count * scale,
            responses(model, encoder.coding, table),
            np.broadcast_to(nominal(own), len(block)),
            fold,
            left_out,
            [*_not_counted(left_out), *notes],
        )

    @property
    def block(self) -> Block:
        return self.batch.block

    @cached_property
    def units(self) -> Units:
        return Units.of(self.block)

    @cached_property
    def lengths(self) -> list[float]:
        """The arms: the lengths that are common enough to be measured, in ascending order."""
        lengths, place = np.unique(self.exposure, return_inverse=True)
        counts = np.bincount(place, self.stands_for)
        commonest = np.argsort(-counts, kind="stable")[:MAX_ARMS]
        arms = np.sort(commonest[counts[commonest] >= LEAST_IN_ARM])
        return (
            list(lengths[arms].tolist()) if counts[arms].sum() >= _ARMS_COVER * counts.sum() else []
        )

    @cached_property
    def arm(self) -> Ints:
        return arm_of(self.exposure, self.lengths)

    @cached_property
    def in_arm(self) -> Mask:
        """Whether each row is in each arm: (arms, rows)."""
        return np.asarray(self.arm == np.arange(len(self.lengths))[:, None])


def nominal(exposure: Floats) -> Floats:
    """Lengths as they were meant, without the noise of a player's clock."""
    round_number = np.round(2 * exposure) / 2
    close = abs(exposure - round_number) <= np.minimum(_JITTER * round_number, _MOST_JITTER)
    return np.where(close, round_number, np.round(exposure, _DECIMALS))


def arm_of(exposure: Floats, lengths: list[float]) -> Ints:
    """Each exposure's place among the lengths. Any other comes after them all."""
    arm, rounded = np.full(len(exposure), len(lengths)), nominal(exposure)
    for place, length in enumerate(lengths):
        arm[rounded == length] = place
    return arm


def _held(population: Population) -> tuple[Batch, Floats, dict[str, int], list[str]]:
    """All rows or a sample of each outcome's; how many each stands for; those left out; a note."""
    if population.source.rows <= MOST_HELD:
        drawn = population.sample(most=MOST_HELD)
        return drawn.batch, np.ones(drawn.usable), drawn.left_out, []
    encoder = population.encoder

    def upper(batch: Batch) -> Mask:
        return Columns(batch.table)[encoder.model.choice].is_in(encoder.labels[1:])

    clicks = population.sample(upper, MOST_HELD)
    others = population.sample(lambda batch: ~upper(batch), MOST_HELD)
    sizes = [len(each.batch.block) for each in (clicks, others)]
    scale = np.repeat([clicks.usable, others.usable] / np.maximum(sizes, 1), sizes)
    note = (
        f"Observed figures are from {sizes[0]:,} of the {clicks.usable:,} clicks and {sizes[1]:,} "
        f"of the {others.usable:,} other rows, drawn at random and weighted back."
    )
    notes = [] if clicks.whole and others.whole else [note]
    return Batch.join([clicks.batch, others.batch]), scale, clicks.left_out, notes


def _not_counted(left_out: dict[str, int]) -> list[str]:
    text = f"Rows that do not count as impressions: {by_reason(left_out)}."
    if EXCLUDED in left_out:
        text += " If the filter reads what happened after the ad, it biases every figure."
    return [text] if left_out else []
