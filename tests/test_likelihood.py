"""`ddm.likelihood`, as an optimiser or a sampler of someone else's uses it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import ddm_engine as ddm
from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.spec.parameters import PARAMETERS
from ddm_engine.engine.model.parameters import LINK

STAGES = {"exposure": "length", "mu0": 0.3, "gamma0": -1.5, "sigma0": 0.7}
CASES = {
    "plain": {"ndt": 0.3, "start": 0.1, "mu1_sd": 0.5},
    "both noises and a deadline": STAGES | {"gamma1": -0.3, "sigma1": 1.2, "deadline": 1.5},
    "a delay after an exposure": STAGES | {"ndt": 0.27, "deadline": 1.5, "lapse": 0.05},
    "a window": {"gamma1": 0.4, "ndt": 0.27, "window": 2.0, "lapse": 0.05},
    "ranges": {"ndt": 0.33, "ndt_range": 0.25, "start_range": 0.4, "deadline": 1.5},
    "a leak and a spread": {"gamma1": -0.5, "mu1_sd": 0.5, "deadline": 1.5},
    "collapse": {"collapse": 0.2, "deadline": 1.0},
    "hyperbolic collapse": {"collapse": 0.4, "bound_shape": "hyperbolic", "gamma1": -0.3},
}
clocks = pytest.mark.parametrize("step", [0.1, None])


@cache
def prepared(case, step, rows):
    """The likelihood with every parameter free, and coefficients near the truth."""
    given, random = CASES[case], np.random.default_rng(0)
    sloped = {"mu1": {"Intercept": 0.6, "x": 0.4}, "bound": {"Intercept": 0.1, "z": 0.1}}
    covariates = {"x": random.normal(size=rows), "z": random.random(rows)}
    covariates["length"] = random.choice([1.0, 3.0], rows)
    truth = ddm.Model(**sloped, **given, step=step)
    free = [name for name in given if name in truth.parameters]
    model = naive.estimated(truth, *free).replace(mu1="~ x", bound="~ z")
    like = ddm.likelihood(
        ddm.simulate(covariates, truth, seed=1), model, threads=1 if rows < 100 else 2
    )
    values = {f"{name}.{term}": x for name in sloped for term, x in sloped[name].items()}
    values |= {name: LINK[PARAMETERS[name].link](given[name]) for name in free}
    return like, np.array([values[name] for name in like.names]) - 0.01 * random.random(len(values))


@clocks
@pytest.mark.parametrize(("case", "rows"), [*((case, 24) for case in CASES), ("a window", 12_000)])
def test_the_gradient_matches_differences(case, rows, step):
    """Few rows are solved one by one, and many are interpolated."""
    like, beta = prepared(case, step, rows)
    error = 1e-5 if "collapse" in case and not step else 1e-6  # As docs/python.md states.
    gradient = like.value_and_grad(beta)[1]

    def difference(step):
        rise = like.value_and_grad(beta + step)[0] - like.value_and_grad(beta - step)[0]
        return rise / (2 * step.sum())

    for slope, unit in zip(gradient, np.eye(len(beta)), strict=True):
        # The value has tiny jumps where the solver changes its grid, and one step may span one.
        gaps = (abs(difference(size * unit) - slope) for size in (1e-5, 2e-6))
        assert any(gap < error * abs(gradient).max() for gap in gaps)


@clocks
def test_the_same_coefficients_give_the_same_bits_whatever_came_before(step):
    like, beta = prepared("a window", step, 12_000)

    def bits(function, at=beta):
        value, gradient = function.value_and_grad(at)
        return value, gradient.tobytes()

    expected, far = bits(like), [1.5 * beta, beta / 3, beta + 800]
    like.pointwise(far[0])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(partial(bits, like), [x for each in far for x in (each, beta)]))
    assert found[1::2] == [expected] * len(far)
    assert bits(pickle.loads(pickle.dumps(like))) == expected


def test_pointwise_keeps_the_order_of_rows_that_repeat_or_are_left_out(monkeypatch):
    monkeypatch.setattr(Encoder, "batch_rows", 700)
    truth = ddm.Model(mu1={"Intercept": 0.5, "g[T.b]": -1.0}, bound=1.0, step=0.25, deadline=2)
    data = ddm.simulate({"g": list("ab") * 1000}, truth, seed=1).to_pandas()
    data = data.assign(n=1 + np.arange(2000) % 3, w=0.5)
    data.loc[[5, 900], "g"] = None
    like = ddm.likelihood(data, truth.replace(mu1="~ g", bound="~ 1", count="n", weight="w"))
    assert (like.names, like.left_out) == (
        ("mu1.Intercept", "mu1.g[T.b]", "bound"),
        {"g is missing": 2},
    )
    found = like.pointwise([0.5, -1, 0])
    assert found == pytest.approx(ddm.log_likelihood(data, truth), nan_ok=True)
    assert like.value_and_grad([0.5, -1, 0])[0] == pytest.approx(np.nansum(found * data.n * data.w))


def test_another_optimiser_reaches_the_fit_and_a_fit_brings_its_own_coding():
    data = ddm.example_campaign(4000)
    model = ddm.read_model("leaky").replace(mu1="~ scale(volume) + C(ios)")
    fit, like = ddm.fit(data, model), ddm.likelihood(data, model)
    best = minimize(lambda x: [-part for part in like.value_and_grad(x)], like.start, jac=True)
    assert like.names == tuple(fit.params.index)
    assert [*best.x[:-1], np.exp(best.x[-1]), -best.fun] == pytest.approx(
        [*fit.params, fit.llf], abs=1e-4
    )
    few = ddm.likelihood(data[:3], fit)
    assert few.pointwise(few.start) == pytest.approx(ddm.log_likelihood(data, fit)[:3])


def test_only_the_impossible_rows_have_no_chance():
    like = ddm.likelihood({"click": [1, 1], "response_time": [0.2, 0.9]}, ddm.Model(ndt="~ 1"))
    value, gradient = like.value_and_grad([0, 0, np.log(0.3)])
    assert (value, gradient.tolist()) == (-np.inf, [0, 0, 0])
    assert like.pointwise([0, 0, np.log(0.3)]) == pytest.approx(
        [-np.inf, ddm.log_density(1, 0.6, 0, 1)]
    )
    with pytest.raises(ddm.ModelError, match="one number for each of 'mu1', 'bound', 'ndt'"):
        like.value_and_grad([0, 0])


@clocks
@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("error")
@settings(max_examples=10)
@given(
    st.integers(0, 99), st.sampled_from([np.nan, np.inf, 1e300, 750, 40]), st.sampled_from([1, -1])
)
def test_no_coefficient_raises(case, step, place, size, sign):
    like, beta = prepared(case, step, 3)
    beta = np.where(np.arange(len(beta)) == place % len(beta), sign * size, beta)
    value, gradient = like.value_and_grad(beta)
    assert value < np.inf
    assert np.isfinite(gradient).all()
    assert (like.pointwise(beta) < np.inf).all()
