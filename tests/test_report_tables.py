"""`compare` and `replicate`, and the formats that they share."""

import csv
import json

import numpy as np
import pytest
from scipy.stats import chi2

import ddm_engine as ddm
from ddm_engine.engine.reporting.tables import Table


@pytest.fixture(scope="module")
def fits():
    levels = np.resize(["<b>x</b>", "=1+1", "a_b%"], 1500)
    data = ddm.simulate({"g": levels}, ddm.Model(mu1=-0.4, bound=1), seed=1)
    models = {"small": ddm.Model(), "=large": ddm.Model(mu1="~ g"), "steps": ddm.Model(step=0.25)}
    return {name: ddm.fit(data, model, check=False) for name, model in models.items()}


def test_nested_fits_are_tested_and_others_say_why_not(fits):
    result = json.loads(ddm.compare(fits).render("json"))
    statistic = 2 * (fits["=large"].llf - fits["small"].llf)
    assert result["tests"]["=large"] == {
        "against": "small",
        "statistic": pytest.approx(statistic),
        "df": 2,
        "null": "mu1 ~ 1",
        "pvalue": pytest.approx(chi2.sf(statistic, 2)),
    }
    assert "different clocks" in result["tests"]["steps"]["reason"]
    assert "cannot all be compared" in result["notes"][-1]


def test_csv_holds_every_digit_and_no_formula(fits, tmp_path):
    ddm.compare(fits).save(tmp_path / "a.csv")
    rows = {row[0]: row[1:] for row in csv.reader((tmp_path / "a.csv").read_text().splitlines())}
    assert rows[""] == ["small", "'=large", "steps"]
    assert float(rows["mu1"][0]) == fits["small"].params["mu1"]
    assert float(rows["bound (std. err.)"][1]) == fits["=large"].bse["bound"]


def test_saved_fits_are_named_after_their_files(fits, tmp_path):
    fits["small"].save(tmp_path / "first.json")
    heading = ddm.compare([tmp_path / "first.json", fits["=large"]]).render().splitlines()[0]
    assert heading.split() == ["first", "fit", "2"]


def test_each_format_keeps_text_as_text():
    table = Table(["a_b%", "<b>x</b>"], [["[=1+1|\\", "\x1b&"]], notes=["a_b%"])
    assert table.markdown().splitlines() == [
        r"| a\_b% | \<b\>x\</b\> |",
        "| :-- | --: |",
        r"| \[=1+1\|\\ | \\x1b\& |",
        "",
        r"Note: a\_b%",
    ]
    latex = table.latex().splitlines()
    assert latex[2] == r"a\_b\% & \textless{}b\textgreater{}x\textless{}/b\textgreater{} \\"
    assert latex[4] == r"{[}=1+1\textbar{}\textbackslash{} & \textbackslash{}x1b\& \\"
    assert latex[-1] == r"Note: a\_b\%"
    assert "\x1b" not in table.text() + table.csv()


@pytest.mark.parametrize("given", [[], "a.json", [3], 3])
def test_compare_needs_fits(given):
    with pytest.raises(ddm.ModelError, match="compare takes"):
        ddm.compare(given)


def test_the_paper_reproduces():
    result = ddm.replicate()
    values = {item.quantity: item.recomputed for item in result.items}
    assert len(values) == 27
    assert all(item.agrees for item in result.items)
    assert values["mu1, by Lemma 1"] == pytest.approx(-0.666, abs=5e-4)
    assert values["one point of click rate, $"] == pytest.approx(1945.10 * 0.4789 * 0.2794)
    assert values["gamma0, in steps of 0.25 s"] == pytest.approx(-0.2477, abs=5e-5)
    assert "our inference" in result.notes[0]
    assert "0.10%" in result.notes[0]
