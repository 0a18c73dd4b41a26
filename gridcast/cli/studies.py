"""The commands that study a site's past: simulate and life."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import gridcast
from gridcast.cli.options import Cluster, Days, Out, SiteFile, Start, Workers
from gridcast.cli.terminal import say, say_written
from gridcast_core.errors import UserError

app = typer.Typer()

Values = list[str] | None


def _names(given: Values) -> list[str] | None:
    return ",".join(given).replace(",", " ").split() if given else None


@app.command()
def simulate(
    site_file: SiteFile,
    start: Start,
    days: Days,
    soc: Annotated[
        float | None, Option(help="The charge at the start, from 0 to 1.", show_default="the lowest")
    ] = None,
    replan_hours: Annotated[
        float | None, Option(help="Plan again this often.", show_default="only at midnight")
    ] = None,
    issue_time: Annotated[
        str | None,
        Option(help="Plan at this time each day, as 14:00, through tomorrow.", show_default="00:00"),
    ] = None,
    meter_delay_hours: Annotated[
        float, Option(help="How old the newest readings are when a plan is made.")
    ] = 0,
    forecasts: Annotated[
        Path | None,
        Option(metavar="FILE", help="Plan on your own forecasts, with the columns of forecast.csv."),
    ] = None,
    strategies: Annotated[
        Values,
        Option(
            metavar="LIST",
            help="What to compare with: self_consumption, peak_shaver, wear_blind, planned_devices, "
            "as_metered, perfect_foresight.",
            show_default="all",
        ),
    ] = None,
    retrain_days: Annotated[float, Option(help="Train the forecasts again this often.")] = 91,
    out: Out = Path("out/simulate"),
) -> None:
    """Replay past days: plan on forecasts, pay on what really came, and compare with other ways."""
    from gridcast.report.page import money, percent

    site = gridcast.load_site(site_file)
    result = gridcast.simulate(
        site,
        start,
        days,
        soc,
        replan_hours=replan_hours,
        issue_time=issue_time,
        meter_delay_hours=meter_delay_hours,
        forecasts=forecasts,
        strategies=_names(strategies),
        retrain_days=retrain_days,
        cache=out / "cache",
    )
    result.save(out)
    currency = site.required_tariff().currency
    for failure in result.failures:
        say(f"Warning: {failure}")
    say(f"{'':18}{'Total cost':>18}{'Saving':>16}{'Share':>8}")
    for name, row in result.strategies.iterrows():
        total, saving = money(row["total"], currency), money(row["saving"], currency)
        say(f"{name:18}{total:>18}{saving:>16}{percent(row['share']):>8}")
    say_written(out / "report.html", result.notes)


@app.command()
def life(
    site_file: SiteFile,
    years: Annotated[
        float | None, Option(help="The study's length.", show_default="life.years, or 15")
    ] = None,
    wear_price: Annotated[
        Values, Option(metavar="LIST", help="Multiples of the replacement cost, as 0.5,2.")
    ] = None,
    size: Annotated[
        Values, Option(metavar="LIST", help="Multiples of the battery's capacity and power.")
    ] = None,
    cell: Annotated[Values, Option(metavar="LIST", help="Other cells, as lfp_250ah,nmc_50ah.")] = None,
    temp_c: Annotated[Values, Option(metavar="LIST", help="Cell temperatures.")] = None,
    planning_cell: Annotated[
        Values, Option(metavar="LIST", help="Cells that plans wrongly believe in.")
    ] = None,
    forecast_error: Annotated[
        Values, Option(metavar="LIST", help="Multiples of the forecasts' errors.")
    ] = None,
    each_year: Annotated[bool, Option("--each-year", help="Also repeat each recorded year alone.")] = False,
    full: Annotated[bool, Option("--full", help="Sweep a usual range of all of these.")] = False,
    strategies: Annotated[
        Values,
        Option(
            metavar="LIST",
            help="Baselines to run: wear_blind, flat_wear, self_consumption, peak_shaver.",
            show_default="all",
        ),
    ] = None,
    out: Out = Path("out/life"),
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Study the battery's whole life and value. With the same --out, it resumes or adds cases."""
    from gridcast.pages.life import life_words
    from gridcast.report.page import money

    site = gridcast.load_site(site_file)
    lists = {"wear_price": wear_price, "size": size, "cell": cell, "temp_c": temp_c}
    lists |= {"planning_cell": planning_cell, "forecast_error": forecast_error}
    study = gridcast.life(
        site,
        years,
        strategies=_names(strategies),
        sweep={key: ",".join(values) for key, values in lists.items() if values} | {"each_year": each_year},
        full=full,
        cache=out / "cache",
        workers=workers,
        cluster=cluster,
    )
    study.save(out)
    say(study.recommendation)
    currency, width = site.required_tariff().currency, max(len(case.name) for case in study.lives) + 2
    say(f"{'':{width}}{'Years to 80%':>14}{'Saving a year':>16}{'NPV':>16}")
    for case, lived in study.lives.items():
        saving, npv = (money(lived.figures[key], currency, 0) for key in ("saving_per_year", "npv"))
        say(f"{case.name:{width}}{life_words(lived.figures, 80):>14}{saving:>16}{npv:>16}")
    say_written(out / "report.html", study.notes)
    for name, error in study.failures.items():
        say(f"{name}: {error}", error=True)
    if study.failures:
        raise UserError(
            f"{len(study.failures)} cases failed. The others are saved, and a new run tries only these."
        )
