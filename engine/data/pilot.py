"""The pilot: a weighted sample of data that fills several blocks, on which the search is made.

Each block is thinned on its own, so that any process can do it. Rare choices and rare terms are
oversampled, since they hold much of the information, and counts are scaled to make up for it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..numerics.autodiff import Ints
from .block import Block, uniforms

_RARE = 1 / 64  # A term is rare in a block if a smaller share of its users have it.
_RARE_STRATUM = 3  # The others are the sides.


def pilot_size(rows: int, batch_rows: int) -> int:
    """The more rows, the more a pass costs, and a larger pilot saves passes."""
    return min(max(rows // 16, 65_536), batch_rows)


def _strata(block: Block) -> Ints:
    rare = np.zeros(block.users, bool)
    for x in block.covariates:
        if np.count_nonzero(present := x != 0) < _RARE * block.users:
            rare |= present
    return np.where(rare[block.user_of_row], _RARE_STRATUM, block.side.astype(np.int64))


def thinned(block: Block, quota: float) -> Block:
    """About `quota` rows at most, whose counts add up to about the block's."""
    strata = _strata(block)
    totals = np.bincount(strata, block.mass)
    shares = np.sqrt(totals)
    rates = quota * shares / shares.sum() / np.maximum(totals, 1e-300)
    chance = np.minimum(rates[strata] * block.mass, 1.0)
    # Without the earliest time, the pilot's ndt could be one that some row rules out.
    chance[[block.time.argmin(), block.time.argmax()]] = 1.0
    rows = np.flatnonzero(uniforms(block.row, 0) < chance)
    return replace(block.take(rows), count=block.count[rows] / chance[rows])


def joined(parts: Sequence[Block], step: float | None) -> Block:
    """The thinned blocks as one, which counts for as many rows as it has."""
    block = Block.join(parts)
    return replace(block, count=block.count * (len(block) / block.count.sum())).collapsed(step)
