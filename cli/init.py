"""`ddm-engine init`."""

from typing import Annotated

from typer import Argument, echo

from ..data_schema.errors import OutputError
from . import options as o

_Data = Annotated[list[str], Argument(help="Files, folders or patterns.")]


@o.grouping(columns=o.COLUMNS)
def init(columns: o.Given, data: _Data, out: o.Out = None) -> None:
    """Write a commented model file for DATA's columns, to --out or to standard output."""
    from ..data_schema.io.output import check_output, write_text
    from ..data_schema.io.sources import open_source
    from ..data_schema.starter.template import template

    source = open_source(data)
    if out and check_output(out, source.paths, (".toml",)).exists():
        raise OutputError(f"{out} exists, and may hold your edits. Remove it, or name another.")
    text = template(source, **columns)
    if out:
        write_text(out, text)
    echo(f"Wrote {out}." if out else text.rstrip())
