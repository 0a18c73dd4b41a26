"""The replay's page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.report.charts import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, chart, local_clock, plain
from gridcast.report.page import render
from gridcast.site import Site
from gridcast.studies.replay import BASELINE, DEFAULT, FORESIGHT, Run

LABELS = {
    BASELINE: "No battery",
    "planned_devices": "Devices planned, no battery",
    "as_metered": "The battery as it ran",
    "self_consumption": "Self-consumption rule",
    "peak_shaver": "Peak shaver",
    "wear_blind": "Wear-blind plans",
    "flat_wear": "Flat wear price",
    DEFAULT: "gridcast, wear-aware",
    FORESIGHT: "Perfect foresight",
}
MEANINGS = {
    "planned_devices": "Moves vehicles, jobs and heat alone",
    "as_metered": "What the real battery was logged doing",
    "self_consumption": "Stores any surplus and covers any deficit",
    "peak_shaver": "Stays full, and discharges only above a cap",
    "wear_blind": "Planned as if wear were free",
    DEFAULT: "Planned on forecasts, as in daily use",
    FORESIGHT: "Knows the future, so no controller can reach it",
}
COLOURS = dict(zip(LABELS, (GREY, SKY, ORANGE, GREEN, INK, RED, ORANGE, BLUE, PURPLE), strict=True))
SHOWN = pd.Timedelta(days=5)


def simulation_page(
    site: Site,
    strategies: pd.DataFrame,
    runs: Mapping[str, Run],
    summary: Mapping[str, Any],
) -> str:
    steps, days = runs[DEFAULT].steps, summary["days"]
    labels = strategy_labels(site)
    busiest = steps.index[int(runs[BASELINE].steps["grid_kw"].argmax())]
    first = max(
        steps.index[0],
        min(busiest - SHOWN // 2, steps.index[-1] - SHOWN),
    )
    shown = slice(first, first + SHOWN)
    return render(
        "simulation.html.j2",
        title=f"{site.name}: replay of {days} day{'s' * (days > 1)}",
        site=site,
        steps=steps,
        strategies=strategies,
        summary=summary,
        currency=site.required_tariff().currency,
        labels=labels,
        meanings=MEANINGS,
        own=strategies.loc[DEFAULT],
        baseline=strategies.loc[BASELINE],
        savings=chart(savings_figure(site, runs), 320),
        monthly=_monthly_peaks(runs, labels),
        power=_power(site, runs, labels, shown),
        charge=_charge(steps.loc[shown]) if site.battery else None,
    )


def strategy_labels(site: Site) -> dict[str, str]:
    labels = LABELS | ({BASELINE: "No battery, no plan"} if site.devices else {})
    return labels | ({} if site.battery else {BASELINE: "No plan", DEFAULT: "gridcast"})


def savings_figure(site: Site, runs: Mapping[str, Run]) -> go.Figure:
    labels, currency = strategy_labels(site), site.required_tariff().currency
    figure, baseline = go.Figure(), runs[BASELINE].daily_cost
    for name, run in runs.items():
        if name != BASELINE:
            line = {"color": COLOURS[name], "width": 3 if name == DEFAULT else 1.5}
            saved = (baseline - run.daily_cost).cumsum().round(2)
            mode = "lines" if len(saved) > 1 else "markers"
            figure.add_scatter(x=list(saved.index), y=saved, name=labels[name], mode=mode, line=line)
    return figure.update_layout(
        hovermode="x unified", yaxis={"title": plain(currency), "rangemode": "tozero"}
    )


def _monthly_peaks(runs: Mapping[str, Run], labels: dict[str, str]) -> Markup:
    figure = go.Figure()
    for name in (name for name in (BASELINE, DEFAULT, FORESIGHT) if name in runs):
        grid_kw = runs[name].steps["grid_kw"]
        peaks = grid_kw.groupby(local_clock(grid_kw.index).to_period("M")).max().clip(0).round(1)
        figure.add_bar(
            x=[f"{month.start_time:%b %Y}" for month in peaks.index],
            y=peaks,
            name=labels[name],
            marker_color=COLOURS[name],
        )
    return chart(figure.update_layout(yaxis_title="kW", xaxis_type="category"), 320)


def _power(site: Site, runs: Mapping[str, Run], labels: dict[str, str], shown: slice) -> Markup:
    figure, steps = go.Figure(), runs[DEFAULT].steps.loc[shown]
    curves = [
        (labels[BASELINE], runs[BASELINE].steps["grid_kw"].loc[shown], {"color": GREY, "width": 1}),
        (labels[DEFAULT], steps["grid_kw"], {"color": BLUE, "width": 1.5}),
    ]
    if site.required_tariff().has_demand_charge:
        cap_kw = steps["import_cap_kw"].replace(np.inf, np.nan)
        curves.append(("Planned cap", cap_kw, {"color": INK, "width": 1, "dash": "dot"}))
    for name, values, line in curves:
        figure.add_scatter(
            x=local_clock(steps.index),
            y=values.round(2),
            name=name,
            mode="lines",
            line=line | {"shape": "hv"},
        )
    return chart(figure.update_layout(yaxis_title="kW", hovermode="x unified"), 280)


def _charge(steps: pd.DataFrame) -> Markup:
    figure = go.Figure()
    figure.add_scatter(
        x=local_clock(steps.index),
        y=steps["soc"].round(3),
        name="State of charge",
        mode="lines",
        line={"color": GREEN},
        fill="tozeroy",
    )
    return chart(figure.update_layout(showlegend=True, yaxis={"range": [0, 1], "tickformat": ".0%"}), 180)
