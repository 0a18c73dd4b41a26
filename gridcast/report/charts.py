"""The look that all charts share, and putting one into a page."""

from html import escape
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io import to_json

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
INK, GREY, RULE = "#1c2733", "#7a8794", "#e3e8ed"
PALETTE = [BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK, GREY]

_AXIS = {
    "gridcolor": RULE,
    "zerolinecolor": "#b6c0ca",
    "automargin": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 6},
}
_LOOK = {
    "colorway": PALETTE,
    "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": INK},
    "margin": {"l": 44, "r": 16, "t": 8, "b": 28},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "hoverlabel": {"namelength": -1},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
    # Dragging would trap a finger that wants to scroll the page.
    "dragmode": False,
}


def chart(figure: go.Figure, height: int = 280) -> Markup:
    """Return a figure as markup for a page. Titles belong in the page, where they wrap on a phone.

    Plotly reads tags in its labels. Trace names are escaped here; pass other user text through `plain`.
    """
    return Markup('<div class="chart" style="height:{}px" data-figure="{}"></div>').format(
        height, to_json(_in_shared_look(figure), validate=False)
    )


def styled(figure: go.Figure) -> go.Figure:
    """Return a copy in the shared look, with its traces' names as plain text."""
    return go.Figure(_in_shared_look(figure))


def _in_shared_look(figure: go.Figure) -> dict[str, Any]:
    """As a plain dictionary, since validating a figure again takes longer than making it."""
    traces = [t.to_plotly_json() | ({"name": plain(t.name)} if t.name else {}) for t in figure.data]
    return {"data": traces, "layout": figure.layout.to_plotly_json() | {"template": {"layout": _LOOK}}}


def plain(text: str) -> str:
    """Keep Plotly from reading a user's text as tags."""
    return escape(text, quote=False)


def local_clock(index: pd.Index) -> pd.DatetimeIndex:
    """Return wall-clock times for an axis, since Plotly knows no time zones."""
    return pd.DatetimeIndex(index).tz_localize(None)


def faded(colour: str, opacity: float) -> str:
    """Return a `#rrggbb` colour with some transparency."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def add_band(
    figure: go.Figure, x: Any, low: Any, high: Any, colour: str, name: str = "", shape: str = "linear"
) -> None:
    """Shade between two curves. The band joins the legend group `name`, and hides with it."""
    edge = {
        "x": x,
        "mode": "lines",
        "line": {"width": 0, "shape": shape},
        "legendgroup": name,
        "showlegend": False,
        "hoverinfo": "skip",
    }
    figure.add_scatter(y=low, **edge)
    figure.add_scatter(y=high, fill="tonexty", fillcolor=faded(colour, 0.18), **edge)
