"""The commands that answer an owner's questions."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gridcast.cli.options import Cluster, Out, SiteFile, Workers
from gridcast.cli.read_options import with_read_options
from gridcast.cli.terminal import say
from gridcast_core.errors import UserError

app = typer.Typer()
PLAIN_NUMBER = re.compile(r"\s*(?![1-9]\d{0,2}\.\d{3}\s*$)\d+(\.\d+)?\s*")
"""Not 52.000, which is how much of Europe writes 52000."""


@app.command()
def size(
    site_file: SiteFile,
    quote: Annotated[
        list[str] | None,
        Option(metavar="KWH:KW[:COST]", help="Also try this battery, as 200:80:95000. Repeat for more."),
    ] = None,
    out: Out = Path("out/size"),
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Choose a battery's capacity and power by net present value, and judge real quotes."""
    import gridcast
    from gridcast.report.page import number

    quotes = [_quote(text) for text in quote or ()]
    site = gridcast.load_site(site_file)
    study = gridcast.size(site, quotes, cache=out / "cache", workers=workers, cluster=cluster)
    study.save(out)
    say(study.recommendation)
    heads = {"cost": "Price", "break_even_cost": "Break-even", "saving": "Saving"}
    heads |= {"saving_bound": "Foresight", "npv": "NPV"}
    if study.candidates:
        say(f"{'kWh':>8}{'kW':>8}" + "".join(f"{head:>12}" for head in heads.values()))
    for figures in (candidate.figures for candidate in study.candidates):
        amounts = "".join(f"{number(figures[key]):>12}" for key in heads)
        say(f"{figures['capacity_kwh']:8g}{figures['power_kw']:8g}{amounts}  {figures['name']}")
    say(*(f"Note: {note}" for note in study.notes), f"Wrote {out / 'report.html'}")


@app.command()
def savings(
    site_file: SiteFile,
    month: Annotated[
        str | None, Option(help="The billing month, as 2026-12.", show_default="the last that has ended")
    ] = None,
    archive: Annotated[
        Path | None, Option(metavar="DIR", help="Also read the archive in this folder of `gridcast serve`.")
    ] = None,
    out: Out = Path("out/savings"),
) -> None:
    """Tell what the battery took off a month's bill, as it was metered, and what it might have."""
    import gridcast
    from gridcast.pages.savings import STRATEGIES
    from gridcast.report.page import money

    result = gridcast.savings(gridcast.load_site(site_file), month, archive=archive, cache=out / "cache")
    result.save(out)
    summary = result.summary()
    saving, bill, without = (
        money(summary[key], summary["currency"]) for key in ("saving", "bill", "bill_without_battery")
    )
    say(f"In {result.month} the battery saved {saving}: the bill was {bill}, and would have been {without}.")
    say(f"The peak was set on {summary['peak_day']}.", f"{'':24}{'Energy':>12}{'Demand':>12}{'Wear':>12}")
    for name, parts in summary["strategies"].items():
        say(
            f"{STRATEGIES[name]:24}{parts['energy']:z12,.2f}{parts['demand']:z12,.2f}{-parts['wear']:z12,.2f}"
        )
    if result.lapses:
        say(f"Times that a device did not follow: {len(result.lapses):,}")
    say(*(f"Note: {note}" for note in result.notes), f"Wrote {out / 'report.html'}")


@app.command()
def compare_tariffs(
    site_file: SiteFile,
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="URDB records, or TOML files with a tariff.", show_default=False),
    ],
    start: Annotated[
        str | None, Option(metavar="DATE", help="The first local day.", show_default="the latest whole year")
    ] = None,
    days: Annotated[int | None, Option(min=1, help="How many days from --start.")] = None,
    out: Out = Path("out/tariffs"),
) -> None:
    """Bill the same history under several tariffs, with the battery and without it."""
    import gridcast
    from gridcast.report.page import number

    result = gridcast.compare_tariffs(gridcast.load_site(site_file), files, start, days, cache=out / "cache")
    result.save(out)
    heads = {"bill_without_battery": "No battery", "bill": "Bill", "wear": "Wear", "total": "Total"}
    say(result.recommendation, "".join(f"{head:>14}" for head in heads.values()))
    for name, row in result.tariffs.iterrows():
        say("".join(f"{number(row[key]):>14}" for key in heads) + f"  {name}")
    say(*(f"Note: {note}" for note in result.notes), f"Wrote {out / 'report.html'}")


@app.command()
@with_read_options
def age(
    logs: Annotated[
        list[Path], Argument(metavar="LOG...", help="A log of charge or of power.", show_default=False)
    ],
    timezone: Annotated[str, Option(metavar="ZONE", help="The zone of the log's clock.")] = "UTC",
    capacity_kwh: Annotated[float | None, Option(help="The capacity, for a log of power.")] = None,
    temp_c: Annotated[str, Option(help="The cells' temperature, or the column that holds it.")] = "25",
    end_health: Annotated[float, Option(help="The share of the capacity at which life ends.")] = 0.8,
    out: Out = Path("out/age"),
    **options: Any,
) -> None:
    """Tell a real battery's cycles, health and end of life from its log."""
    from pydantic import TypeAdapter

    import gridcast
    from gridcast_scheduler.tariff.settings import NumberOrColumn

    temperature: float | str = TypeAdapter(NumberOrColumn).validate_python(temp_c.strip() or "25")
    result = gridcast.age(
        logs, timezone, capacity_kwh=capacity_kwh, temp_c=temperature, end_health=end_health, **options
    )
    result.save(out)
    summary = result.summary()
    say(f"{summary['full_cycles']:,.0f} full cycles in {summary['days']:,.0f} days.")
    say(f"{'':18}{'Health':>8}{'Life, years':>14}  End of life")
    for name, cell in summary["cells"].items():
        say(f"{name:18}{cell['soh']:8.1%}{cell['life_years']:14.1f}  {cell['end_of_life'] or ''}")
    say(*(f"Note: {note}" for note in result.notes), f"Wrote {out / 'report.html'}")


def _quote(text: str) -> dict[str, str]:
    if len(parts := text.split(":")) not in (2, 3) or not all(map(PLAIN_NUMBER.fullmatch, parts)):
        raise UserError(
            f"'{text}' is not a quote. Give kWh, kW and the installed price with no units or thousands "
            "marks, as 200:80:95000."
        )
    return dict(zip(("capacity_kwh", "power_kw", "cost"), parts, strict=False))
