"""Files and tables as people have them give the rows of the clean file, or a message."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.errors import DataError
from ddm_engine.data_schema.io.output import TABLE_KINDS, write_tables
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.data_schema.rows import UNDECIDED
from ddm_engine.data_schema.spec.model import Model

CSV = "click,rt,x,g\n1,0.5,1.25,#a\n0,1.125,,b\n0,2,-3,b\n1,2.5,0.1,é\n"
TABLE = pa.table(
    {
        **{"click": [1, 0, 0, 1], "rt": [0.5, 1.125, 2, 2.5]},
        **{"x": [1.25, None, -3, 0.1], "g": ["#a", "b", "b", "é"]},
    }
)
MODEL = Model(time="rt", mu1="~ x + g")
EXPECTED = (
    [[1, 0.5, 1, 1.25, 0, 0], [0, 2, 1, -3, 1, 0], [1, 2.5, 1, 0.1, 0, 1]],
    {"x is missing": 1},
)


def read(data, model=MODEL):
    source = open_source(data)
    (rows,) = Encoder.learn(source, model).read(source)
    return np.vstack([rows.choice, rows.time, *rows.design.values()]).T.tolist(), rows.left_out


def saved(folder, content, name="data.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def each_cell(change):
    return "".join(",".join(map(change, line.split(","))) + "\n" for line in CSV.splitlines())


R_LINES = each_cell(lambda cell: f'"{cell}"' if cell else "NA").replace(",", " ").splitlines()
SAME = {
    "clean": CSV,
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "tabs and decimal commas": CSV.replace(",", "\t").replace(".", ","),
    "byte-order mark": "\ufeff" + CSV,
    "windows": CSV.replace("\n", "\r\n"),
    "title": "Results of May\n\n" + CSV,
    "empty rows": "\n" + CSV.replace("\n0,2", "\n\n,,,\n0,2") + ",,,\n\n",
    "padded": each_cell(lambda cell: f" {cell} "),
    "quoted": each_cell(lambda cell: f'"{cell}"'),
    "NA": each_cell(lambda cell: cell or "NA"),
    "empty column": CSV.replace("\n", ",\n"),
    "capitals": CSV.upper(),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CSV.encode("cp1252"),
    "mixed line ends": CSV.replace("\n", "\r\n", 2).replace("b\n", "b\r"),
    "doubled returns": CSV.replace("\n", "\r\r\n"),
    "padded title": "Results,,,\nSubject,7,,\n" + CSV,
    "a line of spaces": CSV.replace("\n0,2", "\n  \n0,2"),
    "header with a last comma": CSV.replace("g\n", "g,\n", 1),
    "rows with a last comma": CSV.replace("\n", ",\n").replace("g,\n", "g\n", 1),
    "footer": CSV + "\nextraInfo\nparticipant,1\n",
    "padded footer": CSV + ",,,\nextraInfo,,,\nparticipant,1,,\n",
    "types above": "STRING,INTEGER,INTEGER,STRING\n1,1,2,2\n" + CSV,
    "types below": CSV.replace("g\n", "g\nint,s,float,str\n", 1),
    "spaces": "# " + each_cell(lambda cell: f"  {cell or 'NA'}").replace(",", " "),
    "padded quotes": each_cell(lambda cell: f' "{cell}"'),
    "R's row names": "".join(f"{n or ''} {x}\n" for n, x in enumerate(R_LINES)),
    "row names": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CSV.splitlines())),
}


@pytest.mark.parametrize("form", SAME)
def test_text_as_it_is_saved(tmp_path, form):
    path = saved(tmp_path, SAME[form])
    assert read(path) == EXPECTED
    assert len(next(open_source(path).tables())) == 4


REFUSED = {
    "empty": ("", "empty"),
    "no header": (CSV.partition("\n")[2], "column names"),
    "short row": (CSV.replace("2,-3,b", "2"), "Line 4 should have 4 cells"),
    "open quote": (CSV.replace("#a", '"a'), "Line 3 looks like a row"),
    "cut short": (CSV + "1,0.7", "Line 6 should have 4 cells"),
    "rows above the header": ("1,0.5\n" + CSV, "Line 1 stands above"),
    "long rows": (CSV.replace("-3,b", "-3,b,7").replace("é", "é,8"), "cells"),
    "wider header": (CSV * 400 + CSV.replace("\n", ",7\n"), "Line 2001 should have 4 cells"),
    "reordered header": (CSV + "rt,click,x,g\n0.5,1,2,b\n", "Line 6 is a header that differs"),
    "repeated name": (CSV.replace(",x,", ",rt,"), "More than one column"),
    "thousands": (CSV.replace("1.25", '"1,250"').replace("0.1", "7"), "'1,250'"),
    "points among commas": ("click;rt;x;g\n1;0,5;1.250;a\n0;1,5;980;b\n", "'1.250'.*thousands"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_ambiguous_text_is_named(tmp_path, form):
    content, message = REFUSED[form]
    with pytest.raises(DataError, match=rf"data\.csv: .*{message}"):
        read(saved(tmp_path, content))


def test_late_rows_count_as_much_as_early_ones(tmp_path):
    early = "n,id,text\n" + "1,7,a\n" * 70_000
    source = open_source(saved(tmp_path, early + '1.5,007,"b, ""c"""\n'))
    last = next(source.tables()).slice(70_000).to_pylist()
    assert last == [{"n": 1.5, "id": "007", "text": 'b, "c"'}]
    with pytest.raises(DataError, match="70002"):
        open_source(saved(tmp_path, early + "1,7\n1,7,a\n"))


