"""The CUDA kernels against their CPU twins: on a GPU, or at a small size under the simulator."""

import os

import naive
import numpy as np
import pytest

import ddm_engine as ddm
from ddm_engine.engine.numerics import chebyshev
from ddm_engine.engine.runtime import gpu as gpu_module
from ddm_engine.engine.runtime.device import Cpu
from ddm_engine.engine.runtime.gpu import Auto, Cuda
from ddm_engine.kernels.paths.jobs import make_paths
from ddm_engine.kernels.process import Clock

SIMULATOR = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
REAL = not SIMULATOR and naive.has_gpu()
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not (SIMULATOR or REAL), reason="there is no GPU"),
]
needs_hardware = pytest.mark.skipif(SIMULATOR, reason="too large for the simulator")

PATHS = 150 if SIMULATOR else 200_001
PLAIN = [0.7, -0.3, 1.2, 0, 0.1, 0.2, 0, 0, 0, 0]
EXTENDED = [0.7, -0.3, 1.2, 0.2, 0.1, 0.2, 0.3, 0.5, 0.4, 0.2]
kinds = pytest.mark.parametrize(
    ("user", "step"), [(u, s) for u in (PLAIN, EXTENDED) for s in (0.25, 0.0)]
)


def job_of(user, step):
    return make_paths(
        np.array([user, np.multiply(user, 0.9)]), Clock(step), 0.25, 4.0, 9, PATHS, 2**33
    )


@kinds
def test_histograms_equal_the_cpus_but_for_rounding(user, step):
    job = job_of(user, step)
    bins = 600 if step else 16  # With 600, the upper choice's late cells lie beyond shared memory.
    gpu, cpu = (device.histograms(job, bins).astype(int) for device in (Cuda(1), Cpu(1)))
    assert gpu.sum() == 2 * PATHS
    assert abs(gpu - cpu).sum() <= PATHS / 1000


@kinds
def test_each_path_equals_the_cpus(user, step):
    job = job_of(user, step)._replace(first=17, each=PATHS // 5)
    same = np.isclose(Cuda(1).samples(job), Cpu(1).samples(job), rtol=1e-3, atol=1e-3).all(0)
    assert same.mean() > 0.998


def test_auto_moves_to_the_gpu_once_its_paths_would_have_paid_for_that(monkeypatch):
    job, device = job_of(PLAIN, 0.25), Auto(1)
    monkeypatch.setattr(gpu_module, "START_UP_STEPS", 1.5 * job.steps)
    monkeypatch.setattr(gpu_module, "LEAST_STEPS", 0)
    for expected in (Cpu(1), Cuda(1)):
        assert (device.histograms(job, 16) == expected.histograms(job, 16)).all()
        assert device.name == expected.name


def test_the_launch_shape_changes_nothing():
    job = job_of(PLAIN, 0.25)._replace(each=PATHS * 2)
    one, many = Cuda(1, blocks=1), Cuda(1, paths_per_thread=1)
    assert (one.histograms(job, 16) == many.histograms(job, 16)).all()


def test_the_pass_over_rows_equals_the_cpus():
    random = np.random.default_rng(0)
    coefficients = random.normal(size=(3, 5, 4, 3, 6))
    series = chebyshev.sparse_series(coefficients, random.random((5, 4, 3, 6)) < 0.7)
    x, cells = random.uniform(-1, 1, (3, 70)), random.integers(6, size=70)
    assert Cuda(1).series(series, x, cells) == pytest.approx(Cpu(1).series(series, x, cells))
    arguments = [2.0 * (cells % 2) - 1, 3 * abs(x[0]), x[1], np.ones(1), x[2] / 2, np.ones(1)]
    assert Cuda(1).densities(arguments, 6) == pytest.approx(Cpu(1).densities(arguments, 6))


@needs_hardware
@pytest.mark.parametrize("gamma", [-0.5, 0.0, 0.2])
def test_barrier_free_moments_are_eq_11(gamma):
    user = np.array([[0.7, gamma, 1e6, 0, 0, 0, 0, 0, 0, 0]])
    z = Cuda(1).samples(make_paths(user, Clock(0.25), 0.25, 5.0, 1, 4_000_000))[2, 0].astype(float)
    mean, variance = naive.eq11(0.7, gamma, 0.25, 20)
    assert abs(z.mean() - mean) < 4.5 * np.sqrt(variance / len(z))
    assert abs(z.var() / variance - 1) < 4.5 * np.sqrt(2 / len(z))


@needs_hardware
@pytest.mark.parametrize(("method", "within"), [("exact", 1e-5), ("simulated", 1.0)])
def test_a_fit_equals_the_cpus(method, within):
    data = ddm.example_campaign(50_000)
    cpu, gpu = (
        ddm.fit(data, "campaign", device="cpu"),
        ddm.fit(data, "campaign", device="cuda", method=method),
    )
    assert gpu.converged
    assert gpu.record.device == "cuda"
    assert abs((gpu.params - cpu.params) / cpu.bse).max() < within
