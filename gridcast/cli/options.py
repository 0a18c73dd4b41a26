"""Arguments and options that several commands share, so that they are spelt and explained alike."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SiteFile = Annotated[Path, Argument(metavar="SITE", help="The site file.", show_default=False)]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]
Target = Annotated[str, Option(metavar="COLUMN", help="The column to forecast.")]
Day = Annotated[
    str | None, Option(metavar="DATE", help="The local day, as 2025-08-14.", show_default="tomorrow")
]
IssuedAt = Annotated[
    str | None,
    Option(
        metavar="TIME",
        help="Use nothing measured from this local time on, as 2025-08-13T12:00.",
        show_default="now, or a past day's first midnight",
    ),
]
Start = Annotated[str, Option(metavar="DATE", help="The first local day, as 2025-08-14.")]
Days = Annotated[int, Option(min=1, help="How many days.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Workers = Annotated[int | None, Option(min=1, help="Local processes.", show_default="one for each core")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler instead of local processes.")
]
PeakKw = Annotated[
    float | None, Option(help="The billing month's highest import so far.", show_default="from the history")
]
Host = Annotated[str, Option(help="The address to listen on. The default admits only this machine.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port of the page and the API. 0 takes a free one.")]
