"""The CPU path kernels, against closed forms and the reference values."""

import shutil
import subprocess
import sys
from pathlib import Path

import naive
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

import ddm_engine as ddm
from ddm_engine import kernels
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.engine.likelihood.specified import Specified
from ddm_engine.engine.runtime.device import Cpu
from ddm_engine.kernels.paths.jobs import make_paths
from ddm_engine.kernels.process import COLUMN, Clock

PATHS = 200_000
drifts = st.floats(-2, 2)
leaks = st.one_of(st.just(0.0), st.floats(0.01, 0.5), st.floats(-1.5, -0.01))


def free_ends(mu, gamma, step, steps, mean=0.0, sd=0.0):
    """Z after this many steps, with barriers that nothing reaches."""
    far = 1e6
    user = np.array([[mu, gamma, far, 0, mean / far, sd / far, 0, 0, 0, 0]])
    return (
        Cpu(2)
        .samples(make_paths(user, Clock(step), step, step * steps, 1, PATHS))[2, 0]
        .astype(float)
    )


def assert_moments(z, mean, variance, slack=0.0):
    assert abs(z.mean() - mean) < 4.5 * np.sqrt(variance / len(z)) + slack * abs(mean)
    assert abs(z.var() / variance - 1) < 4.5 * np.sqrt(2 / len(z)) + slack


def process(model):
    source = open_source({"row": [0]})
    specified = Specified.fixed(model, source)
    design = next(specified.encoder.read(source, "ignored")).design
    return specified.observation.family.processes(specified.values(design))


@given(drifts, leaks, st.sampled_from([0.05, 0.25, 0.5]), st.integers(1, 30))
@example(1.0, 0.0, 0.25, 7)
def test_barrier_free_moments_are_eq_11_and_12(mu, gamma, step, steps):
    z = free_ends(mu, gamma, step, steps)
    assert_moments(z, *naive.eq11(mu, gamma, step, steps))
    if gamma:
        assert_moments(z, *naive.eq12(mu, gamma, step, steps))


@pytest.mark.parametrize(("mu", "gamma"), [(60.0, 0.5), (-80.0, -0.7)])
def test_the_kernels_moments_tend_to_eq_3_at_first_order(mu, gamma):
    """The drift is large, so that the error of the mean stands far above the paths' noise."""
    limit, steps = naive.eq3(mu, gamma, 2.0), np.array([8, 16, 32, 64])
    ends = [free_ends(mu, gamma, 2 / n, n) for n in steps]
    gaps = np.array([abs(z.mean() - limit[0]) for z in ends])
    assert -np.polyfit(np.log(steps), np.log(gaps), 1)[0] == pytest.approx(1, abs=0.07)
    assert_moments(free_ends(mu, gamma, 2 / 256, 256), *limit, slack=abs(gamma) * 2 / 256 * 2)


def test_the_start_is_eq_8():
    model = ddm.Model(exposure=30, mu0=-0.207, gamma0=-0.208, mu1=0, bound=5, step=0.25)
    mean, sd = process(model)[0, [COLUMN.start, COLUMN.start_sd]] * 5
    assert (mean, sd**2) == pytest.approx(naive.eq3(-0.207, -0.208, 30))
    assert_moments(free_ends(0, 0, 0.25, 1, mean, sd), mean, sd**2 + 0.25)


@pytest.mark.parametrize(("model", "rows"), list(naive.reference("discrete")))
def test_histograms_match_the_reference(model, rows):
    paths, steps = 3_000_000, np.rint(rows.time / model.step).astype(int)
    job = make_paths(process(model), Clock(model.step), model.step, rows.time.max(), 2, paths)
    counts = Cpu(2).histograms(job, steps.max())[0]
    assert counts.sum() == paths
    seen, chance = counts[rows.choice, steps], np.exp(rows.log_likelihood)
    assert stats.binom.cdf(seen, paths, chance).min() > 1e-5
    assert stats.binom.sf(seen - 1.0, paths, chance).min() > 1e-5


@pytest.mark.parametrize("step", [0.1, 0.0])
def test_a_seed_fixes_the_histograms_whatever_the_threads_and_batches(step):
    users = np.tile([0.5, -0.3, 1.5, 0, 0.1, 0.2, 0, 0, 0, 0], (7, 1))
    users[:, 0] = np.linspace(-1, 1, 7)
    job = make_paths(users, Clock(step), 0.1, 6.0, 3, 300_001)
    whole = Cpu(1).histograms(job, 60)
    assert (Cpu(3).histograms(job, 60) == whole).all()
    halves = job._replace(each=1234), job._replace(first=1234, each=job.each - 1234)
    assert (sum(Cpu(2).histograms(half, 60) for half in halves) == whole).all()
    tail = make_paths(users[4:], Clock(step), 0.1, 6.0, 3, job.each, first=4)
    assert (Cpu(2).histograms(tail, 60) == whole[4:]).all()
    assert (Cpu(2).histograms(job._replace(seed=np.uint64(4)), 60) != whole).any()


def test_continuous_paths_have_no_step_bias():
    """Eq. 9 and 10. An Euler step of 1 ms makes this mean time 2% too long."""
    data = ddm.simulate(None, ddm.Model(mu1=0.8, bound=1.1), rows=2_000_000, seed=1).to_pandas()
    for seen, truth in (
        (data.click, 1 / (1 + np.exp(-1.76))),
        (data.response_time, 1.1 / 0.8 * np.tanh(0.88)),
    ):
        assert abs(seen.mean() - truth) < 4 * seen.sem()


def test_a_changed_helper_is_not_served_from_the_cache(tmp_path):
    package = tmp_path / "copied"
    shutil.copytree(
        Path(kernels.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    helper = package / "exact" / "helper.py"
    helper.write_text("from ..jit import shared\n@shared\ndef answer():\n    return 1\n")
    helper.with_name("entry.py").write_text(
        "from ..jit import compiled\nfrom .helper import answer\n"
        "@compiled\ndef ask():\n    return answer()\n"
    )

    def ask():
        code = "from copied.exact.entry import ask; print(ask(), len(ask.stats.cache_hits))"
        return subprocess.check_output(
            [sys.executable, "-B", "-c", code], cwd=tmp_path, text=True
        ).split()

    assert ask() == ["1", "0"]
    (package / "paths" / "unrelated.py").write_text("ANSWER = 3\n")
    assert ask() == ["1", "1"]
    helper.write_text(helper.read_text().replace("1", "2"))
    assert ask() == ["2", "0"]
