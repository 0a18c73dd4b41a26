"""The `gridcast` command."""

import atexit
import gc
import sys

import typer

from gridcast.cli import data, forecasting, node, owner, planning, pretraining, service, studies, tuning
from gridcast.cli.terminal import say
from gridcast_core.errors import UserError

app = typer.Typer(
    help="Forecast a building's load and generation, and plan its battery for tomorrow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (planning, service, data, forecasting, pretraining, studies, owner, tuning, node):
    app.add_typer(group.app)


def main() -> None:
    """Run a command. A user's mistake ends with its message and status 2."""
    # Imports make a million objects that last to the end. Searching them for garbage takes a tenth of a plan.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except UserError as error:
        say(f"Error: {error}", error=True)
        sys.exit(2)
