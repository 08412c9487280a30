"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Given = dict[str, Any]
"""The options of one group that the user gave, as the Python API takes them."""


def choices(*names: str) -> Any:
    """The type of an option that is one of these words."""
    return StrEnum("Choice", {name: name for name in names})


def _numbers(text: str | None) -> list[float] | None:
    if text is None or text == "none":
        return None if text is None else []
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise BadParameter(f"give numbers with commas between, as 0,5,30, not {text!r}") from None


def number_or_text(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _users(text: str | None) -> int | str | None:
    if text is None or text == "all":
        return text
    if not text.isdecimal():
        raise BadParameter("give a whole number, or all")
    return int(text)


def option(kind: Any, help: str, panel: str | None = None, **more: Any) -> Any:
    """An option whose default is the Python API's."""
    return Annotated[kind | None, Option(help=help, rich_help_panel=panel, **more)]


Data = Annotated[list[str] | None, Argument(help="Files, folders or patterns.", show_default=False)]
_MODEL = Option("--model", "-m", help="A built-in name, a model file (.toml) or a fit (.json).")
ModelOption = Annotated[str | None, _MODEL]
Out = Annotated[Path | None, Option("--out", "-o", help="Write the result to this file.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]

numbers = partial(option, str, callback=_numbers)
_column = partial(option, str, panel="Columns (these override the model's)")
_computing = partial(option, panel="Computation")
_asking = partial(option, panel="The question")
_amount = partial(_asking, str, callback=number_or_text)
_lengths = partial(_asking, str, callback=_numbers)

COLUMNS = {
    "choice": _column("The column of choices."),
    "time": _column("The column of response times, or a difference: 'acted_at - shown_at'."),
    "upper": _column("The value that means the upper choice."),
    "lower": _column("The value that means the lower choice."),
    "time_unit": _column("The unit of the times: s, ms, us, ns or min."),
}
NOTATION = {"notation": option(choices("hddm", "rtdists"), "Show that tool's parameters.")}
_CONTAMINANTS = "Add guesses, idle times or lapses that the data demands, or not. Default: auto."
MODEL_KEYS = COLUMNS | {"contaminants": option(choices("auto", "none"), _CONTAMINANTS)}
"""For the commands that may fit a model."""
DEVICE = {
    "device": _computing(choices("auto", "cpu", "cuda"), "Where the kernels run. Default: auto."),
    "threads": _computing(int, "CPU threads. Default: all cores.", min=1),
}
SEED = {"seed": _computing(int, "The seed of the random numbers.", min=0)}
METHOD = {
    "method": _computing(choices("exact", "simulated"), "How to compute. Default: exact."),
    "users": _computing(str, "Users to simulate, or all for every row.", callback=_users),
    "paths": _computing(int, "Paths for each simulated user.", min=1),
    **DEVICE,
    **SEED,
}
QUESTION = {
    "exposure": _lengths("Seconds to try: 0,5,30. Default: the data's, and the paper's below."),
    "today": _asking(float, "The length to measure gains from. Default: each row's own.", min=0),
    "by": _asking(str, "Columns whose values make segments: os,country."),
    "install": _amount("Installs per click: a number, or a column to learn."),
    "payout": _amount("Revenue per install: a number, or a column to learn."),
    "cost": _asking(float, "The cost of one second of one exposure. Default: 0.", min=0),
    "alpha": _asking(float, "The chance that an interval misses. Default: 0.05.", min=0, max=1),
}
DETAILS = {
    "medoids": _asking(int, "How many typical users to find by k-means.", min=0),
    "sigma0": _lengths("Other values to show, or none. Default: half and twice the model's."),
}
"""Of a counterfactual, which a plan and a policy do not show."""


def _given(arguments: dict[str, Any], group: dict[str, Any]) -> Given:
    """Take a group's options out of the arguments. A choice of words becomes plain text."""
    given = {key: x for key in group if (x := arguments.pop(key)) is not None}
    return {key: str(x) if isinstance(x, str) else x for key, x in given.items()}


def grouping(**groups: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command each group's options. It receives those that were given, as a dict a group."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command, assigned=("__name__", "__doc__"))
        def gathered(**arguments: Any) -> None:
            given = {name: _given(arguments, group) for name, group in groups.items()}
            command(**arguments, **given)

        own = [x for x in inspect.signature(command).parameters.values() if x.name not in groups]
        added = [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for group in groups.values()
            for key, kind in group.items()
        ]
        vars(gathered)["__signature__"] = inspect.Signature([*own, *added])
        gathered.__annotations__ = {}  # Typer would prefer these to the signature's.
        return gathered

    return decorate
