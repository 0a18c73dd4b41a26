"""The life study's page."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.life_settings import YEAR_DAYS, LifeSettings
from gridcast.pages.purchase import monthly_peaks, price_rows
from gridcast.pages.simulation import COLOURS
from gridcast.report.charts import BLUE, GREY, ORANGE, RED, SKY, chart, plain
from gridcast.report.labels import cell_label
from gridcast.report.page import number, render
from gridcast.site import Site
from gridcast.studies.cases import Case
from gridcast.studies.life import Life

HISTOGRAMS = {
    "depth": ("Depth of cycles", "Full cycles", ".0%"),
    "c_rate": ("Speed of cycles, in full charges an hour (C-rate)", "Full cycles", ""),
    "temp_c": ("Cell temperature, °C", "Hours", ""),
}
MOST_POINTS = 800


def life_page(
    site: Site,
    settings: LifeSettings,
    lives: Mapping[Case, Life],
    recorded: tuple[date, date],
    summary: Mapping[str, Any],
) -> str:
    main = Case() if Case() in lives else next(iter(lives))
    blind = lives.get(Case("wear_blind")) if main == Case() else None
    strategies = {case: life for case, life in lives.items() if not case.changes} or {main: lives[main]}
    batteries, currency = main.site(site, settings).battery, site.required_tariff().currency
    return render(
        "life.html.j2",
        title=f"{site.name}: the battery's worth over {settings.years:g} years",
        settings=settings,
        recorded=recorded,
        summary=summary,
        currency=currency,
        prices=price_rows(batteries, currency),
        power_kw=sum(battery.power_kw for battery in batteries),
        cell_label=cell_label,
        life_words=life_words,
        main=main,
        own=lives[main].figures,
        blind=blind and blind.figures,
        choices={case: life.figures for case, life in lives.items() if case.is_choice},
        conditions={case: life.figures for case, life in lives.items() if not case.is_choice},
        capacity=_curves(strategies, "soh", {"tickformat": ".0%"}, settings.replace_at_health),
        cash=_curves(strategies, "cash", {}),
        peaks=monthly_peaks(lives[main].figures["monthly_peaks_kw"]),
        losses=_losses(lives[main]),
        wear_prices=_wear_prices(site, lives),
        histograms=[
            (title, _histogram(main, lives, key, unit, ticks))
            for key, (title, unit, ticks) in HISTOGRAMS.items()
            if key != "temp_c" or any(isinstance(battery.cell_temp_c, str) for battery in batteries)
        ],
    )


def life_words(figures: Mapping[str, Any], percent: int) -> str:
    """Say in how many years the first battery reached a health, or else is projected to."""
    reached, projected = figures[f"days_to_{percent}"], figures[f"projected_days_to_{percent}"]
    if reached is not None:
        return number(reached / YEAR_DAYS, 1)
    return f"about {number(projected / YEAR_DAYS)}" if projected else "not reached"


def _thinned(daily: pd.DataFrame) -> pd.DataFrame:
    """Keep enough days to draw, and both sides of every replacement."""
    replaced = daily["replacements"] > 0
    regular = np.arange(len(daily))[::-1] % -(-len(daily) // MOST_POINTS) == 0
    return daily.iloc[np.flatnonzero(regular | replaced | replaced.shift(fill_value=True))]


def _curves(
    lives: Mapping[Case, Life], column: str, axis: dict[str, Any], level: float | None = None
) -> Markup:
    figure = go.Figure()
    for case, life in reversed(list(lives.items())):
        daily = _thinned(life.daily)
        line = {"color": COLOURS[case.strategy], "width": 3 if case == Case() else 1.5}
        figure.add_scatter(
            x=np.round(daily.index / YEAR_DAYS, 3),
            y=daily[column].round(4),
            name=case.label,
            mode="lines",
            line=line,
        )
    if level:
        figure.add_hline(level, line={"color": GREY, "width": 1, "dash": "dot"})
    figure.update_layout(xaxis_title="Years", yaxis=axis, legend_traceorder="reversed")
    return chart(figure, 280 + 20 * len(lives))  # the legend takes a line for each


def _losses(life: Life) -> Markup:
    figure, daily = go.Figure(), _thinned(life.daily)
    for column, name, colour in (("calendar_loss", "Time", SKY), ("cycle_loss", "Cycles", ORANGE)):
        years = np.round(daily.index / YEAR_DAYS, 3)
        figure.add_scatter(
            x=years,
            y=daily[column].round(4),
            name=name,
            stackgroup="loss",
            line={"color": colour, "width": 1},
        )
    return chart(figure.update_layout(xaxis_title="Years", yaxis_tickformat=".1~%"), 320)


def _wear_prices(site: Site, lives: Mapping[Case, Life]) -> Markup | None:
    """Draw the value against the wear price, for the site's own battery."""
    points = {case.wear_price: life for case, life in lives.items() if list(case.changes) == ["wear_price"]}
    if not points:
        return None
    battery = site.battery[0]
    if Case("wear_blind") in lives:
        points.setdefault(0.0, lives[Case("wear_blind")])
    if Case() in lives and battery.wear_cost_per_kwh is None and battery.replacement_cost_per_kwh:
        points.setdefault(battery.life_price_per_kwh / battery.replacement_cost_per_kwh, lives[Case()])
    prices = sorted(price or 0.0 for price in points)
    figure = go.Figure()
    figure.add_scatter(
        x=prices,
        y=[round(points[price].figures["npv"]) for price in prices],
        text=[plain(f"{life_words(points[price].figures, 80)} years to 80%") for price in prices],
        mode="lines+markers",
        line={"color": BLUE},
    )
    return chart(figure.update_layout(xaxis_title="Wear price, as a multiple of the replacement cost"), 320)


def _histogram(main: Case, lives: Mapping[Case, Life], key: str, unit: str, ticks: str) -> Markup:
    figure = go.Figure()
    for case, colour in {Case("wear_blind"): RED, main: BLUE}.items():
        if case in lives:
            histograms = [battery["histograms"][key] for battery in lives[case].figures["batteries"].values()]
            edges, counts = (
                np.array(histograms[0]["edges"]),
                np.sum([h["counts"] for h in histograms], axis=0),
            )
            used = slice(max(int((counts > 0).argmax()) - 2, 0), np.flatnonzero(counts).max(initial=0) + 2)
            middles = (edges[1:] + edges[:-1]) / 2
            figure.add_bar(
                x=middles[used].round(3), y=counts[used].round(1), name=case.label, marker_color=colour
            )
    return chart(figure.update_layout(xaxis_tickformat=ticks, yaxis_title=unit), 280)
