"""Each row's length, against `predict` and known worlds; rules, and what they are exported as."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from ad_helpers import ARMS, BY_LENGTH, FREE, TRUTH, experiment, predicted, users
from typer.testing import CliRunner

import ddm_engine as ddm
from ddm_engine.cli.main import app

LENGTHS = [0, 1, 4, 30]
ODD = 'it\'s "b"'


def lengths_of(table):
    return table["best_exposure"].to_numpy()


def test_each_rows_length_is_the_best_by_predict_also_far_from_the_sample():
    policy = ddm.policy(users(3000), TRUTH, exposure=LENGTHS, install=0.5, payout=0.3, cost=1e-4)
    rows = users(400, seed=1)
    rows = rows.set_column(0, "x", [3 * rows["x"].to_numpy()])
    yields = np.array([predicted(rows, TRUTH, t)["p_upper"] * 0.15 - 1e-4 * t for t in LENGTHS])
    found = lengths_of(policy.score(rows))
    assert yields[np.searchsorted(LENGTHS, found), np.arange(400)] == pytest.approx(
        yields.max(0), 1.1e-3
    )
    assert len(set(found)) > 2
    assert [policy.best_exposure(row) for row in rows.slice(0, 20).to_pylist()] == list(found[:20])


def test_predict_at_another_exposure_needs_no_column_of_them():
    rows = users(50)
    for exposure in (0, 4):
        found = ddm.predict(rows, BY_LENGTH, exposure=exposure)["p_upper"].to_numpy()
        assert found == pytest.approx(predicted(rows, TRUTH, exposure)["p_upper"])
    with pytest.raises(ddm.ModelError, match="single-stage"):
        ddm.predict(rows, ddm.Model(mu1=1, bound=1), exposure=5)


def test_new_levels_and_missing_values_get_the_fall_back(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    data = users(8000).append_column("length", [np.resize([2.0, 30.0], 8000)])
    model = FREE.replace(exposure="length", mu1="~ x + os")
    fit = ddm.fit(ddm.simulate(data, BY_LENGTH, seed=1), model, check=False)
    fit.save("fit.json")
    new = pd.DataFrame({"x": [-1, 1, np.nan, 0.5], "os": ["a", "B", "a", "new"]})
    new.to_csv("new.csv", index=False)
    run = CliRunner().invoke(
        app, ["policy", "new.csv", "-m", "fit.json", "-o", "out.csv", "--json"]
    )
    answer, written = json.loads(run.stdout), pd.read_csv("out.csv")
    assert (run.exit_code, answer["fallback_rows"]) == (0, 2)
    assert list(written.fallback) == [False, False, True, True]
    assert list(written.best_exposure[2:]) == [answer["rule"]["fallback"]] * 2
    assert set(written.best_exposure) <= {2, 30}
    assert fit.predict(new, exposure=5)["p_upper"].null_count == 2
    assert "1 os has a new level ('new')" in caplog.text


def two_kinds(length, x):
    return 0.15 + 0.003 * (length - 17) * np.where(x > 0.4, 1, -1)


@pytest.fixture(scope="module")
def tailored():
    """Long ads suit high x, and one os whatever its x."""
    data = experiment(60_000, lambda length, x: 0 * x)
    data["os"] = data.os.replace("b", ODD)
    x = np.where(data.os == ODD, 1.0, data.x)
    data["click"] = (np.random.default_rng(5).random(len(data)) < two_kinds(data.length, x)) * 1
    data.loc[::50, "x"] = np.nan
    return data, x, ddm.policy(data, BY_LENGTH, by="os")


def test_a_measured_rule_finds_the_groups_and_is_worth_what_it_says(tailored):
    data, x, policy = tailored
    lengths = lengths_of(policy.score(data))
    assert policy.evidence == "measured"
    assert np.mean(lengths == np.where(x > 0.4, 30, 5)) > 0.95
    truth, value = two_kinds(lengths, x).mean(), policy.value
    assert value["value_low"] < truth < value["value_high"]
    assert value["gain_low"] < truth - two_kinds(data.length, x).mean() < value["gain_high"]


def test_noise_makes_no_rule_and_no_gain():
    policies = [
        ddm.policy(experiment(6000, lambda length, x: 0.1 + 0 * x, k), BY_LENGTH, by="os")
        for k in range(12)
    ]
    assert sum(each.rule.tree not in ARMS for each in policies) <= 2
    assert abs(np.mean([each.value["gain"] for each in policies])) < 0.006


def test_todays_length_is_kept_unless_another_is_clearly_better():
    flat = experiment(9000, lambda length, x: 0.1 + 0 * x)
    assert {ddm.policy(flat, BY_LENGTH, today=t).rule.tree - t for t in ARMS} == {0}
    assert ddm.policy(None, TRUTH.replace(mu1=-0.5, mu0=0.3), exposure=0).best_exposure({}) == 30


def test_an_absent_key_is_a_missing_value(tailored):
    policy = tailored[2]
    assert policy.best_exposure({"X": 0.9}) == policy.rule.fallback
    assert policy.best_exposure({"X": 0.9, "os": "a"}) == 30


def test_the_saved_rule_and_its_sql_give_the_same_lengths(tailored, tmp_path):
    data, _, policy = tailored
    new = data[["x", "os"]].head(500).copy()
    new.loc[:9, "os"], new.loc[10:19, "os"], new.loc[20:29, "os"] = "other", None, f" {ODD.upper()}"
    for kind in ("json", "sql", "txt"):
        policy.save_rule(tmp_path / f"rule.{kind}")
    scored = policy.score(new)
    assert ddm.load_policy(tmp_path / "rule.json").score(new) == scored
    assert list(np.flatnonzero(scored["fallback"])) == list(range(20))
    by_sql = duckdb.sql(f"SELECT {(tmp_path / 'rule.sql').read_text()} FROM new").fetchall()
    assert [length for (length,) in by_sql] == list(lengths_of(scored))
    assert f"if os is {ODD}: show 30 s" in (tmp_path / "rule.txt").read_text()


@pytest.mark.parametrize("text", ["{", "[]", '{"tree": -1, "known": {}, "fallback": 0}'])
def test_a_damaged_rule_is_refused(text, tmp_path):
    (tmp_path / "rule.json").write_text(text)
    with pytest.raises(ddm.ModelError, match="not a rule"):
        ddm.load_policy(tmp_path / "rule.json")


def test_a_formula_can_keep_rows_whose_covariate_is_missing():
    data = ddm.simulate(users(3000), ddm.Model(mu1={"x": 1.0}, bound=1), seed=2).to_pandas()
    data.loc[::4, "x"], data.loc[::5, "os"] = np.nan, None
    kept = ddm.fit(data, ddm.Model(mu1="~ fill(x, 0) + missing(x) + C(os, keep_missing=True)"))
    filled = data.assign(gap=data.x.isna()).fillna({"x": 0, "os": "(missing)"})
    by_hand = ddm.fit(filled, ddm.Model(mu1="~ x + gap + os"))
    assert kept.nobs == 3000
    assert kept.params.to_numpy() == pytest.approx(by_hand.params.to_numpy())
