"""A real cluster of two worker processes, on loopback."""

import os
import socket
import sys
from contextlib import contextmanager

import numpy as np
import pyarrow.parquet as pq
import pytest
from scale_helpers import (
    HELD,
    MODEL,
    STREAMED,
    assert_same,
    campaign,
    content,
    fit,
    run,
    with_column,
)

import ddm_engine as ddm
from ddm_engine.data_schema.io.parts import ParquetPart
from ddm_engine.engine.numerics.arithmetic import InfeasibleError
from ddm_engine.engine.runtime import dask as cluster
from ddm_engine.engine.runtime import progress

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
psutil = pytest.importorskip("psutil", reason="comes with the dask extra")


def local_cluster(workers):
    """Its scheduler's health page, which has no switch, is on a free loopback port."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as servers, distributed.Client(servers, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("shards") / "data.parquet"
    pq.write_table(campaign(), path, row_group_size=6000)
    return path


@contextmanager
def killing_a_worker(client, stage):
    """One that holds results, once the stage has made some progress."""
    client.wait_for_workers(2)
    processes = client.run(os.getpid)

    class Killer(progress.Listener):
        ticks, victim = None, None

        def stage(self, description):
            if description.startswith(stage) and self.ticks is None:
                self.ticks = 0

        def tick(self, share):
            if share and self.ticks is not None and not self.victim:
                held = client.has_what()
                self.victim = processes[max(held, key=lambda worker: len(held[worker]))]
                psutil.Process(self.victim).kill()

    with progress.listening(killer := Killer()):
        yield
    assert killer.victim


@pytest.mark.parametrize("memory", [512, HELD, STREAMED])
def test_workers_read_their_own_shards(client, path, memory, monkeypatch):
    expected = fit(path)
    read, reads = ParquetPart.read, []
    monkeypatch.setattr(ParquetPart, "read", lambda *a: reads.append(a[1]) or read(*a))
    monkeypatch.chdir(path.parent)
    assert_same(fit(path.name, scheduler=client, memory=memory), expected)
    assert sum("x" in columns for columns in reads) == 2  # Only the samples for the checks.


@pytest.mark.parametrize("changes", [{"cluster": "site"}, {"mu1": "~ 1"}, {"where": "site < 30"}])
def test_a_table_is_sent_in_shards(client, changes):
    model = MODEL.replace(**changes)
    assert_same(fit(campaign(), model, scheduler=client, memory=STREAMED), fit(campaign(), model))


@pytest.mark.parametrize("memory", [HELD, STREAMED])
def test_draws_equal_the_local_ones(client, path, memory):
    found = fit(path, scheduler=client, bootstrap=3, memory=memory)
    assert found.bse.to_numpy() == pytest.approx(fit(path, bootstrap=3).bse.to_numpy(), rel=0.01)


def test_a_workers_error_reaches_the_user(client, tmp_path):
    table = with_column(campaign(), "w", np.where(np.arange(len(campaign())) == 45_000, -1, 1))
    pq.write_table(table, tmp_path / "bad.parquet", row_group_size=6000)
    with pytest.raises(ddm.DataError, match=r"bad\.parquet: The weight column"):
        fit(tmp_path, MODEL.replace(weight="w"), scheduler=client, memory=STREAMED)


def test_a_search_learns_that_a_point_is_infeasible(client):
    def refuse(item, device):
        raise InfeasibleError("no chance")

    with cluster.connected(client, "cpu") as workers, pytest.raises(InfeasibleError):
        list(workers.results([workers.submit(refuse, 0)]))


def test_the_command_takes_an_address(client, path):
    arguments = (path, "-m", "leaky", "--by", "site")
    result = run(*arguments, "--scheduler", client.scheduler.address)
    assert (result.exit_code, result.stdout) == (0, run(*arguments).stdout)


@pytest.mark.parametrize(("stage", "memory"), [("Reading", STREAMED), ("A pass", HELD)])
def test_a_killed_worker_changes_no_estimate(client, path, stage, memory):
    with killing_a_worker(client, stage):
        found = fit(path, scheduler=client, memory=memory)
    assert_same(found, fit(path))


def test_a_killed_worker_changes_no_group_and_no_draw(client, path):
    with killing_a_worker(client, "Fitting"):
        found = fit(path, by="site", scheduler=client)
    assert found.table() == fit(path, by="site", threads=1).table()
    with killing_a_worker(client, "Bootstrap"):
        found = fit(campaign(3000), bootstrap=20, scheduler=client)
    assert content(found) == content(fit(campaign(3000), bootstrap=20))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(cluster, "DESERTED_SECONDS", 0)


def test_an_unreachable_scheduler_is_an_error(path, impatient):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for scheme in ("tcp", "misspelt"):
            with pytest.raises(ddm.DeviceError, match="Cannot reach a Dask scheduler"):
                fit(path, scheduler=f"{scheme}://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ddm.DeviceError, match="needs certificates"):
            fit(path, scheduler=f"tls://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(ddm.DeviceError, match="must be an address"):
        fit(path, scheduler=8786)


def test_a_cluster_without_workers_is_an_error(path, impatient):
    with local_cluster(0) as servers, pytest.raises(ddm.DeviceError, match="has no workers"):
        fit(path, scheduler=servers.scheduler_address)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda servers: servers.scale(0), "lost all its workers"),
        (lambda servers: servers.close(), "was lost"),
    ],
    ids=["workers", "scheduler"],
)
def test_a_cluster_that_goes_away_is_an_error(path, impatient, fault, message):
    class Saboteur(progress.Listener):
        def stage(self, description):
            fault(servers)

    with (
        local_cluster(1) as servers,
        progress.listening(Saboteur()),
        pytest.raises(ddm.DeviceError, match=message),
    ):
        fit(path, scheduler=servers.scheduler_address, memory=STREAMED)


def test_without_dask_the_error_names_the_extra(path, client, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ddm.DeviceError, match="dask extra"):
        fit(path, scheduler=client)
