"""A Dask cluster. Its workers run the functions that run locally, each on a device of its own."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakSet

from ... import __version__
from ...data_schema.errors import DeviceError
from . import progress
from .device import Device, R, T
from .options import DeviceOptions
from .processes import Done, Items, Job, perform, windowed

CONNECT_SECONDS = 3
"""For the scheduler to answer, and again for a first worker to be there."""
DESERTED_SECONDS = 60
"""For a worker to come back, if all are gone in the middle of the work."""


@dataclass(frozen=True)
class _DeviceAssignment:
    """Which device each worker opens."""

    device: str
    ranks: dict[str, int]
    """By a worker's name, its place among those on its host."""

    def open(self) -> Device:
        from distributed import get_worker

        return _worker_device(self.device, self.ranks.get(str(get_worker().name), 0))


@cache
def _worker_device(name: str, rank: int) -> Device:
    return DeviceOptions(device=name, threads=1).open_device(rank)


def _on_worker(devices: _DeviceAssignment, job: Job[T, R], item: T) -> R:
    return perform(job, item, devices.open())


def _version() -> str:
    return __version__


def _itself(value: T) -> T:
    return value


@dataclass(frozen=True)
class DaskCluster:
    """Dask keeps the recipe of every result, and makes again what a dead worker held."""

    client: Any
    devices: _DeviceAssignment
    threads: int
    futures: WeakSet[Any] = field(default_factory=WeakSet)
    """Those that are still in use."""

    @property
    def workers(self) -> int:
        return len(self.devices.ranks)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():  # Scattered data would be lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self.client.submit(function, *arguments, pure=False)
        self.futures.add(future)
        return future

    def release(self) -> None:
        """Drop the waiting tasks and the rows that workers keep, whoever still refers to them."""
        for future in list(self.futures):
            future.release()

    def submit(self, job: Any, item: Any) -> Any:
        """A future of `job(item, device)`. Either argument may be a future."""
        return self._submit(_on_worker, self.devices, job, item)

    def results(self, futures: Sequence[Any]) -> Iterator[Any]:
        """In order."""
        for future in futures:
            if not future.done():
                self._finished([future])
            yield future.result()
            progress.tick(1 / len(futures))

    def run(self, job: Job[T, R], items: Items[T], count: int, done: Done[R]) -> None:
        shared = self._submit(_itself, job)
        windowed(lambda x: self.submit(shared, x), self._finished, items, 3 * self.threads, done)

    def _finished(self, futures: list[Any]) -> list[Any]:
        """Wait for one of the futures, as long as there is a worker to wait for."""
        from distributed import wait

        staffed = time.monotonic()
        while not (finished := [future for future in futures if future.done()]):
            try:
                with self.client.as_current():
                    wait(futures, timeout=1, return_when="FIRST_COMPLETED")
            except TimeoutError:
                # A client that has lost its scheduler soon cancels the futures itself.
                if self.client.status != "running" or self.client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > DESERTED_SECONDS:
                    raise DeviceError("The Dask cluster has lost all its workers.") from None
        return finished


@contextmanager
def connected(scheduler: Any, device: str) -> Iterator[DaskCluster]:
    """`scheduler` is an address, or a `Client`, which stays open."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise DeviceError("A scheduler needs Dask, which comes with the dask extra.") from None
    with ExitStack() as stack:
        if isinstance(scheduler, str):
            scheduler = stack.enter_context(_client(scheduler))
        if not isinstance(scheduler, Client) or scheduler.status != "running":
            raise DeviceError("scheduler must be an address, or a Dask Client that is running.")
        try:
            cluster = _surveyed(scheduler, device)
            stack.callback(cluster.release)
            yield cluster
        except KilledWorker:
            raise DeviceError(
                "Several Dask workers died on one task, perhaps for want of memory. Lower --memory."
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or scheduler.status != "running":
                raise DeviceError("The connection to the Dask scheduler was lost.") from None
            raise


def _client(address: str) -> Any:
    from distributed import Client, Security
    from distributed.comm.addressing import get_address_host

    try:  # A Client that meets either of these faults prints a traceback as it is dropped.
        get_address_host(address)
        secure = address.startswith(("tls:", "wss:"))
        if secure and not Security().get_connection_args("client")["ssl_context"]:
            raise DeviceError(f"{address} needs certificates: set Dask's distributed.comm.tls.")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError):
        raise DeviceError(
            f"Cannot reach a Dask scheduler at {address!r}. Check that it is running, and that "
            "the address is like tcp://HOST:PORT."
        ) from None


def _require_package(client: Any) -> None:
    """The scheduler needs it too, since it unpickles the tasks."""
    versions = client.run(_version, on_error="return")
    try:
        versions[client.scheduler.address] = client.run_on_scheduler(_version)
    except ImportError:
        versions[client.scheduler.address] = None
    for address, version in versions.items():
        if version != __version__ and not isinstance(version, OSError):  # Or it has just died.
            raise DeviceError(f"Install ddm-engine {__version__} for the Dask process {address}.")


def _surveyed(client: Any, device: str) -> DaskCluster:
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        command = f"dask worker {client.scheduler.address}"
        raise DeviceError(f"The Dask cluster has no workers. Start one: {command}") from None
    _require_package(client)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    seen: Counter[str] = Counter()
    ranks = {}
    for worker in sorted(workers, key=lambda each: str(each["name"])):
        ranks[str(worker["name"])] = seen[worker["host"]]
        seen[worker["host"]] += 1
    return DaskCluster(
        client, _DeviceAssignment(device, ranks), max(sum(w["nthreads"] for w in workers), 1)
    )
