"""Many independent jobs, such as groups or bootstrap draws: here, or in a process for each core."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from ...data_schema.errors import DeviceError
from ..numerics.arithmetic import arithmetic
from . import progress
from .checkpoint import Checkpoint
from .device import Cpu, Device, R, T

Items = Iterator[tuple[int, T]]
"""Each with its number."""
Job = Callable[[T, Device], R]
Done = Callable[[int, R], None]
START_SECONDS = 3.0
"""About what a fresh process takes to import the package and load its kernels."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Workers(Protocol):
    def run(self, job: Job[T, R], items: Items[T], count: int, done: Done[R]) -> None:
        """Call `done` with the number and result of each of `count` items, in any order."""


def perform(job: Job[T, R], item: T, device: Device) -> R:
    """One job, in whichever process. Its stages are not those of the whole work."""
    with progress.listening(), arithmetic():
        return job(item, device)


def resumable(
    job: Job[T, Any], numbers: list[int], item: Callable[[int], T], on: Workers, saved: Checkpoint
) -> list[Any]:
    """The job's result, which is JSON, for each numbered item. Saved ones are not made again."""

    def done(number: int, result: Any) -> None:
        saved.write(str(number), [result])
        progress.tick(1 / len(numbers))

    if left := [number for number in numbers if saved.read(str(number)) is None]:
        progress.tick(1 - len(left) / len(numbers))
        on.run(job, ((number, item(number)) for number in left), len(left), done)
    return [saved.read(str(number))[0] for number in numbers]


def windowed(
    submit: Callable[[T], Any], finished: Any, items: Items[T], width: int, done: Done[R]
) -> None:
    """Keep `width` futures going, so that items are loaded only as they are needed.

    `finished` waits for some of a list of futures, and returns those.
    """
    running: dict[Any, int] = {}
    while True:
        running |= {submit(item): number for number, item in islice(items, width - len(running))}
        if not running:
            return
        for future in finished(list(running)):
            done(running.pop(future), future.result())


@dataclass(frozen=True)
class Local:
    """Small jobs are bound by the GIL. They move to processes once that is seen to pay."""

    device: Device
    processes: bool = True
    """False for jobs that are too large to send, and that use the threads well."""

    def run(self, job: Job[T, R], items: Items[T], count: int, done: Done[R]) -> None:
        # A worker of someone's multiprocessing.Pool is a daemon, which may not start processes.
        allowed, warm = self.processes and not multiprocessing.current_process().daemon, 0.0
        for before, (number, item) in enumerate(items):
            done(number, perform(job, item, self.device))
            warm = warm or time.perf_counter()  # The first job also loads or compiles the kernels.
            left = count - before - 1
            size = min(self.device.threads, left) if allowed and self.device.name == "cpu" else 1
            seconds_left = left * (time.perf_counter() - warm) / max(before, 1)
            if size > 1 and seconds_left * (1 - 1 / size) > START_SECONDS:
                return _in_processes(job, items, size, done)


def _in_processes(job: Job[T, R], items: Items[T], size: int, done: Done[R]) -> None:
    from loky import ProcessPoolExecutor

    with _quiet_trackers():
        pool = ProcessPoolExecutor(size, initializer=partial(_serve, os.getpid()), env=_ONE_THREAD)

    def submit(item: T) -> Any:
        with _uninterrupted():
            return pool.submit(perform, job, item, Cpu(1))

    try:
        windowed(submit, lambda some: wait(some, None, FIRST_COMPLETED).done, items, 2 * size, done)
    except BrokenExecutor:
        raise DeviceError(
            "A worker process was killed, perhaps for want of memory. Lower --threads or --memory."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _quiet_trackers() -> Iterator[None]:
    """Start the helper processes that remove a pool's semaphores after Ctrl-C or a kill.

    Each starts with the first semaphore that it tracks, and would warn of every one that it
    removes. Started later, they would also lift the mask of `_uninterrupted`.
    """
    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    try:
        multiprocessing.get_context("spawn").Lock()
        yield
    finally:
        del os.environ["PYTHONWARNINGS"]
        os.environ.update({"PYTHONWARNINGS": before} if before else {})


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Processes that start inside never see Ctrl-C, which would have each print a traceback."""
    if os.name != "posix":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(parent: int) -> None:
    """Have this worker end with its parent, even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
