"""The pages of one search, and of a comparison of optimizers."""

import math
from itertools import cycle
from typing import TYPE_CHECKING, Any

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from gridcast.report.charts import BLUE, GREEN, GREY, ORANGE, PALETTE, add_band, chart
from gridcast.report.page import render
from gridcast.tuning.optimizers import OPTIMIZERS
from gridcast.tuning.space import Choice, Dimension

if TYPE_CHECKING:
    from gridcast.jobs.tune import Tuning
    from gridcast.tuning.comparison import Comparison

LOSS = "Loss, %"
MARKERS = {
    "complete": {"color": BLUE, "size": 7},
    "stopped": {"color": GREY, "size": 7, "symbol": "circle-open"},
}
MOST_ROWS = 500


def tuning_page(tuning: "Tuning") -> str:
    search, trials = tuning.search, tuning.trials
    present, names = search.records[0], list(tuning.space)
    listed = sorted(search.records, key=lambda trial: (trial.state != "complete", trial.value))[:MOST_ROWS]
    return render(
        "tuning.html.j2",
        title=f"{tuning.site.name}: tuning {tuning.model} for {tuning.target}",
        tuning=tuning,
        method=OPTIMIZERS[tuning.optimizer].title,
        present=present.value,
        staged="stage" in trials,
        states=trials["state"].value_counts().to_dict(),
        progress=_progress(tuning),
        settings=[
            (name, _range(tuning.space[name]), _cell(present.settings[name]), _cell(search.best[name]))
            for name in names
        ],
        effects={name: _effect(tuning, name) for name in names},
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


def comparison_page(comparison: "Comparison") -> str:
    tests, curves = comparison.tests, comparison.curves
    convergence, boxes = go.Figure(), go.Figure()
    for name, colour in zip(tests.summary.index, cycle(PALETTE)):
        low, middle, high = (curves[name].quantile(level, axis=1) for level in (0.25, 0.5, 0.75))
        add_band(convergence, curves.index, low, high, colour, name, "hv")
        line = {"color": colour, "shape": "hv"}
        convergence.add_scatter(
            x=curves.index, y=middle, name=name, legendgroup=name, line=line, mode="lines"
        )
        boxes.add_box(y=comparison.scores[name], name=name, marker_color=colour, boxpoints="all", pointpos=0)
    return render(
        "comparison.html.j2",
        title="Optimizers compared",
        comparison=comparison,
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


def _progress(tuning: "Tuning") -> Markup:
    trials = tuning.trials
    figure = _dots(tuning, trials["trial"])
    line = {"color": GREEN, "shape": "hv"}
    figure.add_scatter(
        x=trials["trial"], y=tuning.search.convergence, name="best so far", mode="lines", line=line
    )
    if math.isfinite(present := tuning.search.records[0].value):
        line = {"color": ORANGE, "dash": "dash"}
        figure.add_scatter(x=[0, len(trials) - 1], y=[present] * 2, name="present", mode="lines", line=line)
    return chart(figure.update_layout(xaxis_title="Trial"), 320)


def _effect(tuning: "Tuning", name: str) -> Markup:
    dimension, values = tuning.space[name], tuning.trials.get(name, pd.Series(index=tuning.trials.index))
    if isinstance(dimension, Choice):
        figure = _dots(tuning, values.map(_cell)).update_xaxes(type="category")
    else:
        figure = _dots(tuning, values)
        if dimension.log and dimension.high > 10 * dimension.low:
            figure.update_xaxes(type="log", dtick=1)
    return chart(figure.update_layout(showlegend=False), 190)


def _dots(tuning: "Tuning", x: pd.Series) -> go.Figure:
    """Plot each trial's loss, on an axis that a few wild ones cannot stretch."""
    trials, figure = tuning.trials, go.Figure()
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
