"""What the pages on buying a battery share."""

from collections.abc import Iterable, Mapping

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.report.charts import BLUE, GREY, chart
from gridcast.report.labels import cell_label
from gridcast.report.page import money
from gridcast_scheduler.assets.battery import Battery


def price_rows(batteries: Iterable[Battery], currency: str) -> list[tuple[str, str]]:
    rows = []
    for battery in batteries:
        cells = f"Cells ({cell_label(battery.cell_model.name)}), for each kWh"
        rows.append((cells, money(battery.replacement_cost_per_kwh, currency, 0)))
        rows.append(("Inverter, for each kW", money(battery.cost_per_kw, currency, 0)))
    return list(dict.fromkeys(rows))


def monthly_peaks(peaks_kw: Mapping[str, Mapping[str, float]]) -> Markup:
    figure = go.Figure()
    for key, name, colour in (("without_battery", "No battery", GREY), ("with_battery", "With it", BLUE)):
        months = [f"{pd.Timestamp(month):%b<br>%Y}" for month in peaks_kw[key]]
        heights = [round(peak_kw, 1) for peak_kw in peaks_kw[key].values()]
        figure.add_bar(x=months, y=heights, name=name, marker_color=colour)
    axis = {"type": "category", "tickangle": 0, "nticks": 7}  # more labels run together on a phone
    return chart(figure.update_layout(yaxis_title="kW", xaxis=axis), 300)
