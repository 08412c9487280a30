"""Every fit is set beside its data, cell by cell."""

import naive
import numpy as np
import pandas as pd
import pytest
from naive import trials

import ddm_engine as ddm

MODEL = ddm.Model(ndt="~ 1")


def fit(data, model=MODEL, **options):
    return ddm.fit(data, model, check=False, **options)


@pytest.fixture(scope="module")
def stimuli():
    parts = [
        trials(500, j, mu1).assign(stimulus=x)
        for j, (x, mu1) in enumerate([("a", 1.5), ("b", -1.5)])
    ]
    return pd.concat(parts, ignore_index=True)


def test_a_column_that_the_model_ignores_is_named_with_its_figures(stimuli):
    found = fit(stimuli)
    worst = found.adequacy["worst"][0]
    rows = stimuli[stimuli.stimulus == worst["cell"]["stimulus"]]
    assert (worst["outcome"], worst["n"]) == ("upper", 500)
    assert worst["observed"] == pytest.approx(rows.click.mean())
    assert worst["fitted"] == pytest.approx(found.predict(rows)["p_upper"][0].as_py(), abs=1e-4)
    assert "POOR" in found.summary()
    assert "add it to the formula of mu1" in found.adequacy["remedy"]
    assert fit(stimuli, MODEL.replace(mu1="~ stimulus")).adequacy["verdict"] == "good"
    assert fit(stimuli.assign(person=1), by="person")[1].adequacy == found.adequacy


@pytest.mark.parametrize("name", ["stimulus", "target_key", "correct_response"])
def test_a_stimulus_is_checked_even_if_nobody_errs(stimuli, name):
    perfect = stimuli[stimuli.click == (stimuli.stimulus == "a")].rename(columns={"stimulus": name})
    two = perfect.assign(person=perfect.index % 2)
    assert fit(two, MODEL.replace(cluster="person")).adequacy["verdict"] == "poor"


def test_a_miss_in_the_times_alone_is_found():
    data = pd.concat([trials(1000, j, ndt=ndt).assign(hand=j) for j, ndt in enumerate((0.3, 0.5))])
    found = fit(data, contaminants="none")
    worst = found.adequacy["worst"][0]
    rows = data[
        (data.hand == int(worst["cell"]["hand"])) & (data.click == (worst["outcome"] == "upper"))
    ]
    assert worst["observed"] == pytest.approx((rows.response_time <= worst["by_time"]).mean())
    edges = np.linspace(0, worst["by_time"] - found.params["ndt"], 2001)
    mu1, bound = found.params[["mu1", "bound"]]
    masses = naive.wiener_density(1, (edges[1:] + edges[:-1]) / 2, mu1, bound) * edges[1]
    assert worst["fitted"] == pytest.approx(masses.sum() * (1 + np.exp(-2 * mu1 * bound)), abs=1e-3)


def test_a_wrong_form_of_a_covariate_is_found():
    data = pd.concat(
        [trials(100, j, 2 * x**2).assign(x=x) for j, x in enumerate(np.linspace(-1, 1, 40))]
    )
    assert list(fit(data, MODEL.replace(mu1="~ x")).adequacy["worst"][0]["cell"]) == ["x"]
    assert fit(data, MODEL.replace(mu1="~ I(x**2)")).adequacy["verdict"] == "good"


def test_a_small_miss_is_not_poor_however_many_rows_show_it():
    data = pd.concat([trials(30_000, j, 0.8 + 0.06 * j).assign(site=j) for j in (0, 1)])
    assert fit(data, MODEL.replace(mu1="~ site")).wald_test("mu1").pvalue < 1e-6
    assert fit(data).adequacy["verdict"] == "good"


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("correct", lambda d: d.click * (d.index % 5 > 0)),
        ("pressed", lambda d: d.click.map({0: "z", 1: "m"})),
        ("right", lambda d: d.click == (d.stimulus == "a")),
        ("flag", lambda d: ~d.response_time.between(0.45, 1.2)),
    ],
)
def test_a_column_that_follows_from_the_response_makes_no_cells(stimuli, name, make):
    found = fit(stimuli.assign(**{name: make}), MODEL.replace(mu1="~ stimulus"))
    assert (found.adequacy["verdict"], found.adequacy["skipped"]) == ("good", [name])


def test_such_a_column_can_be_named():
    data = trials(2000)
    data["sure"] = data.response_time + np.random.default_rng(5).normal(0, 0.3, 2000) < 0.8
    assert fit(data).adequacy["verdict"] == "poor"
    assert fit(data, MODEL.replace(after_response="sure")).adequacy["verdict"] == "good"


def test_clusters_that_differ_by_chance_make_no_cell_poor():
    drifts = np.random.default_rng(3).normal(0.8, 0.4, 24)
    data = pd.concat(
        [trials(800, j, x).assign(person=j, group=j % 6) for j, x in enumerate(drifts)]
    )
    assert fit(data).adequacy["verdict"] == "poor"
    assert fit(data, MODEL.replace(cluster="person")).adequacy["verdict"] == "good"


def test_fit_counterfactual_and_report_share_one_verdict():
    data = ddm.example_campaign(20_000)
    found = fit(data, "two-stage")
    with_data, without = found.counterfactual(data, exposure=0), found.counterfactual(exposure=0)
    assert found.adequacy["verdict"] == "poor"
    assert with_data.adequacy["worst"][0]["cell"] == found.adequacy["worst"][0]["cell"]
    assert without.to_dict()["adequacy"] == found.adequacy
    assert with_data.summary().startswith("No recommendation: the model fits this data poorly")
    assert found.report(data, exposure=0).fits_poorly


def test_too_few_rows_are_unchecked():
    assert fit(trials(12)).adequacy["verdict"] == "unchecked"


@pytest.mark.parametrize(
    "options", [{}, {"bootstrap": 30, "threads": 1}], ids=["cluster", "bootstrap"]
)
def test_a_term_for_each_cluster_keeps_the_error_of_its_rows(options):
    data = pd.concat([trials(300, j, 0.2 * j).assign(person=f"p{j}") for j in range(8)])
    model = MODEL.replace(mu1="~ 0 + person")
    plain, found = fit(data, model), fit(data, model.replace(cluster="person"), **options)
    assert found.bse[:8].to_numpy() == pytest.approx(plain.bse[:8], rel=0.25)
    assert "within_clusters" in found.record.note_codes
