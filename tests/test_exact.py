"""The exact likelihood and predictions, against references and against their own laws."""

from types import SimpleNamespace

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import ddm_engine as ddm
from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.engine.data.block import Block
from ddm_engine.engine.estimation.path_check import path_check
from ddm_engine.engine.families.registry import observation_of
from ddm_engine.engine.likelihood.histograms import Bins
from ddm_engine.engine.likelihood.objective import Order, RowSum
from ddm_engine.engine.model.predictors import LinearPredictor
from ddm_engine.engine.model.workspace import Workspace
from ddm_engine.engine.numerics.arithmetic import computing
from ddm_engine.engine.runtime.device import Cpu

REFERENCES = [
    (*case, error)
    for name, error in (("discrete", 1e-6), ("continuous", 1e-5))
    for case in naive.reference(name)
]
ONE_ROW = {"row": [0]}


@st.composite
def models(draw, clocks=(0.1, None), extended=True):
    given = {
        "mu1": draw(st.floats(-1.5, 1.5)),
        "bound": draw(st.floats(0.8, 1.6)),
        "step": draw(st.sampled_from(clocks)),
    }
    options = [
        {"gamma1": draw(st.floats(-0.8, 0.8))},
        {"exposure": 3, "mu0": draw(st.floats(-0.5, 0.5)), "gamma0": draw(st.floats(-6, -2))},
        {"sigma1": 1.3},
    ]
    if extended:
        options += [
            {"ndt": 0.27},
            {"ndt": 0.33, "ndt_range": 0.25},
            {"start": 0.2},
            {"start_range": 0.4},
        ]
        options += [
            {"mu1_sd": 0.5},
            {"collapse": 0.2},
            {"collapse": 0.4, "bound_shape": "hyperbolic"},
        ]
        options += [{"window": 2.0}, {"lapse": 0.05, "window": 3.0}]
        options += [
            {"guess": 0.1, "guess_upper": 0.3},
            {"idle": 0.1, "idle_time": 4, "window": 3.0},
        ]
    for option in draw(st.lists(st.sampled_from(options), max_size=3)):
        given |= option
    return ddm.Model(**given)


def prepared(data, model):
    source = open_source(data)
    encoder = Encoder.learn(source, model)
    block = Block.of(next(encoder.read(source)), model.step).collapsed(model.step)
    return block, LinearPredictor(model, encoder.terms), observation_of(model, 8.0)


@pytest.mark.parametrize(("model", "rows", "error"), REFERENCES)
def test_log_likelihoods_match_the_reference(model, rows, error):
    assert ddm.log_likelihood(rows, model) == pytest.approx(rows.log_likelihood, abs=error)


@pytest.mark.parametrize("tails", ["normal", "heavy"])
@pytest.mark.parametrize(("model", "rows", "error"), REFERENCES)
def test_interpolation_keeps_that_accuracy(model, rows, error, tails):
    """The reference rows, at covariates of zero, hide among thousands of other users."""
    random, n = np.random.default_rng(1), 3000
    draw = (
        random.standard_normal if tails == "normal" else lambda size: random.standard_t(1.5, size)
    )
    crowd = rows.sample(n, replace=True, random_state=0).assign(a=draw(n), b=draw(n))
    varied = model.replace(mu1={"Intercept": model.mu1, "a": 0.1})
    if model.two_stage:
        varied = varied.replace(mu0={"Intercept": model.mu0, "b": 0.02})
    found = ddm.log_likelihood(pd.concat([rows.assign(a=0.0, b=0.0), crowd]), varied)
    assert found[: len(rows)] == pytest.approx(rows.log_likelihood, abs=error)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("step", [0.25, None])
@pytest.mark.parametrize(
    "names", [("mu1", "mu0"), ("gamma1", "bound"), ("sigma1", "gamma0", "start"), ("ndt", "mu1")]
)
def test_interpolated_rows_equal_rows_solved_alone(step, names):
    base = {
        "mu1": -0.4,
        "mu0": 0.1,
        "gamma1": 0.1,
        "bound": 0.8,
        "sigma1": 0,
        "gamma0": -1,
        "start": 0,
        "ndt": -1,
    }
    varied = {name: {"Intercept": base[name], f"x{j}": 0.06} for j, name in enumerate(names)}
    model = ddm.Model(
        **{
            "exposure": 5,
            "mu0": 0.1,
            "gamma0": -1,
            "mu1": -0.4,
            "bound": 2.2,
            "step": step,
            "window": 12,
        }
        | varied
    )
    covariates = {
        f"x{j}": x for j, x in enumerate(np.random.default_rng(2).standard_t(4, (3, 4000)))
    }
    data = ddm.simulate(covariates, model, seed=1).to_pandas()
    some = [*range(40), *(abs(data[x]).argmax() for x in covariates)]
    together, alone = (ddm.predict(rows, model).to_pandas() for rows in (data, data.iloc[some]))
    error = 1e-6 if step else 1e-5
    assert together.log_likelihood[some].to_numpy() == pytest.approx(
        alone.log_likelihood, abs=error, nan_ok=True
    )
    assert together.iloc[some].to_numpy() == pytest.approx(
        alone.to_numpy(), rel=10 * error, nan_ok=True
    )


