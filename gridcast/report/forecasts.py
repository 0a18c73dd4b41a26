"""Forecasts as figures, and results as a few lines for a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from gridcast.report.charts import INK, PALETTE, add_band, local_clock

MOST_POINTS = 3000


def forecast_figure(tables: Mapping[str, pd.DataFrame], units: str) -> go.Figure:
    """Draw each q50 in its band and its outermost quantiles, and any `actual`. A long period is averaged."""
    figure = go.Figure()
    for (name, table), colour in zip(tables.items(), cycle(PALETTE)):
        values = table[~table.index.duplicated(keep="last")].sort_index().filter(regex=r"^(q[\d.]+|actual)$")
        if len(values) > MOST_POINTS:
            span = (values.index[-1] - values.index[0]) / MOST_POINTS
            values = values.resample(span.ceil("h")).mean()
        clock, values = local_clock(values.index), values.round(3)
        levels = list(values.filter(like="q"))
        for low, high in dict.fromkeys([(levels[0], levels[-1]), ("q10", "q90")]):
            add_band(figure, clock, values[low], values[high], colour, name)
        line = {"x": clock, "mode": "lines"}
        figure.add_scatter(
            y=values["q50"], name=name, legendgroup=name, line={"color": colour, "width": 1.5}, **line
        )
        if "actual" in values and values["actual"].notna().any():
            figure.add_scatter(y=values["actual"], name="Measured", line={"color": INK, "width": 1}, **line)
    return figure.update_layout(yaxis_title=units, hovermode="x unified")


def notebook_summary(title: str, table: pd.DataFrame, notes: Sequence[str]) -> str:
    """Return HTML in which users' text stays text."""
    rows = table.to_html(float_format="{:,.3f}".format, na_rep="")
    return f"<p><b>{escape(title)}</b></p>{rows}" + "".join(f"<p>{escape(note)}</p>" for note in notes[:5])
