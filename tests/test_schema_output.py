"""Output is whole or absent, and never lands on an input."""

import csv
import json
import os
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from ddm_engine.data_schema.errors import OutputError
from ddm_engine.data_schema.io.output import (
    TABLE_KINDS,
    check_output,
    spreadsheet_text,
    write_tables,
    write_text,
)


def test_bad_outputs_are_found_before_the_work(tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("x\n")
    (tmp_path / "soft.csv").symlink_to(data)
    os.link(data, tmp_path / "hard.csv")
    for name, message in {
        **dict.fromkeys(["data.csv", "soft.csv", "hard.csv"], "one of the inputs"),
        **{".": "folder", "absent/out.csv": "does not exist", "out.xlsx": r"\.parquet"},
        "x" * 300 + ".csv": "Cannot write",
    }.items():
        with pytest.raises(OutputError, match=message):
            check_output(tmp_path / name, [data], TABLE_KINDS)
    assert check_output(tmp_path / "out.CSV", [data], TABLE_KINDS) == tmp_path / "out.CSV"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("suffix", TABLE_KINDS)
def test_an_interrupt_leaves_the_old_file(tmp_path, suffix):
    def tables():
        yield pa.table({"x": [1.0]})
        raise KeyboardInterrupt

    path = tmp_path / f"out{suffix}"
    write_text(path, "old")
    with pytest.raises(KeyboardInterrupt):
        write_tables(path, tables())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", TABLE_KINDS)
def test_running_out_of_room_is_one_line_and_leaves_nothing(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    table = pa.table({"x": np.random.default_rng(0).random(20_000)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OutputError, match=rf"^Cannot write .*out\{suffix}: File too large\.$"):
            write_tables(tmp_path / f"out{suffix}", [table, table])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_spreadsheet_runs_no_cell(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+x", "-2+3", " =1", "\tx", "-1.5", "a=b"]
    expected = ["'" + cell for cell in cells[:6]] + cells[6:]
    table = pa.table({"=name": pa.array(cells).dictionary_encode(), "n": [-1] * 8})
    write_tables(tmp_path / "out.csv", [table])
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=name", "n"], *([cell, "-1"] for cell in expected)]
    assert list(map(spreadsheet_text, cells)) == expected


def test_json_lines_are_valid_json_in_seconds(tmp_path):
    table = pa.table({"x": [float("nan")], "t": [timedelta(milliseconds=1500)]})
    write_tables(tmp_path / "out.jsonl", [table])
    assert json.loads((tmp_path / "out.jsonl").read_text()) == {"x": None, "t": 1.5}
