"""The commands that bring data in: read, init and datasets."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import gridcast
from gridcast.cli.options import Out
from gridcast.cli.read_options import with_read_options
from gridcast.cli.terminal import say

if TYPE_CHECKING:
    from gridcast.jobs.reading import History

app = typer.Typer()
datasets = typer.Typer(help="Public measurements of real sites.", no_args_is_help=True)
app.add_typer(datasets, name="datasets")

SITE = "The site (what is left out becomes a labelled example)"
ZONE_HELP = "The site's time zone, such as Europe/Berlin."

Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="A meter export, or several of one kind.", show_default=False),
]
Also = Annotated[list[Path] | None, Option(metavar="FILE", help="A price or weather file of the same site.")]
Latitude = Annotated[float | None, Option(min=-90, max=90, help="Degrees north.")]
Longitude = Annotated[
    float | None, Option(min=-180, max=180, help="Degrees east, to check PV against the sun.")
]


@app.command()
@with_read_options
def read(
    files: Files,
    timezone: Annotated[str, Option(metavar="ZONE", help=ZONE_HELP)],
    also: Also = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    out: Out = Path("out/read"),
    **options: Any,
) -> None:
    """Show how a file is understood, and write it as a tidy history.csv."""
    history = gridcast.read(
        files, timezone, also=also or (), latitude=latitude, longitude=longitude, **options
    )
    history.save(out)
    _show(history)
    if "load_kw" not in history.frame:
        say("It has no load_kw. If one of its columns is the load, name it with --load COLUMN.")
    say(f"Wrote {out / 'history.csv'}")


@app.command()
@with_read_options
def init(
    files: Files,
    timezone: Annotated[str | None, Option(metavar="ZONE", help=ZONE_HELP)] = None,
    also: Also = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    name: Annotated[str | None, Option(help="Shown in reports.", rich_help_panel=SITE)] = None,
    country: Annotated[str | None, Option(help="For holidays: DE, or DE-HE.", rich_help_panel=SITE)] = None,
    currency: Annotated[str | None, Option(help="Its code, such as EUR.", rich_help_panel=SITE)] = None,
    import_price: Annotated[float | None, Option(help="Of a kWh bought.", rich_help_panel=SITE)] = None,
    export_price: Annotated[float | None, Option(help="Of a kWh sold.", rich_help_panel=SITE)] = None,
    battery_kwh: Annotated[float | None, Option(help="The battery's capacity.", rich_help_panel=SITE)] = None,
    battery_kw: Annotated[float | None, Option(help="The battery's power.", rich_help_panel=SITE)] = None,
    battery_cost_per_kwh: Annotated[
        float | None, Option(help="Of a new battery.", rich_help_panel=SITE)
    ] = None,
    out: Out = Path(),
    **options: Any,
) -> None:
    """Write a commented site.toml for a meter export. An existing one is never overwritten."""
    options |= {"name": name, "country": country, "latitude": latitude, "longitude": longitude}
    options |= {"currency": currency, "import_price": import_price, "export_price": export_price}
    options |= {
        "battery_kwh": battery_kwh,
        "battery_kw": battery_kw,
        "battery_cost_per_kwh": battery_cost_per_kwh,
    }
    site = gridcast.init_site(files, timezone, out, also=also or (), **options)
    if timezone:
        _show(site.history)
    todo = "its time zone, which is required, and " * (not timezone)
    say(f"Wrote {site.path}. Enter {todo}your own values on any line marked as an example. Then:")
    say(f"  gridcast plan {shlex.quote(str(site.path))}{f' --day {site.day}' if site.day else ''} --soc 0.5")


@datasets.command("list")
def list_sites() -> None:
    """List the public sites that can be fetched."""
    for name, site in gridcast.list_datasets().iterrows():
        say(f"{name}\n  {site['summary']}\n  {site['credit']}")


@datasets.command()
def fetch(
    name: Annotated[str, Argument(help="A name from `gridcast datasets list`.", show_default=False)],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write to.", show_default="out/NAME")
    ] = None,
    mirror: Annotated[
        str | None, Option(metavar="ADDRESS", help="An address or folder that holds the original files.")
    ] = None,
) -> None:
    """Download a real site, and write a site folder with an example battery and tariff."""
    dataset = gridcast.fetch_dataset(name, mirror)
    site_file = dataset.save(out or Path("out", dataset.site.name))
    say(f"{dataset.site.summary}\nData: {dataset.site.credit}\nWrote {site_file.parent}. Try:")
    say(f"  gridcast plan {shlex.quote(str(site_file))} --day {dataset.site.example_day} --soc 0.5")


def _show(history: "History") -> None:
    from gridcast_core.days import step_of
    from gridcast_datasets.quality import summarise

    index, step = history.frame.index, step_of(history.frame.index)
    say(
        *history.notes,
        f"\n{len(index):,} steps of {step.total_seconds() / 60:g} minutes, "
        f"from {index[0]:%Y-%m-%d %H:%M} to {index[-1] + step:%Y-%m-%d %H:%M} ({index[0].tz})",
    )
    table = history.summary.rename(columns={"kwh": "kWh"})
    say(table.to_string(float_format=_figure, na_rep=""), "", *summarise(history.findings))


def _figure(value: float) -> str:
    return f"{value:,.{6 if 0 < abs(value) < 1 else 2}f}"