@pytest.mark.parametrize(("model", "rows", "error"), REFERENCES)
def test_far_tails_stay_finite_and_keep_falling(model, rows, error):
    late = ddm.log_likelihood(
        pd.DataFrame({"choice": 1, "time": [60, 200, 1000, 18_000, 1e6]}), model
    )
    assert np.isfinite(late).all()
    assert (np.diff(late) < 0).all()
    if not model.step and not model.two_stage:
        early = ddm.log_likelihood(
            pd.DataFrame({"choice": 1, "time": np.geomspace(1e-6, 0.05, 30)}), model
        )
        assert np.isfinite(early).all()
        assert (np.diff(early) > 0).all()


@given(models(clocks=(0.1,)))
def test_discrete_probabilities_sum_to_one_and_give_the_predictions(model):
    times = 0.1 * np.arange(1, round((model.window or 150) / 0.1) + 1)
    masses = np.exp(ddm.log_likelihood(naive.outcomes(times), model)).reshape(2, -1)
    expected = ddm.predict(ONE_ROW, model).to_pylist()[0]
    assert masses.sum() == pytest.approx(1, abs=1e-6)
    assert expected["p_upper"] == pytest.approx(masses[1].sum(), abs=1e-6)
    assert [expected["mean_time_lower"], expected["mean_time_upper"]] == pytest.approx(
        masses @ times / masses.sum(1),
        rel=0.01 if model.uses("guess") or model.uses("idle") else 1e-5,
    )


@given(models(clocks=(None,)))
def test_continuous_densities_integrate_to_one(model):
    nodes, weights = np.polynomial.legendre.leggauss(8)
    end, onset = model.window or 150, model.ndt - model.ndt_range / 2
    spaced = onset + np.geomspace(1e-9, end - onset, 300)
    edges = np.unique(
        [
            0,
            *np.linspace(0, 1, 400) ** 2 * onset,
            *(onset - np.geomspace(1e-6, 0.02, 30)).clip(0),
            *spaced,
        ]
    )
    times = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
    densities = np.exp(ddm.log_likelihood(naive.outcomes(times), model)).reshape(2, -1)
    assert densities.sum(0) @ np.outer(np.diff(edges), weights / 2).ravel() == pytest.approx(
        1, abs=1e-4
    )


def test_the_hessian_matches_differences_of_the_gradient():
    model = ddm.read_model("two-stage").replace(mu1="~ volume", bound="~ resolution")
    block, predictor, observation = prepared(ddm.example_campaign(3000), model)
    work = Workspace(Cpu(1))

    def sums(theta, order):
        with computing():
            return RowSum(predictor, observation.exact)(theta, order, block, work)

    theta = np.array([-1.5, 0.3, 0.2, 2.2, 0.01, 0.0, -0.2])
    columns = [
        (sums(theta - d, Order.GRADIENT).gradient - sums(theta + d, Order.GRADIENT).gradient) / 2e-4
        for d in 1e-4 * np.eye(7)
    ]
    assert sums(theta, Order.HESSIAN).information == pytest.approx(
        np.array(columns), rel=1e-4, abs=0.05
    )


@given(models())
def test_mirroring_the_model_swaps_the_choices(model):
    mirror = model.replace(
        **{name: -model.parameters[name] for name in ("mu1", "mu0", "start") if model.uses(name)}
    )
    rows = naive.outcomes(np.array([0.6, 1.0, 1.9]))
    assert ddm.log_likelihood(rows, mirror) == pytest.approx(
        np.roll(ddm.log_likelihood(rows, model), 3), abs=1e-7
    )


