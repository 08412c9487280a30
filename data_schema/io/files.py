"""From paths, folders and patterns to the data files that they mean."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

from ..errors import DataError
from ..names import suggestion
from .parts import ArrowPart, ArrowStreamPart, ParquetPart, Part, check_compressed

_KINDS = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc", ".arrows"), "arrow"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
}
# Read where they are named, but passed over in a folder: notes and fit files end like this too.
_NAMED_KINDS = {".txt": "delimited", ".dat": "delimited", ".json": "json"}
_COMPRESSED = (".gz", ".zst")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_files(name: str | os.PathLike[str]) -> list[tuple[Path, dict[str, str | None]]]:
    """Each file in order, with the `key=value` folders that lie between `name` and it."""
    text = os.path.expanduser(name)
    if os.path.isfile(text):
        return [(Path(text), {})]
    if os.path.isdir(text):
        root, files = Path(text), _in_folder(Path(text))
    elif re.search(r"[*?\[]", text) and "://" not in text:
        root = Path(os.path.dirname(re.split(r"[*?\[]", text)[0]))
        found = [Path(each) for each in glob.glob(text, recursive=True)]
        files = [file for each in found if not _hidden(each) for file in _expanded(each)]
    else:
        raise DataError(_absent(text))
    if not files:
        raise DataError(f"{text} holds or matches no data files ({', '.join(_KINDS)}).")
    return [(file, _partitions(file, root)) for file in sorted(set(files), key=_natural)]


def open_file(path: Path) -> Part:
    kind = (_KINDS | _NAMED_KINDS).get(_suffix(path))
    if kind is None:
        raise DataError(
            f"{path}: Cannot tell the format from the name. Data files end in "
            f"{', '.join(_KINDS | _NAMED_KINDS)}, and text may add {' or '.join(_COMPRESSED)}."
        )
    if not os.access(path, os.R_OK) or not path.is_file():
        raise DataError(f"{path}: The file cannot be opened. Check its permissions.")
    if path.stat().st_size == 0:
        raise DataError(f"{path}: The file is empty.")
    if kind in ("delimited", "json"):
        from .text import TextPart

        if path.suffix in _COMPRESSED:
            check_compressed(path)
        return TextPart.open_json(path) if kind == "json" else TextPart.open_delimited(path)
    if kind == "parquet":
        return ParquetPart.open(path)
    with path.open("rb") as file:  # Arrow's two formats go by the same suffixes
        return (ArrowPart if file.read(6) == b"ARROW1" else ArrowStreamPart).open(path)


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def _hidden(path: Path) -> bool:
    """Such as _SUCCESS, _temporary, .DS_Store and a spreadsheet's lock file."""
    return path.name.startswith((".", "_", "~$")) and "=" not in path.name


def _expanded(path: Path) -> list[Path]:
    return _in_folder(path) if path.is_dir() else [path]


def _in_folder(folder: Path) -> list[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not _hidden(entry)]
        inside = [file for entry in entries if entry.is_dir() for file in _in_folder(entry)]
    except OSError as error:
        raise DataError(f"{folder}: Cannot list the folder: {error.strerror}.") from None
    return inside + [each for each in entries if _suffix(each) in _KINDS and not each.is_dir()]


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
