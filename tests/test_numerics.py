"""The tools under the likelihood, each against its obvious counterpart."""

from collections import Counter

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from ddm_engine.data_schema.rows import UNDECIDED, Covariates
from ddm_engine.engine.data.block import Block
from ddm_engine.engine.model.parameters import ParameterValues
from ddm_engine.engine.model.workspace import Workspace
from ddm_engine.engine.numerics import autodiff as ad
from ddm_engine.engine.numerics.autodiff import Dual
from ddm_engine.engine.runtime.device import Cpu
from ddm_engine.kernels.exact import dual

points = st.floats(0.1, 3), st.floats(-3, 3)


def slopes_of(function, a, b, h=1e-6):
    return [(function(a + x, b + y) - function(a - x, b - y)) / (2 * h) for x, y in h * np.eye(2)]


@given(*points)
def test_arrays_carry_their_derivatives(a, b):
    def plain(a, b):
        mixed = np.logaddexp(a * b, np.tanh(b) / a) - special.log_ndtr(b)
        return mixed + np.log(a) * special.exprel(b) + a**2.5 * np.exp(1 - b)

    x, y = Dual(np.array([a]), {"a": 1.0}), Dual(np.array([b]), {"b": 1.0})
    found = ad.log_add(x * y, ad.tanh(y) / x) - ad.log_normal_cdf(y)
    found += ad.log(x) * ad.growth(y) + x**2.5 * ad.exp(1 - y)
    expected = [plain(a, b), *slopes_of(plain, a, b)]
    assert ad.channels(found, ["a", "b"])[:, 0] == pytest.approx(expected, rel=1e-6, abs=1e-7)


@numba.njit
def compiled_formula(a, b, out):
    x, y = dual.variable(a, 1), dual.variable(b, 2)
    found = dual.log(x) * dual.growth(y) - dual.mills(x * 15.0) * dual.inverse(x)
    dual.store(out, (0,), found + dual.sqrt(x) * dual.exp(1.0 - y))


@given(*points)
def test_compiled_numbers_carry_their_derivatives(a, b):
    def plain(a, b):
        mills = np.sqrt(np.pi / 2) * special.erfcx(15 * a / np.sqrt(2))
        return np.log(a) * special.exprel(b) - mills / a + np.sqrt(a) * np.exp(1 - b)

    compiled_formula(a, b, out := np.ones((1, dual.WIDTH)))
    expected = [plain(a, b), *slopes_of(plain, a, b), *[0] * (dual.WIDTH - 3)]
    assert out[0] == pytest.approx(expected, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-9])
def test_a_lattice_keeps_its_tolerance_with_far_fewer_points_than_patterns(tolerance):
    mu1, start = stats.t.rvs(3, size=(2, 20_000), random_state=1)
    values, computed = ParameterValues({"mu1": mu1, "start": start / 4}, len(mu1), ("mu1",)), []

    def function(points):
        computed.append(points.n)
        return [ad.log_normal_cdf(points.natural("mu1") / 3) * points.natural("start")]

    (found,) = Workspace(Cpu(2)).lattice("test", tolerance).per_pattern(function, values)
    assert sum(computed) < values.n / 4
    (expected,) = function(values)
    assert abs(found.value - expected.value).max() < 3 * tolerance
    assert abs(found.slopes["mu1"] - expected.slopes["mu1"]).max() < 100 * tolerance


@pytest.mark.parametrize("step", [0.5, None])
@pytest.mark.parametrize("choices", [2, 7])
def test_collapsing_merges_exactly_the_rows_that_are_identical(step, choices):
    random, n = np.random.default_rng(0), 3000
    choice = random.choice([UNDECIDED, *range(choices)], n).astype(np.int8)
    x, time = random.integers(4, size=n) * 1.0, random.integers(1, 6, n) * 0.5
    design = Covariates((x[None],), {"mu1": 0}, n)
    block = Block(design, None, choice, time, np.ones(n), None, None, np.arange(n)).collapsed(step)
    keys = zip(block.design["mu1"][0, block.pattern], block.choice, block.time, strict=True)
    assert dict(zip(keys, block.count, strict=True)) == Counter(zip(x, choice, time, strict=True))
    outcomes = list(zip(block.choice, block.time, strict=True))
    assert outcomes == sorted(outcomes)