def test_compressed_text_and_odd_paths(tmp_path):
    saved(tmp_path, "other\n1\n", "it's 1.csv.gz")
    assert read(saved(tmp_path, gzip.compress(CSV.encode()), "it's [1].csv.gz")) == EXPECTED


@pytest.mark.parametrize("suffix", TABLE_KINDS)
def test_what_is_written_reads_back(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    assert write_tables(path, [TABLE.slice(0, 1), TABLE.slice(1)]) == 4
    assert read(path) == EXPECTED
    undecided = pa.table({"click": [1, None, 0], "response_time": [1, None, 1.5]})
    write_tables(path, [undecided])
    assert read(path, Model(deadline=2)) == ([[1, 1], [UNDECIDED, 2], [0, 1.5]], {})


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".jsonl", ".csv.gz", ".csv.zst"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    whole = tmp_path / f"whole{Path('x' + suffix).suffixes[0]}"
    write_tables(whole, [pa.table({"click": np.arange(50_000), "rt": np.arange(50_000) / 7})])
    content = whole.read_bytes()
    if codec := {".csv.gz": "gzip", ".csv.zst": "zstd"}.get(suffix):
        content = pa.compress(content, codec, asbytes=True)
    with pytest.raises(DataError, match=f"cut{suffix}") as caught:
        open_source(saved(tmp_path, content[: len(content) // 2 + 3], f"cut{suffix}"))
    assert "\n" not in str(caught.value)


def test_tables_in_memory():
    frame = pl.from_arrow(TABLE).with_columns(pl.col("g").cast(pl.Categorical))
    forms = [TABLE, TABLE.to_batches()[0], TABLE.to_pydict(), frame, frame.lazy(), pa.table(frame)]
    forms += [TABLE.to_pandas().set_index("g"), TABLE.to_pandas().convert_dtypes()]
    for form in forms:
        assert read(form) == EXPECTED


def test_files_whose_types_differ_harmlessly(tmp_path):
    narrow = pa.schema(
        {"CLICK": pa.bool_(), "rt": pa.float32(), "x": pa.float32(), "g": pa.large_string()}
    )
    pq.write_table(
        TABLE.slice(3).rename_columns(narrow.names).cast(narrow), tmp_path / "10.parquet"
    )
    first = TABLE.slice(0, 1)
    pq.write_table(first.set_column(3, "g", first["g"].dictionary_encode()), tmp_path / "1.parquet")
    saved(tmp_path, "g,click,rt,x\nb,0,1.125,\n", "2.csv")
    saved(tmp_path, '{"click": 0, "rt": 2, "x": -3, "g": "b"}\n', "3.jsonl")
    saved(tmp_path, "", "_SUCCESS")
    assert read(tmp_path) == read(tmp_path / "*") == EXPECTED


def test_an_error_names_the_one_file_at_fault(tmp_path):
    saved(tmp_path, CSV, "a.csv")
    saved(tmp_path, CSV.replace("1.125", "slow"), "b.csv")
    with pytest.raises(DataError, match=r"b\.csv: Column 'rt'.*'slow'"):
        read(tmp_path)
    saved(tmp_path, CSV.replace(",x,", ",y,"), "b.csv")
    with pytest.raises(DataError, match=r"b\.csv: There is no column 'x'"):
        read(tmp_path)
    with pytest.raises(DataError, match="twice"):
        read([tmp_path, tmp_path / "a.csv"])
    with pytest.raises(DataError, match=r"Did you mean .*a\.csv"):
        read(tmp_path / "aa.csv")


def test_partitioned_folders(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, partition_cols=["g", "click"])
    rows, left_out = read(tmp_path)
    assert (sorted(rows), left_out) == (sorted(EXPECTED[0]), EXPECTED[1])
    assert open_source(tmp_path).type("click") == pa.int64()


@pytest.mark.parametrize("stored", [True, False])
def test_shards_are_small_and_cover_the_rows_in_order(tmp_path, stored):
    table = pa.table({"key.n": np.arange(10_000), "key": np.zeros(10_000)})
    pq.write_table(table, tmp_path / "n.parquet", row_group_size=300)
    source = open_source(tmp_path if stored else table)
    pickles = [pickle.dumps(shard) for shard in source.shards(1000)]
    assert max(map(len, pickles)) < 20_000
    tables = [each for shard in map(pickle.loads, pickles) for each in shard.tables(["KEY.N"])]
    assert pa.concat_tables(tables) == table.select(["key.n"])
    for columns in (None, [], ["key"]):
        assert [len(each) for each in source.tables(columns, 4096)] == [4096, 4096, 1808]


def test_real_rows_are_counted_by_reason(shared_data):
    model = Model(choice="is_profile_enter", time="play_time_ms", window=15, step=0.25)
    rows, left_out = read(shared_data / "kuairand" / "*.parquet", model.replace(time_unit="ms"))
    assert len(rows) == 135_937
    assert left_out == {"time is not positive": 22_263, "after the window": 70_129}
    with pytest.raises(DataError, match="milliseconds"):
        read(shared_data / "kuairand" / "*.parquet", model)
    with pytest.raises(DataError, match="'error' in 6 rows"):
        read(shared_data / "speed_acc.csv", Model(choice="response", time="rt", upper="word"))
