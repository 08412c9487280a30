"""The files of labs and ad servers give the clean file's rows, and no row vanishes."""

import json
import logging
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from hypothesis import given, settings
from hypothesis import strategies as st

import ddm_engine as ddm
from ddm_engine.data_schema.io.sources import open_source

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "resp": RANDOM.integers(0, 2, 200),
        "rt": (0.3 + RANDOM.gamma(2, 0.3, 200)).round(3),
        "who": RANDOM.choice(["José", "Zoë"], 200),
    }
)
MODEL = ddm.Model(choice="resp", time="rt", mu1={"Intercept": 0.5, "who[T.Zoë]": -1}, bound=1)


def assert_clean(data, model=MODEL):
    assert ddm.log_likelihood(data, model) == pytest.approx(ddm.log_likelihood(FRAME, MODEL))


def rows(data):
    return pd.concat([table.to_pandas() for table in open_source(data).tables()])


WRITERS = {
    "xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "dta": lambda path: FRAME.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "rds": lambda path: rdata.write_rds(path, FRAME.astype({"who": object})),
    "RData": lambda path: rdata.write_rda(path, {"trials": FRAME.astype({"who": object}), "n": 3}),
    "json": lambda path: FRAME.to_json(path, orient="records", indent=2),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_other_programs_files(tmp_path, ending):
    WRITERS[ending](path := tmp_path / f"data.{ending}")
    assert_clean(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ddm.DataError, match=rf"data\.{ending}: Cannot read it as"):
        open_source(path)


def test_a_format_that_needs_the_extra_names_it(tmp_path, monkeypatch):
    WRITERS["sav"](tmp_path / "data.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ddm.DataError, match="extra `formats`"):
        open_source(tmp_path / "data.sav")


def test_a_workbook_of_several_tables_must_have_them_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        FRAME[:120].to_excel(book, sheet_name="a", index=False)
        FRAME[120:].to_excel(book, sheet_name="b", index=False)
    with pytest.raises(ddm.DataError, match=r"tables 'a', 'b'.*book\.xlsx#a"):
        open_source(path)
    assert_clean([f"{path}#a", f"{path}#b"])


def test_json_values_of_mixed_types(tmp_path):
    records = [{"rt": None, "response": {"age": 30}}, {"rt": 512, "response": "f"}]
    (tmp_path / "a.json").write_text(json.dumps(records))
    assert rows(tmp_path / "a.json").rt.fillna(0).tolist() == [0, 512]


@pytest.mark.parametrize(("mark", "delimiter"), [(".", ";"), (".", ","), (",", ";"), (",", ",")])
def test_thousands_beside_hundreds(tmp_path, mark, delimiter):
    written = [f"{round(1000 * t):,}".replace(",", mark) for t in FRAME.rt]
    FRAME.assign(rt=written).to_csv(tmp_path / "a.csv", index=False, sep=delimiter)
    assert_clean(tmp_path / "a.csv", MODEL.replace(time_unit="ms"))


def test_a_slow_persons_thousands_are_not_taken_for_decimals(tmp_path):
    for name, times in (("a", FRAME.rt), ("b", FRAME.rt + 1)):
        written = [f"{round(1000 * t):,}".replace(",", ".") for t in times]
        FRAME.assign(rt=written).to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(ddm.DataError, match=r"b\.csv: .*decimals or of thousands"):
        rows(tmp_path)


def test_the_last_lines_of_a_sheet(tmp_path):
    lines = "word,rt,resp\napple,0.5,1\npear,0.6,0\nplum,0.7,1\nfig,,\n"
    (tmp_path / "a.csv").write_text(lines + "Mean,0.6,0.67\n")
    assert rows(tmp_path / "a.csv").word.tolist() == ["apple", "pear", "plum", "fig"]
    (tmp_path / "a.csv").write_text(lines.replace("fig,,", "fig,timeout\nlime,0.4,1"))
    with pytest.raises(ddm.DataError, match="Line 5 should have 3 cells"):
        rows(tmp_path / "a.csv")


def test_a_level_that_only_rows_without_an_outcome_have():
    fixations = pd.DataFrame({"who": ["+"] * 50})
    model = ddm.Model(choice="resp", time="rt", mu1="~ who", ndt="~ 1")
    assert ddm.fit(pd.concat([FRAME, fixations]), model, check=False).nobs == 200


def test_seconds_with_three_decimals_and_a_code_are_not_thousands(tmp_path):
    (tmp_path / "a.csv").write_text("resp,rt\n1,1.250\n0,999\n1,2.125\n")
    assert rows(tmp_path / "a.csv").rt.tolist() == [1.25, 999, 2.125]


def test_na_among_codes_is_a_region_and_elsewhere_is_announced(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("region,hand\nEU,left\nNA,NA\nAPAC,RIGHT\n,left\n")
    read = rows(tmp_path / "a.csv").fillna("?")
    assert read.region.tolist() == ["EU", "NA", "APAC", "?"]
    assert read.hand.tolist() == ["left", "?", "RIGHT", "left"]
    assert "NA is read as a missing value in 'hand'." in caplog.text


def test_a_fit_says_which_levels_it_merged():
    frame = FRAME.assign(g=np.resize(["a", "a", "A", "b"], 200))
    fit = ddm.fit(frame, ddm.Model(choice="resp", time="rt", mu1="~ g", ndt="~ 1"), check=False)
    assert "'A' as 'a'" in fit.notes[fit.record.note_codes.index("levels_merged")]


def test_a_folder_of_people(tmp_path, caplog):
    FRAME[:50].to_csv(tmp_path / "1.csv", index=False)
    FRAME[:50].to_excel(tmp_path / "1.xlsx", index=False)
    FRAME[50:120].to_csv(tmp_path / "2.txt", index=False, sep="\t")
    FRAME[120:].to_excel(tmp_path / "10.xlsx", index=False)
    FRAME.to_csv(tmp_path / "_pilot.csv", index=False)
    (tmp_path / "3_aborted.csv").write_text("instr.keys,who\nspace,x\n")
    (tmp_path / "4_empty.csv").touch()
    (tmp_path / "README.txt").write_text("Run in room 2.\nAsk before sharing.\n")
    assert_clean(tmp_path)
    assert "4 files: '1.xlsx', '4_empty.csv', 'README.txt', '_pilot.csv'" in caplog.text
    assert "3_aborted.csv: Passed over its 1 row" in caplog.text
    model = ddm.Model(choice="resp", time="rt", ndt="~ 1", deadline=9)
    fits = ddm.fit(tmp_path, model, by="file", check=False)
    assert {key: fits[key].nobs for key in fits} == {"1": 50, "2": 70, "10": 80}
    FRAME.rename(columns=str.upper).add_prefix("my_").to_csv(tmp_path / "5.csv")
    with pytest.raises(ddm.DataError, match=r"5\.csv: There is no column 'resp'"):
        ddm.fit(tmp_path, model)


def test_the_file_name_is_a_column_only_where_a_model_names_it(tmp_path):
    for person in ("a", "b"):
        (tmp_path / person).mkdir()
        FRAME.to_csv(tmp_path / person / "data.csv", index=False)
    assert ddm.simulate(tmp_path, MODEL).column_names == ["resp", "rt", "who"]
    drawn = ddm.simulate(tmp_path, MODEL.replace(mu1={"file[T.b/data]": 1}))
    assert drawn["file"].unique().to_pylist() == ["a/data", "b/data"]


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("values", [["ios", "android go"], [5, 30]])
def test_a_file_of_one_covariate(tmp_path, values, index):
    pd.DataFrame({"its name": values}).to_csv(tmp_path / "a.csv", index=index)
    assert rows(tmp_path / "a.csv")["its name"].tolist() == values


def test_columns_without_names(tmp_path):
    FRAME.to_csv(tmp_path / "a.dat", index=False, header=False, sep="\t")
    effects = {"Intercept": 0.5, "column 3[T.Zoë]": -1}
    assert_clean(tmp_path / "a.dat", MODEL.replace(choice="column 1", time="column 2", mu1=effects))


@pytest.mark.parametrize("form", ["parquet", "csv", "zone", "epoch"])
def test_the_time_as_a_difference(tmp_path, form):
    shown = pd.Timestamp("2026-03-29") + pd.to_timedelta(np.arange(200), "min")
    shown = shown.tz_localize("UTC").tz_convert("Europe/Berlin") if form == "zone" else shown
    frame = FRAME.drop(columns="rt").assign(
        **{"shown-at": shown, "acted": shown + pd.to_timedelta((1000 * FRAME.rt).round(), "ms")}
    )
    model = MODEL.replace(time="acted - shown-at")
    if form == "epoch":
        times = {name: frame[name].dt.as_unit("us").astype(int) for name in ("shown-at", "acted")}
        frame, model = frame.assign(**times), model.replace(time_unit="us")
    path = tmp_path / ("a.parquet" if form == "parquet" else "a.csv")
    frame.to_parquet(path) if form == "parquet" else frame.to_csv(path, index=False)
    assert_clean(path, model)
    assert ddm.log_likelihood(ddm.simulate(path, model), model).shape == (200,)


def test_dates_that_could_be_two_days_are_refused():
    frame = FRAME.assign(a="1/2/2026 10:00:01", b="1/2/2026 10:00:00")
    with pytest.raises(ddm.DataError, match="'a' must hold timestamps in ISO 8601"):
        ddm.log_likelihood(frame, MODEL.replace(time="a - b"))


NOTES = st.sampled_from(
    [["Experiment 1"], ["END OF FILE"], ["participant", "1"], ["made by", "our", "lab"], [], [" "]]
)
COLUMNS = st.lists(st.sampled_from(["resp", "side", "id", "blank"]), min_size=1, unique=True)


@st.composite
def layouts(draw):
    """Lines of a file, its number of rows, and whether it is one table that must be read."""
    first = draw(st.permutations(["rt", *draw(COLUMNS.filter(lambda x: x != ["blank"]))]))
    padded, lines, count, plain = draw(st.booleans()), [], 0, True
    for block in range(draw(st.integers(1, 3))):
        notes = draw(st.lists(NOTES, max_size=3)) * draw(st.sampled_from([1, 1, 150]))
        lines += [x + [""] * (len(first) - len(x)) * padded for x in notes]
        other = draw(st.permutations(["rt", *draw(COLUMNS)]))
        names = other if block and draw(st.booleans()) else first
        headed = draw(st.integers(0, 4)) > 0
        lines += [names] * headed
        plain &= names == first and (headed or block > 0) and len(notes) < 4
        plain &= not (block and ["participant", "1"] in notes)
        plain &= not notes or (len(first) > 3 and not (padded and block))
        # A lone line of two cells that does not fit the table cannot be told from a note.
        for _ in range(draw(st.sampled_from([3, 4, 40, 1500]))):
            count += 1
            cells = {"rt": f"{count}.5", "resp": str(count % 2), "id": f"u{count}", "blank": ""}
            lines.append([cells.get(name, ["left", "right"][count % 2]) for name in names])
    footer = draw(st.lists(NOTES, max_size=2))
    plain &= count > 30 and (not footer or len(first) > 3)
    return lines + footer, count, plain


@settings(max_examples=400, report_multiple_bugs=False)
@given(layouts(), st.sampled_from([",", ";", "\t"]), st.sampled_from(["\n", "\r\n"]))
def test_every_row_is_read_or_the_file_is_refused(tmp_path_factory, layout, delimiter, end):
    lines, count, plain = layout
    path = tmp_path_factory.getbasetemp() / "layout.csv"
    path.write_bytes("".join(delimiter.join(cells) + end for cells in lines).encode())
    logging.disable()
    try:
        source = open_source(path)
        if "rt" not in source.names and "column 1" not in source.names:
            source.column("rt")
        read = rows(source)
    except ddm.DataError:
        assert not plain
        return
    finally:
        logging.disable(logging.NOTSET)
    assert set(map(str, read.to_numpy().ravel())) >= {f"{n}.5" for n in range(1, count + 1)}
    assert not plain or read.rt.tolist() == [n + 0.5 for n in range(1, count + 1)]
