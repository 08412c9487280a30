"""The pilot: a weighted sample of data that fills several blocks, on which the search is made.

Each block is thinned on its own, so that any process can do it. Rare choices and rare terms are
oversampled, since they hold much of the information, and counts are scaled to make up for it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data_schema.rows import UNDECIDED, Ints
from ..numerics.arrays import uniforms
from .block import Block

_RARE = 1 / 64
"""A term is rare in a block if a smaller share of its patterns have it."""
_SHARE, _LEAST_ROWS = 1 / 16, 65_536


def pilot_size(rows: int, batch_rows: int) -> int:
    """The more rows, the more a pass costs, and a larger pilot saves passes."""
    return min(max(int(rows * _SHARE), _LEAST_ROWS), batch_rows)


def _strata(block: Block) -> Ints:
    """One for the rows with a rare term, one for the undecided, and one for each choice."""
    rare = np.zeros(block.design.n, bool)
    for x in block.design.columns():
        if np.count_nonzero(present := x != 0) < _RARE * block.design.n:
            rare |= present
    return np.where(rare[block.pattern_of_row], 0, block.choice.astype(np.int64) - UNDECIDED + 1)


def thinned(block: Block, quota: float) -> Block:
    """About `quota` rows at most, whose counts add up to about the block's."""
    strata = _strata(block)
    totals = np.bincount(strata, block.row_weight)
    shares = np.sqrt(totals)
    rates = quota * shares / shares.sum() / np.maximum(totals, 1e-300)
    chance = np.minimum(rates[strata] * block.row_weight, 1.0)
    # Without the earliest time, the pilot's ndt could be one that some row rules out.
    chance[[block.time.argmin(), block.time.argmax()]] = 1.0
    rows = np.flatnonzero(uniforms(block.row, 0) < chance)
    return replace(block.take(rows), count=block.count[rows] / chance[rows])


def joined(parts: Sequence[Block], step: float | None) -> Block:
    """The thinned blocks as one, which counts for as many rows as it has."""
    block = Block.join(parts)
    return replace(block, count=block.count * (len(block) / block.count.sum())).collapsed(step)
