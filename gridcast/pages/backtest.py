"""The backtest's page."""

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.report.charts import GREY, chart
from gridcast.report.forecasts import forecast_figure
from gridcast.report.labels import label, unit
from gridcast.report.page import render

WORST_DAYS = 3


def backtest_page(
    site_name: str,
    target: str,
    by_model: dict[str, pd.DataFrame],
    metrics: pd.DataFrame,
    daily_loss: pd.Series,
    notes: list[str],
) -> str:
    name, table = next(iter(by_model.items()))
    table, units = table[~table.index.duplicated(keep="last")].sort_index(), unit(target)
    scored = table.dropna(subset="actual")
    dates = pd.DatetimeIndex(scored.index).date
    worst = [
        {
            "day": day,
            "bias": (scored["q50"] - scored["actual"])[dates == day].mean(),
            "chart": forecast_chart(table[pd.DatetimeIndex(table.index).date == day], units, 220),
        }
        for day in daily_loss.nlargest(WORST_DAYS).index
    ]
    return render(
        "backtest.html.j2",
        title=f"{site_name}: backtest of {label(target)}",
        remarks=notes,
        first=table.index[0],
        last=table.index[-1],
        model=label(name),
        unit=units,
        scores=[(label(str(model)), row) for model, row in metrics.iterrows()],
        period=forecast_chart(table, units, 300),
        by_lead=_by_lead(by_model, units),
        worst=worst,
    )


def forecast_chart(table: pd.DataFrame, units: str, height: int) -> Markup:
    return chart(forecast_figure({"Forecast": table}, units), height)


def _by_lead(by_model: dict[str, pd.DataFrame], units: str) -> Markup:
    figure = go.Figure()
    for name, table in by_model.items():
        lead = table["lead_hours"] if table["lead_hours"].max() < 6 else table["lead_hours"] // 1
        error = (table["q50"] - table["actual"]).abs().groupby(lead.to_numpy()).agg(["mean", "size"])
        error = error.loc[error["size"] > error["size"].max() / 4, "mean"]  # not a clock change's lone hour
        naive = {"seasonal_naive": "dash", "persistence": "dot"}.get(name)
        figure.add_scatter(
            x=error.index,
            y=error,
            name=label(name),
            mode="lines" if len(error) > 6 else "lines+markers",
            line={"color": GREY, "dash": naive} if naive else {},
        )
    figure.update_layout(xaxis_title="Hours ahead", yaxis={"title": units, "rangemode": "tozero"})
    return chart(figure, 300)
