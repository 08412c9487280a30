"""Measured figures, against plain means, textbook errors, and worlds with a known truth."""

import json

import numpy as np
import pandas as pd
import pytest
from ad_helpers import ARMS, BY_LENGTH, column, experiment

import ddm_engine as ddm
from ddm_engine.engine.advertising import impressions

ALIKE = BY_LENGTH.replace(mu1=-0.5, mu0=0.05)
"""With no covariates, so that nothing is adjusted for."""


def wear_out(length, x):
    return np.select([length == 5, length == 15], [0.10, 0.16], 0.12) + 0.04 * x


def observed(data, model=BY_LENGTH, **options):
    return ddm.counterfactual(data, model, **{"exposure": ARMS} | options)


@pytest.fixture(scope="module")
def data():
    return experiment(30_000, wear_out)


def test_with_no_covariates_they_are_plain_means_with_wilsons_intervals(data):
    from scipy.stats import binomtest

    result = observed(data, ALIKE)
    for row, (_, clicks) in zip(result.rows, data.groupby("length").click, strict=True):
        wilson = binomtest(clicks.sum(), len(clicks)).proportion_ci(method="wilson")
        assert (row["observed_n"], row["observed_p_upper"]) == (
            len(clicks),
            pytest.approx(clicks.mean()),
        )
        limits = row["observed_p_upper_low"], row["observed_p_upper_high"]
        assert limits == pytest.approx(tuple(wilson), abs=2e-5)


def test_a_wrong_fit_does_not_change_the_choice_and_fills_nothing_in(data):
    fit = ddm.fit(data, ALIKE.replace(mu1="~ x", bound="~ 1"), check=False)
    result = fit.counterfactual(data, today=30)
    assert (result.evidence, result.best["exposure"], result.best["clear"]) == (
        "measured",
        15,
        True,
    )
    assert result.best["gain_low"] < 0.04 < result.best["gain_high"]
    filled = [row for row in result.rows if row["p_upper"] is not None]
    assert [row["exposure"] for row in filled] == ARMS
    assert column(filled, "p_upper") == pytest.approx(column(filled, "observed_p_upper"))
    assert result.summary().startswith("Measured: use 15 s.")
    assert not any([result.uses_model, result.experiment, result.sensitivity])


def test_a_fit_that_reproduces_them_fills_in_and_proposes_what_was_not_tried():
    truth = BY_LENGTH.replace(mu0=-0.4, mu1=-0.3)
    data = ddm.simulate({"length": np.tile([2.0, 30.0], 10_000)}, truth, seed=1)
    result = ddm.fit(data, truth.replace(mu0="~ 1", mu1="~ 1"), check=False).counterfactual(data)
    assert (result.evidence, result.best["exposure"]) == ("measured", 2)
    assert result.rows[0]["observed_n"] is None
    assert result.rows[0]["p_upper"] > result.best["value"]
    assert result.experiment["arms"] == [0, 2]


def test_a_winner_among_equals_is_hardly_ever_a_clear_gain():
    lengths, clear = [1, 2, 3, 4, 5, 6, 7, 8], 0
    for seed in range(40):
        data = experiment(2400, lambda length, x: 0.2 + 0 * x, seed, lengths)
        best = observed(data.drop(columns="response_time"), ALIKE, exposure=lengths).best
        clear += best["clear"]
    assert clear <= 2  # Limits for one length alone would make about 8 of them clear.


def confounded(seed=0):
    """Keen users get the short ad, which is truly the worse."""
    random = np.random.default_rng(seed)
    data = experiment(40_000, lambda length, x: 0 * x)
    data["keen"] = keen = random.random(len(data)) < 0.5
    data["length"] = np.where(random.random(len(data)) < np.where(keen, 0.8, 0.2), 5, 30)
    data["click"] = (random.random(len(data)) < 0.05 + 0.2 * keen + 0.001 * data.length) * 1
    return data


