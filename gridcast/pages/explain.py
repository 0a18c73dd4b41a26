"""The page that explains a forecast."""

from itertools import combinations
from textwrap import wrap

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.pages.backtest import forecast_chart
from gridcast.report.charts import BLUE, GREY, ORANGE, PALETTE, chart, faded, local_clock, plain
from gridcast.report.labels import label, unit
from gridcast.report.page import render

NAMED_EFFECTS = 5


def explain_page(
    site_name: str,
    target: str,
    forecast: pd.DataFrame,
    shares: dict[str, float],
    notes: list[str],
    day: pd.DataFrame,
    importance: pd.Series,
    edges: pd.DataFrame | None,
    attention: pd.DataFrame | None,
) -> str:
    units = unit(target)
    effects = day[importance.index]
    strongest = effects.mean().abs().idxmax()
    return render(
        "explain.html.j2",
        title=f"{site_name}: what drives the forecast of {label(target)}",
        remarks=notes,
        day=effects.index[-1],
        unit=units,
        models=", ".join(f"{label(name)} {share:.0%}" for name, share in shares.items()),
        overall=(label(str(importance.index[0])), importance.iloc[0]),
        today=(label(str(strongest)), effects[strongest].mean()),
        usual=day["usual"].mean(),
        importance=_importance(importance, units),
        forecast=forecast_chart(forecast, units, 240),
        effects=_effects(effects, day["correction"], units),
        graph=None if edges is None or attention is None else _graph(edges, attention),
        attention=None if attention is None else _attention(attention),
    )


def _names(nodes: pd.Index, width: int = 40) -> list[str]:
    return ["<br>".join(map(plain, wrap(label(node), width))) for node in nodes]


def _importance(importance: pd.Series, units: str) -> Markup:
    colours = [PALETTE[number] if number < NAMED_EFFECTS else GREY for number in range(len(importance))]
    bars = go.Bar(x=importance, y=_names(importance.index), orientation="h", marker_color=colours)
    figure = go.Figure(bars).update_layout(
        xaxis_title=units, yaxis={"autorange": "reversed", "type": "category"}
    )
    return chart(figure, 70 + 30 * len(importance))


def _effects(effects: pd.DataFrame, correction: pd.Series, units: str) -> Markup:
    rest = effects.iloc[:, NAMED_EFFECTS:].sum(axis=1) + correction
    hourly = (
        effects.iloc[:, :NAMED_EFFECTS]
        .assign(everything_else=rest)
        .groupby(local_clock(effects.index).floor("h"))
        .mean()
    )
    figure = go.Figure([go.Bar(x=hourly.index, y=hourly[node], name=label(node)) for node in hourly.columns])
    figure.data[-1].marker.color = GREY
    return chart(figure.update_layout(barmode="relative", yaxis_title=units, hovermode="x unified"), 400)


def _graph(edges: pd.DataFrame, attention: pd.DataFrame) -> Markup:
    turn = 2 * np.pi * np.arange(len(edges)) / len(edges)
    x, y, figure = np.sin(turn), np.cos(turn), go.Figure()
    mutual = (attention.to_numpy() + attention.to_numpy().T) / 2
    between = mutual[np.triu_indices(len(edges), 1)]
    usual = np.quantile(between, 0.6) if between.size else 0.0
    for one, other in combinations(range(len(edges)), 2):
        pair = {"x": x[[one, other]], "y": y[[one, other]], "mode": "lines", "hoverinfo": "skip"}
        if strength := edges.to_numpy()[one, other]:
            figure.add_scatter(line={"color": faded(GREY, 0.4), "width": 14 * strength}, **pair)
        if mutual[one, other] > usual:
            width = 1 + 3 * (mutual[one, other] - usual) / (between.max() - usual)
            figure.add_scatter(line={"color": ORANGE, "width": width}, **pair)
    received = attention.mean()
    figure.add_scatter(
        x=x,
        y=y,
        mode="markers+text",
        text=_names(edges.index, 12),
        textposition=np.where(y >= 0, "top center", "bottom center"),
        marker={"color": BLUE, "size": 8 + 45 * np.sqrt(received), "opacity": 1},
        hovertext=[f"{share:.0%} of all attention" for share in received],
        hoverinfo="text",
        cliponaxis=False,
    )
    hidden = {"visible": False, "range": [-1.45, 1.45]}
    return chart(figure.update_layout(showlegend=False, xaxis=hidden, yaxis=hidden, margin_l=16), 400)


def _attention(attention: pd.DataFrame) -> Markup:
    names = _names(attention.index)
    cells = go.Heatmap(
        z=attention.to_numpy().tolist(),
        x=names,
        y=names,
        zmin=0,
        colorscale=["white", ORANGE],
        showscale=False,
        texttemplate="%{z:.0%}",
        hovertemplate="%{y} attends to %{x}: %{z:.0%}<extra></extra>",
    )
    axes = {"xaxis": {"type": "category"}, "yaxis": {"type": "category", "autorange": "reversed"}}
    return chart(go.Figure(cells).update_layout(**axes), 130 + 32 * len(names))
