"""The search, and what a fit says about itself."""

import json

import naive
import numpy as np
import pandas as pd
import pytest

import ddm_engine as ddm
from ddm_engine.engine.api.example import TRUTH

TABLE_3 = {
    f"{name}.{term}": x for name in ("mu1", "mu0") for term, x in TRUTH.parameters[name].items()
}
TABLE_3 |= {name: TRUTH.parameters[name] for name in ("gamma1", "bound", "gamma0")}
PLAIN = ddm.Model(mu1={"Intercept": 0.5, "a": 0.5}, bound=1.0)


@pytest.fixture(scope="module")
def campaign():
    return ddm.example_campaign()


@pytest.fixture(scope="module")
def exact(campaign):
    return ddm.fit(campaign, "campaign", device="cpu")


@pytest.fixture(scope="module")
def plain():
    a, b = np.random.default_rng(0).normal(size=(2, 6000))
    return ddm.simulate({"a": a, "b": b}, PLAIN, seed=1).to_pandas()


def test_the_example_campaign_follows_table_1(campaign):
    data = campaign.to_pandas()[list(TRUTH.mu1)[1:]]
    assert data.mean().to_numpy() == pytest.approx(
        [2.82, 0.541, 0.477, 4.69, 0.280, 1.30, 0.959], rel=0.01
    )
    assert data.std().to_numpy() == pytest.approx(
        [2.71, 0.314, 0.5, 4.91, 0.449, 0.832, 0.198], rel=0.03
    )


def test_the_exact_fit_recovers_table_3(exact):
    assert exact.converged
    assert exact.record.check["agrees"]
    assert (exact.status, exact.record.note_codes) == ("converged", [])
    assert exact.record.gradient_norm < 1e-6
    assert abs(naive.z_scores(exact, TABLE_3)).max() < 4
    assert exact.bse[["gamma1", "bound", "gamma0"]].to_numpy() == pytest.approx(
        [0.002, 0.07, 0.014], rel=0.25
    )


def test_the_simulated_fit_lies_within_a_standard_error_of_the_exact_one(campaign, exact):
    fit = ddm.fit(campaign, "campaign", method="simulated", device="cpu")
    table, simulation = fit.tidy(), fit.record.simulation
    assert fit.converged
    assert abs((fit.params - exact.params) / exact.bse).max() < 1
    assert (fit.bse / exact.bse).between(0.95, 1.2).all()
    assert (table.mc_se / table.se).between(0.005, 0.5).all()
    assert simulation["total_paths"] < 3e9
    assert abs(fit.llf - exact.llf) < 4 * simulation["log_likelihood_mc_se"] + 5


def test_the_monte_carlo_error_is_the_spread_over_seeds():
    data = ddm.simulate(
        None,
        ddm.Model(mu1=-1.36, gamma1=0.163, bound=7.02, sigma1=2, step=0.25),
        rows=50_000,
        seed=1,
    )
    fits = [ddm.fit(data, "leaky", method="simulated", paths=2500, seed=seed) for seed in range(12)]
    spread = np.std([fit.params for fit in fits], axis=0, ddof=1)
    assert spread / np.mean([fit.tidy().mc_se for fit in fits], axis=0) == pytest.approx(
        1, abs=0.55
    )


@pytest.mark.parametrize("method", ["exact", "simulated"])
def test_a_sample_with_half_clicks_is_weighted_back(campaign, method):
    fit = ddm.fit(campaign, "campaign", method=method, sample=10_000, upper_share=0.5)
    assert (fit.nobs, fit.left_out) == (10_000, {"not in the sample": 184_510})
    assert fit.record.covariance_kind == "sandwich"
    assert "takes them all" in fit.notes[0]
    assert fit.converged
    assert abs(naive.z_scores(fit, TABLE_3)).max() < 4


@pytest.mark.parametrize("method", ["exact", "simulated"])
@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("simple", {"mu1": -0.67, "bound": 2.89}),
        ("leaky", {"mu1": -1.36, "gamma1": 0.163, "bound": 7.02}),
        (
            "two-stage",
            {"mu1": -1.143, "gamma1": 0.195, "bound": 9.215, "mu0": -0.207, "gamma0": -0.208},
        ),
    ],
)
def test_both_optimisers_agree_on_the_homogeneous_models(name, truth, method):
    data = ddm.simulate(None, ddm.read_model(name).replace(**truth), seed=2)
    options = {"method": method, "paths": 100_000 if method == "simulated" else None}
    bfgs, simplex = (
        ddm.fit(data, name, optimizer=optimizer, **options) for optimizer in ("bfgs", "nelder-mead")
    )
    assert bfgs.converged
    assert simplex.converged
    assert abs((bfgs.params - simplex.params) / bfgs.bse).max() < (
        0.5 if method == "simulated" else 1e-4
    )
    assert abs(naive.z_scores(bfgs, truth)).max() < 4


