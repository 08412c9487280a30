"""Guesses and idle responses: their laws, when a fit adds them, and the search among modes."""

import json

import naive
import numpy as np
import pandas as pd
import pytest
from naive import TRIALS, assert_recovers, trials
from scipy import stats

import ddm_engine as ddm

MODEL = ddm.Model(ndt="~ 1")
ADS = {"mu1": -1.143, "gamma1": 0.195, "bound": 9.2, "mu0": -0.207, "gamma0": -0.208}
MIXED = {"guess": 0.1, "guess_time": 0.2, "guess_upper": 0.3, "guess_shape": 2.0}
MIXED |= {"idle": 0.05, "idle_time": 6.0, "idle_upper": 0.8, "idle_shape": 1.5}


def fit(data, model=MODEL, **options):
    return ddm.fit(data, model, check=False, **options)


def spoilt(data, share, law, seed=0):
    random, data = np.random.default_rng(seed), data.copy()
    rows = random.choice(len(data), max(round(share * len(data)), 1), replace=False)
    data.loc[rows, "response_time"] = law.rvs(len(rows), random_state=random)
    data.loc[rows, "click"] = random.integers(0, 2, len(rows))
    return data


def test_the_mixture_is_scipys_gompertz_and_log_logistic():
    rows = pd.DataFrame(naive.outcomes(np.array([0.01, 0.2, 0.45, 1.0, 5.0, 400.0])))
    t, upper = rows.response_time.to_numpy(), rows.click.to_numpy() == 1
    decision = naive.wiener_density(upper, np.clip(t - 0.3, 1e-9, 20), 0.8, 0.8) * (t < 20)
    guesses = stats.gompertz(np.log(2) / np.expm1(2), scale=0.1).pdf(np.minimum(t, 2))
    idle = stats.fisk(3.5, scale=6).pdf(t)
    density = 0.85 * decision + 0.1 * guesses * np.where(upper, 0.3, 0.7)
    density += 0.05 * idle * np.where(upper, 0.8, 0.2)
    model = ddm.Model(**TRIALS, **MIXED)
    assert ddm.log_likelihood(rows, model) == pytest.approx(np.log(density), abs=1e-8)
    share, mean = 1 / (1 + np.exp(-1.28)), 0.3 + np.tanh(0.64)
    masses = np.array([0.85 * share, 0.1 * 0.3, 0.05 * 0.8])
    means = [
        mean,
        stats.gompertz(np.log(2) / np.expm1(2), scale=0.1).mean(),
        stats.fisk(3.5, scale=6).mean(),
    ]
    expected = ddm.predict({"row": [0]}, model).to_pylist()[0]
    assert expected["p_upper"] == pytest.approx(masses.sum(), abs=1e-6)
    assert expected["mean_time_upper"] == pytest.approx(masses @ means / masses.sum(), rel=1e-4)


@pytest.mark.parametrize(
    "keys",
    [{}, {"step": 0.1}, {"window": [0.1, 4]}, {"deadline": 4, "window": [0.1, 3], "step": 0.1},
     {"deadline": 4, "unseen": "lower", "lapse": 0.05}],
)  # fmt: skip
def test_simulated_mixtures_follow_their_predictions(keys):
    model = ddm.Model(**TRIALS, **MIXED, **keys)
    data = ddm.simulate(None, model, rows=60_000, seed=1).to_pandas()
    expected = ddm.predict({"row": [0]}, model).to_pylist()[0]
    assert (data.click == 1).sum() / len(data) == pytest.approx(expected["p_upper"], abs=0.008)
    assert data.click.isna().mean() == pytest.approx(expected.get("p_undecided", 0), abs=0.008)
    times = data.response_time[data.click == 1]
    assert abs(times.mean() - expected["mean_time_upper"]) < 4 * times.sem()


