"""Long work that is killed or interrupted leaves nothing behind but its progress, and resumes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scale_helpers import HELD, MODEL, STREAMED, campaign, content, fit, stopping_after, with_column

import ddm_engine as ddm
from ddm_engine.engine.runtime import processes as workers
from ddm_engine.engine.runtime.checkpoint import Checkpoint
from ddm_engine.engine.runtime.device import Cpu

posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
SIMULATED = {"method": "simulated", "users": 60, "paths": 20_000}
EAGER = """
from ddm_engine.cli.main import main
from ddm_engine.engine.runtime import processes as workers
workers.START_SECONDS = 0
main()
"""


@pytest.mark.parametrize(
    ("options", "steps"),
    [({"bootstrap": 12}, 5), (SIMULATED, 1), (SIMULATED, 2), (SIMULATED | {"bootstrap": 12}, 9)],
)
def test_a_fit_resumes_to_the_same_result(options, steps, tmp_path):
    table, path = campaign(3000), tmp_path / "progress"
    with stopping_after(None) as every:
        expected = fit(table, threads=1, **options)
    with stopping_after(steps):
        fit(table, threads=1, checkpoint=path, **options)
    with path.open("a") as file:
        file.write('["7", [[0.1')  # As a kill in the middle of a write leaves it.
    with stopping_after(None) as rest:
        found = fit(table, threads=2, checkpoint=path, **options)
    assert content(found) == content(expected)
    assert len(rest) == len(every) - steps
    assert not path.exists()


@pytest.mark.parametrize("change", ["data", "seed", "model"])
def test_progress_counts_only_for_the_same_job(change, tmp_path):
    table, options = campaign(3000), {"bootstrap": 6, "checkpoint": tmp_path / "progress"}
    with stopping_after(3):
        fit(table, **options)
    with stopping_after(None) as keys:
        fit(
            with_column(table, "x", table["x"].to_numpy()[::-1]) if change == "data" else table,
            MODEL.replace(gamma1=0.1) if change == "model" else MODEL,
            seed=int(change == "seed"),
            **options,
        )
    assert len(keys) == 6


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ddm.OutputError, match="in the way"):
        fit(campaign(3000), bootstrap=5, checkpoint=path)
    with pytest.raises(ddm.OutputError, match="does not exist"):
        fit(campaign(3000), bootstrap=5, checkpoint=tmp_path / "absent" / "progress")
    assert path.read_text() == "mine"


def test_work_goes_on_if_its_progress_cannot_be_saved(tmp_path, caplog):
    (folder := tmp_path / "folder").mkdir()
    checkpoint = Checkpoint(folder / "progress")
    folder.rmdir()
    checkpoint.write("step", 1)
    assert checkpoint.read("step") == 1
    assert "without being saved" in caplog.text


@pytest.mark.parametrize("changes", [{}, {"mu1": "~ 1"}, {"cluster": "site"}])
def test_the_bootstrap_agrees_with_the_sandwich(changes):
    table, model = campaign(3000), MODEL.replace(**changes)
    sandwich = fit(table, model, se="auto" if model.cluster else "sandwich")
    ratios = fit(table, model, bootstrap=150, threads=1).bse / sandwich.bse
    assert ratios.to_numpy() == pytest.approx(1, abs=0.2)


def test_draws_do_not_depend_on_blocks():
    whole, *others = (fit(campaign(), bootstrap=3, memory=m).bse for m in (512, HELD, STREAMED))
    for other in others:
        assert other.to_numpy() == pytest.approx(whole.to_numpy(), rel=0.01)


def _die(number, device):
    if number > 1:
        os._exit(1)


def test_a_dead_worker_process_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    with pytest.raises(ddm.DeviceError, match="worker process was killed"):
        workers.Local(Cpu(2)).run(_die, iter([(0, 0), (1, 2), (2, 2)]), 3, lambda *_: None)


class Command:
    """`ddm-engine fit` in a folder, with worker processes however small the work."""

    def __init__(self, folder, table, *arguments):
        pq.write_table(table, folder / "data.parquet")
        (folder / "tmp").mkdir()
        self.folder, self.progress = folder, folder / ".out.json.resume"
        self.arguments = ["fit", "data.parquet", "-m", "leaky", "-o", "out.json", *arguments]

    def start(self):
        environment = {
            "PYTHONPATH": str(Path(ddm.__file__).parents[1]),
            "TMPDIR": str(self.folder / "tmp"),
        }
        return pytest.importorskip("psutil").Popen(
            [sys.executable, "-c", EAGER, *self.arguments, "--threads", "2", "--no-check"],
            cwd=self.folder,
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def stop(self, steps, how):
        """Its status and messages, once all its processes are gone."""
        process = self.start()
        while not self.progress.exists() or self.progress.read_text().count("\n") <= steps:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        while len(process.children()) < 3:
            time.sleep(0.005)
        how(process.pid)
        errors = process.communicate(timeout=60)[1]  # Workers hold the pipe open while they live.
        assert not (self.folder / "out.json").exists()
        return process.returncode, errors

    def finish(self):
        process = self.start()
        assert "Resuming" in process.communicate()[1]
        assert not self.progress.exists()
        return json.loads((self.folder / "out.json").read_text())


@posix
def test_a_killed_bootstrap_resumes(tmp_path):
    command = Command(tmp_path, campaign(3000), "--bootstrap", "300")
    command.stop(10, lambda pid: os.kill(pid, signal.SIGKILL))
    expected = fit(campaign(3000), "leaky", bootstrap=300, threads=1)
    assert command.finish()["covariance"] == expected.record.covariance


@posix
def test_ctrl_c_leaves_only_the_progress_of_groups(tmp_path):
    table = with_column(campaign(), "site", np.arange(len(campaign())) % 60)
    command = Command(tmp_path, table, "--by", "site", "--memory", "0.5")
    for steps in (1, 8):  # While the workers start, and while they work.
        status, errors = command.stop(steps, lambda pid: os.killpg(pid, signal.SIGINT))
        assert (status, errors.splitlines()[-1]) == (130, "Interrupted.")
        assert "Traceback" not in errors
        assert not list((tmp_path / "tmp").iterdir())
    found = [group["fit"]["estimates"] for group in command.finish()["groups"]]
    expected = fit(table, "leaky", by="site", threads=1).fits.values()
    assert found == [each.record.to_dict()["estimates"] for each in expected]
