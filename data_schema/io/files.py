"""From paths, folders and patterns to the data files that they mean."""

import glob
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from ..errors import DataError
from ..names import counted, fold, listed, suggestion
from ..notices import notice
from . import programs
from .parts import ArrowPart, ArrowStreamPart, ParquetPart, Part

_TABLES = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc", ".arrows"), "arrow"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".iqdat"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
}
# In a folder, files with the further endings may be notes, fit files or copies of the data.
_KINDS = _TABLES | {
    **{".txt": "delimited", ".dat": "delimited", ".json": "json", ".dta": "stata"},
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".sav", ".zsav"), "spss"),
    **dict.fromkeys((".rds", ".rda", ".rdata"), "r"),
}
_COMPRESSED = (".gz", ".zst")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_files(name: str | os.PathLike[str]) -> list[tuple[Part, dict[str, str | None]]]:
    """Each file in order, with the `key=value` folders that lie between `name` and it."""
    text = os.path.expanduser(name)
    for path, _, table in ((text, "", ""), text.rpartition("#")):
        if os.path.isfile(path):
            return [(replace(_open(Path(path), table), sheet=table), {})]
    if os.path.isdir(text):
        root, found = Path(text), [Path(text)]
    elif re.search(r"[*?\[]", text) and "://" not in text:
        root = Path(os.path.dirname(re.split(r"[*?\[]", text)[0]))
        found = list(map(Path, glob.glob(text, recursive=True)))
    else:
        raise DataError(_absent(text))
    named = {each for each in found if not each.is_dir()}
    files = named | {file for each in set(found) - named for file in _in_folder(each)}
    parts = _data_among([x for x in files if not _hidden(x.relative_to(root))], named)
    if not parts:
        raise DataError(f"{text} holds or matches no data files ({', '.join(_KINDS)}).")
    unread = (x for x in files - parts.keys() if x.suffix and not x.name.startswith((".", "~$")))
    if others := [str(x.relative_to(root)) for x in sorted(unread, key=_natural)]:
        notice(
            f"{text}: Passed over {counted(len(others), 'file')}: {listed(others, 5)}. "
            "To read one, name it too."
        )
    return [(parts[file], _partitions(file, root)) for file in sorted(parts, key=_natural)]


def _data_among(files: list[Path], named: set[Path]) -> dict[Path, Part]:
    """Those that are sure to be data, and any others that have their columns and are no copies."""
    files = [x for x in sorted(files, key=_natural) if _suffix(x) in _KINDS and not _blank(x)]
    usual = [ending for ending, _ in Counter(map(_suffix, files)).most_common(1)]
    sure = [x for x in files if x in named or _suffix(x) in _TABLES]
    parts = {x: _open(x) for x in sure or [x for x in files if _suffix(x) in usual]}
    columns = {frozenset(map(fold, part.schema.names)) for part in parts.values()}
    stems = set(map(stem, parts))
    for file in (x for x in files if stem(x) not in stems):
        with suppress(DataError):
            if frozenset(map(fold, (part := _open(file)).schema.names)) in columns:
                parts[file] = part
                stems.add(stem(file))
    return parts


def _open(path: Path, table: str = "") -> Part:
    """`table` names one of a workbook's sheets, or of an R file's data frames."""
    if not os.access(path, os.R_OK) or not path.is_file():
        raise DataError(f"{path}: The file cannot be opened. Check its permissions.")
    if path.stat().st_size == 0:
        raise DataError(f"{path}: The file is empty.")
    match _KINDS.get(_suffix(path)):
        case "parquet":
            return ParquetPart.open(path)
        case "arrow":
            with path.open("rb") as file:  # Arrow's two formats go by the same suffixes
                return (ArrowPart if file.read(6) == b"ARROW1" else ArrowStreamPart).open(path)
        case "delimited" | "json" as kind:
            from .delimited import DelimitedPart
            from .text import JsonPart

            return JsonPart.open(path) if kind == "json" else DelimitedPart.open(path)
        case "workbook":
            return programs.open_workbook(path, table)
        case "stata":
            return programs.open_stata(path)
        case "spss":
            return programs.open_spss(path)
        case "r":
            return programs.open_r(path, table)
    raise DataError(
        f"{path}: Cannot tell the format from the name. Data files end in "
        f"{', '.join(_KINDS)}, and text may add {' or '.join(_COMPRESSED)}."
    )


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def stem(path: Path) -> Path:
    """The path without its ending."""
    return _uncompressed(path).with_suffix("")


def _suffix(path: Path) -> str:
    return _uncompressed(path).suffix.lower()


def _hidden(path: Path) -> bool:
    """Such as _SUCCESS, _temporary, .DS_Store and a spreadsheet's lock file."""
    return any(name.startswith((".", "_", "~$")) and "=" not in name for name in path.parts)


def _blank(path: Path) -> bool:
    """As the file of a run that was aborted at once is."""
    return _KINDS[_suffix(path)] == "delimited" and path.is_file() and not path.stat().st_size


def _in_folder(folder: Path) -> list[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
        return [file for x in entries for file in (_in_folder(x) if x.is_dir() else [x])]
    except OSError as error:
        raise DataError(f"{folder}: Cannot list the folder: {error.strerror}.") from None


def _partitions(file: Path, root: Path) -> dict[str, str | None]:
    pairs = (name.partition("=") for name in file.parent.parts[len(root.parts) :])
    named = ((unquote(key), value) for key, sign, value in pairs if key and sign)
    return {key: None if value == _NULL_PARTITION else unquote(value) for key, value in named}


def _natural(path: Path) -> tuple[list[str | int], Path]:
    """part-2 comes before part-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path


def _absent(name: str) -> str:
    if "://" in name:
        return f"{name} is an address. Copy the data to a local file, or mount it as a folder."
    if os.path.exists(name):
        return f"{name} is not an ordinary file. Data is read more than once, so save it first."
    neighbours = glob.glob(os.path.join(glob.escape(os.path.dirname(name)), "*"))
    hint = suggestion(name, neighbours, "files")
    return f"There is no file or folder {name}." + (f" {hint}" if hint.endswith("?") else "")
