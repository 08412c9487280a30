"""The page and its figures: what they say of good and poor fits, and that text stays text."""

import json
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from ad_helpers import EXTENSIONS, FREE, TRUTH, users

import ddm_engine as ddm
from ddm_engine.cli.main import main
from ddm_engine.data_schema.fit_file import Status
from ddm_engine.data_schema.rows import LOWER, UPPER

AWKWARD = ["<b>x</b>", "=1+1", "a_b%", "_$x^$", "\x1b[31m"]


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.setdefault(self.tags[-1] if self.tags else "", []).append(data.strip())


@pytest.fixture(scope="module")
def data():
    return ddm.simulate(users(10_000), TRUTH, seed=1)


@pytest.fixture(scope="module")
def fit(data):
    return ddm.fit(data, FREE, check=False)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """The command line, in an empty folder: (status, standard output, standard error)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ddm-engine", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_good_fit_leads_with_the_answer(data, fit, tmp_path):
    report = fit.report(data, tmp_path / "a.html", by="os", install=0.5, payout=2)
    page = Parsed((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert not report.fits_poorly
    assert page.texts["h1"][0] == report.counterfactual.summary().splitlines()[0]
    assert page.texts["h2"][0] == "One length for everyone"
    assert page.tags.count("svg") == sum(len(each.axes) for each in report.plots().values())
    assert "script" not in page.tags
    assert all(link.startswith("#") for link in page.links)
    assert f"{fit.params['bound']:.4f}" in page.texts["td"]
    slow = report.slow_errors
    assert (abs(slow.observed - slow.fitted) < 4 * slow.error).all()


def test_figures_hold_the_numbers(data, fit):
    result = fit.counterfactual(data, exposure=[30, 0, 5])
    line = result.plots()["counterfactual"].axes[0].lines[0]
    points = sorted((row["exposure"], 100 * row["p_upper"]) for row in result.rows)
    assert line.get_xydata() == pytest.approx(np.array(points))


def test_fitted_times_are_the_closed_form():
    model = ddm.Model(mu1=-0.5, bound=1)
    report = ddm.report(ddm.simulate(None, model, rows=20_000, seed=2), model)
    t, k = np.linspace(1e-4, 8, 80_000), np.arange(1, 200, 2)[:, None]
    series = (k * (-1) ** (k // 2) * np.exp(-(k**2) * np.pi**2 * t / 8)).sum(0)
    cumulative = np.cumsum((np.pi / 2 * np.cosh(0.5) * np.exp(-t / 8) * series)[50:]) * 1e-4
    for side in (UPPER, LOWER):  # The simple model's times do not depend on the choice.
        times = report.times[side]
        expected = np.diff(np.interp(times.edges, t[50:], cumulative))
        assert times.fitted == pytest.approx(expected, abs=5e-4)
    assert report.counterfactual is None
    assert set(report.plots()) == {"times", "quantiles", "accuracy", "calibration"}


def test_a_poor_fit_looks_poor(data):
    times = np.where(np.arange(data.num_rows) % 2, 1.0, 6.0) + data["response_time"].to_numpy() / 10
    data = data.drop_columns("response_time").append_column("response_time", [times])
    report = ddm.report(data, TRUTH, exposure=0, medoids=0)
    page = Parsed(report.html)
    assert "poorly" in page.texts["h1"][0]
    assert page.texts["h2"][0] == "Observed against fitted"
    assert not any("Length" in text for text in page.texts["span"])


def test_kuairand_looks_poor(shared_data):
    files = str(shared_data / "kuairand" / "*.parquet")
    columns = {"choice": "is_profile_enter", "time": "play_time_ms", "time_unit": "ms"}
    model = ddm.Model(step=0.25, window=15, exposure=30, gamma1="~ 1", **columns)
    report = ddm.fit(files, model, check=False).report(files)
    assert report.fits_poorly
    assert report.left_out == {"time is not positive": 22263, "after the window": 70129}
    assert "70,129" in Parsed(report.html).texts["td"]


@pytest.mark.parametrize("step", [0.25, None])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_each_extension_fits_its_own_data(extension, step):
    model = ddm.Model(exposure=30, mu1=-0.3, bound=1.5, mu0=0.1, gamma0=-0.8, step=step)
    model = model.replace(**EXTENSIONS[extension])
    data = ddm.simulate(None, model, rows=40_000, seed=3)
    report = ddm.report(data, model, exposure=1, sigma0=(), method="simulated", paths=100)
    for times in report.times.values():
        assert times.misplaced < 1.6 * times.noise
        assert times.shares[1] == pytest.approx(times.shares[0], abs=0.01)
    assert report.evaluation is not None


def test_an_unconverged_fit_is_marked(data, fit, run):
    ddm.Fit(replace(fit.record, converged=False, status=Status.NOT_CONVERGED)).save("fit.json")
    pa.csv.write_csv(data.slice(0, 2000), "rows.csv")
    status, out, _ = run("report", "rows.csv", "-m", "fit.json", "-o", "a.html", "--exposure", "0")
    assert status == 3
    assert "did not converge" in out
    assert "did not converge" in Parsed(Path("a.html").read_text("utf-8")).texts["h1"][0]


def test_awkward_names_stay_text(data, run):
    levels = pa.array(np.resize(AWKWARD, 3000))
    data = data.slice(0, 3000).append_column("<b>x</b>", levels)
    data = data.rename_columns({"click": "<i>$\\bad$"})
    fit = ddm.fit(data, TRUTH.replace(choice="<i>$\\bad$", mu1="~ x + `<b>x</b>`"), check=False)
    report = fit.report(data, by="<b>x</b>", exposure=[0, 30])
    page, shown = Parsed(report.html), [*AWKWARD[:-1], "\\x1b[31m"]
    assert not {"b", "i"} & set(page.tags)
    assert set(shown) <= set(page.texts["td"]) & set(page.texts["text"])
    assert "\x1b" not in report.html
    for name in ("segments", "times"):
        report.plots()[name].savefig("plot.png")  # Read as mathematics, the names would fail.
    text = report.counterfactual.summary()
    assert all(name in text for name in shown)
    assert "\x1b" not in text
    report.counterfactual.save("table.csv")
    assert '"\'=1+1"' in Path("table.csv").read_text()


def test_the_counterfactual_command(run):
    status, out, _ = run("counterfactual", "-m", "paper-homogeneous", "--json", "-o", "a.csv")
    rows = json.loads(out)["rows"]
    assert (status, len(rows)) == (0, 11)
    assert rows[0]["p_upper"] == pytest.approx(0.0337, abs=2e-4)
    assert pa.csv.read_csv("a.csv")["p_upper"].to_pylist() == [row["p_upper"] for row in rows]


def test_the_example_says_that_it_is_simulated(run):
    _, out, _ = run("counterfactual", "-m", "paper-heterogeneous", "--exposure", "0")
    assert "is simulated" in out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("counterfactual rows.csv -m simple", 1, "single-stage"),
        ("counterfactual rows.csv --by country", 1, "There is no column 'country'"),
        ("counterfactual rows.csv --exposure 0,-5", 1, "Each exposure"),
        ("counterfactual rows.csv --exposure 0;5", 2, "give numbers"),
        ("counterfactual rows.csv -o rows.csv", 1, "one of the inputs"),
        ("report rows.csv -o missing/a.html", 1, "does not exist"),
        ("report rows.csv -o a.pdf", 1, "must end in .html"),
        ("report rows.csv -m simple -o a.html --by os", 1, "single-stage"),
        ("report -m fit.json -o a.html", 1, "give the data"),
        ("evaluate rows.csv --after -1", 1, "Each after"),
        ("compare rows.csv", 1, "not a fit file"),
        ("compare fit.json -o fit.json", 1, "one of the inputs"),
    ],
)
def test_mistakes_stop_before_any_fit(data, fit, run, caplog, arguments, status, message):
    pa.csv.write_csv(data.slice(0, 100), "rows.csv")
    fit.save("fit.json")
    code, out, error = run(*arguments.split())
    assert (code, out, caplog.text) == (status, "", "")
    assert message in error
    assert sorted(path.name for path in Path().iterdir()) == ["fit.json", "rows.csv"]
