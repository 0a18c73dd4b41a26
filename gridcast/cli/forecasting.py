"""Commands that train, forecast, backtest and explain."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import gridcast
from gridcast.cli.options import Day, Days, IssuedAt, Out, SiteFile, Start, Target
from gridcast.cli.terminal import say, say_written
from gridcast.report.labels import label, unit

app = typer.Typer()
Quantiles = Annotated[
    str | None,
    Option(metavar="LEVELS", help="Quantiles, as 0.05,0.5,0.99.", show_default="forecast.quantiles"),
]


@app.command()
def train(
    site_file: SiteFile,
    target: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="A column to model; repeat for more.", show_default="load and generation"
        ),
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Use only readings before this.", show_default="all")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="The folder to write to.", show_default="forecast.folder, where plan looks"
        ),
    ] = None,
) -> None:
    """Fit the site's models and save them."""
    site = gridcast.load_site(site_file)
    trained = gridcast.train(site, target or (), until)
    trained.save(out or site.forecast.folder)
    for name, model in trained.models.items():
        say(f"{name}: {model.trained_days:.0f} days, up to {model.trained_until:%Y-%m-%d %H:%M}")
        say(f"  models: {', '.join(f'{kind} {share:.0%}' for kind, share in model.shares().items())}")
        if model.nodes:
            say(f"  {'selected ' * (model.selection is not None)}features: {', '.join(model.nodes)}")
    say_written(out or site.forecast.folder, trained.notes)


@app.command()
def forecast(
    site_file: SiteFile,
    day: Day = None,
    issued_at: IssuedAt = None,
    quantiles: Quantiles = None,
    out: Out = Path("out/forecast"),
) -> None:
    """Forecast load and generation to the end of a day, training first if needed."""
    result = gridcast.forecast_day(gridcast.load_site(site_file), day, issued_at, quantiles=quantiles)
    result.save(out)
    say(f"From {result.table.index[0]:%Y-%m-%d %H:%M} to the end of {result.table.index[-1]:%Y-%m-%d}:")
    for name, table in result.quantiles.items():
        low, median, high = table[["q10", "q50", "q90"]].iloc[table["q50"].argmax()]
        say(f"  {name}: mean {table['q50'].mean():,.1f}, peak {median:,.1f} ({low:,.1f} to {high:,.1f})")
    say_written(out / "forecast.csv", result.notes)


@app.command()
def backtest(
    site_file: SiteFile,
    start: Start,
    days: Days,
    target: Target = "load_kw",
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A model to test; repeat to compare.", show_default="the site's own"),
    ] = None,
    issue_time: Annotated[
        str,
        Option(metavar="HH:MM", help="Forecast each day at this time on the day before, or at its 00:00."),
    ] = "00:00",
    retrain_days: Annotated[
        int | None, Option(min=1, help="Train afresh this often.", show_default="never")
    ] = None,
    horizon_hours: Annotated[
        float | None, Option(help="Test back-to-back forecasts of this length.", show_default="whole days")
    ] = None,
    quantiles: Quantiles = None,
    out: Out = Path("out/backtest"),
) -> None:
    """Fit before a date, forecast the days after it, and score the forecasts."""
    from gridcast.report.page import number, percent

    site, schedule = gridcast.load_site(site_file), (issue_time, retrain_days, horizon_hours)
    result = gridcast.backtest(site, target, start, days, model or (), *schedule, quantiles=quantiles)
    result.save(out)
    say(f"{'':16}{'MAE ' + unit(result.target):>12}{'pinball %':>11}{'in band':>9}{'skill':>8}")
    for name, row in result.metrics.iterrows():
        errors = f"{number(row['mae'], 2):>12}{number(row['pinball_pct'], 2):>11}"
        say(f"{name:16}{errors}{percent(row['coverage']):>9}{percent(row['skill']):>8}")
    say_written(out / "report.html", result.notes)


@app.command()
def explain(
    site_file: SiteFile,
    target: Target = "load_kw",
    day: Annotated[
        str | None, Option(metavar="DATE", help="The day to explain.", show_default="the history's last")
    ] = None,
    issued_at: IssuedAt = None,
    out: Out = Path("out/explain"),
) -> None:
    """Show what drives a forecast, overall and on one day."""
    result = gridcast.explain(gridcast.load_site(site_file), target, day, issued_at)
    result.save(out)
    say(f"Mean effect on the forecast of {result.target}:")
    for node, size in result.attribution.importance.items():
        say(f"  {label(str(node)):28}{size:10,.2f} {unit(result.target)}")
    say_written(out / "report.html", result.notes)
