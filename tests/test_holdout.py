"""Held-out scores, against scikit-learn's logit and the entropy of the true chances."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from ad_helpers import FREE, TRUTH, users
from sklearn.linear_model import LogisticRegression

import ddm_engine as ddm
from ddm_engine.engine.prediction.baselines import logit_chances


def test_the_logit_is_scikit_learns():
    random = np.random.default_rng(1)
    x, mass = random.normal(size=(3, 4000)), random.uniform(0.5, 2, 4000)
    y = random.logistic(size=4000) < -2 + [1, -0.5, 0] @ x
    reference = LogisticRegression(tol=1e-9).fit(x.T, y, 1e4 * mass)  # All but unpenalised.
    design = np.vstack([np.ones(4000), x])
    expected = reference.predict_proba(x.T)[:, 1]
    assert logit_chances(design, y, mass, design) == pytest.approx(expected, rel=2e-3)


def test_the_logit_stays_finite_where_a_covariate_separates_the_choices():
    x = np.vstack([np.ones(200), np.linspace(-2, 2, 200)])
    reference = LogisticRegression(C=100, tol=1e-10).fit(x[1:].T, x[1] > 1.5)
    expected = reference.predict_proba(x[1:].T)[:, 1]
    assert logit_chances(x, x[1] > 1.5, np.ones(200), x) == pytest.approx(expected, abs=1e-3)


def test_the_logit_sees_the_exposure_as_the_model_does():
    """With two lengths and nothing else, the logit is saturated, and times can add nothing."""
    truth = ddm.Model(exposure="length", mu1=-0.5, bound=2.5, mu0=0.9, gamma0=-0.5, step=0.25)
    data = ddm.simulate({"length": np.tile([0.0, 30.0], 10_000)}, truth, seed=1)
    (row,) = ddm.evaluate(data, truth, after=0).rows
    assert row["log_loss_logit"] == pytest.approx(row["log_loss_model"], abs=5e-4)
    assert row["log_loss_logit"] < row["log_loss_constant"] - 0.03


def test_a_true_model_is_calibrated_and_loses_its_entropy():
    data = ddm.simulate(users(40_000), TRUTH, seed=2)
    result = ddm.fit(data, FREE, check=False).evaluate(data, after=[0, 3])
    for row in result.rows:
        waiting = data.filter(data["response_time"].to_numpy() > row["after"])
        p = ddm.predict(waiting, TRUTH, after=row["after"])["p_upper"].to_numpy()
        entropy = -(p * np.log(p) + (1 - p) * np.log1p(-p)).mean()
        assert row["n"] == pytest.approx(waiting.num_rows / 2, rel=0.03)
        assert row["log_loss_model"] == pytest.approx(entropy, abs=0.015)
        assert abs(row["predicted"] - row["observed"]) < 4 * row["observed_se"]
        assert row["log_loss_model"] < row["log_loss_constant"]
    groups = result.calibration["model"]
    assert len(groups) == 10
    assert all(abs(g["predicted"] - g["observed"]) < 4 * g["se"] for g in groups)


def test_a_wrong_model_loses_to_the_logit():
    data = ddm.simulate(users(10_000), TRUTH, seed=3)
    result = ddm.evaluate(data, TRUTH.replace(mu1={"Intercept": -0.5, "x": -0.3}), after=0)
    assert result.rows[0]["advantage_high"] < 0
    assert "did not help" in " ".join(result.summary().split())


def test_scores_are_out_of_sample():
    """With a coefficient for each few rows, both models do worse than a constant on new rows."""
    truth = ddm.Model(mu1=0, bound=1)
    data = ddm.simulate({"g": [f"g{j % 60}" for j in range(900)]}, truth, seed=4)
    (row,) = ddm.fit(data, ddm.Model(mu1="~ g"), check=False).evaluate(data, after=0).rows
    assert min(row["log_loss_model"], row["log_loss_logit"]) > row["log_loss_constant"] + 0.02


def test_counted_rows_are_split_copy_by_copy():
    rows = ddm.simulate(None, ddm.Model(mu1=-0.5, bound=1, step=0.25), rows=20_000, seed=5)
    counted = rows.group_by(["click", "response_time"]).aggregate([([], "count_all")])
    fit = ddm.fit(counted, ddm.Model(step=0.25, count="count_all"), check=False)
    (row,) = fit.evaluate(counted, after=0).rows
    assert row["n"] == pytest.approx(10_000, rel=0.03)
    assert row["observed"] == pytest.approx(rows["click"].to_numpy().mean(), abs=0.01)


def test_levels_of_one_row_stay_in_the_training_half():
    levels = pa.array([f"rare{j}" if j < 8 else "usual" for j in range(2000)])
    data = ddm.simulate({"g": levels}, ddm.Model(mu1=-0.3, bound=1), seed=6)
    (row,) = ddm.fit(data, ddm.Model(mu1="~ g"), check=False).evaluate(data, after=0).rows
    assert row["log_loss_model"] == pytest.approx(row["log_loss_constant"], abs=0.005)


def test_immediate_decisions_are_left_out_as_in_the_data():
    model = ddm.Model(exposure=2, mu1=-0.5, bound=1, mu0=0.3, gamma0=0)
    (row,) = ddm.evaluate(ddm.simulate(None, model, rows=200_000, seed=7), model, after=0).rows
    assert abs(row["predicted"] - row["observed"]) < 3 * row["observed_se"]


def test_too_few_rows():
    with pytest.raises(ddm.DataError, match="Holding rows out needs"):
        ddm.evaluate(ddm.simulate(users(12), TRUTH, seed=1), TRUTH)


def test_trees_find_what_neither_the_logit_nor_a_linear_model_can():
    rows = users(20_000)
    truth = ddm.Model(mu1={"Intercept": -1.2, "abs(x)": 2.0}, bound=1)
    data = ddm.simulate(rows, truth, seed=8)
    (row,) = ddm.fit(data, ddm.Model(mu1="~ x"), check=False).evaluate(data, after=0).rows
    p = ddm.predict(rows, truth)["p_upper"].to_numpy()
    entropy = -(p * np.log(p) + (1 - p) * np.log1p(-p)).mean()
    assert row["log_loss_trees"] == pytest.approx(entropy, abs=0.015)
    assert row["advantage_over_trees_high"] < -0.08


def test_the_baselines_see_a_length_that_acts_in_no_straight_line():
    truth = ddm.Model(mu1={"Intercept": -1.0, "I(length == 15)": 1.5}, bound=1)
    data = ddm.simulate({"length": np.tile([5, 15, 30], 3000)}, truth, seed=9)
    model = ddm.Model(exposure="length", mu1=0, bound=3, mu0=0, gamma0=-1)
    (row,) = ddm.evaluate(data, model, after=0).rows
    assert max(row["log_loss_logit"], row["log_loss_trees"]) < row["log_loss_constant"] - 0.1


@pytest.mark.parametrize("kind", ["timestamp", "zoned", "date", "text", "number"])
def test_a_split_by_date_trains_on_the_past_alone(kind):
    """The drift turns on day 6, and a new level comes with it."""
    day = np.repeat(np.arange(1, 11), 600)
    group = np.where((day > 5) & (np.arange(6000) % 10 == 0), "new", np.resize(["a", "b"], 6000))
    truth = ddm.Model(mu1={"Intercept": -0.7, "I(day > 5)": 1.4}, bound=1)
    data = ddm.simulate({"day": day, "g": group}, truth, seed=10).to_pandas()
    dates = pd.Timestamp("2026-11-30") + pd.to_timedelta(data.day, "D")
    data["when"] = {
        **{"timestamp": dates, "zoned": dates.dt.tz_localize("Asia/Tokyo"), "date": dates.dt.date},
        **{"text": dates.dt.strftime("%Y-%m-%d"), "number": data.day},
    }[kind]
    fit = ddm.fit(data, ddm.Model(mu1="~ g"), check=False)
    at = 6 if kind == "number" else "2026-12-06"
    result = fit.evaluate(data, after=0, split="when", split_at=at, trees=False)
    (row,) = result.rows
    assert (row["predicted"], row["observed"]) == pytest.approx((0.198, 0.802), abs=0.03)
    assert row["n"] == 2700
    assert "300 g has a new level" in " ".join(result.notes)
    assert fit.evaluate(data, after=0, split="when", trees=False).rows[0]["n"] in (2700, 3300)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "os"}, "numbers, or dates"),
        ({"split": "x", "split_at": 9}, "both before"),
        ({"split": "x", "split_at": "May"}, "at a number"),
        ({"split_at": 0}, "split must name"),
    ],
)
def test_a_split_that_cannot_be_made(options, message):
    with pytest.raises(ddm.DDMError, match=message):
        ddm.evaluate(ddm.simulate(users(200), TRUTH, seed=1), TRUTH, **options)
