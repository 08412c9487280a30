"""The files of Excel, SPSS, Stata and R, each through its library. They are read whole."""

import importlib
import warnings
from collections.abc import Mapping, Sized
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..errors import DataError
from ..names import listed, suggestion
from ..notices import notice
from .frames import as_table
from .parts import MemoryPart, Part, reading

T = TypeVar("T", bound=Sized)
_NOTES = 0.1
"""A table with up to this share of the largest one's rows is taken for notes or a summary."""


def open_workbook(path: Path, sheet: str) -> Part:
    from python_calamine import CalamineWorkbook

    from .delimited import DelimitedPart

    with reading(path, "a workbook"), CalamineWorkbook.from_path(path) as book:
        read = partial(book.get_sheet_by_name, load_merged_cells=False)
        sheets = {name: read(name).to_python() for name in book.sheet_names}
    rows = _chosen(path, sheets, sheet)
    return DelimitedPart.of_rows(path, (map(_as_typed, row) for row in rows), decimal=".")


def open_stata(path: Path) -> Part:
    import pandas as pd

    with reading(path, "a Stata file"):
        return _in_memory(path, pd.read_stata(path))


def open_spss(path: Path) -> Part:
    library = _extra("pyreadstat", path)
    with reading(path, "an SPSS file"):
        return _in_memory(path, library.read_sav(path, apply_value_formats=True)[0])


def open_r(path: Path, name: str) -> Part:
    library = _extra("rdata", path)
    with reading(path, "an R file"), warnings.catch_warnings(action="ignore"):
        saved = library.read_rds(path)
    objects = saved if isinstance(saved, dict) else {path.stem: saved}
    frames = {str(key): x for key, x in objects.items() if hasattr(x, "columns")}
    return _in_memory(path, _chosen(path, frames, name))


def _extra(library: str, path: Path) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError:
        remedy = "Install ddm-engine with its extra `formats`, or save the data as CSV."
        raise DataError(f"{path}: This format needs the library {library}. {remedy}") from None


def _chosen(path: Path, tables: Mapping[str, T], name: str) -> T:
    """The table that is named, or else the only one that has more than a few rows of notes."""
    if name and name not in tables:
        raise DataError(f"{path}: There is no table {name!r}. {suggestion(name, tables, 'tables')}")
    if not (held := [name] if name else [key for key in tables if len(tables[key])]):
        raise DataError(f"{path}: The file holds no table.")
    largest, *others = sorted(held, key=lambda key: -len(tables[key]))
    if any(len(tables[key]) > _NOTES * len(tables[largest]) for key in others):
        raise DataError(
            f"{path}: The file holds the tables {listed(held)}. Name each one that you mean, "
            f"as in '{path}#{largest}'."
        )
    if others:
        notice(f"{path}: Read the table {largest!r}, and passed over {listed(others)}.")
    return tables[largest]


def _as_typed(cell: object) -> object:
    """A spreadsheet holds every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _in_memory(path: Path, frame: Any) -> Part:
    return replace(MemoryPart.of(as_table(frame)), path=path)
