"""The options that say where kernels run."""

import os
from dataclasses import dataclass

from ...data_schema.checks import require_one_of, require_whole
from .device import Cpu, Device
from .gpu import Auto, Cuda

_MAX_THREADS = 4096


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    """The options that every computation takes.

    Parameters
    ----------
    device
        "cpu", "cuda", or "auto", which takes a GPU only for large simulations (docs/gpu.md).
    threads
        How many CPU threads to use. By default, one for each core.
    """

    device: str = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        require_one_of("device", self.device, ("auto", "cpu", "cuda"))
        require_whole("threads", self.threads, 1, _MAX_THREADS)

    def open_device(self, rank: int = 0) -> Device:
        usable = getattr(os, "sched_getaffinity", None)
        threads = int(self.threads or (len(usable(0)) if usable else os.cpu_count() or 1))
        if self.device != "cuda":
            return Cpu(threads) if self.device == "cpu" else Auto(threads, rank)
        gpu = Cuda(threads, rank)
        gpu.require()
        return gpu
