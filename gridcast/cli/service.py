"""The command that runs a site: serve."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import gridcast
from gridcast.cli.options import Host, PeakKw, Port, SiteFile
from gridcast.cli.terminal import say

app = typer.Typer()


@app.command()
def serve(
    site_file: SiteFile,
    host: Host = "127.0.0.1",
    port: Port = 8470,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder of the archive, the state and the token.")
    ] = Path("out/serve"),
    control: Annotated[
        bool, Option("--control", help="Give devices their set-points. Without it, the service only watches.")
    ] = False,
    peak_kw: PeakKw = None,
) -> None:
    """Run the site: take readings, plan again and again, give set-points, and show it all on a page."""
    from gridcast.service.serve import serve as run

    show_log()
    run(gridcast.load_site(site_file), out, host, port, control, peak_kw)


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            say(self.format(record), error=True)
        except OSError:  # a log on a full disk must not stop control
            self.handleError(record)


def show_log() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[_Terminal()])
    logging.getLogger("gridcast.service").setLevel(logging.INFO)