@given(st.floats(0.05, 3), st.sampled_from([-1, 1]), st.floats(0.3, 4), st.sampled_from([0, 1e-9]))
def test_eq_9_and_10_hold_and_lemma_1_inverts_them(speed, sign, bound, leak):
    """The least leak turns the closed form off and the chain on."""
    mu = sign * speed
    share, time = 1 / (1 + np.exp(-2 * mu * bound)), bound / mu * np.tanh(mu * bound)
    found = ddm.predict(ONE_ROW, ddm.Model(mu1=mu, bound=bound, gamma1=leak)).to_pylist()[0]
    assert list(found.values()) == pytest.approx([share, time, time], rel=1e-5)
    assert ddm.lemma1(share, time) == pytest.approx((mu, bound), rel=1e-4)


@given(st.floats(-4, 4), st.floats(0.3, 2), st.floats(-0.9, 0.9), st.floats(0.01, 1.5))
def test_the_closed_form_matches_the_images(mu, bound, start, scaled_time):
    t, choice = 4 * bound**2 * scaled_time, np.array([0, 1])
    assert ddm.log_density(choice, t, mu, bound, start) == pytest.approx(
        np.log(naive.wiener_density(choice, t, mu, bound, start)), abs=1e-8
    )


def test_the_closed_form_integrates_a_spread_of_drift():
    def weighted(mu):
        return (
            naive.wiener_density(1, 0.7, mu, 1.2, 0.3)
            * np.exp(-((mu - 0.5) ** 2) / 4.5)
            / np.sqrt(4.5 * np.pi)
        )

    assert np.exp(ddm.log_density(1, 0.7, 0.5, 1.2, 0.3, 1.5)) == pytest.approx(
        quad(weighted, -15, 15)[0]
    )
    assert ddm.log_density(1, 0.0, 0.5, 1.2) == -np.inf


def agreement(truth, claimed):
    """The check that ends a fit, with paths from one model and the likelihood of another."""
    block, predictor, observation = prepared(ddm.simulate(None, truth, rows=2000, seed=1), truth)

    class Device(Cpu):
        def histograms(self, job, bins):
            rules = job.rules.copy()
            rules[:, 1] *= claimed
            return super().histograms(job._replace(rules=rules), bins)

    data, bins = SimpleNamespace(pilot=block), Bins.covering(observation, 1.0, 8.0)
    problem = SimpleNamespace(data=data, predictor=predictor, bins=bins, device=Device(2))
    with computing():
        return path_check(problem, np.zeros(0), 0)


@given(models())
def test_simulated_paths_agree_with_the_exact_law(model):
    check = agreement(model, 1.0)
    assert check["degrees_of_freedom"] > 10
    assert min(check["p_histograms"], check["p_log_likelihood"]) > 1e-4


def test_a_check_with_a_handful_of_paths_confirms_nothing(monkeypatch):
    monkeypatch.setattr("ddm_engine.engine.estimation.path_check._STEPS", 1000)
    assert not agreement(ddm.Model(mu1=1.0, bound=1.0, step=0.1), 1.0)["agrees"]


def test_the_check_catches_a_kernel_whose_drift_is_two_percent_off():
    assert not agreement(ddm.Model(mu1=1.0, bound=1.0, step=0.1), 1.02)["agrees"]


@pytest.mark.parametrize("step", [0.1, None])
@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"ndt": 0.3, "ndt_range": 0.2},
        {"deadline": 2, "lapse": 0.1},
        {"window": 2, "lapse": 0.1, "ndt": 0.3},
    ],
)
@pytest.mark.parametrize("after", [0.0, 0.8])
def test_predictions_match_simulated_rows_by_both_methods(step, extra, after):
    model = ddm.Model(
        exposure=2, mu0=0.3, gamma0=-1, mu1=-0.4, gamma1=-0.3, bound=1.3, step=step, **extra
    )
    data = ddm.simulate(None, model, rows=400_000, seed=2).to_pandas()
    data = data[~(data.response_time <= after + 1e-9)] if after else data
    samples = {"p_upper": data.click == 1, "p_undecided": data.click.isna()}
    samples |= {
        f"mean_time_{name}": data.response_time[data.click == side]
        for side, name in enumerate(("lower", "upper"))
    }
    exact = ddm.predict(ONE_ROW, model, after=after).to_pylist()[0]
    simulated = ddm.predict(
        ONE_ROW, model, after=after, method="simulated", paths=10_000
    ).to_pylist()[0]
    assert simulated == pytest.approx(exact, rel=0.006)
    for name, value in exact.items():
        assert abs(samples[name].mean() - value) < 4 * samples[name].sem(), name
