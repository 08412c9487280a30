"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class Method(StrEnum):
    exact = "exact"
    simulated = "simulated"


def _users(text: str | None) -> str | None:
    if text is not None and text != "all" and not text.isdecimal():
        raise BadParameter("give a whole number, or all")
    return text


def _columns(help: str) -> Any:
    return Option(help=help, rich_help_panel="Columns (these override the model's)")


def _computation(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Computation", **more)


Data = Annotated[list[str] | None, Argument(help="Files, folders or patterns.", show_default=False)]
ModelOption = Annotated[
    str | None,
    Option("--model", "-m", help="A built-in name, a model file (.toml) or a fit (.json)."),
]
Out = Annotated[Path | None, Option("--out", "-o", help="Write the result to this file.")]
TableOut = Annotated[
    Path, Option("--out", "-o", help="The table to write: .parquet, .csv, .tsv, .arrow or .jsonl.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]

Choice = Annotated[str | None, _columns("The column of choices.")]
Time = Annotated[str | None, _columns("The column of response times.")]
Upper = Annotated[str | None, _columns("The value that means the upper choice.")]
Lower = Annotated[str | None, _columns("The value that means the lower choice.")]
TimeUnit = Annotated[str | None, _columns("The unit of the times: s, ms, us, ns or min.")]

DeviceOption = Annotated[Device, _computation("Where the kernels run.")]
MethodOption = Annotated[Method, _computation("How likelihoods and chances are computed.")]
Threads = Annotated[int | None, _computation("CPU threads. Default: all cores.", min=1)]
Users = Annotated[
    str | None,
    _computation(
        "Representative users to simulate, or all for each row's own paths.", callback=_users
    ),
]
Paths = Annotated[int | None, _computation("Paths for each simulated user.", min=1)]
Seed = Annotated[int | None, _computation("The seed of the random numbers.", min=0)]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave, as the Python API takes them."""
    plain = {
        k: str(v) if isinstance(v, StrEnum) else v for k, v in options.items() if v is not None
    }
    if plain.get("users", "all") != "all":
        plain["users"] = int(plain["users"])
    return plain