@pytest.mark.parametrize("model", [ALIKE, ALIKE.replace(mu1={"keen": 0.1})], ids=["other", "own"])
def test_lengths_that_are_not_random_are_adjusted_for_and_named(model):
    data = confounded()
    result = observed(data, model, exposure=[5, 30])
    assert data.groupby("length").click.mean().idxmax() == 5
    assert column(result.rows, "observed_p_upper") == pytest.approx([0.155, 0.18], abs=0.01)
    assert (result.randomised, result.best["exposure"], result.best["clear"]) == (False, 30, False)
    assert "vary with 'keen'" in " ".join(result.notes)
    assert "worth testing" in result.summary().splitlines()[0]


def test_a_column_that_names_the_arms_is_no_confounder(data):
    named = data.assign(variant=data.length.map({5: "A", 15: "B", 30: "C"}), ms=data.length * 1000)
    result = observed(named)
    assert result.randomised
    assert result.best == observed(data).best


def test_lengths_that_a_covariate_fixes_measure_nothing_and_keep_their_plain_rates(data):
    rows = data.assign(length=np.where(data.x > 0, 5, 30))
    result = observed(rows, exposure=[5, 30])
    assert (result.evidence, result.gap) == ("projected", "not comparable")
    assert column(result.rows, "observed_p_upper") == pytest.approx(
        rows.groupby("length").click.mean()
    )


@pytest.mark.parametrize("kind", ["timestamp", "text", "day", "campaign"])
def test_a_change_by_date_or_campaign_is_no_experiment(data, kind):
    dates = pd.Timestamp("2026-12-01") + pd.to_timedelta(np.arange(len(data)), "min")
    data = data.assign(length=np.where(data.index < 13_000, 5, 30))
    data[kind] = {
        "timestamp": dates,
        "text": dates.strftime("%Y-%m-%dT%H:%M:%SZ").where(data.index != 7),
        "day": dates.day,
        "campaign": [f"c{j // 500}" for j in data.index],
    }[kind]
    result = observed(data.sample(frac=1, random_state=0), exposure=[5, 30])
    assert (result.randomised, result.best["clear"]) == (False, False)
    assert f"'{kind}' all but fixes the length" in " ".join(result.notes)


def test_a_continuous_trait_outside_the_model_is_adjusted_for():
    data, random = experiment(40_000, lambda length, x: 0.2 + 0.15 * x), np.random.default_rng(2)
    data["length"] = np.where(random.random(len(data)) < 0.5 + 0.3 * data.x, 5, 30)
    result = observed(data, ALIKE, exposure=[5, 30])
    assert column(result.rows, "observed_p_upper") == pytest.approx([0.2, 0.2], abs=0.009)


def test_what_a_log_derives_from_the_length_or_the_response_changes_nothing(data):
    jitter = np.random.default_rng(3).uniform(-0.03, 0.03, len(data))
    logged = data.assign(long_ad=data.length > 10, watch_time=data.length + data.response_time)
    logged = logged.assign(length=data.length + jitter, t2=1000 * data.response_time)
    assert observed(logged).best == observed(data).best


def test_installs_as_a_join_leaves_them(data):
    installed = (data.click == 1) & (data.index % 4 == 0)
    rows = data.assign(
        installed=np.where(installed, 1, np.nan), paid=np.where(installed, 2, np.nan)
    )
    today = observed(rows, ALIKE, install="installed", payout="paid").today
    assert today["observed_cpm"] == pytest.approx(2000 * installed.mean())
    with pytest.raises(ddm.DataError, match="never 0"):
        observed(rows, ALIKE, install=1, payout="paid")


