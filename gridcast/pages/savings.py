"""The page of a month's savings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.report.charts import BLUE, GREY, chart, local_clock
from gridcast.report.labels import label
from gridcast.report.page import render

STRATEGIES = {
    "as_metered": "As it ran",
    "wear_aware": "On gridcast's plans",
    "perfect_foresight": "With perfect foresight",
}
MOST_LAPSES = 50


def savings_page(
    summary: Mapping[str, Any], with_kw: "pd.Series[float]", without_kw: "pd.Series[float]"
) -> str:
    table = pd.DataFrame({"No battery": without_kw, "As metered": with_kw})
    table = table.set_axis(local_clock(table.index))
    days = pd.DatetimeIndex(table.index).normalize()
    return render(
        "savings.html.j2",
        title=f"{summary['site']}: what the battery saved in {pd.Timestamp(summary['month']):%B %Y}",
        summary=summary,
        currency=summary["currency"],
        strategies=STRATEGIES,
        label=label,
        most_lapses=MOST_LAPSES,
        daily=_daily_peaks(table.groupby(days).max()),
        peak_day=_imports(table[days == pd.Timestamp(summary["peak_day"])]),
    )


def _daily_peaks(table: pd.DataFrame) -> Markup:
    figure, days = go.Figure(), [f"{day:%d %b}" for day in table.index]
    for (name, peak_kw), colour in zip(table.items(), (GREY, BLUE), strict=True):
        figure.add_bar(x=days, y=peak_kw.clip(lower=0).round(1), name=name, marker_color=colour)
    return chart(figure.update_layout(yaxis_title="kW", xaxis={"type": "category", "nticks": 6}))


def _imports(table: pd.DataFrame) -> Markup:
    figure = go.Figure()
    for (name, grid_kw), colour in zip(table.items(), (GREY, BLUE), strict=True):
        line = {"color": colour, "shape": "hv"}
        figure.add_scatter(x=table.index, y=grid_kw.round(2), name=name, mode="lines", line=line)
    return chart(figure.update_layout(yaxis={"title": "kW", "rangemode": "tozero"}, hovermode="x unified"))
