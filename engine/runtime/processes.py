"""Many independent jobs, such as groups or bootstrap draws: here, or in a process for each core."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeVar

from ...data_schema.errors import DeviceError
from ..model.parameters import InfeasibleError
from . import progress
from .checkpoint import Checkpoint
from .device import Cpu
from .options import computing

T = TypeVar("T")
R = TypeVar("R")
Job = Callable[[T, Cpu], R]
Done = Callable[[int, R], None]
START_SECONDS = 3.0
"""About what a fresh process takes to import the package and load its kernels."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Workers(Protocol):
    def run(
        self, job: Job[T, R], items: Iterator[tuple[int, T]], count: int, done: Done[R]
    ) -> None:
        """Call `done` with the number and result of each of `count` items, in any order."""


def perform(job: Job[T, R], item: T, device: Cpu) -> R:
    """One job, in whichever process. Its stages are not those of the whole work."""
    with progress.listening(), computing():
        try:
            return job(item, device)
        except InfeasibleError as error:  # Not for `computing` to word: the search steps back.
            infeasible = error
    raise infeasible


def resumable(
    job: Job[T, Any],
    numbers: Sequence[int],
    item: Callable[[int], T],
    workers: Workers,
    checkpoint: Checkpoint,
) -> list[Any]:
    """The job's result, which is JSON, for each numbered item. Saved ones are not made again."""

    def done(number: int, result: Any) -> None:
        checkpoint.write(str(number), [result])
        progress.tick(1 / len(numbers))

    left = [number for number in numbers if checkpoint.read(str(number)) is None]
    if left:
        progress.tick(1 - len(left) / len(numbers))
        workers.run(job, ((number, item(number)) for number in left), len(left), done)
    return [checkpoint.read(str(number))[0] for number in numbers]


def windowed(
    submit: Callable[[T], Any],
    finished: Callable[[list[Any]], Iterable[Any]],
    items: Iterator[tuple[int, T]],
    width: int,
    done: Done[Any],
) -> None:
    """Keep `width` futures going, so that items are loaded only as they are needed."""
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

    device: Cpu
    processes: bool = True
    """False for jobs that are too large to send, and that use the threads well."""

    def run(
        self, job: Job[T, R], items: Iterator[tuple[int, T]], count: int, done: Done[R]
    ) -> None:
        cores = self.device.threads if self.processes and self.device.name == "cpu" else 1
        warm = 0.0
        for before, (number, item) in enumerate(items):
            done(number, perform(job, item, self.device))
            warm = warm or time.perf_counter()  # The first job also loads or compiles the kernels.
            left = count - before - 1
            each = (time.perf_counter() - warm) / max(before, 1)
            if min(cores, left) > 1 and each * left * (1 - 1 / min(cores, left)) > START_SECONDS:
                return _in_processes(job, items, min(cores, left), done)


def _in_processes(job: Job[T, R], items: Iterator[tuple[int, T]], size: int, done: Done[R]) -> None:
    from joblib.externals.loky import ProcessPoolExecutor

    if os.name == "posix":
        _start_trackers()
    pool = ProcessPoolExecutor(size, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD)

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


def _start_trackers() -> None:
    """They remove the pool's semaphores after Ctrl-C or a kill, and need not warn that they do.

    Started later, they would also lift the mask of `_uninterrupted`.
    """
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_tracker

    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    try:
        resource_tracker.ensure_running()
        loky_tracker.ensure_running()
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
