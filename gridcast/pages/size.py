"""The sizing study's page."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.life_settings import LifeSettings
from gridcast.pages.purchase import monthly_peaks, price_rows
from gridcast.report.charts import BLUE, PURPLE, chart
from gridcast.report.page import render
from gridcast_scheduler.assets.battery import Battery


def size_page(
    summary: Mapping[str, Any], settings: LifeSettings, kind: Battery, best: Mapping[str, Any] | None
) -> str:
    sizes = sorted(summary["sizes"], key=lambda each: (each["capacity_kwh"], each["power_kw"]))
    return render(
        "size.html.j2",
        title=f"{summary['site']}: which battery to buy",
        summary=summary,
        currency=summary["currency"],
        settings=settings,
        sizes=sizes,
        best=best,
        prices=price_rows([kind], summary["currency"]),
        savings=_savings(sizes),
        peaks=best and monthly_peaks(best["monthly_peaks_kw"]),
    )


def _savings(sizes: Sequence[Mapping[str, Any]]) -> Markup:
    figure, places = go.Figure(), list(range(len(sizes)))
    for key, name, colour in (("saving", "On forecasts", BLUE), ("saving_bound", "With foresight", PURPLE)):
        figure.add_bar(x=places, y=[round(each[key]) for each in sizes], name=name, marker_color=colour)
    labels = [f"{each['capacity_kwh']:,g} kWh<br>{each['power_kw']:,g} kW" for each in sizes]
    return chart(figure.update_layout(xaxis={"tickvals": places, "ticktext": labels}), 300)
