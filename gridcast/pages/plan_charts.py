"""A plan's charts, which share one time axis."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from numpy.typing import ArrayLike

from gridcast.report.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    PURPLE,
    RED,
    SKY,
    add_band,
    chart,
    faded,
)
from gridcast_core.days import HOUR, step_of
from gridcast_scheduler.assets.thermal import Thermal
from gridcast_scheduler.plan import Plan

FLOWS = {
    "load_kw": ("Load", BLUE),
    "pv_kw": ("PV", ORANGE),
    "wind_kw": ("Wind", SKY),
    "other_generation_kw": ("Other generation", PURPLE),
}
MOST_TICKS = 6
MOST_LINES = 8
"""With more devices than this, each kind is summed."""


class PlanCharts:
    """The axis counts real hours and is labelled with the local clock, so a clock change keeps its length."""

    def __init__(self, plan: Plan, forecast: pd.DataFrame | None) -> None:
        self.plan, self.table, self.site = plan, plan.table, plan.microgrid
        self.forecast = None if forecast is None else forecast.reindex(plan.index, method="ffill")
        step = step_of(plan.index)
        self.hours = step / HOUR
        self.times = pd.date_range(plan.index[0], periods=len(plan.index) + 1, freq=step)
        self.edges = np.arange(len(self.times)) * self.hours

    @property
    def start_soc(self) -> float:
        state, batteries = self.plan.state, self.site.battery
        charges = [state.battery(battery.name).soc for battery in batteries]
        return float(np.average(charges, weights=[battery.present_kwh(state) for battery in batteries]))

    def overview(self) -> go.Figure:
        """The site's flows, the battery and the grid, in one figure for a notebook."""
        figure = self._figure("kW")
        lines = FLOWS | {"battery_kw": ("Battery discharge", GREEN), "grid_kw": ("Grid import", INK)}
        for column, (name, colour) in lines.items():
            if column in self.table and self.table[column].any():
                self._steps(figure, self.table[column], name, colour, filled=column == "battery_kw")
        return figure

    def battery(self) -> Markup:
        figure, power = self._figure("kW"), self.table["battery_kw"]
        self._steps(figure, power.clip(upper=0), "Charging", BLUE, filled=True)
        self._steps(figure, power.clip(lower=0), "Discharging", GREEN, filled=True)
        return chart(figure, 190)

    def charge(self) -> Markup:
        figure, batteries = self._figure("%"), self.site.battery
        colours = cycle([INK] if len(batteries) == 1 else PALETTE)
        for battery, colour in zip(batteries, colours, strict=False):
            path = np.append(
                self.plan.state.battery(battery.name).soc, self.plan.columns[f"{battery.name}_soc"]
            )
            name = "State of charge" if len(batteries) == 1 else f"Charge of {battery.name}"
            figure.add_scatter(x=self.edges, y=100 * path, name=name, mode="lines", line_color=colour)
        figure.update_yaxes(range=[0, 102], dtick=50, hoverformat=".0f")
        return chart(figure, 130)

    def prices(self) -> Markup:
        figure = self._figure("per kWh")
        self._steps(figure, self.table["import_price"], "Import price", RED)
        self._steps(figure, self.table["export_price"], "Export price", GREY)
        figure.update_yaxes(hoverformat=".4f")
        return chart(figure, 150)

    def flows(self) -> Markup:
        figure, forecast = self._figure("kW"), self.forecast
        for column, (name, colour) in FLOWS.items():
            if forecast is not None and f"{column}_q10" in forecast:
                low, high = (_held(forecast[f"{column}_{side}"]) for side in ("q10", "q90"))
                add_band(figure, self.edges, low, high, colour, name, shape="hv")
            elif column not in self.table or not self.table[column].any():
                continue
            self._steps(figure, self.table[column], name, colour)
        if self.table["curtailed_kw"].max() > 0.01:
            self._steps(figure, self.table["curtailed_kw"], "Curtailed", RED, filled=True)
        return chart(figure, 280)

    def grid(self) -> Markup:
        figure, cap_kw = self._figure("kW"), self.table["import_cap_kw"]
        self._steps(figure, self.plan.baseline_grid_kw, "Without the plan", GREY, dash="dot")
        self._steps(figure, self.table["grid_kw"], "With the plan", INK)
        # A cap far above the import would only flatten the picture.
        near = cap_kw.where(
            cap_kw < 2 * max(self.table["grid_kw"].abs().max(), self.plan.baseline_grid_kw.max())
        )
        if near.notna().any():
            self._steps(figure, near, "Import cap", RED, dash="dash")
        return chart(figure, 280)

    def devices(self) -> Markup:
        figure, devices = self._figure("kW"), self.site.devices
        draws: dict[str, Any] = {}
        for device in devices:
            name = device.name if len(devices) <= MOST_LINES else device.group
            draws[name] = draws.get(name, 0) + device.sign * self.table[device.column]
        for (name, draw_kw), colour in zip(draws.items(), cycle(PALETTE), strict=False):
            for side, part_kw in (("drawn", draw_kw.clip(lower=0)), ("supplied", draw_kw.clip(upper=0))):
                if part_kw.any():
                    is_listed = side == "drawn" or not (draw_kw > 0).any()
                    self._steps(
                        figure,
                        part_kw,
                        name,
                        colour,
                        True,
                        stackgroup=side,
                        fill="tonexty",
                        showlegend=is_listed,
                    )
        return chart(figure, 340)

    def temperatures(self) -> list[Markup]:
        """Rooms and tanks are drawn apart, since on a tank's scale a room's band would be a line."""
        rooms = [store for store in self.site.thermal if store.kind != "hot_water"]
        tanks = [store for store in self.site.thermal if store.kind == "hot_water"]
        return [
            self._temperatures(stores, 170 if rooms and tanks else 340) for stores in (rooms, tanks) if stores
        ]

    def _temperatures(self, stores: list[Thermal], height: int) -> Markup:
        figure = self._figure("°C")
        for store, colour in zip(stores, cycle(PALETTE), strict=False):
            low_c, high_c = (side[: len(self.table)] for side in store.band_c(self.plan.horizon.timeline))
            add_band(figure, self.edges[1:], low_c, high_c, colour, store.name)
            path_c = np.append(store.start_c(self.plan.state), self.table[f"{store.name}_c"])
            figure.add_scatter(
                x=self.edges,
                y=path_c,
                name=store.name,
                legendgroup=store.name,
                mode="lines",
                line_color=colour,
            )
        return chart(figure.update_yaxes(rangemode="normal"), height)

    def _figure(self, unit: str) -> go.Figure:
        figure = go.Figure(layout={"template": {}})  # Plotly's own template is slow to copy
        # An unseen trace puts the local time at the top of the hover box.
        figure.add_scatter(
            x=self.edges,
            y=np.zeros(len(self.edges)),
            yaxis="y2",
            text=self.times.strftime("%a %H:%M"),
            hovertemplate="<b>%{text}</b><extra></extra>",
            opacity=0,
            showlegend=False,
        )
        return figure.update_layout(
            hovermode="x unified",
            showlegend=True,
            margin={"l": 52, "r": 20},
            xaxis={
                "range": self.edges[[0, -1]],
                "unifiedhovertitle": {"text": " "},
                "zeroline": False,
                **self._ticks(),
            },
            yaxis={"title": {"text": unit}, "hoverformat": ",.1f", "rangemode": "tozero"},
            yaxis2={"overlaying": "y", "visible": False},
        )

    def _ticks(self) -> dict[str, Any]:
        clock = self.times.tz_localize(None)
        minutes = ((clock - clock[0].normalize()) // pd.Timedelta(minutes=1)).to_numpy()
        span = 60 * self.edges[-1]
        choices = (5, 15, 30, 60, 120, 240, 360, 720, 1440)
        every = next(
            (m for m in choices if span / m < MOST_TICKS + 1), 1440 * (span // 1440 // MOST_TICKS + 1)
        )
        marked = minutes % every == 0
        midnight = "%a" if every < 1440 else "%d %b"
        labels = [f"{time:{midnight if time == time.normalize() else '%H:%M'}}" for time in clock[marked]]
        return {"tickvals": self.edges[marked], "ticktext": labels, "tickangle": 0}

    def _steps(
        self,
        figure: go.Figure,
        means: ArrayLike,
        name: str,
        colour: str,
        filled: bool = False,
        dash: str = "solid",
        **more: Any,
    ) -> None:
        line = {"shape": "hv", "color": colour, "dash": dash, "width": 1 if filled else 2}
        area = {"fill": "tozeroy", "fillcolor": faded(colour, 0.55)} if filled else {}
        figure.add_scatter(
            x=self.edges, y=_held(means), name=name, legendgroup=name, mode="lines", line=line, **area | more
        )


def _held(means: ArrayLike) -> list[float]:
    """Repeat the last mean, so that its step is drawn to its end."""
    values = np.asarray(means, dtype=float).round(5).tolist()
    return [*values, values[-1]]
