"""The page of a real battery's age."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from gridcast.report.charts import BLUE, chart
from gridcast.report.labels import cell_label
from gridcast.report.page import render


def age_page(summary: Mapping[str, Any], daily: pd.DataFrame) -> str:
    health, depths, by_depth = go.Figure(), go.Figure(), summary["cycles_by_depth"]
    for cell, soh in daily.items():
        health.add_scatter(x=list(daily.index), y=soh.round(4), name=cell_label(str(cell)), mode="lines")
    middles = (by_depth["edges"][1:] + by_depth["edges"][:-1]) / 2
    depths.add_bar(x=middles.round(2), y=by_depth["counts"].round(1), marker_color=BLUE)
    by_chemistry: dict[str, list[Any]] = {}
    for name, figures in summary["cells"].items():
        by_chemistry.setdefault(cell_label(name).split(",")[0], []).append(figures)
    return render(
        "age.html.j2",
        title=f"{summary['log']}: how old the battery is",
        summary=summary,
        by_chemistry=by_chemistry,
        cell_label=cell_label,
        health=chart(health.update_layout(yaxis_tickformat=".1~%"), 340),
        depths=chart(depths.update_layout(xaxis_tickformat=".0%", yaxis_title="Full cycles"), 340),
    )
