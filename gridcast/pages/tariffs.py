"""The page that compares tariffs."""

from collections.abc import Mapping
from typing import Any

import plotly.graph_objects as go

from gridcast.report.charts import BLUE, GREY, chart, plain
from gridcast.report.page import render


def tariffs_page(summary: Mapping[str, Any], has_battery: bool) -> str:
    figure, tariffs = go.Figure(), summary["tariffs"]
    bars = [("bill_without_battery", "No battery", GREY), ("total", "With it, and its wear", BLUE)]
    for key, name, colour in bars[: 1 + has_battery]:
        costs = [round(each[key]) for each in tariffs.values()]
        figure.add_bar(y=list(map(plain, tariffs)), x=costs, name=name, marker_color=colour, orientation="h")
    figure.update_layout(yaxis={"autorange": "reversed", "type": "category"})
    return render(
        "tariffs.html.j2",
        title=f"{summary['site']}: which tariff costs least",
        summary=summary,
        currency=summary["currency"],
        has_battery=has_battery,
        costs=chart(figure, 90 + 50 * len(tariffs)),
    )
