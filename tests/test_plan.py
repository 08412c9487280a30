"""Projections: what they rest on, when they are withheld, and the experiment that tests them."""

import json

import numpy as np
import pytest
from ad_helpers import FREE, TRUTH, column, experiment, users
from scipy import stats
from typer.testing import CliRunner

import ddm_engine as ddm
from ddm_engine.cli.main import app
from ddm_engine.kernels.paths.jobs import growth

AVERSE = ddm.Model(exposure=30, step=0.25, mu1=-0.4, gamma1=0.1, bound=2.5, mu0=-0.4, gamma0=-0.5)


def leaning(share):
    """The same start after 30 s, of which this share was there before."""
    lean = -0.4 * 30 * float(growth(np.array(-15.0)))
    return AVERSE.replace(mu0=-0.4 * (1 - share), start=share * lean / 2.5)


def test_each_prior_lean_gives_the_curve_of_the_model_that_has_it():
    result = ddm.counterfactual(None, AVERSE, exposure=[0, 1, 30])
    for variant in result.prior_lean:
        rows = ddm.counterfactual(None, leaning(variant["share"]), exposure=[0, 1, 30]).rows
        assert column(variant["rows"], "p_upper") == pytest.approx(column(rows, "p_upper"), 1e-3)
        assert rows[-1]["p_upper"] == pytest.approx(result.today["p_upper"])


def test_the_advice_reverses_at_the_stated_share():
    result = ddm.counterfactual(None, AVERSE, exposure=[0, 30])
    share = result.best["reverses_at"]
    before, after = (
        ddm.counterfactual(None, leaning(x), exposure=[0, 30]) for x in (share - 0.02, share + 0.01)
    )
    assert [x.best["exposure"] for x in (result, before, after)] == [0, 0, 30]
    assert (result.evidence, result.best["clear"]) == ("projected", False)
    assert result.summary().startswith("Projected: 0 s is worth testing")
    assert f"reverses if {share:.0%}" in result.summary()


@pytest.fixture(scope="module")
def poor():
    data = experiment(8000, lambda length, x: 0.1 + 0 * x, lengths=[30])
    data["response_time"] = np.where(data.index % 2, 1.0, 6.0) + data.response_time / 10
    return data, ddm.fit(data, FREE, check=False, contaminants="none")


def test_a_poor_fit_advises_nothing_anywhere(poor, tmp_path, monkeypatch):
    data, fit = poor
    monkeypatch.chdir(tmp_path)
    data.to_parquet("rows.parquet")
    fit.save("fit.json")
    for command in ("counterfactual --by os", "plan", "policy -o lengths.csv"):
        run = CliRunner().invoke(app, f"{command} rows.parquet -m fit.json --json".split())
        assert (run.exit_code, json.loads(run.stdout)["evidence"]) == (4, "withheld")
    assert not (tmp_path / "lengths.csv").exists()
    result = fit.counterfactual(data, by="os", medoids=2)
    assert not any(
        [result.best, result.experiment, result.targeting, result.medoids, result.plots()]
    )
    assert [each.best for each in result.segments] == [None] * 3
    assert [row["p_upper"] for row in result.rows[:-1]] == [None] * 10
    assert result.today["p_upper"] == pytest.approx(data.click.mean())
    report = fit.report(data)
    assert report.headline.startswith("No recommendation")
    assert "Length to" not in report.html
    with pytest.raises(ddm.ModelError, match="There is no policy"):
        fit.policy(data).score(data)


def test_given_values_keep_their_curve_on_data_that_they_miss(poor):
    result = ddm.counterfactual(poor[0], TRUTH, exposure=[0, 30])
    assert None not in [row["p_upper"] for row in result.rows]
    assert "poorly" in result.summary().splitlines()[0]


