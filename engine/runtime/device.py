"""Where kernels run: a pool of CPU threads, or a GPU. Results are NumPy arrays either way."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...data_schema.errors import DeviceError, ModelError
from ...kernels.paths import cpu as paths_cpu
from ...kernels.paths.jobs import Paths
from ...kernels.rowwise import series, wiener
from ..numerics.autodiff import Floats, Ints
from . import progress

T = TypeVar("T")
R = TypeVar("R")
_TASK_STEPS = (
    30_000_000  # About 20 ms of one core, so that Ctrl-C is quick and threads end together.
)
_TASK_ROWS = 32_768
_worker = threading.local()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process too, since a forked child has none of its parent's threads."""

    def start() -> None:
        _worker.busy = True
        np.seterr(all="ignore")

    return ThreadPoolExecutor(threads, initializer=start)


def _pieces(job: Paths, steps: float, least: int) -> list[tuple[slice, slice]]:
    """(users, paths) of about `steps` steps each; a large job gives at least `least`."""
    total = len(job.users) * job.each
    size = int(max(min(steps / job.length, total / least), steps / job.length / 16, 1))
    users = max(size // job.each, 1)
    return [
        (slice(u, u + users), slice(p, min(p + size, job.each)))
        for u in range(0, len(job.users), users)
        for p in range(0, job.each, size)
    ]


def _arguments(job: Paths, users: slice, paths: slice) -> tuple[Any, ...]:
    return (
        job.rules[users],
        job.users[users],
        job.seed,
        job.first + paths.start,
        paths.stop - paths.start,
    )


@dataclass(frozen=True)
class Cpu:
    threads: int
    name = "cpu"

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in order. Inside a task of the pool, further work stays on its thread."""
        items = list(items)
        if self.threads == 1 or len(items) == 1 or getattr(_worker, "busy", False):
            return map(function, items)
        return _pool(self.threads, os.getpid()).map(function, items)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(self.each(function, items))

    def _spans(self, n: int) -> list[tuple[int, int]]:
        size = max(_TASK_ROWS // 4, min(_TASK_ROWS, -(-n // self.threads)))
        return [(low, min(low + size, n)) for low in range(0, n, size)]

    def histograms(self, job: Paths, bins: int) -> NDArray[np.uint32]:
        """Counts of shape (users, 2, bins + 2): at time 0, in each bin, and later or undecided."""
        counts = np.zeros((len(job.users), 2 * (bins + 2)), np.uint32)
        kernel, pieces = (
            paths_cpu.histogram_kernel(job.kind),
            _pieces(job, _TASK_STEPS, 8 * self.threads),
        )

        def run(piece: tuple[slice, slice]) -> NDArray[np.uint32]:
            part = np.zeros_like(counts[piece[0]])
            kernel(*_arguments(job, *piece), part)
            return part

        for (users, _), part in zip(pieces, self.each(run, pieces), strict=True):
            counts[users] += part
            progress.tick(1 / len(pieces))
        return counts.reshape(len(counts), 2, -1)

    def samples(self, job: Paths) -> NDArray[np.float32]:
        """Each path's (upper, time in ticks, final Z), of shape (3, users, paths)."""
        out = np.empty((3, len(job.users), job.each), np.float32)
        kernel = paths_cpu.sample_kernel(job.kind)

        def run(piece: tuple[slice, slice]) -> None:
            part = np.empty(out[:, piece[0], piece[1]].shape, np.float32)
            kernel(*_arguments(job, *piece), part)
            out[:, piece[0], piece[1]] = part

        self.map(run, _pieces(job, _TASK_STEPS / 8, 4 * self.threads))
        return out

    def series(self, terms: series.Series, x: Floats, cells: Ints) -> Floats:
        out = np.empty((terms.coefficients.shape[1], len(cells)))
        self.map(lambda span: series.evaluate(terms, x, cells, *span, out), self._spans(len(cells)))
        return out

    def densities(self, arguments: list[Floats], channels: int) -> Floats:
        """The closed form and its derivatives, for arguments that broadcast."""
        shape = np.broadcast_shapes(*(x.shape for x in arguments))
        full = (
            x if x.size == 1 else np.broadcast_to(x, shape) if x.shape != shape else x
            for x in arguments
        )
        rows = tuple(np.require(x.ravel(), float, ["C", "W"]) for x in full)
        return (self._densities(rows, channels) if all(shape) else np.empty(0)).reshape(
            channels, *shape
        )

    def _densities(self, rows: tuple[Floats, ...], channels: int) -> Floats:
        out = np.empty((channels, max(map(len, rows))))
        self.map(lambda span: wiener.densities(rows, *span, out), self._spans(out.shape[1]))
        return out


@contextmanager
def _gpu() -> Iterator[Any]:
    """The CUDA kernels. The driver's failures become the package's own error."""
    from ...kernels import cuda

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")
            yield cuda
    except Exception as error:
        if isinstance(error, MemoryError) or "OUT_OF_MEMORY" in str(error):
            raise DeviceError("the GPU is out of memory: free some, or use --device cpu") from error
        raise


@dataclass(frozen=True)
class Cuda(Cpu):
    """Paths and the pass over rows run on the GPU. The small exact tables stay with the threads."""

    blocks: int = 32_768
    """Blocks in a launch, about: several waves on the largest GPUs."""
    paths_per_thread: int = 64
    """At least, where there are enough: over many paths, the threads' loads even out."""
    name = "cuda"

    def histograms(self, job: Paths, bins: int) -> NDArray[np.uint32]:
        with _gpu() as gpu:
            kernel, send = gpu.histogram_kernel(job.kind._replace(gpu=True)), gpu.cuda.to_device
            counts = np.zeros((len(job.users), 2 * (bins + 2)), np.uint32)
            pieces = _pieces(job, 1000 * _TASK_STEPS, 1)
            for users, paths in pieces:
                rules, ids, seed, first, count = _arguments(job, users, paths)
                shares = max(
                    min(self.blocks // len(ids), count // (self.paths_per_thread * gpu.THREADS)), 1
                )
                part = send(counts[users])
                kernel[(len(ids), shares), gpu.THREADS](
                    send(rules), send(ids), seed, first, count, part
                )
                part.copy_to_host(counts[users])
                progress.tick(1 / len(pieces))
        return counts.reshape(len(counts), 2, -1)

    def samples(self, job: Paths) -> NDArray[np.float32]:
        with _gpu() as gpu:
            kernel = gpu.sample_kernel(job.kind._replace(gpu=True))
            inputs = (job.rules, job.users, job.seed, job.first, job.each)
            return _launch(gpu, kernel, inputs, (3, len(job.users), job.each), np.float32)

    def series(self, terms: series.Series, x: Floats, cells: Ints) -> Floats:
        with _gpu() as gpu:
            shape = (terms.coefficients.shape[1], len(cells))
            return _launch(gpu, gpu.series_kernel(), (*terms, x, cells), shape, np.float64)

    def _densities(self, rows: tuple[Floats, ...], channels: int) -> Floats:
        with _gpu() as gpu:
            shape = (channels, max(map(len, rows)))
            return _launch(gpu, gpu.density_kernel(), rows, shape, np.float64)


def _launch(
    gpu: Any, kernel: Any, inputs: Iterable[Any], shape: tuple[int, ...], kind: Any
) -> NDArray[Any]:
    """One thread for each entry of the output, its first axis aside."""
    out = gpu.cuda.device_array(shape, kind)
    sent = [gpu.cuda.to_device(x) if isinstance(x, np.ndarray) else x for x in inputs]
    kernel[-(-int(np.prod(shape[1:])) // gpu.THREADS), gpu.THREADS](*sent, out)
    return np.asarray(out.copy_to_host())


@cache
def _missing() -> str | None:
    """What keeps CUDA from working here, if anything."""
    from importlib.util import find_spec

    if find_spec("numba_cuda") is None:
        return "the package numba-cuda is not installed (it comes with ddm-engine's cuda extra)"
    try:
        from ...kernels.cuda import cuda
    except Exception as error:  # A broken install must not take the CPU down with it.
        return f"numba-cuda does not load ({error})"
    return None if cuda.is_available() else "no NVIDIA GPU with a working driver was found"


def choose_device(name: str = "auto", threads: int | None = None) -> Cpu:
    if name not in ("auto", "cpu", "cuda"):
        raise ModelError(f"device must be auto, cpu or cuda, not {name!r}")
    if threads is None:
        usable = getattr(os, "sched_getaffinity", None)
        threads = len(usable(0)) if usable else os.cpu_count() or 1
    if not 1 <= threads <= 4096:
        raise ModelError(f"threads must be between 1 and 4096, not {threads}")
    if name == "cuda" and _missing():
        raise DeviceError(f"cannot use the device cuda: {_missing()}")
    return Cpu(threads) if name == "cpu" or _missing() else Cuda(threads)
