"""The pages of one search, and of a comparison of optimizers."""

import math
from itertools import cycle
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.report.charts import BLUE, GREEN, GREY, ORANGE, PALETTE, add_band, chart
from gridcast.report.page import render
from gridcast.tuning.search import Search
from gridcast.tuning.space import Choice, Dimension, Space
from gridcast.tuning.statistics import Significance

LOSS = "Loss, %"
MARKERS = {
    "complete": {"color": BLUE, "size": 7},
    "stopped": {"color": GREY, "size": 7, "symbol": "circle-open"},
}
MOST_ROWS = 500


def tuning_page(title: str, search: Search, space: Space, **details: Any) -> str:
    """`details` are the rest of what the template shows."""
    trials = search.trials
    present, names = search.records[0], list(space)
    listed = sorted(search.records, key=lambda trial: (trial.state != "complete", trial.value))[:MOST_ROWS]
    return render(
        "tuning.html.j2",
        title=title,
        search=search,
        **details,
        present=present.value,
        staged="stage" in trials,
        states=trials["state"].value_counts().to_dict(),
        progress=_progress(search),
        settings=[
            (name, _range(space[name]), _cell(present.settings[name]), _cell(search.best[name]))
            for name in names
        ],
        effects={name: _effect(search, name, space[name]) for name in names},
        header=["Trial", LOSS, *names, "State"],
        rows=[
            [
                trial.number,
                _cell(trial.value),
                *(_cell(trial.settings.get(name)) for name in names),
                trial.state,
            ]
            for trial in listed
        ],
    )


def comparison_page(subject: str, scores: pd.DataFrame, curves: pd.DataFrame, tests: Significance) -> str:
    convergence, boxes = go.Figure(), go.Figure()
    for name, colour in zip(tests.summary.index, cycle(PALETTE)):
        low, middle, high = (curves[name].quantile(level, axis=1) for level in (0.25, 0.5, 0.75))
        add_band(convergence, curves.index, low, high, colour, name, "hv")
        line = {"color": colour, "shape": "hv"}
        convergence.add_scatter(
            x=curves.index, y=middle, name=name, legendgroup=name, line=line, mode="lines"
        )
        boxes.add_box(y=scores[name], name=name, marker_color=colour, boxpoints="all", pointpos=0)
    return render(
        "comparison.html.j2",
        title="Optimizers compared",
        subject=subject,
        scores=scores,
        tests=tests,
        trials=len(curves),
        cell=_cell,
        convergence=chart(convergence.update_layout(xaxis_title="Trials", yaxis_title="Best so far"), 340),
        boxes=chart(boxes.update_layout(showlegend=False, yaxis_title="Best value"), 340),
        summary=[[name, *map(_cell, row)] for name, row in tests.summary.iterrows()],
        pairs=[
            [f"{first} against {second}", *map(_cell, figures), "yes" if differ else "no"]
            for first, second, *figures, differ in tests.pairs.itertuples(index=False)
        ],
    )


def _progress(search: Search) -> Markup:
    trials = search.trials
    figure = _dots(search, trials["trial"])
    line = {"color": GREEN, "shape": "hv"}
    figure.add_scatter(x=trials["trial"], y=search.convergence, name="best so far", mode="lines", line=line)
    if math.isfinite(present := search.records[0].value):
        line = {"color": ORANGE, "dash": "dash"}
        figure.add_scatter(x=[0, len(trials) - 1], y=[present] * 2, name="present", mode="lines", line=line)
    return chart(figure.update_layout(xaxis_title="Trial"), 320)


def _effect(search: Search, name: str, dimension: Dimension) -> Markup:
    values = search.trials.get(name, pd.Series(index=search.trials.index))
    if isinstance(dimension, Choice):
        figure = _dots(search, values.map(_cell)).update_xaxes(type="category")
    else:
        figure = _dots(search, values)
        if dimension.log and dimension.high > 10 * dimension.low:
            figure.update_xaxes(type="log", dtick=1)
    return chart(figure.update_layout(showlegend=False), 190)


def _dots(search: Search, x: pd.Series) -> go.Figure:
    """Plot each trial's loss, on an axis that a few wild ones cannot stretch."""
    trials, figure = search.trials, go.Figure()
    for state, marker in MARKERS.items():
        rows = trials[trials["state"] == state]
        if len(rows):
            labels = "trial " + rows["trial"].astype(str)
            figure.add_scatter(
                x=x[rows.index], y=rows["value"], text=labels, name=state, mode="markers", marker=marker
            )
    lowest, ceiling = trials["value"].min(), 3 * trials["value"].median()
    return figure.update_yaxes(
        title=LOSS, range=[0.9 * lowest, ceiling] if trials["value"].max() > ceiling else None
    )


def _range(dimension: Dimension) -> str:
    if isinstance(dimension, Choice):
        return ", ".join(map(_cell, dimension.options))
    return f"{_cell(dimension.low)} to {_cell(dimension.high)}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z.4g}".replace("-", "−") if math.isfinite(value) else "–"
    return "–" if value is None else str(value)