def test_a_sound_fit_advises_nothing_on_rows_whose_clicks_it_misses():
    fit = ddm.fit(ddm.simulate(users(10_000), TRUTH, seed=1), FREE, check=False)
    others = experiment(10_000, lambda length, x: 0.03 + 0 * x).drop(columns="response_time")
    assert [each(others).evidence for each in (fit.counterfactual, fit.plan, fit.policy)] == [
        "withheld"
    ] * 3


def test_a_segment_that_the_fit_misses_gets_no_advice():
    data = ddm.simulate(users(20_000), TRUTH, seed=1).to_pandas()
    data["site"] = [f"site {j % 25}" for j in range(len(data))]
    data.loc[data.site == "site 3", "click"] = 0
    fit = ddm.fit(data, FREE, check=False)
    result = fit.counterfactual(data, by="site", exposure=[0, 30])
    unsure = fit.policy(data, by="site").score(data)["fallback"].to_numpy()
    assert set(data.site[unsure]) == {"site 3"}
    assert [each.name for each in result.segments if each.evidence == "withheld"] == ["site 3"]


def test_the_size_is_the_textbooks_for_two_proportions():
    p, q = column(ddm.counterfactual(None, AVERSE, exposure=[0, 30]).rows, "p_upper")
    n = (
        (stats.norm.ppf(0.995) + stats.norm.ppf(0.9)) ** 2
        * (p * (1 - p) + q * (1 - q))
        / (p - q) ** 2
    )
    plan = ddm.plan(None, AVERSE, exposure=[0, 30], power=0.9, alpha=0.01)
    assert (plan.arms, plan.n_per_arm) == ([0, 30], np.ceil(n))
    again = ddm.plan(None, AVERSE, exposure=[0, 30], n_per_arm=plan.n_per_arm, alpha=0.01)
    assert again.power == pytest.approx(0.9, abs=1e-3)


def test_times_save_what_fits_of_such_an_experiment_do():
    plan, n = ddm.plan(None, AVERSE, exposure=[0, 30]), 40_000
    truth = AVERSE.replace(exposure="length")
    rows = ddm.simulate({"length": np.repeat([0.0, 30.0], n)}, truth, seed=1)
    free = dict.fromkeys(("mu1", "gamma1", "bound", "mu0", "gamma0", "start"), "~ 1")
    fit = ddm.fit(rows, truth.replace(**free), check=False)
    zero, today = fit.counterfactual(rows, exposure=[0, 30], today=30).rows
    error = (zero["p_upper_change_high"] - zero["p_upper_change"]) / 1.96
    counting = sum(row["p_upper"] * (1 - row["p_upper"]) for row in (zero, today)) / n
    assert plan.with_times / plan.n_per_arm == pytest.approx(error**2 / counting, rel=0.1)


def test_a_plan_by_segment_gives_each_the_rows_that_it_needs():
    rows = users(900).append_column("side", [np.resize([-1, 1, 1], 900)])
    plan = ddm.plan(rows, AVERSE.replace(mu0={"side": 0.6}), exposure=[0, 30], by="side")
    gaining = plan.segments[0]
    assert (gaining["share"], gaining["gain"] > 0) == (pytest.approx(1 / 3), True)
    assert plan.n_per_arm == pytest.approx(3 * gaining["n_per_arm"], abs=1)
    assert "side = -1" in plan.summary()


def test_a_lift_can_be_planned_for_with_no_model(poor):
    data, fit = poor
    plan, p = fit.plan(data, lift=0.1, exposure=[5, 30]), data.click.mean()
    n = 2.8016**2 * (p * (1 - p) + 1.1 * p * (1 - 1.1 * p)) / (0.1 * p) ** 2
    assert (plan.arms, plan.with_times) == ([5, 30], None)
    assert plan.n_per_arm == pytest.approx(n, rel=1e-3)


@pytest.mark.parametrize("options", [{"power": 80}, {"lift": 10}, {"n_per_arm": 0.5}], ids=str)
def test_mistakes_name_the_option(options):
    with pytest.raises(ddm.ModelError, match=next(iter(options))):
        ddm.plan(None, AVERSE, **options)
