"""Hosts whose GPU is absent or broken, and programs that have their own Numba code or processes."""

import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import naive
import numba
import numpy as np
import pytest
from scale_helpers import campaign, content, fit
from threadpoolctl import threadpool_info, threadpool_limits

import ddm_engine as ddm
from ddm_engine import kernels
from ddm_engine.engine.runtime import gpu, processes
from ddm_engine.engine.runtime.device import Cpu
from ddm_engine.engine.runtime.gpu import LEAST_STEPS, Auto, Cuda
from ddm_engine.kernels import jit
from ddm_engine.kernels.paths.jobs import make_paths
from ddm_engine.kernels.process import Clock

JOB = make_paths(np.array([[0.5, 0, 1, 0, 0, 0, 0, 0, 0, 0]]), Clock(0.1), 0.1, 3.0, 1, 1000)
FAULTS = {
    "an old card": RuntimeError("[209] Call to cuLinkAddData results in\nNO_BINARY_FOR_GPU"),
    "a busy card": OSError("CUDA_ERROR_DEVICE_UNAVAILABLE"),
    "a driver without NVVM": ImportError("libNVVM cannot be found.\n\nInstall it."),
    "a full card": MemoryError(),
}


@pytest.fixture(params=FAULTS)
def broken_gpu(request, monkeypatch):
    """A stand-in that says it is available, and fails when it is used. Yields the attempts."""
    attempts = []

    def fail(*_):
        attempts.append(None)
        raise FAULTS[request.param]

    cuda = SimpleNamespace(is_available=lambda: True, device_array=fail)
    monkeypatch.setattr(
        kernels, "cuda", SimpleNamespace(cuda=cuda, histogram_kernel=fail), raising=False
    )
    monkeypatch.setattr(gpu, "find_spec", lambda name: True)
    monkeypatch.setattr(gpu, "START_UP_STEPS", 0)
    monkeypatch.setattr(gpu, "LEAST_STEPS", 0)
    return attempts


def test_auto_tries_a_broken_gpu_once_and_takes_the_cpu(broken_gpu):
    options = {"method": "simulated", "users": 60, "paths": 5000}
    found = fit(campaign(3000), device="auto", **options)
    assert content(found) == content(fit(campaign(3000), **options))
    assert len(broken_gpu) == 1


def test_path_checks_never_add_up_to_a_job_for_the_gpu(broken_gpu, monkeypatch):
    monkeypatch.setattr(gpu, "LEAST_STEPS", LEAST_STEPS)
    assert ddm.fit(ddm.example_campaign(3000), "leaky", by="ios")[0].record.check
    assert not broken_gpu


def test_auto_carries_on_if_the_gpu_fails_later(broken_gpu, monkeypatch, caplog):
    monkeypatch.setattr(Cuda, "require", lambda self: None)
    assert (Auto(1).histograms(JOB, 30) == Cpu(1).histograms(JOB, 30)).all()
    assert "on the CPU" in caplog.text


def test_cuda_on_a_broken_gpu_fails_in_one_line_before_any_work(broken_gpu):
    with pytest.raises(ddm.DeviceError, match=r"\ACannot use an NVIDIA GPU: [^\n]+\Z"):
        ddm.fit("a file that is never opened.csv", device="cuda")


def test_the_command_fails_in_one_line_without_a_gpu():
    run = naive.command(
        "fit", "--device", "cuda", env=naive.ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert run.returncode == 1
    assert re.fullmatch(r"Error: Cannot use an NVIDIA GPU[^\n]+\n", run.stderr)


def test_ordinary_jobs_never_import_cuda():
    code = (
        "import sys, ddm_engine as ddm; data = ddm.simulate(rows=2000, seed=1)\n"
        "ddm.fit(data).predict(data, method='simulated'); print('numba.cuda' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=naive.ENVIRONMENT) == b"False\n"
    )


def test_other_peoples_numba_code_compiles_even_if_it_has_no_module(monkeypatch):
    monkeypatch.setattr(jit._Announcer, "said", False)
    listener = jit._Announcer()
    exec("def double(x): return 2 * x", names := {})
    names["double"].__module__ = None
    listener.on_start(SimpleNamespace(data={"dispatcher": numba.njit(names["double"])}))
    assert not listener.said


def _in_a_pool(options):
    processes.START_SECONDS = 0
    found = fit(campaign(3000), "leaky", threads=2, **options)
    return found.tidy().se.tolist()


@pytest.mark.parametrize("options", [{"by": "site"}, {"bootstrap": 8}])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_groups_and_the_bootstrap_work_inside_a_pool(options):
    expected = fit(campaign(3000), "leaky", threads=1, **options).tidy().se
    method = "fork" if "fork" in multiprocessing.get_all_start_methods() else "spawn"
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(_in_a_pool, [options]) == pytest.approx(expected, nan_ok=True)


def test_blas_gets_its_threads_back_after_calls_that_overlap():
    def threads():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    like = ddm.likelihood(campaign(3000), "leaky")
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threads()
        list(pool.map(like.value_and_grad, [like.start] * 100))
        assert threads() == before
