"""Parameters by condition, the field's plots, the fits of groups, and recovery studies."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import ddm_engine as ddm
from ddm_engine.cli.main import app
from ddm_engine.engine.api.inputs import specify
from ddm_engine.engine.families.diffusion.traces import trace

MODEL = ddm.Model(choice="correct", time="rt", mu1="~ level", ndt="~ 1", contaminants="none")
PEOPLE = 6


@pytest.fixture(scope="module")
def data():
    frames = []
    for person in range(PEOPLE):
        rows = pd.DataFrame({"level": ["easy", "hard"] * 200, "who": person})
        drift = {"Intercept": 1 + 0.3 * person, "level[T.hard]": -0.6}
        truth = MODEL.replace(mu1=drift, bound=0.7 + 0.2 * (person % 2), ndt=0.3)
        frames.append(ddm.simulate(rows, truth, seed=person).to_pandas())
    frame = pd.concat(frames).sample(frac=1, random_state=0).reset_index(drop=True)
    return frame.assign(age=np.where(frame.who % 2, "old", "young"))


@pytest.fixture(scope="module")
def fit(data):
    return ddm.fit(data, MODEL.replace(bound="~ age", start="~ 1"), check=False)


@pytest.fixture(scope="module")
def fits(data):
    return ddm.fit(data, MODEL, by=["age", "who"], check=False)


def row(conditions, parameter, condition="", versus=""):
    wanted = {"parameter": parameter, "condition": condition, "versus": versus}
    return next(each for each in conditions.rows if wanted.items() <= each.items())


def test_conditions_are_on_the_parameters_own_scales(fit):
    table, p = fit.conditions(), fit.params
    old, young = np.exp(p["bound.Intercept"] + np.array([0, p["bound.age[T.young]"]]))
    ends = np.exp(fit.conf_int().loc["bound.Intercept"]).tolist()
    assert [row(table, "bound", "age = old")[x] for x in ("low", "high")] == pytest.approx(ends)
    slopes = pd.Series({"bound.Intercept": young - old, "bound.age[T.young]": young})
    error = np.sqrt(slopes @ fit.cov_params().loc[slopes.index, slopes.index] @ slopes)
    contrast = row(table, "bound", "age = young", "age = old")
    assert (contrast["estimate"], contrast["se"]) == pytest.approx((young - old, error))
    averaged = row(fit.conditions(by="level"), "bound")
    assert averaged["estimate"] == pytest.approx((old + young) / 2)


def test_other_notations(fit):
    bound, start = np.exp(fit.params["bound.Intercept"]), fit.params["start"]
    hddm, rtdists = (fit.conditions(notation=name) for name in ("hddm", "rtdists"))
    assert row(hddm, "a", "age = old")["estimate"] == pytest.approx(2 * bound)
    assert row(hddm, "z")["estimate"] == pytest.approx((1 + start) / 2)
    assert row(rtdists, "z", "age = old")["estimate"] == pytest.approx(bound * (1 + start))
    assert "\nt0 " in fit.summary("rtdists")


def test_a_fit_of_format_1_has_conditions():
    old = ddm.load(Path(__file__).parent / "reference" / "fit-format-1-lab.json")
    with pytest.raises(ddm.ModelError, match="Give values of 'x'"):
        old.conditions()
    contrast = row(old.conditions("g", at={"x": 1}), "mu1", "g = b", "g = a")
    assert contrast["estimate"] == pytest.approx(old.params["mu1.g[T.b]"])


def test_groups_of_format_1_open_and_predict():
    folder = Path(__file__).parent / "reference"
    fits = ddm.load(folder / "fits-format-1.json")
    assert list(fits) == ["a", "b", "c"]
    logs = ddm.log_likelihood(folder / "fit-format-1-lab.csv", fits)
    assert np.nansum(logs) == pytest.approx(fits.llf)


def test_contrasts_across_groups_are_t_tests(fits):
    estimates = fits.tidy().pivot(index=["age", "who"], columns="term", values="estimate")
    within = row(fits.conditions(), "mu1", "level = hard", "level = easy")
    assert within["p"] == pytest.approx(stats.ttest_1samp(estimates["mu1.level[T.hard]"], 0).pvalue)
    between = row(fits.conditions("age"), "bound", "age = young", "age = old")
    welch = stats.ttest_ind(estimates.bound["young"], estimates.bound["old"], equal_var=False)
    assert (between["low"], between["high"]) == pytest.approx(tuple(welch.confidence_interval()))


def test_fits_of_one_person_are_paired_once_that_is_said(data):
    fits = ddm.fit(data, MODEL.replace(mu1="~ 1"), by=["who", "level"], check=False)
    with pytest.raises(ddm.ModelError, match="--person who"):
        fits.conditions("level")
    drifts = fits.tidy().query("term == 'mu1'").pivot(index="who", columns="level").estimate
    paired = row(fits.conditions("level", person="who"), "mu1", "level = hard", "level = easy")
    assert paired["p"] == pytest.approx(stats.ttest_rel(drifts.hard, drifts.easy).pvalue)
    assert row(fits.conditions(person="who"), "bound")["groups"] == PEOPLE


def test_the_truth_is_recovered_in_the_coding_of_the_fit(data):
    truth = ddm.Model(mu1={"Intercept": 1, "level[T.easy]": 0.5}, bound={"Intercept": 0.0})
    study = ddm.recover(data[["level"]], truth, runs=1).tidy().set_index("term").truth
    assert study.to_dict() == pytest.approx(
        {"mu1.Intercept": 1.5, "mu1.level[T.hard]": -0.5, "bound": 1}
    )


def test_each_row_is_predicted_by_its_own_groups_fit(data, fits, tmp_path, caplog):
    fits.save(tmp_path / "fits.json")
    predicted = ddm.predict(data, tmp_path / "fits.json").to_pandas()
    alone = fits["old", 3].predict(data[data.who == 3]).to_pandas()
    assert predicted[data.who == 3].to_numpy() == pytest.approx(alone.to_numpy())
    assert predicted.log_likelihood.sum() == pytest.approx(fits.llf)
    strangers = fits.predict(data.assign(who=data.who.replace(0, 99)))
    assert strangers["p_upper"].null_count == 400
    assert "400 its group has no fit" in caplog.text


def test_each_row_is_drawn_from_its_own_groups_fit(data, fits):
    drawn = fits.simulate(data, rows=60_000, seed=1).to_pandas()
    chance = fits.predict(drawn).to_pandas().p_upper
    gaps = (drawn.correct - chance).groupby(drawn.who)
    assert (abs(gaps.mean()) < 4 * gaps.sem()).all()


def test_groups_compared(data, fit, fits):
    smaller = ddm.fit(data, MODEL.replace(mu1="~ 1"), by=["age", "who"], check=False)
    comparison = ddm.compare({"pooled": fit, "smaller": smaller, "larger": fits})
    test = comparison.tests["larger"]
    assert (test["statistic"], test["df"]) == (pytest.approx(2 * (fits.llf - smaller.llf)), PEOPLE)
    assert fits.aic == pytest.approx(2 * 4 * PEOPLE - 2 * fits.llf)
    assert fits.bic == pytest.approx(4 * PEOPLE * np.log(400) - 2 * fits.llf)
    assert not any("differ in their rows" in note for note in comparison.notes)
    assert "groups best by AIC,0,6" in ddm.compare([smaller, fits]).render("csv")


def test_advice_for_each_group(tmp_path):
    rows = ddm.example_campaign(rows=12_000).to_pandas()
    fits = ddm.fit(rows, "two-stage", by="ios", check=False)
    alone = fits[1].counterfactual(rows[rows.ios == 1], exposure=[0, 30])
    together = fits.counterfactual(rows, exposure=[0, 30])
    assert together.answers[1].rows == alone.rows
    assert together.tidy().ios.tolist() == [0, 0, 1, 1]
    assert "Ad length" in fits.report(rows, exposure=[0, 30]).html


def points(figure, marker):
    return [
        x.get_xydata()
        for x in figure.axes[0].lines
        if x.get_marker() == marker and len(x.get_xdata())
    ]


def test_plots_show_the_data_and_the_model(data, fits):
    easy = data[data.level == "easy"]
    correct = easy.rt[easy.correct == 1]
    share, times = points(fits.plot(data, by="level"), "o")[0].T
    assert share == pytest.approx(easy.correct.mean())
    assert times == pytest.approx(correct.quantile([0.1, 0.3, 0.5, 0.7, 0.9]).to_numpy(), abs=0.004)
    curve = points(fits.plot(data, "cdf", by="level"), "None")[0]
    assert curve[-1, 1] == pytest.approx(
        0.98 * fits.predict(easy)["p_upper"].to_numpy().mean(), abs=0.004
    )
    fifths = easy.sort_values("rt")[["rt", "correct"]].to_numpy().reshape(5, -1, 2).mean(1)
    assert points(fits.plot(data, "accuracy"), "o")[0] == pytest.approx(fifths)
    effect = data.rt[(data.level == "hard") & (data.correct == 1)].mean() - correct.mean()
    assert points(fits.plot(data, "delta"), "o")[0][:, 1].mean() == pytest.approx(effect)


def test_responses_can_be_plotted_as_correct_or_not(data):
    side = np.resize(["left", "right"], len(data))
    pressed = np.where((side == "right") == data.correct, "right", "left")
    model = ddm.Model(choice="key", time="rt", upper="right", mu1="~ side", ndt="~ 1")
    frame = data.assign(side=side, key=pressed)
    figure = ddm.fit(frame, model, check=False).plot(frame, by=["level", "age"])
    old = data.query("level == 'easy' and age == 'old'")
    assert (len(figure.axes), points(figure, "o")[0][0, 0]) == (
        2,
        pytest.approx(old.correct.mean()),
    )


@pytest.mark.parametrize(
    "model", [ddm.Model(mu1=0.5, bound=1, start=-0.2, collapse=0.3), "paper-homogeneous"]
)
def test_sample_paths_follow_the_model(model):
    model = ddm.read_model(model).replace(window=None, mu1=0.1) if isinstance(model, str) else model
    source, specified = specify(None, model)
    values = specified.values(next(specified.encoder.read(source, "ignored")).design)
    random, expected = np.random.default_rng(0), ddm.predict(None, model).to_pylist()[0]
    paths = [trace(model, values, 60 if model.step else 3, random) for _ in range(3000)]
    upper = [each.times[-1] for each in paths if each.choice == 1]
    assert len(upper) / len(paths) == pytest.approx(expected["p_upper"], abs=0.03)
    assert np.mean(upper) == pytest.approx(expected["mean_time_upper"], rel=0.15)


def test_lab_output_does_not_speak_of_ads_and_keeps_text_as_text(data):
    frame = data.assign(level=data.level.replace("hard", "x<b>$x$"))
    fit, fits = ddm.fit(frame, MODEL), ddm.fit(frame, MODEL, by="who", check=False)
    pages = [fit.report(frame).html, fits.report(frame).html, fit._repr_html_(), fits._repr_html_()]
    for page in [*pages, fit.conditions()._repr_html_()]:
        text = page.lower().replace("userspaceonuse", "")
        assert "&lt;b&gt;$x$" in text
        assert not any(word in text for word in ("<b>", "user", "click", "impression"))
    assert fit.plot(frame)._repr_png_().startswith(b"\x89PNG")


def test_recovery(data, fits):
    truth = ddm.Model(mu1={"Intercept": 1, "level[T.hard]": -0.5}, bound=1, ndt=0.3)
    study = ddm.recover(data[["level"]], truth, rows=600, runs=40).tidy().set_index("term")
    assert study.truth.to_dict() == pytest.approx(
        {"mu1.Intercept": 1, "mu1.level[T.hard]": -0.5, "bound": 1, "ndt": 0.3}
    )
    assert (study.coverage >= 0.8).all()
    assert (study.rmse / study.se).between(0.7, 1.4).all()
    people = fits.recover(data, runs=2).tidy().set_index("term")
    assert people.correlation["mu1.Intercept"] > 0.9


def test_the_commands(data, fits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.to_csv("d.csv", index=False)
    fits.save("fits.json")

    def run(command):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    assert (
        json.loads(run("conditions fits.json --by age --json"))["rows"]
        == fits.conditions("age").rows
    )
    assert json.loads(run("recover d.csv -m fits.json --runs 1 --json"))["runs"] == 1
    for command, out in [
        ("plot --kind paths", "a.svg"),
        ("report", "a.html"),
        ("simulate", "a.csv"),
    ]:
        run(f"{command} d.csv -m fits.json -o {out}")
        assert Path(out).stat().st_size > 1000
    assert "\nv " in run("fit d.csv -m fits.json --notation hddm --no-check")
    with pytest.raises(ddm.ModelError, match="not those of groups"):
        run("evaluate d.csv -m fits.json")
