"""What a device can run, and the CPU as one. Results are NumPy arrays on any device."""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ...data_schema.rows import Floats, Ints
from ...kernels.paths import cpu
from ...kernels.paths.jobs import Paths
from ...kernels.rowwise import series, wiener
from ...kernels.rowwise.series import Series
from ..numerics.arrays import stretched
from . import progress

T = TypeVar("T")
R = TypeVar("R")
_TASK_STEPS = 30_000_000
"""About 20 ms of one core, so that Ctrl-C is quick and the threads end together."""
_TASK_ROWS = 32_768
_worker = threading.local()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process too, since a forked child has none of its parent's threads."""

    def start() -> None:
        _worker.busy = True
        np.seterr(all="ignore")

    return ThreadPoolExecutor(threads, initializer=start)


def split_paths(job: Paths, steps: float, least: int) -> list[tuple[slice, Paths]]:
    """Jobs of about `steps` steps each, and their users. A large job gives at least `least`."""
    total = len(job.users) * job.each
    size = int(max(min(steps / job.length, total / least), steps / job.length / 16, 1))
    width = max(size // job.each, 1)
    return [
        (users, job.part(users, low, min(size, job.each - low)))
        for users in (slice(u, u + width) for u in range(0, len(job.users), width))
        for low in range(0, job.each, size)
    ]


@dataclass(frozen=True)
class Device(ABC):
    """Runs the kernels. Whatever is not a kernel runs on the host's `threads`."""

    threads: int

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def histograms(self, job: Paths, bins: int) -> NDArray[np.uint32]:
        """Counts of shape (users, 2, bins + 2): at time 0, in each bin, and later or undecided."""

    @abstractmethod
    def samples(self, job: Paths) -> NDArray[np.float32]:
        """Each path's (upper, time in ticks, final Z), of shape (3, users, paths)."""

    @abstractmethod
    def series(self, terms: Series, x: Floats, cells: Ints) -> Floats:
        """Each row's value of its cell's Chebyshev series: (channels, rows)."""

    @abstractmethod
    def _densities(self, rows: tuple[Floats, ...], shape: tuple[int, int]) -> Floats: ...

    def densities(self, arguments: list[Floats], channels: int) -> Floats:
        """The closed form and its derivatives, for arguments that broadcast."""
        shape = np.broadcast_shapes(*(x.shape for x in arguments))
        if not all(shape):
            return np.empty((channels, *shape))
        full = (x if x.size == 1 else stretched(x, shape) for x in arguments)
        rows = tuple(np.require(x.ravel(), float, ["C", "W"]) for x in full)
        return self._densities(rows, (channels, math.prod(shape))).reshape(channels, *shape)

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in order. Inside a task of the pool, further work stays on its thread."""
        items = list(items)
        if self.threads == 1 or len(items) == 1 or getattr(_worker, "busy", False):
            return map(function, items)
        return _pool(self.threads, os.getpid()).map(function, items)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(self.each(function, items))


@dataclass(frozen=True)
class Cpu(Device):
    @property
    def name(self) -> str:
        return "cpu"

    def _spans(self, n: int) -> list[tuple[int, int]]:
        size = max(_TASK_ROWS // 4, min(_TASK_ROWS, -(-n // self.threads)))
        return [(low, min(low + size, n)) for low in range(0, n, size)]

    def histograms(self, job: Paths, bins: int) -> NDArray[np.uint32]:
        counts = np.zeros((len(job.users), 2 * (bins + 2)), np.uint32)
        kernel = cpu.histogram_kernel(job.kind)
        pieces = split_paths(job, _TASK_STEPS, 8 * self.threads)

        def run(piece: tuple[slice, Paths]) -> NDArray[np.uint32]:
            part = np.zeros_like(counts[piece[0]])
            kernel(*piece[1].arguments, part)
            return part

        for (users, _), part in zip(pieces, self.each(run, pieces), strict=True):
            counts[users] += part
            progress.tick(1 / len(pieces))
        return counts.reshape(len(counts), 2, -1)

    def samples(self, job: Paths) -> NDArray[np.float32]:
        out = np.empty((3, len(job.users), job.each), np.float32)
        kernel = cpu.sample_kernel(job.kind)

        def run(piece: tuple[slice, Paths]) -> None:
            users, own = piece
            part, low = np.empty((3, len(own.users), own.each), np.float32), own.first - job.first
            kernel(*own.arguments, part)
            out[:, users, low : low + own.each] = part

        self.map(run, split_paths(job, _TASK_STEPS / 8, 4 * self.threads))
        return out

    def series(self, terms: Series, x: Floats, cells: Ints) -> Floats:
        out = np.empty((terms.coefficients.shape[1], len(cells)))
        self.map(lambda span: series.evaluate(terms, x, cells, *span, out), self._spans(len(cells)))
        return out

    def _densities(self, rows: tuple[Floats, ...], shape: tuple[int, int]) -> Floats:
        out = np.empty(shape)
        self.map(lambda span: wiener.densities(rows, *span, out), self._spans(shape[1]))
        return out
