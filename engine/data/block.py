"""Rows as the likelihood wants them: identical ones counted once, sorted, and standardised."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data_schema.rows import Rows, step_of
from ..model.interpolation import compact
from ..model.predictors import INTERCEPT, Layout
from ..numerics.autodiff import Floats, Ints

Keys = NDArray[np.uint64]
DEGREES = "degrees"
"""Where a block remembers the sizes of its lattices."""
ROW_BYTES = 64
"""What a row takes beside its covariates, with what evaluations remember about it."""


def each_design(design: dict[str, Floats], change: Callable[[Floats], Floats]) -> dict[str, Floats]:
    """Change each matrix once, so that parameters that share one go on sharing it."""
    changed = {key: change(x) for key, x in {id(x): x for x in design.values()}.items()}
    return {name: changed[id(x)] for name, x in design.items()}


def fingerprints(columns: Iterable[np.ndarray], n: int) -> Keys:
    """A 64-bit hash of each row of some 8-byte columns."""
    keys = np.zeros(n, np.uint64)
    for column in columns:
        keys ^= column.view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def uniforms(keys: Ints | Keys, seed: int | Sequence[int]) -> Floats:
    """For each key, a random number in [0, 1] that depends only on the key and the seed."""
    salts = np.random.default_rng(seed).integers(2**63, size=(2, 1))
    return fingerprints([keys, *salts], len(keys)) / 2.0**64


def _distinct(keys: Keys) -> tuple[Ints, Ints] | None:
    """One row for each key, and each row's place among those. None if few keys repeat."""
    ordered = np.sort(keys)
    unique = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    if len(unique) > max(0.75 * len(keys), 1):
        return None
    return _representatives(np.searchsorted(unique, keys), len(unique))


def _representatives(group: Ints, size: int) -> tuple[Ints, Ints]:
    first = np.empty(size, np.int64)
    first[group[::-1]] = np.arange(len(group) - 1, -1, -1)
    return first, group


