"""Rows as the likelihood wants them: identical ones counted once, and sorted by outcome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data_schema.rows import ROW_FIELDS, Choices, Covariates, Floats, Ints, Keys, Rows, step_of
from ..numerics.arrays import compact, every_nth, fingerprints, quantiles
from ..observation.outcomes import Outcomes

ROW_BYTES = 64
"""What a row takes beside its covariates, with what its workspace keeps about it."""
_FEW_REPEATS = 0.75
"""Where more than this share of the rows is distinct, merging the others is not worth its cost."""
_QUANTILE_ROWS = 8192


def _distinct(keys: Keys) -> tuple[Ints, Ints] | None:
    """One row for each key, and each row's place among those. None if few keys repeat."""
    ordered = np.sort(keys)
    unique = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    if len(unique) > max(_FEW_REPEATS * len(keys), 1):
        return None
    return _first_of_each(np.searchsorted(unique, keys), len(unique))


def _first_of_each(group: Ints, size: int) -> tuple[Ints, Ints]:
    first = np.empty(size, np.int64)
    first[group[::-1]] = np.arange(len(group) - 1, -1, -1)
    return first, group


@dataclass(frozen=True, eq=False)
class Block:
    """`design` has an entry for each covariate pattern, and the other arrays one for each row."""

    design: Covariates
    pattern: Ints | None
    """None where row i has pattern i."""
    choice: Choices
    time: Floats
    count: Floats
    weight: Floats | None
    cluster: Keys | None
    row: Ints
    """Where in the input the row first stands."""

    @classmethod
    def of(cls, rows: Rows, step: float | None, first_row: int = 0) -> Block:
        time: Floats = step_of(rows.time, step) * np.float64(step) if step else rows.time
        count = np.ones(len(time)) if rows.count is None else rows.count
        row = np.flatnonzero(rows.keep) + first_row
        return cls(rows.design, None, rows.choice, time, count, rows.weight, rows.cluster, row)

    @classmethod
    def join(cls, blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        offsets = np.cumsum([0, *(block.design.n for block in blocks)])
        matrices = zip(*(block.design.matrices for block in blocks), strict=True)
        design = replace(blocks[0].design, matrices=tuple(map(np.hstack, matrices)), n=offsets[-1])
        pattern = None
        if any(block.pattern is not None for block in blocks):
            places = zip(blocks, offsets, strict=False)
            pattern = np.concatenate([block.pattern_of_row + at for block, at in places])
        joined = {k: np.concatenate([b._columns[k] for b in blocks]) for k in blocks[0]._columns}
        return replace(blocks[0], design=design, pattern=pattern, **joined)

    def __len__(self) -> int:
        return len(self.choice)

    @property
    def _columns(self) -> dict[str, Any]:
        return {k: x for k in (*ROW_FIELDS, "row") if (x := getattr(self, k)) is not None}

    @cached_property
    def row_weight(self) -> Floats:
        """How much each row counts in a sum."""
        return self.count if self.weight is None else self.count * self.weight

    @property
    def pattern_of_row(self) -> Ints:
        return np.arange(self.design.n) if self.pattern is None else self.pattern

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.pattern, self.choice, self.time)

    @property
    def bytes(self) -> int:
        return sum(matrix.nbytes for matrix in self.design.matrices) + ROW_BYTES * len(self)

    def keys(self) -> Keys:
        """A hash of each row's covariates and outcome: of all that its likelihood depends on."""
        patterns = fingerprints(self.design.columns(), self.design.n)[self.pattern_of_row]
        return fingerprints([patterns, self.time, self.choice.astype(np.int64)], len(self))

    def time_quantiles(self, levels: list[float]) -> Floats:
        """Roughly, from a few thousand of the rows."""
        rows = every_nth(len(self), _QUANTILE_ROWS)
        return quantiles(self.time[rows], self.row_weight[rows], levels)

    def by_pattern(self, values: Floats) -> Floats:
        """The sums over each pattern's rows."""
        if self.pattern is None:
            return values
        return np.asarray(np.bincount(self.pattern, values, self.design.n), float)

    def with_rows(self, rows: Ints) -> Block:
        """These rows, with the same patterns."""
        pattern = rows if self.pattern is None else self.pattern[rows]
        return replace(self, pattern=pattern, **{k: x[rows] for k, x in self._columns.items()})

    def take(self, rows: Ints) -> Block:
        """These rows, each with a pattern of its own."""
        chosen = self.with_rows(rows)
        return replace(chosen, design=self.design.take(chosen.pattern_of_row), pattern=None)

    def with_distinct_patterns(self) -> Block:
        """Equal patterns once each, unless few are equal."""
        if not self.design:
            return replace(self, design=replace(self.design, n=1), pattern=np.zeros(len(self), int))
        if (found := _distinct(fingerprints(self.design.columns(), self.design.n))) is None:
            return self
        first, place = found
        return replace(self, design=self.design.take(first), pattern=place[self.pattern_of_row])

    def collapsed(self, step: float | None) -> Block:
        """Equal patterns and equal rows once each, in order of choice and time."""
        block = self.with_distinct_patterns()
        if block.design.n > _FEW_REPEATS * len(block):
            return block.take(block.order(step))
        if rows := block._equal_rows(step):
            count = np.asarray(np.bincount(rows[1], block.count), float)
            block = replace(block.with_rows(rows[0]), count=count)
        return block.with_rows(block.order(step))

    def _codes(self) -> tuple[Choices, int]:
        """The choices and the undecided, numbered from 0, and how many numbers that takes."""
        codes = self.choice - self.choice.min()
        return codes, int(codes.max()) + 1

    def _equal_rows(self, step: float | None) -> tuple[Ints, Ints] | None:
        others = [x for x in (self.weight, self.cluster) if x is not None]
        codes, kinds = self._codes()
        key = self.pattern_of_row * kinds + codes
        if step and not others and (steps := round(self.time.max() / step) + 1) < 1 << 24:
            key = key * steps + (self.time / step + 0.5).astype(np.int64)
            used, group = compact(key, kinds * self.design.n * steps)
            return _first_of_each(group, len(used))
        return _distinct(fingerprints([key, self.time, *others], len(self)))

    def order(self, step: float | None) -> Ints:
        """By choice and time, finely enough that the rows of a table's cell lie together.

        Keys of 16 bits sort in linear time. Continuous time gets 256 ticks in each doubling.
        """
        codes, kinds = self._codes()
        width = 2**16 // max(kinds, 2)
        ticks = self.time / step + 0.5 if step else 256 * np.log2(self.time) + width // 2
        key = np.clip(ticks, 0, width - 1).astype(np.uint16) + codes.astype(np.uint16) * width
        return np.argsort(key, kind="stable")