def test_clustered_errors_are_those_of_the_clusters_means():
    from scipy import stats

    random = np.random.default_rng(3)
    user = np.repeat(np.arange(60), 100)
    click = (random.random(6000) < random.uniform(0.1, 0.7, 60)[user]) * 1
    data = pd.DataFrame({"user": user, "length": np.where(user < 30, 5, 30), "click": click})
    row = observed(data, ALIKE.replace(cluster="user"), exposure=5).rows[0]
    means = data[data.length == 5].groupby("user").click.mean()
    width = row["observed_p_upper_high"] - row["observed_p_upper_low"]
    assert width == pytest.approx(2 * stats.t.ppf(0.975, 29) * means.sem(), rel=0.001)
    one_each = observed(data.assign(user=data.length), ALIKE.replace(cluster="user"))
    assert one_each.evidence == "projected"


def test_counted_rows_give_what_their_copies_do(data):
    data = data.assign(installed=data.click * (np.arange(len(data)) % 3 == 0))
    keys, money = ["length", "click"], {"install": "installed", "payout": 2}
    counted = data.groupby(keys).installed.agg(installed="mean", n="size").reset_index()
    whole = observed(data.assign(response_time=1 + data.index % 50 / 9), ALIKE, **money)
    rows = counted.loc[counted.index.repeat(50)].assign(n=lambda x: x.n // 50)
    rows["response_time"] = 1 + np.arange(len(rows)) % 50 / 9
    few = observed(rows, ALIKE.replace(count="n"), **money)
    for name in ("observed_cpm", "observed_cpm_low", "observed_cpm_high"):
        assert column(few.rows, name) == pytest.approx(column(whole.rows, name), rel=0.03)


def test_a_few_counted_cells_give_their_rates_and_an_honest_policy():
    data = experiment(60_000, lambda length, x: 0.06 + 0 * x).assign(x=lambda d: (d.x > 0) * 1)
    cells, model = (
        data.groupby(["x", "length", "click"]).size().reset_index(name="n"),
        BY_LENGTH.replace(count="n"),
    )
    rates = data.groupby("length").click.mean().to_numpy()
    assert column(observed(cells, model, by="x").rows, "observed_p_upper") == pytest.approx(
        rates, abs=3e-4
    )
    value = ddm.policy(cells, model).value
    assert value["value_low"] < 0.06 < value["value_high"] < 0.07


def test_a_trait_that_fixes_the_length_is_not_taken_for_an_experiment(data):
    result = observed(data.assign(country=data.length.astype(str) + data.os))
    assert (result.randomised, result.best["clear"]) == (False, False)
    assert "'country' all but fixes the length" in " ".join(result.notes)


def test_a_column_that_follows_from_the_click_is_not_adjusted_for(data):
    landed = np.random.default_rng(1).random(len(data)) < np.where(data.click, 0.9, 0.02)
    assert observed(data.assign(landed=landed)).best == observed(data).best


def test_a_small_bad_arm_is_advised_against():
    data = experiment(
        60_000, lambda length, x: np.where(length == 5, 0.06, 0.12), lengths=[5] + [30] * 59
    )
    assert observed(data, exposure=[5, 30]).summary().startswith("Measured: use 30 s.")


def test_large_data_keeps_every_click_and_weights_the_rest_back(data, monkeypatch):
    whole = observed(data, ALIKE)
    monkeypatch.setattr(impressions, "MOST_HELD", 9000)
    result = observed(data, ALIKE)
    for name in ("observed_p_upper", "observed_n"):
        assert column(result.rows, name) == pytest.approx(column(whole.rows, name), rel=0.04)
    assert result.today["observed_p_upper"] == pytest.approx(data.click.mean())
    assert "drawn at random" in " ".join(result.notes)


def test_an_arm_without_a_click_is_not_certain():
    data = experiment(300, lambda length, x: 0.05 * (length == 30))
    first = observed(data, ALIKE).rows[0]
    assert first["observed_p_upper"] == first["observed_p_upper_low"] == 0
    assert first["observed_p_upper_high"] > 3 / first["observed_n"]


def test_each_segment_has_its_own_best_length_and_evidence():
    data = experiment(30_000, lambda length, x: 0.15 + 0.002 * (length - 17) * np.sign(x))
    data["side"] = np.where(data.index < 60, "few", np.where(data.x > 0, "high", "low"))
    fit = ddm.fit(data, ALIKE.replace(bound="~ 1"), check=False)
    result = fit.counterfactual(data, by="side")
    found = {c.name: (c.evidence, c.best and c.best["exposure"]) for c in result.segments}
    assert found == {"few": ("withheld", None), "high": ("measured", 30), "low": ("measured", 5)}
    assert (
        result.targeting["segment"]["gain_low"] < 0.025 < result.targeting["segment"]["gain_high"]
    )
    assert result.summary().startswith("Measured: use 30 s for side = high and 5 s for side = low.")
    assert json.loads(result.to_json())["segments"][0]["best"] is None


@pytest.mark.parametrize(
    "keys",
    [{"window": 20}, {"deadline": 20}, {"where": "response_time < 20"}, {"where": "not timed_out"}],
    ids=str,
)
@pytest.mark.parametrize("code", ["late", "empty"])
def test_money_is_per_impression_served(keys, code):
    truth = ALIKE.replace(exposure=30)
    data = ddm.simulate(None, truth, rows=20_000, seed=4).to_pandas().astype(float)
    data.loc[:3999, ["click", "response_time"]] = (0, 60) if code == "late" else np.nan
    data.loc[4000:4199, ["click", "response_time"]] = 1, 25
    data["timed_out"] = data.index < 4200
    money = {"exposure": 30, "install": 0.5, "payout": 2}
    today = ddm.counterfactual(data, truth.replace(**keys), **money).today
    earned = 1000 * data.click.sum() / len(data)
    assert (today["observed_n"], today["observed_cpm"]) == (20_000, pytest.approx(earned))
    if "deadline" not in keys:  # There, this model expects no timeouts, and is called poor.
        assert today["cpm"] == pytest.approx(earned, rel=0.04)


def test_without_outcomes_a_fit_remembers_how_many_rows_had_no_response():
    truth = ALIKE.replace(exposure=30, window=20)
    data = ddm.simulate(None, truth, rows=20_000, seed=4).to_pandas()
    data.loc[:3999, ["click", "response_time"]] = 0, 60
    fit = ddm.fit(data, truth.replace(mu1="~ 1"), check=False)
    assert fit.counterfactual(exposure=30).today["p_upper"] == pytest.approx(
        data.click.mean(), 0.04
    )


@pytest.mark.parametrize("slope", [0.0, 0.015])
def test_a_clicks_worth_follows_the_length_only_where_the_data_shows_it(slope):
    data = ddm.simulate({"length": np.tile([5.0, 30.0], 15_000)}, ALIKE, seed=5).to_pandas()
    data["installed"] = np.random.default_rng(6).random(len(data)) < 0.3 + slope * data.length
    result = observed(data, ALIKE, exposure=[0, 5, 10, 30], install="installed", payout=1)
    worth = column(result.rows, "cpm") / column(result.rows, "p_upper") / 1000
    assert worth == pytest.approx(0.3 + slope * np.array([5, 5, 10, 30]), abs=0.035)
    assert (np.ptp(worth) < 1e-3) == (slope == 0)


def test_accidental_taps_are_shown_apart():
    truth = ALIKE.replace(exposure=30, ndt=0.6, guess=0.1, guess_time=0.25, guess_upper=0.4)
    today = ddm.counterfactual(ddm.simulate(None, truth, rows=30_000, seed=7), truth).today
    deliberate = 0.9 * ddm.counterfactual(None, ALIKE.replace(exposure=30)).today["p_upper"]
    assert (today["p_accidental"], today["p_deliberate"]) == pytest.approx((0.04, deliberate), 1e-3)
    assert today["observed_p_accidental"] == pytest.approx(0.04, abs=0.005)


def test_today_must_be_among_the_lengths(data):
    with pytest.raises(ddm.ModelError, match="one of the data's common lengths"):
        observed(data, today=10)