def test_each_row_can_have_paths_of_its_own(campaign):
    data = campaign.slice(0, 5000)
    own, exact = (
        ddm.fit(data, "campaign", method="simulated", users="all"),
        ddm.fit(data, "campaign"),
    )
    assert (own.record.simulation["users"], own.record.simulation["paths"]) == (5000, 5000)
    assert abs((own.params - exact.params) / exact.bse).max() < 1
    raw, true = (
        ddm.log_likelihood(data, TRUTH, **options)
        for options in ({"method": "simulated", "users": "all"}, {})
    )
    common = true > np.log(100 / 5000)
    assert np.std((raw - true)[common] * np.sqrt(5000 * np.exp(true[common]))) == pytest.approx(
        1, abs=0.1
    )


def test_too_few_paths_do_not_pass_for_an_optimum(campaign):
    fit = ddm.fit(campaign, "two-stage", method="simulated", paths=2)
    exact = ddm.fit(campaign, "two-stage")
    if fit.converged:
        assert abs((fit.params - exact.params) / fit.bse).max() < 5
        assert (fit.bse > 3 * exact.bse).all()
    else:
        assert fit.status in fit.record.note_codes
        assert fit.bse.isna().any()


def test_the_condition_number_is_that_of_the_informations_correlations(plain):
    fit = ddm.fit(plain, "classic")
    information = np.linalg.inv(fit.cov_params())
    scale = np.sqrt(np.diag(information))
    expected = np.linalg.cond(information / scale / scale[:, None])
    assert fit.record.condition_number == pytest.approx(expected, rel=1e-3)
    assert f"condition number {expected:.0f})" in fit.summary()


def test_covariates_units_do_not_matter(plain):
    usual = ddm.fit(plain, ddm.Model(mu1="~ a + b"))
    odd = ddm.fit(
        plain.assign(a=1.7e12 + 1e5 * plain.a, b=1e-9 * plain.b), ddm.Model(mu1="~ a + b")
    )
    assert odd.llf == pytest.approx(usual.llf, abs=1e-5)
    for column in ("params", "bse"):
        scaled = getattr(odd, column)[["mu1.a", "mu1.b"]] * [1e5, 1e-9]
        assert scaled.to_numpy() == pytest.approx(
            getattr(usual, column)[["mu1.a", "mu1.b"]], rel=1e-5
        )


@pytest.mark.parametrize(
    ("model", "words", "unsure"),
    [
        (
            ddm.Model(mu1="~ a + b + I(a + 2 * b) + I(a * a)"),
            "collinear",
            ["mu1.a", "mu1.b", "mu1.I(a + 2 * b)"],
        ),
        (ddm.Model(sigma1="~ 1"), "Not identified", ["mu1", "sigma1", "bound"]),
        (ddm.Model(exposure=1, gamma0=-9, start="~ 1"), "Not identified", ["mu0", "start"]),
        (ddm.Model(mu1="~ a", step=0.05, mu1_sd="~ 1", bound=0.7), "limit of zero", ["mu1_sd"]),
        (ddm.Model(step=20.0), "Runs off to a limit", ["bound"]),
    ],
)
def test_what_the_data_cannot_tell_is_named_and_gets_no_error(plain, model, words, unsure):
    fit = ddm.fit(plain, model)
    assert words in " ".join(fit.notes)
    statuses = {"limit of zero": "at_zero", "Runs off to a limit": "runs_off"}
    assert fit.status == statuses.get(words, "not_identified")
    assert fit.status in fit.record.note_codes
    assert list(fit.bse.index[fit.bse.isna()]) == unsure
    assert fit.conf_int().loc[unsure].isna().all(axis=None)
    assert json.loads(fit.to_json())["estimates"][unsure[0]]["se"] is None


def test_a_ridge_on_which_nobody_decides_in_time_is_no_optimum():
    """Times that pile up at the window's edge are the early tail of ever slower models."""
    random = np.random.default_rng(0)
    data = {
        "click": random.integers(2, size=3000),
        "response_time": 2 - random.exponential(0.1, 3000),
    }
    fit = ddm.fit(data, ddm.Model(window=2))
    assert not fit.converged
    assert fit.status == "few_decide"
    assert fit.bse.isna().all()


@pytest.mark.parametrize("model", ["simple", "leaky"])
def test_one_time_of_five_hours_is_fitted_and_named(plain, model):
    data = pd.concat([plain, plain[:1].assign(response_time=18_000.0)])
    fit = ddm.fit(data, model, contaminants="none")
    assert fit.converged
    assert "row 6,001 " in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("change", "model", "words"),
    [
        (lambda d: d, ddm.Model(deadline=0.01), "response by the deadline"),
        (lambda d: d.assign(response_time=-1.0), "simple", "no usable rows.*6,000.*not positive"),
        (lambda d: d.assign(response_time=d.response_time * 1000), "simple", "milliseconds"),
        (lambda d: d.assign(a=3), ddm.Model(mu1="~ a"), "'a' is constant"),
        (lambda d: d, ddm.Model(ndt=0.5, contaminants="none"), "lower ndt or add guess"),
        (lambda d: d, ddm.Model(initial={"mu1.a": 1}), "not estimated"),
        (lambda d: d, PLAIN, "nothing to estimate"),
    ],
)
def test_data_that_cannot_be_fitted_gets_its_cause(plain, change, model, words):
    with pytest.raises(ddm.DDMError, match=words):
        ddm.fit(change(plain), model)
