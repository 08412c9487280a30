"""The CPU twin of the CUDA path kernels.

Paths run side by side in lanes, one block at a time, in plain loops that LLVM vectorises. After
each block the paths that have ended are moved out, so that no lane idles.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import float32, int32, uint32, uint64

from ..jit import Number, compiled, path_code
from .path import RUNNING, Kind, Rule, advance, begin, cell, finish, load
from .random import philox

LANES = 1024
_PAD = 16  # Loops run over whole vectors; the spare lanes are ignored.


@path_code
def _lanes() -> Any:
    width = LANES + 5 * _PAD  # Rows that lie a multiple of 4 KiB apart would collide in the cache.
    words, integers = np.zeros((7, width), np.uint32), np.zeros((2, width), np.int32)
    return words, integers, np.zeros((5, width), np.float32)


def _walker(kind: Kind, keep: bool) -> Callable[..., Any]:
    """Numba vectorises a function before inlining it, so these loops must close over `kind`."""

    @path_code
    def walk(rule: Rule, seed: Number, user: Number, first: int, count: int, lanes: Any) -> Any:
        """Run `count` paths. Returns (path, before, z, stop), in the order of their ending."""
        words, integers, floats = lanes
        a, b, c, d, path, ended_path = words[0], words[1], words[2], words[3], words[4], words[5]
        stop, ended_stop = integers[0], integers[1]
        z, push, before = floats[0], floats[1], floats[2]
        ended_z, ended_before = floats[3], floats[4]
        for i in range(count):
            path[i] = uint32(first + i)
            z[i], push[i] = begin(rule, seed, user, path[i], kind)
        live, ended, block = uint64(count), uint64(0), uint32(0)
        while live:
            padded = live if count < _PAD else (live + uint64(_PAD - 1)) & ~uint64(_PAD - 1)
            for j in range(padded):
                a[j], b[j], c[j], d[j] = philox(seed, user, path[j], block)
            for j in range(padded):
                own = push[j] if kind.varied else rule.push
                drawn = a[j], b[j], c[j], d[j]
                last, z[j], stop[j] = advance(rule, z[j], own, block, drawn, kind)
                if kind.continuous:
                    before[j] = last
            kept = uint64(0)
            for j in range(live):
                number, value, step = path[j], z[j], stop[j]
                ended_z[ended], ended_stop[ended] = value, step
                if keep or kind.continuous or kind.delayed:
                    ended_path[ended] = number
                if kind.continuous:
                    ended_before[ended] = before[j]
                path[kept], z[kept] = number, value
                if kind.varied:
                    push[kept] = push[j]
                running = uint64(step == int32(RUNNING))
                kept, ended = kept + running, ended + (uint64(1) - running)
            live, block = kept, uint32(block + uint32(1))
        return ended_path, ended_before, ended_z, ended_stop

    return walk


def _name(kind: Kind) -> str:
    return "_" + "".join(str(int(flag)) for flag in kind)


@cache
def histogram_kernel(kind: Kind) -> Callable[..., None]:
    """Adds each user's paths to its row of `counts`, of shape (users, 2 (bins + 2))."""
    walk = _walker(kind, keep=False)

    def histogram(rules: Any, users: Any, seed: Any, first: int, count: int, counts: Any) -> None:
        lanes = _lanes()
        cells = lanes[0][6]
        bins = int32(counts.shape[1] // 2 - 2)
        for u in range(len(users)):
            rule, user, row = load(rules, u), users[u], counts[u]
            for done in range(0, count, LANES):
                n = min(LANES, count - done)
                path, before, z, stop = walk(rule, seed, user, first + done, n, lanes)
                for i in range(n):
                    state = before[i], z[i], stop[i]
                    upper, time = finish(rule, seed, user, path[i], state, kind)
                    cells[i] = cell(upper, time, bins)
                for i in range(n):
                    row[cells[i]] += 1

    return compiled(histogram, _name(kind))


@cache
def sample_kernel(kind: Kind) -> Callable[..., None]:
    """Writes each path's (upper, time, final Z) to `out`, of shape (3, users, count)."""
    walk = _walker(kind, keep=True)

    def sample(rules: Any, users: Any, seed: Number, first: int, count: int, out: Any) -> None:
        lanes = _lanes()
        sides, times = np.empty(LANES, np.float32), np.empty(LANES, np.float32)
        for u in range(len(users)):
            rule, user = load(rules, u), users[u]
            for done in range(0, count, LANES):
                n = min(LANES, count - done)
                path, before, z, stop = walk(rule, seed, user, first + done, n, lanes)
                for i in range(n):
                    state = before[i], z[i], stop[i]
                    upper, time = finish(rule, seed, user, path[i], state, kind)
                    sides[i], times[i] = float32(upper), time
                for i in range(n):
                    at = path[i] - first
                    out[0, u, at], out[1, u, at], out[2, u, at] = sides[i], times[i], z[i]

    return compiled(sample, _name(kind))
