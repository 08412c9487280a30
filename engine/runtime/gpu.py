"""The GPU as a device, and the device `auto`, which takes a GPU only where that pays."""

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data_schema.errors import DeviceError
from ...data_schema.notices import notice
from ...data_schema.rows import Floats, Ints
from ...kernels.paths.jobs import Paths
from ...kernels.rowwise.series import Series
from . import progress
from .device import Cpu, Device, split_paths

_LAUNCH_STEPS = 3e10
"""Path-steps in one launch, so that progress is shown and Ctrl-C is heard."""
START_UP_STEPS = 3e9
"""Path-steps that one core takes in the 5 s or so of importing CUDA and compiling a kernel."""
LEAST_STEPS = 1e8
"""A smaller job, such as the path check, takes one core under 0.1 s. It always stays on the CPU."""
_CANNOT = "Cannot use an NVIDIA GPU"
_thread = threading.local()


@dataclass(frozen=True)
class Cuda(Device):
    """Paths and the pass over rows run on the GPU. The small exact tables stay with the threads."""

    rank: int = 0
    """Processes on one host take its GPUs in turn, by their ranks."""
    blocks: int = 32_768
    """Blocks in a launch, about: several waves on the largest GPUs."""
    paths_per_thread: int = 64
    """At least, where there are enough: over many paths, the threads' loads even out."""

    @property
    def name(self) -> str:
        return "cuda"

    @contextmanager
    def _kernels(self) -> Iterator[Any]:
        """The module of CUDA kernels. Any failure of its own becomes an error of one line."""
        try:
            from ...kernels import cuda as kernels

            # Each selection pushes a context, so a thread makes it once.
            if self.rank and getattr(_thread, "rank", 0) != self.rank:
                kernels.cuda.select_device(self.rank % len(kernels.cuda.gpus))
                _thread.rank = self.rank
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Grid size")  # Colour codes may come first.
                yield kernels
        except Exception as error:
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            if isinstance(error, MemoryError) or "OUT_OF_MEMORY" in cause:
                cause = "it is out of memory"
            raise DeviceError(f"{_CANNOT}: {cause.rstrip('.')}.") from error

    def _launch(
        self, kernel: Callable[[Any], Any], inputs: Iterable[Any], shape: tuple[int, ...], kind: Any
    ) -> NDArray[Any]:
        """Run one thread for each entry of the output, its first axis aside."""
        with self._kernels() as gpu:
            out = gpu.cuda.device_array(shape, kind)
            sent = [gpu.cuda.to_device(x) if isinstance(x, np.ndarray) else x for x in inputs]
            kernel(gpu)[-(-math.prod(shape[1:]) // gpu.THREADS), gpu.THREADS](*sent, out)
            return np.asarray(out.copy_to_host())

    def require(self) -> None:
        """Raise a `DeviceError` unless a tiny kernel really runs in this process."""
        if find_spec("numba_cuda") is None and not os.environ.get("NUMBA_ENABLE_CUDASIM"):
            raise DeviceError(f"{_CANNOT} without numba-cuda: install the cuda extra.")
        if self._launch(lambda gpu: gpu.probe_kernel(), (), (1,), np.int32)[0] != 1:
            raise DeviceError(f"{_CANNOT}: a test kernel gave the wrong result.")

    def histograms(self, job: Paths, bins: int) -> NDArray[np.uint32]:
        counts = np.zeros((len(job.users), 2 * (bins + 2)), np.uint32)
        pieces = split_paths(job, _LAUNCH_STEPS, 1)
        with self._kernels() as gpu:
            kernel, send = gpu.histogram_kernel(job.kind._replace(gpu=True)), gpu.cuda.to_device
            for users, piece in pieces:
                rules, ids, *numbers = piece.arguments
                most = piece.each // (self.paths_per_thread * gpu.THREADS)
                grid = len(ids), max(min(self.blocks // len(ids), most), 1)
                part = send(counts[users])
                kernel[grid, gpu.THREADS](send(rules), send(ids), *numbers, part)
                part.copy_to_host(counts[users])
                progress.tick(1 / len(pieces))
        return counts.reshape(len(counts), 2, -1)

    def samples(self, job: Paths) -> NDArray[np.float32]:
        kind, shape = job.kind._replace(gpu=True), (3, len(job.users), job.each)
        return self._launch(lambda gpu: gpu.sample_kernel(kind), job.arguments, shape, np.float32)

    def series(self, terms: Series, x: Floats, cells: Ints) -> Floats:
        shape = (terms.coefficients.shape[1], len(cells))
        return self._launch(lambda gpu: gpu.series_kernel(), (*terms, x, cells), shape, float)

    def _densities(self, rows: tuple[Floats, ...], shape: tuple[int, int]) -> Floats:
        return self._launch(lambda gpu: gpu.density_kernel(), rows, shape, float)


@dataclass
class _Usage:
    steps: float = 0.0
    """Path-steps of the large jobs that have been asked for."""
    on_gpu: bool | None = None
    """None until the GPU has been tried."""


@dataclass(frozen=True)
class Auto(Cpu):
    """The CPU, until its histograms of paths would have paid for starting a GPU.

    All other kernels do too little with each byte to gain from the trip there. So most jobs never
    import CUDA, and one whose GPU fails carries on without it.
    """

    rank: int = 0
    usage: _Usage = field(default_factory=_Usage, compare=False)

    @property
    def name(self) -> str:
        return "cuda" if self.usage.on_gpu else "cpu"

    def histograms(self, job: Paths, bins: int) -> NDArray[np.uint32]:
        usage, gpu = self.usage, Cuda(self.threads, self.rank)
        large = job.steps > LEAST_STEPS and usage.on_gpu is not False
        usage.steps += job.steps if large else 0
        if large and usage.steps > START_UP_STEPS * self.threads:
            try:
                if usage.on_gpu is None:
                    gpu.require()
                usage.on_gpu = True
                return gpu.histograms(job, bins)
            except DeviceError as error:
                if usage.on_gpu:
                    notice(f"{error} The work goes on on the CPU.")
                usage.on_gpu = False
        return super().histograms(job, bins)
