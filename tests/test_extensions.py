"""Non-decision time, lapses, deadlines, variability and collapsing bounds."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import dblquad

import ddm_engine as ddm
from ddm_engine.engine.numerics.autodiff import Dual
from ddm_engine.engine.observation.nondecision import delay_steps

BASE = {"mu1": 1.0, "bound": 1.0}
RATCLIFF = BASE | {"ndt": 0.35, "ndt_range": 0.2, "start": 0.2, "start_range": 0.9, "mu1_sd": 1.0}
CASES = {
    "ndt": {"ndt": 0.3},
    "ndt_range": {"ndt": 0.3, "ndt_range": 0.3},
    "start": {"start": -0.3},
    "start_range": {"start_range": 0.9},
    "mu1_sd": {"mu1_sd": 1.2},
    "lapse": {"lapse": 0.06},
    "collapse": {"collapse": 0.4},
    "ratcliff": RATCLIFF,
}
clocks = pytest.mark.parametrize("step", [0.05, None])
SHAPES = {
    "exponential": (lambda t: 1.4 * np.exp(-0.6 * t), lambda t: -0.84 * np.exp(-0.6 * t)),
    "hyperbolic": (lambda t: 1.4 / (1 + 0.6 * t), lambda t: -0.84 / (1 + 0.6 * t) ** 2),
}


def recovery(truth, fixed, **options):
    """Equal rows are free on the discrete clock, and start_range needs many beside ndt_range."""
    model, rows = ddm.Model(**truth, **fixed), 300_000 if fixed["step"] else 10_000
    fit = ddm.fit(
        ddm.simulate(None, model, rows=rows, seed=4), naive.estimated(model, *truth), **options
    )
    assert fit.converged, fit.notes
    assert (abs(naive.z_scores(fit, truth)) < 4).all(), fit
    return fit


@clocks
@pytest.mark.parametrize("name", CASES)
def test_each_parameter_is_recovered(name, step):
    fit = recovery(
        BASE | CASES[name], fixed={"step": step, "window": 4 if name == "lapse" else None}
    )
    assert (abs(fit.params / fit.bse) > 3).all()


@clocks
@pytest.mark.parametrize("name", ["lapse", "collapse", "ratcliff"])
def test_the_simulated_method_recovers_them_too(name, step):
    recovery(
        BASE | CASES[name], fixed={"step": step, "deadline": 3}, method="simulated", paths=100_000
    )


@clocks
def test_extensions_work_with_two_stages_and_covariates(step):
    truth = ddm.Model(
        exposure=2, mu0={"Intercept": 0.1, "x": 0.4}, gamma0=-3, mu1={"Intercept": 0.5, "x": -0.5},
        bound=1.2, ndt={"Intercept": -1.2, "slow": 0.4}, lapse=0.03, window=5, step=step,
    )  # fmt: skip
    random = np.random.default_rng(0)
    data = ddm.simulate({"x": random.normal(size=8000), "slow": np.arange(8000) % 2}, truth, seed=1)
    fit = ddm.fit(
        data,
        naive.estimated(truth, "gamma0", "bound", "lapse").replace(
            mu0="~ x", mu1="~ x", ndt="~ slow"
        ),
    )
    values = {
        f"{name}.{term}": x
        for name in ("mu0", "mu1", "ndt")
        for term, x in truth.parameters[name].items()
    }
    assert fit.converged
    assert (
        abs(naive.z_scores(fit, values | {"gamma0": -3, "bound": 1.2, "lapse": 0.03})) < 4
    ).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_collapsing_discrete_chain_matches_the_obvious_recursion(shape):
    model = ddm.Model(
        mu1=0.7,
        gamma1=-0.8,
        bound=1.4,
        collapse=0.6,
        bound_shape=shape,
        step=0.1,
        exposure=1,
        mu0=0.2,
        gamma0=0,
    )
    expected = naive.discrete_masses(30, 0.1, 0.7, -0.8, SHAPES[shape][0], 0.2, 1.0)
    found = ddm.log_likelihood(naive.outcomes(0.1 * np.arange(1, 31)), model)
    assert found == pytest.approx(np.log(expected).ravel(), abs=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_collapsing_density_with_leak_matches_the_volterra_equation(shape):
    model = ddm.Model(mu1=0.7, gamma1=-0.8, bound=1.4, collapse=0.6, bound_shape=shape)
    expected = naive.collapsing_density(0.7, -0.8, *SHAPES[shape], 0.002, 800)[:, 49::50]
    found = ddm.log_likelihood(naive.outcomes(0.1 * np.arange(1, 17)), model)
    assert found == pytest.approx(np.log(expected).ravel(), abs=3e-4)


@pytest.mark.parametrize("leak", [0, 1e-9])
def test_ratcliffs_density_matches_plain_quadrature(leak):
    def density(start, ndt, choice, t):
        return np.exp(ddm.log_density(choice, t - ndt, 1.0, 1.0, start, 1.0)) / 0.18

    rows = naive.outcomes(np.array([0.4, 0.6, 2.0]))
    expected = [
        dblquad(density, 0.25, 0.45, -0.25, 0.65, row, 1e-9, 1e-7)[0]
        for row in zip(*rows.values(), strict=True)
    ]
    assert ddm.log_likelihood(rows, ddm.Model(**RATCLIFF, gamma1=leak)) == pytest.approx(
        np.log(expected), abs=1e-5
    )


@given(st.floats(0.002, 1), st.sampled_from([0, 0.3, 1.9]))
def test_a_discrete_delay_has_the_mean_ndt_and_a_continuous_slope(ndt, share):
    def delays(x):
        steps, chance = delay_steps(
            Dual(np.array([x]), {"ndt": 1.0}), Dual(np.array([share * ndt])), 0.1
        )
        return [np.bincount(steps[:, 0], y[:, 0], 40) for y in (chance.value, chance.slopes["ndt"])]

    chance = delays(ndt)[0]
    assert chance.sum() == pytest.approx(1, abs=1e-6)
    assert chance @ np.arange(40) * 0.1 == pytest.approx(ndt, abs=1e-5)
    edge = np.ceil(ndt * 10) / 10  # Where rounding to whole steps would have a kink.
    assert delays(edge - 1e-7)[1] == pytest.approx(delays(edge + 1e-7)[1], abs=1e-3)


@clocks
def test_a_deadline_is_not_the_same_as_deleting_slow_rows(step):
    truth = ddm.Model(**BASE, deadline=1.3 if step is None else 1.55, step=step)
    data = ddm.simulate(None, truth, rows=20_000, seed=5).to_pandas()
    assert 0.13 < data.click.isna().mean() < 0.17
    assert (data.click.isna() == data.response_time.isna()).all()
    assert data.response_time.max() <= truth.deadline
    model = naive.estimated(truth, *BASE)
    kept, deleted = ddm.fit(data, model), ddm.fit(data.dropna(), model.replace(deadline=None))
    assert kept.nobs == 20_000
    assert abs(naive.z_scores(kept, BASE)).max() < 3
    assert abs(naive.z_scores(deleted, BASE)).max() > 10


@clocks
def test_accidental_taps_are_absorbed_by_lapse_and_named_without_it(step):
    truth = ddm.Model(**BASE, ndt=0.5, step=step)
    clean = ddm.simulate(None, truth, rows=8000, seed=6).to_pandas()
    tapped = clean.copy()
    tapped.loc[100:109, "response_time"] = np.linspace(0.12, 0.4, 10)
    model = naive.estimated(truth, "mu1", "bound", "ndt")
    before, after = ddm.fit(clean, model), ddm.fit(tapped, model.replace(lapse="~ 1"))
    assert before.notes == []
    assert abs((after.params - before.params) / before.bse).max() < 1
    note = " ".join(ddm.fit(tapped, model, contaminants="none").notes)
    assert "row 101 " in note
    assert "guess" in note


@clocks
@pytest.mark.parametrize(
    "initial",
    [
        {"start": 0.97, "start_range": 1.9},
        {"ndt": 0.2, "ndt_range": 0.39},
        {"bound": 6.0, "mu1": -8.0},
    ],
)
def test_a_search_at_the_edge_of_the_model_carries_on_in_silence(step, initial, recwarn, caplog):
    truth = BASE | {"ndt": 0.3, "ndt_range": 0.2, "start": 0.5, "start_range": 0.8}
    data = ddm.simulate(None, ddm.Model(**truth, step=step), rows=1500, seed=7)
    model = naive.estimated(ddm.Model(step=step), *truth)
    assert ddm.fit(data, model.replace(initial=initial)).llf == pytest.approx(
        ddm.fit(data, model).llf, abs=0.02
    )
    assert not recwarn.list
    assert not [record for record in caplog.records if "Compiling" not in record.message]


def test_without_a_limit_lapses_reach_only_the_latest_time_fitted():
    data = ddm.simulate(None, ddm.Model(**BASE, lapse=0.1, window=6, step=0.1), rows=3000, seed=1)
    fit = ddm.fit(data, ddm.Model(lapse="~ 1", step=0.1))
    masses = np.exp(ddm.log_likelihood(naive.outcomes(0.1 * np.arange(1, 400)), fit))
    assert masses.sum() == pytest.approx(1, abs=1e-6)


@clocks
@pytest.mark.parametrize("leak", [0.0, -2.0, -30.0])
def test_decided_and_undecided_chances_sum_to_one_even_if_nobody_ever_decides(step, leak):
    model = ddm.Model(mu1=0.5, gamma1=leak, bound=1.2, deadline=2, step=step)
    undecided = np.exp(ddm.log_likelihood({"click": [1], "response_time": [9.0]}, model)[0])
    times = np.arange(1, 41) * step if step else (np.arange(4000) + 0.5) / 2000
    decided = np.exp(ddm.log_likelihood(naive.outcomes(times), model.replace(deadline=None))).sum()
    assert undecided + decided * (1 if step else 1 / 2000) == pytest.approx(1, abs=2e-6)


def test_a_mean_time_beyond_reach_is_refused():
    with pytest.raises(ddm.ModelError, match="for ever"):
        ddm.predict({"row": [0]}, ddm.Model(mu1=0, gamma1=-5, bound=4))


def test_starts_beyond_a_barrier_are_immediate_or_with_ndt_redrawn():
    model = ddm.Model(**BASE, exposure=1, mu0=0.5, gamma0=0)
    data = ddm.simulate(None, model, rows=100_000, seed=1).to_pandas()
    at_once = data[data.response_time == 0].click.value_counts() / len(data)
    assert [at_once[0], at_once[1]] == pytest.approx([0.0668, 0.3085], abs=0.005)
    assert (
        ddm.simulate(None, model.replace(ndt=0.3), rows=10_000, seed=1)
        .to_pandas()
        .response_time.min()
        > 0.29
    )
