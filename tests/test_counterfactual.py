"""Counterfactuals against published values, `predict`, finite differences and fresh campaigns."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from ad_helpers import EXTENSIONS, FREE, TRUTH, column, predicted, users

import ddm_engine as ddm
from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.fit_file import Status
from ddm_engine.engine.advertising.sensitivity import with_noise_scaled
from ddm_engine.engine.api.inputs import specify
from ddm_engine.engine.families.diffusion.process import process_of


@pytest.fixture(scope="module")
def data():
    return ddm.simulate(users(20_000), TRUTH, seed=1)


@pytest.fixture(scope="module")
def fit(data):
    return ddm.fit(data, FREE, check=False)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(Encoder, "batch_rows", 3000)


def test_table_5():
    published = [3.37, 3.47, 3.50, 3.52, 3.49, 3.35, 2.95, 2.81, 2.76, 2.75, 2.72]
    result = ddm.counterfactual(None, "paper-homogeneous")
    assert list(column(result.rows, "exposure")) == [0, 0.5, 1, 1.5, 2, 4, 10, 15, 20, 25, 30]
    assert column(result.rows, "p_upper") == pytest.approx(np.divide(published, 100), abs=2e-4)
    assert result.best["exposure"] == 1.5
    assert result.rows[0]["p_upper_low"] is None
    assert "our inference" in result.summary()


def test_no_exposure_gives_the_closed_form():
    model = ddm.Model(exposure=10, mu1=-0.4, bound=1.5, mu0=0.3, gamma0=-0.2)
    (row,) = ddm.counterfactual(None, model, exposure=0).rows
    assert row["p_upper"] == pytest.approx(1 / (1 + np.exp(2 * 0.4 * 1.5)), rel=1e-5)
    assert row["mean_time_lower"] == pytest.approx(1.5 / 0.4 * np.tanh(0.4 * 1.5), rel=1e-5)


def test_means_and_medians_respect_weights_counts_and_the_choice():
    random, rows = np.random.default_rng(5), users(501)
    weight, count = np.exp(2 * rows["x"].to_numpy()), random.integers(1, 4, 501)
    rows = rows.append_column("w", [weight]).append_column("k", [count])
    result = ddm.counterfactual(rows, TRUTH.replace(weight="w", count="k"), exposure=2, by="os")
    each, mass = predicted(rows, TRUTH, 2), weight * count
    for curve in (result.everyone, *result.segments):
        own = mass * [curve.name in ("everyone", os) for os in rows["os"].to_pylist()]
        p, (row,) = each["p_upper"], curve.rows
        assert curve.share == pytest.approx(own.sum() / mass.sum())
        assert row["p_upper"] == pytest.approx(np.average(p, weights=own), rel=1e-4)
        median = np.quantile(p, 0.5, weights=own, method="inverted_cdf")
        assert row["median_p_upper"] == pytest.approx(median, rel=1e-4)
        for name, share in (("mean_time_upper", p), ("mean_time_lower", 1 - p)):
            assert row[name] == pytest.approx(np.average(each[name], weights=own * share), rel=1e-4)


def test_today_is_each_rows_own_exposure():
    rows = users(300).append_column("length", [np.resize([0.0, 5.0, 30.0], 300)])
    model = TRUTH.replace(exposure="length")
    result = ddm.counterfactual(rows, model, exposure=[5], install=1, payout=1, cost=0.01)
    today = ddm.predict(rows, model)["p_upper"].to_numpy().mean()
    assert result.today["exposure"] is None
    assert result.today["cpm"] == pytest.approx(1000 * (today - 0.01 * 35 / 3), rel=1e-4)
    assert result.rows[0]["p_upper_change"] == pytest.approx(
        result.rows[0]["p_upper"] - today, 1e-3
    )
    assert result.sensitivity == []
    assert "sigma0 need not be assumed" in " ".join(result.notes)


def test_intervals_match_finite_differences(fit):
    rows, names = users(2000), ("p_upper", "mean_time_upper", "median_p_upper", "cpm")
    options = {"exposure": 2, "sigma0": (), "install": 0.5, "payout": 2, "cost": 0.001}

    def changes(term, shift):
        estimates = dict(fit.record.estimates)
        estimates[term] = replace(estimates[term], value=estimates[term].value + shift)
        moved = ddm.Fit(replace(fit.record, estimates=estimates))
        (row,) = moved.counterfactual(rows, **options).rows
        return np.array([row[f"{name}_change"] for name in names])

    slopes = np.array([changes(t, 1e-3) - changes(t, -1e-3) for t in fit.params.index]) / 2e-3
    errors = np.sqrt(np.diag(slopes.T @ fit.cov_params().to_numpy() @ slopes))
    (row,) = fit.counterfactual(rows, alpha=0.1, **options).rows
    reach = [row[f"{name}_change_high"] - row[f"{name}_change"] for name in names]
    assert reach == pytest.approx(1.644854 * errors, rel=0.02)


@pytest.mark.parametrize("length", [0, 5, 10])
def test_predictions_agree_with_a_fresh_campaign(fit, length):
    rows = users(400_000, seed=2).append_column("length", [np.full(400_000, length)])
    fresh = ddm.simulate(rows, TRUTH.replace(exposure="length"), seed=3)["click"].to_numpy()
    (row,) = fit.counterfactual(users(20_000, seed=2), exposure=length, alpha=0.002, sigma0=()).rows
    noise = 3 * fresh.std() / np.sqrt(len(fresh))
    assert row["p_upper_low"] - noise < fresh.mean() < row["p_upper_high"] + noise


def test_several_lengths_recover_sigma0():
    rows = users(60_000).append_column("length", [np.resize([2, 5, 30], 60_000)])
    truth = TRUTH.replace(exposure="length", gamma0=-0.15, sigma0=0.7)
    data = ddm.simulate(rows, truth, seed=4)
    fit = ddm.fit(data, FREE.replace(exposure="length", sigma0="~ 1"), check=False)
    assert fit.params["sigma0"] == pytest.approx(0.7, abs=0.1)
    result = fit.counterfactual(data, exposure=1)
    assert result.sensitivity == []
    assert result.rows[0]["p_upper_low"] is not None


@pytest.mark.parametrize("scale", [0.1, 0.5, 3.0])
def test_another_sigma0_keeps_every_users_start(scale):
    gamma0, sigma0 = {"Intercept": -0.05, "x": 0.1}, {"Intercept": 0.0, "x": 0.5}
    source, specified = specify(users(50), TRUTH.replace(gamma0=gamma0, sigma0=sigma0, start=0.2))
    before = specified.values(next(specified.encoder.read(source, "ignored")).design)
    with np.errstate(all="ignore"):
        after = with_noise_scaled(before, scale, 30.0)
        for name in ("start", "start_sd"):
            assert getattr(process_of(after), name).value == pytest.approx(
                getattr(process_of(before), name).value, rel=1e-9
            )
    assert after.natural("sigma0").value == pytest.approx(scale * before.natural("sigma0").value)


def test_the_range_of_sigma0_is_what_a_refit_gives(data, fit):
    refit = ddm.fit(data, FREE.replace(sigma0=0.6), check=False)
    assert refit.llf == pytest.approx(fit.llf, abs=0.01)
    shifted, own = fit.counterfactual(data, sigma0=0.6, by="x").sensitivity
    expected = refit.counterfactual(data, sigma0=(), by="x")
    assert shifted["best_by_segment"] == [curve.best["exposure"] for curve in expected.segments]
    assert (shifted["sigma0"], own["assumed"]) == (pytest.approx(0.6), True)
    assert column(shifted["rows"], "p_upper") == pytest.approx(
        column(expected.rows, "p_upper"), rel=1e-3
    )
    assert abs(column(shifted["rows"], "p_upper") - column(own["rows"], "p_upper")).max() > 0.003


def test_what_depends_on_an_estimate_without_an_error_has_no_interval(data):
    fit = ddm.fit(data, FREE.replace(sigma0="~ 1"), check=False)
    result = fit.counterfactual(data, exposure=[0, 2])
    assert result.rows[0]["p_upper_low"] is not None  # No exposure: the first stage is idle.
    assert result.rows[1]["p_upper_low"] is None
    assert result.sensitivity
    assert "no standard error for" in " ".join(result.notes)


def test_an_unconverged_fit_gives_no_figures(data, fit):
    result = ddm.Fit(
        replace(fit.record, converged=False, status=Status.NOT_CONVERGED)
    ).counterfactual(data, exposure=2)
    assert {name for name, value in result.rows[0].items() if value is not None} == {"exposure"}
    assert (result.evidence, result.best) == ("withheld", None)
    assert not result.converged
    assert "did not converge" in result.summary()


def test_a_reloaded_fit_gives_the_same_answer(data, fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    options = {"exposure": [0, 3], "by": "os", "medoids": 3}
    again = ddm.load(tmp_path / "fit.json").counterfactual(data, **options)
    again.save(tmp_path / "answer.json")
    saved = json.loads((tmp_path / "answer.json").read_text())
    assert saved == fit.counterfactual(data, **options).to_dict()


def test_batches_give_the_same_means(data, fit, request):
    data, options = data.sort_by("x"), {"exposure": [0, 3], "by": "os", "sigma0": ()}
    whole = fit.counterfactual(data, **options).tidy()
    request.getfixturevalue("small_batches")
    result = fit.counterfactual(data, **options)
    means = [name for name in whole.columns[1:] if "median" not in name and "obs" not in name]
    assert result.tidy()[means].to_numpy() == pytest.approx(whole[means].to_numpy(), abs=1e-5)
    assert result.tidy().median_p_upper.to_numpy() == pytest.approx(whole.median_p_upper, rel=0.08)
    assert "random sample of 3,000" in " ".join(result.notes)


@pytest.mark.usefixtures("small_batches")
def test_memory_does_not_grow_with_the_rows(fit):
    def peak(rows):
        tracemalloc.start()
        # On one thread, since the peak of several depends on how their batches overlap.
        fit.counterfactual(rows, exposure=30, by="os", sigma0=(), threads=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    few, many = users(9_000), users(90_000)
    peak(few)
    assert peak(many) - peak(few) < 4 * (many.num_rows - few.num_rows)


def test_segments_of_numbers_text_and_missing_values():
    rows = users(400).append_column("net", pa.array(["WiFi", "wifi", "cell", None] * 100))
    named = ddm.counterfactual(rows, TRUTH, exposure=30, by="NET").segments
    assert {c.name: c.share for c in named} == {"(missing)": 0.25, "cell": 0.25, "WiFi": 0.5}
    ranges = ddm.counterfactual(rows, TRUTH, exposure=0, by="x").segments
    assert [c.share for c in ranges] == pytest.approx([0.25] * 4, abs=0.01)
    assert (np.diff([c.rows[0]["p_upper"] for c in ranges]) > 0).all()
    assert len(ddm.counterfactual(rows, TRUTH, exposure=30, by=["os", "net"]).segments) == 9


def test_too_many_segments_are_pooled():
    rows = users(150).append_column("id", pa.array([f"u{j}" for j in range(150)]))
    segments = ddm.counterfactual(rows, TRUTH, exposure=30, by="id", sigma0=()).segments
    assert (len(segments), segments[-1].name) == (101, "(other)")
    assert segments[-1].share == pytest.approx(1 / 3)


def test_medoids_are_the_middles_of_clear_clusters():
    x = np.concatenate([np.linspace(-1, -0.9, 301), np.linspace(0.9, 1, 101)])
    first, second = ddm.counterfactual({"x": x}, TRUTH, exposure=2, medoids=2).medoids
    assert (first.user["x"], second.user["x"]) == pytest.approx((0.95, -0.95))
    assert (first.user["mu1"], first.share) == pytest.approx((-0.215, 101 / 402), abs=1e-3)
    alone = predicted(pa.table({"x": [0.95]}), TRUTH, 2)["p_upper"][0]
    assert first.rows[0]["p_upper"] == pytest.approx(alone, rel=1e-5)


@pytest.mark.parametrize("step", [0.25, None])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_each_extension_by_both_methods_matches_simulated_rows(extension, step):
    model = ddm.Model(exposure=30, mu1=-0.3, bound=1.5, mu0=0.1, gamma0=-0.8, step=step)
    model = model.replace(**EXTENSIONS[extension])
    drawn = ddm.simulate(None, model.replace(exposure=1), rows=100_000, seed=6).to_pandas()
    clicked = drawn.click == 1
    for options in ({}, {"method": "simulated", "paths": 1000}):
        (row,) = ddm.counterfactual(None, model, exposure=1, sigma0=(), **options).rows
        assert row["p_upper"] == pytest.approx(clicked.mean(), abs=0.006)
        assert row.get("p_undecided", 0) == pytest.approx(drawn.click.isna().mean(), abs=0.006)
        for name, rows in (("mean_time_upper", clicked), ("mean_time_lower", drawn.click == 0)):
            assert row[name] == pytest.approx(drawn.response_time[rows].mean(), rel=0.025)


def test_the_simulated_method_gives_the_exact_intervals(fit):
    exact, simulated = (
        fit.counterfactual(users(2000), exposure=2, sigma0=(), **options).rows[0]
        for options in ({}, {"method": "simulated", "paths": 20_000})
    )
    assert simulated["p_upper"] == pytest.approx(exact["p_upper"], rel=0.01)
    widths = [row["p_upper_high"] - row["p_upper_low"] for row in (exact, simulated)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": [-1]}, "Each exposure must be a number of 0 or more"),
        ({"exposure": "0,5"}, "Each exposure must be a number"),
        ({"exposure": [float("nan")]}, "Each exposure must be a number"),
        ({"exposure": []}, "at least one length"),
        ({"exposures": [1]}, "Did you mean 'exposure'"),
        ({"by": "oss"}, "There is no column 'oss'"),
        ({"by": 3}, "by must name columns"),
        ({"payout": 1}, "both install and payout"),
        ({"cost": 1}, "both install and payout"),
        ({"install": 2, "payout": 1}, "from 0 to 1"),
        ({"sigma0": [0]}, "Each sigma0"),
        ({"alpha": 1}, "alpha must be between"),
        ({"medoids": 0.5}, "medoids must be a whole number"),
    ],
)
def test_mistakes_are_one_line(options, message):
    with pytest.raises(ddm.DDMError, match=message) as error:
        ddm.counterfactual(users(10), TRUTH, **options)
    assert "\n" not in str(error.value)


def test_models_and_data_that_do_not_suit(fit):
    for data, model, message in [
        (None, ddm.Model(mu1=1, bound=1), "single-stage"),
        (None, fit, "give the data"),
        (users(10), FREE, "Fit the model first"),
        (users(0), fit, "no usable rows"),
        ({"x": [np.nan]}, fit, "1 x is missing"),
    ]:
        with pytest.raises(ddm.DDMError, match=message):
            ddm.counterfactual(data, model)
