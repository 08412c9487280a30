"""Revenue and targeting, against arithmetic on `predict` and on known install rates."""

import numpy as np
import pyarrow as pa
import pytest
from ad_helpers import TRUTH, column, predicted, users

import ddm_engine as ddm

LENGTHS = [0, 2, 30]


def test_cpm_best_lengths_and_targeting_follow_from_each_users_rate():
    rows = users(600)
    positive = rows["x"].to_numpy() > 0
    rows = rows.append_column("positive", [positive])
    result = ddm.counterfactual(
        rows, TRUTH, exposure=LENGTHS, by="positive", install=0.5, payout=0.3, cost=1e-5
    )
    cpm = np.array(
        [1000 * (predicted(rows, TRUTH, t)["p_upper"] * 0.15 - 1e-5 * t) for t in LENGTHS]
    )
    common = cpm.mean(1).max()
    assert column(result.rows, "cpm") == pytest.approx(cpm.mean(1), rel=1e-4)
    assert result.best["exposure"] == LENGTHS[cpm.mean(1).argmax()]
    assert result.best["gain"] == pytest.approx(common - cpm[-1].mean(), abs=1e-3)
    sums = [cpm[:, side].sum(1) for side in (~positive, positive)]
    assert [c.best["exposure"] for c in result.segments] == [LENGTHS[s.argmax()] for s in sums]
    assert len({c.best["exposure"] for c in result.segments}) == 2
    gains = {"segment": sum(map(max, sums)) / 600 - common, "user": cpm.max(0).mean() - common}
    assert {k: x["gain"] for k, x in result.targeting.items()} == pytest.approx(gains, rel=1e-3)


def test_segments_make_the_headline_only_where_they_gain():
    rows = users(600).append_column("side", [np.resize([-1, 1], 600)])
    model = TRUTH.replace(mu0={"side": 0.6})
    side, os = (ddm.counterfactual(rows, model, exposure=[0, 30], by=by) for by in ("side", "os"))
    assert side.summary().startswith("Projected: 0 s for side = -1 is worth testing")
    assert "os =" not in os.summary().splitlines()[0]


def campaign(n, install_rate, payout):
    data, random = ddm.simulate(users(n), TRUTH, seed=8), np.random.default_rng(9)
    installed = (random.random(n) < install_rate(data["x"].to_numpy())) * data["click"].to_numpy()
    paid = pa.array(payout(np.array(data["os"].to_pylist())), mask=installed == 0)
    return data.append_column("installed", [installed]).append_column("paid", paid)


def test_forests_learn_what_a_click_is_worth():
    def install_rate(x):
        return np.where(x > 0, 0.8, 0.2)

    def payout(os):
        return np.where(os == "a", 3.0, 1.0)

    data = campaign(20_000, install_rate, payout)
    result = ddm.counterfactual(
        data, TRUTH, exposure=0, by="os", install="installed", payout="paid"
    )
    os = np.array(data["os"].to_pylist())
    cpm = 1000 * predicted(data, TRUTH, 0)["p_upper"] * install_rate(data["x"].to_numpy())
    for curve in result.segments:
        truth = (cpm * payout(os))[os == curve.name].mean()
        assert curve.rows[0]["cpm"] == pytest.approx(truth, rel=0.07)


def test_no_row_is_valued_by_a_forest_that_saw_it():
    """One huge payout raises the worth of similar rows in other folds, and never its own."""
    data = ddm.simulate(users(4000), TRUTH, seed=8)
    lucky = np.arange(4000) == data["click"].to_numpy().argmax()
    data = data.append_column("lucky", [lucky]).append_column("paid", [np.where(lucky, 1e6, 1.0)])
    result = ddm.counterfactual(data, TRUTH, exposure=30, by="lucky", install=1, payout="paid")
    others, own = (c.today["cpm"] / c.today["p_upper"] / 1000 for c in result.segments)
    assert own == pytest.approx(1.0)
    assert others > 100


def test_the_interval_includes_the_error_of_the_install_rate():
    data = campaign(6000, lambda x: 0 * x + 0.1, lambda os: np.ones(len(os)))
    fit = ddm.fit(data, TRUTH.replace(bound="~ 1"), check=False)

    def relative_error(install):
        row = fit.counterfactual(data, exposure=30, install=install, payout=1).today
        return (row["cpm_high"] / row["cpm"] - 1) / 1.959964

    installs = data["installed"].to_numpy()[data["click"].to_numpy() == 1]
    binomial = installs.std() / np.sqrt(len(installs)) / installs.mean()
    assert relative_error("installed") == pytest.approx(
        np.hypot(relative_error(0.1), binomial), 0.02
    )


def test_columns_that_cannot_be_learned_from():
    data = campaign(2000, lambda x: 0 * x, lambda os: np.ones(len(os)))
    for options, message in [
        ({"install": "installed", "payout": "paid"}, "Too few clicks have a usable 'paid'"),
        ({"install": "response_time", "payout": 1}, "must hold 0 or 1"),
        ({"install": 1, "payout": "os"}, "should hold numbers"),
    ]:
        with pytest.raises(ddm.DataError, match=message):
            ddm.counterfactual(data, TRUTH, **options)