@dataclass(frozen=True, eq=False)
class Block:
    """`design` and `exposure` have an entry for each user, and other arrays one for each row."""

    design: dict[str, Floats]
    exposure: Floats | None
    users: int
    user: Ints | None  # None: row i is user i.
    side: NDArray[np.int8]
    time: Floats
    count: Floats
    weight: Floats | None
    cluster: Keys | None
    row: Ints  # Where in the input the row first stands.
    memory: dict[str, Any] = field(default_factory=dict)
    """What one evaluation leaves for the next."""

    @classmethod
    def of(cls, rows: Rows, step: float | None, first_row: int = 0) -> Block:
        n = len(rows.side)
        time: Floats = step_of(rows.time, step) * np.float64(step) if step else rows.time
        count = np.ones(n) if rows.count is None else rows.count
        row = np.flatnonzero(rows.keep) + first_row
        return cls(
            rows.design,
            rows.exposure,
            n,
            None,
            rows.side,
            time,
            count,
            rows.weight,
            rows.cluster,
            row,
        )

    @classmethod
    def join(cls, blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]

        def joined(name: str) -> Any:
            parts = [getattr(block, name) for block in blocks]
            return None if parts[0] is None else np.concatenate(parts)

        first = blocks[0].design
        owner = {id(x): name for name, x in first.items()}
        design = each_design(first, lambda x: np.hstack([b.design[owner[id(x)]] for b in blocks]))
        offsets = np.cumsum([0, *(block.users for block in blocks)])
        user = np.concatenate([b.user_of_row + at for b, at in zip(blocks, offsets, strict=False)])
        rest = (joined(name) for name in ("side", "time", "count", "weight", "cluster", "row"))
        return cls(design, joined("exposure"), int(offsets[-1]), user, *rest)

    def __len__(self) -> int:
        return len(self.side)

    @cached_property
    def mass(self) -> Floats:
        return self.count if self.weight is None else self.count * self.weight

    @property
    def user_of_row(self) -> Ints:
        return np.arange(self.users) if self.user is None else self.user

    @property
    def covariates(self) -> list[Floats]:
        matrices = {id(x): x for x in self.design.values()}.values()
        return [
            *(row for x in matrices for row in x),
            *([] if self.exposure is None else [self.exposure]),
        ]

    @property
    def bytes(self) -> int:
        return 8 * self.users * len(self.covariates) + ROW_BYTES * len(self)

    def forgetful(self) -> Block:
        """A view whose evaluations leave the lattices' sizes as they are."""
        return replace(self, memory=self.memory | {DEGREES: deepcopy(self.memory.get(DEGREES, {}))})

    def by_user(self, values: Floats) -> Floats:
        if self.user is None:
            return values
        return np.asarray(np.bincount(self.user, values, self.users), float)

    def _with_users(self, chosen: Ints, user: Ints | None) -> Block:
        design = each_design(self.design, lambda x: x.take(chosen, axis=1))
        exposure = None if self.exposure is None else self.exposure[chosen]
        return replace(
            self, design=design, exposure=exposure, users=len(chosen), user=user, memory={}
        )

    def with_rows(self, rows: Ints) -> Block:
        """These rows, of the same users."""
        names = ("side", "time", "count", "weight", "cluster", "row")
        changes = {name: x[rows] for name in names if (x := getattr(self, name)) is not None}
        return replace(
            self, user=rows if self.user is None else self.user[rows], memory={}, **changes
        )

    def take(self, rows: Ints) -> Block:
        """These rows, each as a user of its own."""
        return self.with_rows(rows)._with_users(
            rows if self.user is None else self.user[rows], None
        )

    def with_distinct_users(self) -> Block:
        """Equal users once each, unless few are equal."""
        if not (covariates := self.covariates):
            return replace(self, users=1, user=np.zeros(len(self), np.int64))
        found = _distinct(fingerprints(covariates, self.users))
        return self if found is None else self._with_users(found[0], found[1][self.user_of_row])

    def collapsed(self, step: float | None) -> Block:
        """Equal users and equal rows once each, in order of choice and time."""
        block = self.with_distinct_users()
        if block.users > 0.75 * len(block):
            return block.take(block.order(step))
        if rows := block._equal_rows(step):
            count = np.asarray(np.bincount(rows[1], block.count), float)
            block = replace(block.with_rows(rows[0]), count=count)
        return block.with_rows(block.order(step))

    def _equal_rows(self, step: float | None) -> tuple[Ints, Ints] | None:
        others = [x for x in (self.weight, self.cluster) if x is not None]
        key = self.user_of_row * 3 + self.side
        if step and not others and (steps := round(self.time.max() / step) + 1) < 1 << 24:
            used, group = compact(
                key * steps + (self.time / step + 0.5).astype(np.int64), 3 * self.users * steps
            )
            return _representatives(group, len(used))
        return _distinct(fingerprints([key, self.time, *others], len(self)))

    def order(self, step: float | None) -> Ints:
        """Fine enough that rows of a cell lie together; 16-bit keys sort in linear time."""
        ticks = self.time / step + 0.5 if step else 256 * np.log2(self.time) + 8192
        key = np.clip(ticks, 0, 16383).astype(np.uint16) + self.side.astype(np.uint16) * np.uint16(
            16384
        )
        return np.argsort(key, kind="stable")


@dataclass(frozen=True)
class Scaling:
    """Centres and scales the estimated parameters' covariates, so that units do not matter."""

    layout: Layout
    centres: dict[str, Floats]
    scales: dict[str, Floats]

    @classmethod
    def of(cls, layout: Layout, block: Block) -> Scaling:
        centres, scales = {}, {}
        for name in layout.slices.keys() & block.design.keys():
            x = block.design[name][:, :: block.users // 16384 + 1]
            others = np.array(layout.terms[name]) != INTERCEPT
            centres[name] = x.mean(1) * others * (not others.all())
            size = np.sqrt(((x - centres[name][:, None]) ** 2).mean(1))
            scales[name] = np.where(size > 1e-13 * abs(x).max(1), size, 1.0)
        return cls(layout, centres, scales)

    def apply(self, block: Block) -> Block:
        scaled: dict[int, Floats] = {}
        for name, centre in self.centres.items():
            if id(x := block.design[name]) not in scaled:
                scaled[id(x)] = x - centre[:, None]
                scaled[id(x)] /= self.scales[name][:, None]
        design = {
            name: scaled[id(x)] if name in self.centres else x for name, x in block.design.items()
        }
        return replace(block, design=design, memory={})

    @cached_property
    def matrix(self) -> Floats:
        """Takes standardised coefficients to those of the covariates as given."""
        out = np.eye(len(self.layout.owners))
        for name, centre in self.centres.items():
            at, terms = self.layout.slices[name], self.layout.terms[name]
            out[at, at] = np.diag(1 / self.scales[name])
            if INTERCEPT in terms:
                out[at.start + terms.index(INTERCEPT), at] -= centre / self.scales[name]
        return out