@pytest.mark.parametrize("keys", [{}, {"step": 0.05, "deadline": 5, "window": [0.1, 4]}])
def test_the_gradient_of_a_mixture_matches_differences(keys):
    truth = ddm.Model(**TRIALS, **MIXED, **keys)
    data = ddm.simulate({"x": np.arange(600) % 2}, truth, seed=2)
    like = ddm.likelihood(data, naive.estimated(truth, *TRIALS, *MIXED).replace(guess="~ x"))
    steps = 1e-5 * np.eye(len(like.start))
    ends = [[like.value_and_grad(like.start + s * d)[0] for s in (1, -1)] for d in steps]
    differences = np.subtract(*np.transpose(ends)) / 2e-5
    assert like.value_and_grad(like.start)[1] == pytest.approx(differences, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize(
    ("share", "law", "added"),
    [
        (0.03, stats.uniform(0.1, 0.15), "guess"),
        (0.0001, stats.uniform(0.05, 0.01), "guess"),
        (0.2, stats.norm(0.2, 0.03), "guess"),
        (0.02, stats.expon(0, 0.1), "guess"),
        (0.01, stats.uniform(10, 50), "idle"),
        (0.03, stats.uniform(0, 5), "lapse"),
        (0.15, stats.uniform(0, 5), "lapse"),
        (0.02, stats.uniform(0.016, 1e-12), "guess"),
        (0.15, stats.lognorm(0.7, scale=20), "idle"),
    ],
)
def test_contaminants_of_other_shapes_are_added_and_the_truth_recovered(share, law, added):
    found = fit(spoilt(trials(5000), share, law))
    assert found.contaminants["added"] == [added]
    assert_recovers(found)
    assert found.adequacy["verdict"] == "good"


@pytest.fixture(scope="module")
def both():
    return spoilt(
        spoilt(trials(3000), 0.03, stats.uniform(0.1, 0.15)), 0.01, stats.uniform(10, 50), 1
    )


def test_the_summary_and_the_file_say_what_was_added_and_what_it_changed(both, tmp_path):
    found, plain = fit(both), fit(both, contaminants="none")
    assert_recovers(found)
    assert list(plain.params.index) == list(TRIALS)
    assert found.contaminants == {
        "added": ["guess", "idle"],
        "gain": pytest.approx(found.llf - plain.llf),
        "as_written": pytest.approx(plain.params.to_dict()),
    }
    head = " ".join(found.summary().partition("\n\n")[0].split())
    assert f"ndt from {plain.params['ndt']:.3g} to {found.params['ndt']:.3g}" in head
    found.save(tmp_path / "fit.json")
    assert ddm.log_likelihood(both, tmp_path / "fit.json").sum() == pytest.approx(found.llf)
    assert fit(both, found.model).params.to_numpy() == pytest.approx(found.params, rel=1e-4)


def test_errors_allow_for_the_unknown_law_of_contaminants_among_the_decisions():
    for law, least, most in (
        (stats.uniform(0.05, 0.35), 2, 10),
        (stats.uniform(0.05, 0.1), 1, 1.01),
        (stats.uniform(0, 10), 1.05, 1.5),
    ):
        data = spoilt(trials(60_000), 0.03, law).round(3)
        added = fit(data)
        assert least <= 1.001 * added.bse["ndt"] / fit(data, added.model).bse["ndt"] < most


def test_the_command_takes_the_option(both, tmp_path):
    both.to_csv(data := tmp_path / "rows.csv", index=False)
    done = naive.command(
        "fit", data, "-m", "classic", "--contaminants", "none", "--json", "--no-check"
    )
    assert list(json.loads(done.stdout)["estimates"]) == ["mu1", "bound", "ndt", "start"]


def test_fits_that_differ_in_contaminants_are_not_tested_against_each_other(both):
    small, large = fit(both, contaminants="none"), fit(both, MODEL.replace(start="~ 1"))
    assert "guess was added to only one" in ddm.compare([small, large]).tests["fit 2"]["reason"]
    test = large.lr_test(fit(both))
    assert (test.df, test.null) == (1, "start = 0.0")


def test_clean_data_gets_none_and_is_called_good():
    fits = [fit(trials(n, seed)) for seed in range(15) for n in (100, 2000)]
    assert [f.contaminants["added"] for f in fits] == [[]] * 30
    assert {f.adequacy["verdict"] for f in fits} == {"good"}


def test_a_contaminant_does_not_stand_in_for_what_the_model_lacks():
    found = fit(ddm.example_campaign(20_000), "leaky")
    assert found.contaminants["added"] == []
    assert found.adequacy["verdict"] == "poor"


@pytest.mark.parametrize("seed", range(6))
def test_a_contaminant_does_not_take_the_place_of_errors(seed):
    data = trials(330, seed, mu1=3.5, bound=0.45)
    data["response_time"] += np.random.default_rng(100 + seed).normal(0, 0.045, 330)
    found, plain = fit(data), fit(data, contaminants="none")
    assert found.params["ndt"] > 0.95 * plain.params["ndt"]
    assert ("guess_near_ndt" in found.record.note_codes) == bool(found.contaminants["added"])


def test_rows_before_a_fixed_ndt_become_guesses():
    found = fit(spoilt(trials(2000), 0.02, stats.uniform(0.05, 0.2)), ddm.Model(ndt=0.3))
    assert found.contaminants == {"added": ["guess"], "gain": None, "as_written": {}}
    assert_recovers(found, {"mu1": 0.8, "bound": 0.8})


@pytest.mark.parametrize(
    ("share", "law", "method"),
    [
        (0.003, stats.uniform(0.05, 0.45), "exact"),
        (0.005, stats.uniform(60, 540), "exact"),
        (0.01, stats.uniform(0.05, 0.45), "simulated"),
    ],
)
def test_taps_and_idle_users_do_not_move_the_advice_on_ads(share, law, method):
    truth = ddm.read_model("two-stage").replace(**ADS)
    data = spoilt(ddm.simulate(None, truth, rows=100_000, seed=1).to_pandas(), share, law)
    found = fit(data, "two-stage", method=method, paths=100_000 if method == "simulated" else None)
    assert_recovers(found, ADS)
    rate = found.counterfactual(exposure=0, sigma0=[]).rows[0]
    assert rate["p_upper_low"] < (1 - share) * 0.0359 + share / 2 < rate["p_upper_high"]


def test_contaminants_that_are_asked_for_and_absent_run_off_to_zero():
    found = fit(trials(1000), MODEL.replace(guess="~ 1", idle="~ 1"))
    assert_recovers(found)
    assert found.llf > fit(trials(1000)).llf - 0.01


def test_the_best_mode_along_ndt_is_found():
    """The value is that of a multi-start search by SciPy, on a density written apart from ours."""
    random, truth = np.random.default_rng(0), ddm.Model(mu1=1, bound=0.5, ndt=0.3, ndt_range=0.2)
    data = ddm.simulate({"i": np.arange(100)}, truth, seed=0).to_pandas()
    data.loc[:9, "response_time"] = random.uniform(0.01, 1.5, 10)
    data.loc[:9, "click"] = random.integers(0, 2, 10)
    assert fit(data.round(3), MODEL.replace(lapse="~ 1")).llf == pytest.approx(-49.32, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_a_mixture_never_fits_worse_than_the_model_without_it(seed):
    data = spoilt(trials(80, seed, bound=0.5), 0.04, stats.uniform(0.1, 1.4), seed)
    model = MODEL.replace(contaminants="none")
    assert fit(data, model.replace(lapse="~ 1")).llf > fit(data, model).llf - 0.01


def test_a_row_that_dominates_a_small_sample_is_named():
    data = trials(40)
    data.loc[7, "response_time"] = 30.0
    assert "row 8 " in " ".join(fit(data, contaminants="none").notes)
    assert fit(trials(40)).notes == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"guess_time": 0.2}, "guess_time needs a share"),
        ({"idle": 0.1, "idle_time": 0}, "idle_time must be positive"),
        ({"idle": 0.6, "guess": 0.5}, "add up to less than 1"),
        ({"contaminants": "all"}, "'auto', 'none'"),
    ],
)
def test_a_mistaken_mixture_is_refused(keys, words):
    with pytest.raises(ddm.ModelError, match=words):
        ddm.Model(**keys)
