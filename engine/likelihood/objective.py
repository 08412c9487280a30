"""One block's share of the log-likelihood and of its derivatives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from ..data.block import Block, Keys
from ..model.parameters import InfeasibleError, Users
from ..model.predictors import Layout
from ..numerics import autodiff as dual
from ..numerics.autodiff import Floats
from ..observation.mixture import Law
from ..runtime.device import Cpu

_CHUNK = 4096  # Rows whose scores are held at once.


class Depth(IntEnum):
    """How much is summed. Each level includes those before it."""

    VALUE = 0
    GRADIENT = 1
    OUTER = 2
    HESSIAN = 3


@dataclass(frozen=True)
class Sums:
    """Sums over rows, each weighted by count x weight. Parts that were not asked for are empty."""

    value: float
    decided: float
    gradient: Floats
    outer: Floats
    """The scores' outer products, with wild outliers tempered: a guide to the curvature."""
    information: Floats
    """Minus the Hessian."""
    meat: Floats
    """The outer products, weighted by count x weight^2."""
    clusters: tuple[Keys, Floats] | None = None
    """Each cluster, and its summed score."""

    def __add__(self, other: Sums) -> Sums:
        added = [getattr(self, f.name) + getattr(other, f.name) for f in fields(self)[:-1]]
        if self.clusters is None or other.clusters is None:
            return Sums(*added)
        keys, scores = (
            np.concatenate(pair) for pair in zip(self.clusters, other.clusters, strict=True)
        )
        return Sums(*added, clusters=by_cluster(keys, scores))  # type: ignore[misc]


def by_cluster(keys: Keys, scores: Floats) -> tuple[Keys, Floats]:
    unique, place = np.unique(keys, return_inverse=True)
    return unique, np.stack([np.bincount(place, column) for column in scores.T], axis=1)


def _tempering(logs: Floats) -> Floats:
    """A row far out in a tail has a score, and a curvature, in proportion to its log-likelihood.

    Its score's square would overstate that curvature, and cramp every step of a search.
    """
    typical = float(np.median(logs[:: len(logs) // 256 + 1]))
    return 1 / np.maximum((typical - logs) / 25, 1.0) ** 1.5


@dataclass(frozen=True)
class Summation:
    """A task for each block, wherever that block lives."""

    layout: Layout
    law: Law
    theta: Floats
    depth: Depth

    def __call__(self, block: Block, device: Cpu) -> Sums:
        users = self.layout.users(block, block.users, self.theta, self.depth > Depth.VALUE)
        log, decided = self.law.score(block, users, device)
        value, none = float(log.value @ block.mass), np.zeros(0)
        within = float(block.mass.sum() if decided is None else (block.mass * decided).sum())
        slopes = {name: np.broadcast_to(x, len(block)) for name, x in log.slopes.items()}
        gradient = self.layout.gradient(
            block, {k: block.by_user(x * block.mass) for k, x in slopes.items()}
        )
        if not np.isfinite(value + gradient.sum()):
            raise InfeasibleError("some rows have no chance under these parameters")
        if self.depth < Depth.OUTER:
            return Sums(value, within, gradient, none, none, none)
        outer = meat = np.zeros((len(gradient),) * 2)
        clustered, last = [], self.depth == Depth.HESSIAN
        tempering = _tempering(log.value)
        plain = block.weight is None and tempering.min() == 1
        for rows, scores in self._scores(block, slopes):
            weighted = scores * block.mass[rows]
            outer = outer + weighted @ (scores if plain else scores * tempering[rows]).T
            if last and not plain:
                meat = (
                    meat
                    + weighted @ (scores if block.weight is None else scores * block.weight[rows]).T
                )
            if last and block.cluster is not None:
                clustered.append(weighted.T)
        if not last:
            return Sums(value, within, gradient, outer, none, none)
        clusters = (
            None if block.cluster is None else by_cluster(block.cluster, np.vstack(clustered))
        )
        information = self._information(block, users, slopes, device)
        meat = outer if plain else meat
        return Sums(value, within, gradient, outer, information, meat, clusters)

    def _scores(self, block: Block, slopes: dict[str, Floats]) -> Iterator[tuple[slice, Floats]]:
        """Rows' derivatives by the coefficients, (coefficients, rows), a few thousand at a time."""
        for low in range(0, len(block), _CHUNK):
            rows = slice(low, min(low + _CHUNK, len(block)))
            scores = np.zeros((len(self.theta), rows.stop - low))
            for name, slope in slopes.items():
                at = rows if block.user is None else block.user[rows]
                x = block.design[name][:, at] if name in block.design else 1.0
                np.multiply(x, slope[rows], out=scores[self.layout.slices[name]])
            yield rows, scores

    def _information(
        self, block: Block, users: Users, slopes: dict[str, Floats], device: Cpu
    ) -> Floats:
        """Differences of the analytic scores, by predictor and not by coefficient."""
        free, slices = users.free, self.layout.slices
        out = np.zeros((len(self.theta),) * 2)
        ones = np.ones((1, block.users))
        for name, slope in slopes.items():
            delta = 5e-4 / np.sqrt(max(float(slope**2 @ block.mass / block.mass.sum()), 1e-3))
            delta = min(delta, 0.01 / max(abs(slope).max(), 1.0))
            # Both sides need the same lattice, or its error would not cancel.
            up, down = (
                self.law.score(
                    block.forgetful(), users.changed({name: users.predictors[name] + d}), device
                ).log
                for d in (delta, -delta)
            )
            change = dual.channels(down, free)[1:] - dual.channels(up, free)[1:]
            for other, second in zip(free, change, strict=True):
                weights = block.by_user(second * block.mass) / (2 * delta)
                a, b = sorted((name, other), key=lambda p: len(self.layout.terms[p]))
                product = (block.design.get(a, ones) * weights) @ block.design.get(b, ones).T
                out[slices[a], slices[b]] += product / 2
                out[slices[b], slices[a]] += product.T / 2
        if not np.isfinite(out).all():
            raise InfeasibleError("some rows have no chance under parameters next to these")
        return out
