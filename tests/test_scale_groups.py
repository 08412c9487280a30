"""One fit for each group."""

import datetime
import json
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scale_helpers import (
    MODEL,
    assert_same,
    campaign,
    content,
    fit,
    run,
    stopping_after,
    with_column,
)

import ddm_engine as ddm
from ddm_engine.data_schema.io.parts import ParquetPart
from ddm_engine.engine.data import partition
from ddm_engine.engine.estimation import groups

BY_SHOP = MODEL.replace(mu1="~ x + shop")


@pytest.fixture(scope="module")
def table():
    """Ad b lacks a shop, some rows have no ad, and ad c has no usable time."""
    table, place = campaign(3000), np.arange(3000)
    ad = np.array(["b", None, "a", "c"])[place % 4]
    shop = np.where((ad != "b") & (place % 3 == 0), "east", np.where(place % 5, "north", "west"))
    table = with_column(table, "response_time", table["response_time"].to_numpy() * (ad != "c"))
    return with_column(with_column(table, "ad", pa.array(ad)), "shop", shop)


@pytest.fixture(scope="module")
def fits(table):
    return fit(table, BY_SHOP, by="ad")


def test_each_group_is_fitted_as_it_would_be_alone(table, fits):
    assert list(fits) == ["a", "b", None]
    for key, found in fits.fits.items():
        rows = table.filter(pc.is_null(table["ad"]) if key is None else pc.field("ad") == key)
        assert content(found) == content(fit(rows, BY_SHOP))
    assert len(fits["b"].params) == len(fits["a"].params) - 1


def test_a_failed_group_is_reported(fits):
    assert list(fits.failures) == ["c"]
    assert not fits.converged
    (row,) = fits.table().filter(pc.field("ad") == "c").to_pylist()
    assert (row["term"], row["converged"]) == (None, False)
    assert row["error"].startswith("There are no usable rows")
    assert "c: There are no usable rows" in fits.summary()


def test_a_breakdown_costs_one_group(table, monkeypatch):
    def fit_rows(source, *rest, original=groups.fit_rows):
        if "east" not in next(source.tables())["shop"].to_pylist():
            raise np.linalg.LinAlgError("Singular matrix")
        return original(source, *rest)

    monkeypatch.setattr(groups, "fit_rows", fit_rows)
    found = fit(table, BY_SHOP, by="ad", threads=1)
    assert "Singular matrix" in found.failures["b"]
    assert list(found) == ["a", None]


def test_the_table_is_tidy(fits):
    tidy = fits.tidy()
    names = "ad term estimate se low high n log_likelihood converged notes error adequacy"
    assert list(tidy) == [*names.split(), "aic", "bic"]
    own, columns = tidy[tidy.ad == "a"], ["term", "estimate", "se", "low", "high"]
    assert own[columns].to_numpy().tolist() == fits["a"].tidy()[columns].to_numpy().tolist()
    assert set(zip(own.n, own.log_likelihood, strict=True)) == {(750, fits["a"].llf)}


def test_keys_of_any_type_and_name_are_kept():
    odd, table = np.arange(3000) % 2, campaign(3000)
    days = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]
    table = with_column(table, "term", pa.array(days).take(odd))
    table = with_column(table, "N", np.array([0.0, np.nan, -0.0, np.nan])[np.arange(3000) % 4])
    found = fit(table, by=["term", "n"])
    assert list(found) == [(days[0], 0.0), (days[1], None)]
    assert found.table().column_names[:3] == ["group_term", "group_N", "term"]
    assert json.loads(found.to_json())["groups"][1]["group"] == {"term": "2020-01-02", "N": None}


def test_data_past_the_budget_is_read_once_and_spilled(tmp_path, monkeypatch):
    """Site 0 is too large to be loaded, and site 9 is too small to be fitted."""
    table, place = campaign(), np.arange(len(campaign()))
    table = with_column(table, "site", np.where(place == 7, 9, np.maximum(place % 10 - 7, 0)))
    for i in range(3):
        pq.write_table(table[i * 20_000 : (i + 1) * 20_000], tmp_path / f"{i}.parquet")
    read, reads = ParquetPart.read, []
    monkeypatch.setattr(ParquetPart, "read", lambda *a: reads.append(a[1]) or read(*a))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    found, expected = fit(tmp_path, by="site", memory=0.5), fit(table, by="site")
    assert sum("click" in columns for columns in reads) == len(list(tmp_path.iterdir())) == 3
    assert found.failures == expected.failures != {}
    for site in range(3):
        assert_same(found[site], expected[site])


def test_an_interrupted_run_fits_only_the_rest(table, fits, tmp_path):
    options = {"by": "ad", "checkpoint": tmp_path / "progress"}
    changed = with_column(table, "x", table["x"].to_numpy()[::-1])
    for data, left in ((changed, 4), (table, 1)):
        with stopping_after(3):
            fit(table, BY_SHOP, **options)
        with stopping_after(None) as keys:
            found = fit(data, BY_SHOP, **options)
        assert len(keys) == left
    assert found.table() == fits.table()


@pytest.mark.parametrize(
    ("by", "model", "message"),
    [
        ("add", MODEL, "Did you mean 'ad'"),
        ([], MODEL, "by must be"),
        (3, MODEL, "by must be"),
        ("ad", MODEL.replace(mu1="~ shopp"), "^There is no column 'shopp'"),
        ("click", MODEL, "'click' is an outcome"),
        ("ad", MODEL.replace(where="x > 99"), "No group could be fitted. The first is 'a'"),
        ("x", MODEL, "over 100 groups"),
    ],
)
def test_mistakes_are_one_error(table, by, model, message, monkeypatch):
    monkeypatch.setattr(partition, "MAX_GROUPS", 100)
    with pytest.raises(ddm.DDMError, match=message):
        ddm.fit_by(table, model, by)


def test_the_command_writes_a_table_or_json(table, tmp_path):
    pq.write_table(table, data := tmp_path / "data.parquet")
    result = run(data, "-m", "leaky", "--by", "ad", "--out", tmp_path / "out.parquet", "--json")
    assert result.exit_code == 3
    assert pq.read_table(tmp_path / "out.parquet") == fit(table, "leaky", by="ad").table()
    assert [g["fit"] is None for g in json.loads(result.stdout)["groups"]] == [0, 0, 1, 0]
    result = run(data, "-m", "leaky", "--by", "shop", "--out", tmp_path / "out.json")
    assert result.exit_code == 0
    assert json.loads((tmp_path / "out.json").read_text())["by"] == ["shop"]


def test_the_55_people_by_one_command(tmp_path, shared_data):
    (model := tmp_path / "model.toml").write_text(
        '[data]\nchoice = "response"\ntime = "rt"\nupper = "blast"\n[parameters]\n'
        'mu1 = "~ 0 + classification"\nndt = "~ 1"\nstart = "~ 1"\nmu1_sd = "~ 1"\n'
    )
    result = run(shared_data / "med_dec.csv", "-m", model, "--by", "group,id", "--json")
    people = {tuple(g["group"].values()): g["fit"] for g in json.loads(result.stdout)["groups"]}
    assert (result.exit_code, len(people)) == (0, 55)
    assert sum(f["n"] + sum(f["left_out"].values()) for f in people.values()) == 11_000
    assert people["experienced", 2]["log_likelihood"] == pytest.approx(-42.47181, abs=1e-4)
