"""Noticing a battery in the metered load, where the history has neither its power nor its charge."""

import numpy as np
import pandas as pd

from gridcast.inputs import Inputs
from gridcast.metering import (
    ADD_BATTERY,
    USUAL_WITHIN,
    WITHIN,
    charging_slope,
    less_usual,
    load_is_grid_meters,
    unmetered,
)
from gridcast.runtime.charge import LOGGED, has_run, planned_soc
from gridcast.site import FLOWS, Site
from gridcast_core.days import HOUR
from gridcast_core.errors import UserError
from gridcast_scheduler.state import State

ADD_OR_DENY = f"{ADD_BATTERY} If it is no part of the load, set load_includes_battery = false under [data]."
BALANCED = 0.05
"""A battery that follows the net load holds it within this share of the mean load."""
SERVED_HOURS, STORED_HOURS = 4, 3
"""A net load passes through zero by itself, but does not stay there so long."""


def require_load_without_battery(site: Site, state: State, time: pd.Timestamp, inputs: Inputs) -> None:
    """Ask once the load plainly includes a battery, and nothing says by how much."""
    if not (batteries := unmetered(site, inputs.reading.frame)):
        return
    past = inputs.history.loc[: time - inputs.step].filter(items=FLOWS)
    if "load_kw" not in past or (recent := past.loc[time - LOGGED :].index).empty:
        return
    logs = [(battery, state.measured.charges[battery.name]) for battery in batteries]
    if any(has_run(log) for _, log in logs) and load_is_grid_meters(inputs.reading.frame.loc[recent]):
        raise UserError(f"The battery is running, and the load comes from the grid's meter. {ADD_OR_DENY}")
    step_hours = inputs.step / HOUR
    edges = (recent[0] - time) / HOUR + step_hours * np.arange(len(recent) + 1)
    stored_kwh = sum(battery.capacity_kwh * planned_soc(log, time, edges) for battery, log in logs)
    planned_kw = pd.Series(-np.diff(stored_kwh) / step_hours, recent)
    net_kw = past["load_kw"] - past.drop(columns="load_kw").sum(axis=1)
    if _rises_with_charging(net_kw, planned_kw):
        sign = "The metered load rises whenever the plans charge"
    elif _stands_at_zero(net_kw / past["load_kw"].abs().mean(), planned_kw, step_hours):
        sign = "The metered load matches the generation whenever the plans run the battery"
    else:
        return
    raise UserError(f"{sign}, so it includes the battery. {ADD_OR_DENY}")


def _rises_with_charging(net_kw: "pd.Series[float]", planned_kw: "pd.Series[float]") -> bool:
    """The sign of a battery that charges from the grid."""
    slopes = [charging_slope(kw, planned_kw) for kw in (net_kw, less_usual(net_kw, planned_kw.index[0]))]
    return any(slope.value - 3 * slope.standard_error > WITHIN for slope in slopes)


def _stands_at_zero(net: "pd.Series[float]", planned_kw: "pd.Series[float]", step_hours: float) -> bool:
    """The sign of one that stores a surplus. `net` is in units of the mean load.

    An empty building stands at zero too, but not in the hours when it used to export.
    """
    start = planned_kw.index[0]
    net = net.loc[start - USUAL_WITHIN :]
    times = pd.DatetimeIndex(net.index)
    usual = net.where(times < start).groupby(times.hour).transform("mean").loc[start:]
    is_running = planned_kw.abs() > 0.02 * planned_kw.abs().max()
    at_zero = (net.loc[start:].abs() < BALANCED) & is_running
    return bool(
        at_zero.sum() > is_running.sum() / 4
        and step_hours * (at_zero & (usual > 2 * BALANCED)).sum() >= SERVED_HOURS
        and step_hours * (at_zero & (usual < -2 * BALANCED)).sum() >= STORED_HOURS
    )
