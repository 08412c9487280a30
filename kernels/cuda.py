"""The CUDA kernels. This is the only module that imports `numba.cuda`."""

from functools import cache
from typing import Any

import numpy as np
from numpy import float32, float64, int32, uint32

from .paths.path import RUNNING, Kind, advance, begin, cell, finish, load
from .paths.random import philox
from .rowwise.series import GROUP, MAX_AXES, MAX_CHANNELS, MAX_DEGREE, Series, write_run
from .rowwise.wiener import write_density

# numba-cuda 0.30 refers to this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda  # noqa: E402

__all__ = ["cuda"]

THREADS = 64
"""A block serves one user, so a small one wastes little on a user with few paths."""
SHARED_CELLS = 1024
"""Cells of a histogram that a block counts in shared memory. The rest go straight to global."""
_BASIS = MAX_AXES * MAX_DEGREE


@cache
def probe_kernel() -> Any:
    """Writes a 1. Only a launch shows whether the driver, the compiler and the card all work."""

    def probe(out: Any) -> None:
        out[0] = 1

    return cuda.jit(probe)


@cache
def histogram_kernel(kind: Kind) -> Any:
    """Grid: (users, shares). Each (user, path) is run by one thread, from its start to its end.

    Paths differ in length and a warp waits for its slowest thread. So there is one flat loop over
    blocks of steps, in which a thread takes up its next path as soon as one ends.
    """

    def histogram(rules: Any, users: Any, seed: Any, first: Any, count: Any, counts: Any) -> None:
        tally = cuda.shared.array(SHARED_CELLS, uint32)
        thread, u = cuda.threadIdx.x, cuda.blockIdx.x
        for i in range(thread, SHARED_CELLS, THREADS):
            tally[i] = 0
        cuda.syncthreads()

        rule, user, bins = load(rules, u), users[u], int32(counts.shape[1] // 2 - 2)
        stride, end = uint32(cuda.gridDim.y * THREADS), uint32(first + count)
        path, block = uint32(first + cuda.blockIdx.y * THREADS + thread), uint32(0)
        z, push = begin(rule, seed, user, path, kind)
        while path < end:
            state = advance(rule, z, push, block, philox(seed, user, path, block), kind)
            z, block = state[1], uint32(block + uint32(1))
            if state[2] != int32(RUNNING):
                upper, time = finish(rule, seed, user, path, state, kind)
                place = cell(upper, time, bins)
                if place < int32(SHARED_CELLS):
                    cuda.atomic.add(tally, place, uint32(1))
                else:
                    cuda.atomic.add(counts, (u, place), uint32(1))
                path, block = uint32(path + stride), uint32(0)
                z, push = begin(rule, seed, user, path, kind)

        cuda.syncthreads()
        for i in range(thread, min(SHARED_CELLS, counts.shape[1]), THREADS):
            if tally[i]:
                cuda.atomic.add(counts, (u, i), tally[i])

    return cuda.jit(fastmath=True)(histogram)


@cache
def sample_kernel(kind: Kind) -> Any:
    """One thread for each (user, path), which writes its (upper, time, final Z) to `out`."""

    def sample(rules: Any, users: Any, seed: Any, first: Any, count: Any, out: Any) -> None:
        u, at = cuda.grid(1) // count, cuda.grid(1) % count
        if u >= len(users):
            return
        rule, user, path, block = load(rules, u), users[u], uint32(first + at), uint32(0)
        z, push = begin(rule, seed, user, path, kind)
        state = (z, z, int32(RUNNING))
        while state[2] == int32(RUNNING):
            state = advance(rule, state[1], push, block, philox(seed, user, path, block), kind)
            block = uint32(block + uint32(1))
        upper, time = finish(rule, seed, user, path, state, kind)
        out[0, u, at], out[1, u, at], out[2, u, at] = float32(upper), time, state[1]

    return cuda.jit(fastmath=True)(sample)


@cache
def series_kernel() -> Any:
    """One thread for each row."""

    def rows(
        offsets: Any, orders: Any, coefficients: Any, degrees: Any, x: Any, cells: Any, out: Any
    ) -> None:
        scratch = (
            cuda.local.array((_BASIS, 1), float64),
            cuda.local.array((GROUP, 1), float64),
            cuda.local.array((MAX_CHANNELS, 1), float64),
        )
        i, series = cuda.grid(1), Series(offsets, orders, coefficients, degrees)
        if i < len(cells):
            write_run(series, x, cells[i], i, 1, scratch, out)

    return cuda.jit(rows)


@cache
def density_kernel() -> Any:
    """One thread for each row."""

    def densities(side: Any, t: Any, drift: Any, bound: Any, start: Any, sd: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < out.shape[1]:
            write_density((side, t, drift, bound, start, sd), i, out)

    return cuda.jit(densities)
