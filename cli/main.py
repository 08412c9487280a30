"""The `ddm-engine` command. Commands import the engine only when they run."""

import os
import signal
import sys
from typing import Annotated

import typer

from .. import __version__
from ..data_schema.errors import DDMError
from .decisions import counterfactual, evaluate, report
from .exhibits import compare, conditions, recover, replicate
from .experiments import plan, policy
from .fit import fit
from .init import init
from .plot import plot
from .tables import predict, simulate

BAD_INPUT, INTERRUPTED = 1, 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    *(init, fit, conditions, plot, simulate, predict, evaluate, recover),
    *(counterfactual, plan, policy, report, compare, replicate),
):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"ddm-engine {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", help="Print the version.", callback=_version)


@app.callback()
def _about(version: Annotated[bool, _VERSION] = False) -> None:
    """Fit drift-diffusion models to choices and response times."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that `kill` cleans up too.
    try:
        app()
    except DDMError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)
    except MemoryError:
        typer.echo("Error: out of memory. Lower --memory, or use fewer terms.", err=True)
        sys.exit(BAD_INPUT)
    except (KeyboardInterrupt, SystemExit) as stop:
        if getattr(stop, "code", INTERRUPTED) != INTERRUPTED:
            raise
        # Outputs have been cleaned up by now. A thread may still be compiling: do not wait for it.
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)
