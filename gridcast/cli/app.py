"""The `gridcast` command."""

import sys

import typer

from gridcast.cli import data, forecasting, node, owner, planning, pretraining, service, studies, tuning
from gridcast.cli.terminal import say
from gridcast_core.errors import UserError
from gridcast_core.garbage import collect_garbage_seldom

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
    collect_garbage_seldom()
    try:
        app()
    except UserError as error:
        say(f"Error: {error}", error=True)
        sys.exit(2)
