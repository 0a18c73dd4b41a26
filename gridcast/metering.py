"""Telling the building's load from its battery, and finding the exchange at the grid meter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridcast.site import FLOWS, Site
from gridcast.times import METER_LAG
from gridcast_core.days import DAY, HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_datasets import flows
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.thermal import Thermal

WITHIN, BESIDE = 0.5, 0.25
"""The load follows a battery's charging with a slope near 1 where it includes it, and else near 0."""
FEW_STEPS = 24
"""With no more steps of running than this, a slope between the two is put down to chance."""
USUAL_WITHIN = 28 * DAY
"""The weeks before a battery starts show the building's own habits for as long after."""
POWER_COLUMNS = ["battery_kw", *flows.BATTERY]
ADD_BATTERY = (
    "Add the battery's power to the history as battery_kw, or its charge as soc (NAME_soc for each of "
    "several), so that it can be taken out of the load."
)


@dataclass(frozen=True)
class Metered:
    frame: pd.DataFrame
    """The history, with a `load_kw` that is free of the battery."""
    grid_kw: "pd.Series[float]"
    """As measured, or else from the load, the generation and the battery."""
    battery_kw: "pd.Series[float] | None" = None
    """Positive on discharge. None where the history has neither the battery's power nor its charge."""
    notes: tuple[str, ...] = ()


class Slope(NamedTuple):
    value: float
    standard_error: float


def metered(site: Site, frame: pd.DataFrame) -> Metered:
    """Once a battery runs, a grid meter shows it. Forecast as load, it would be planned for twice."""
    if "load_kw" not in frame:
        return Metered(frame, pd.Series(np.nan, frame.index))
    by_charge = frame.loc[frame.filter(items=POWER_COLUMNS).ffill().isna().all(axis=1)]
    charges = by_charge.filter(items=list(charge_columns(site, frame).values()))
    if len(by_charge) == len(frame) or not (charges.nunique() > 1).any():
        return _metered(site, frame)
    # The battery ran before its power was logged, and until then only its charge shows it.
    before, after = _metered(site, by_charge), _metered(site, frame.iloc[len(by_charge) :])
    return Metered(
        pd.concat([before.frame, after.frame]),
        pd.concat([before.grid_kw, after.grid_kw]),
        pd.concat([kw for kw in (before.battery_kw, after.battery_kw) if kw is not None]),
        tuple(dict.fromkeys(before.notes + after.notes)),
    )


def _metered(site: Site, frame: pd.DataFrame) -> Metered:
    net_kw = frame["load_kw"] - frame.filter(items=FLOWS[1:]).sum(axis=1)
    battery_kw, notes = _battery_kw(site, frame, net_kw), list[str]()
    if site.data.load_includes_battery and (battery_kw is None or unmetered(site, frame)):
        raise UserError(f"data.load_includes_battery is true. {ADD_BATTERY}")
    grid_kw = net_kw
    if battery_kw is not None:
        standby_kw = site.standby_kw * battery_kw.ffill().notna()
        if _includes_battery(site, frame, net_kw, battery_kw):
            frame = _without_battery(frame, battery_kw - standby_kw)
            notes.append("The metered load includes the battery, which was taken out of it.")
        elif site.standby_kw and _is_derived(frame, battery_kw):
            frame = frame.assign(load_kw=(frame["load_kw"] - standby_kw).clip(lower=0))
        else:
            grid_kw = net_kw - battery_kw.fillna(0) + standby_kw
    for name in ("import_kw", "grid_kw"):
        grid_kw = frame[name].fillna(grid_kw) if name in frame else grid_kw
    return Metered(frame, grid_kw, battery_kw, tuple(notes))


def soc_columns(site: Site, battery: Battery) -> list[str]:
    """Return the names under which the history may hold a battery's charge, the best first."""
    return [column_name(f"{battery.name}_soc"), *(["soc"] if len(site.battery) == 1 else [])]


def charge_columns(site: Site, frame: pd.DataFrame) -> dict[str, str]:
    """Return the column of each battery that has one. A plain `soc` is that of those without their own."""
    found = {b.name: [name for name in (*soc_columns(site, b), "soc") if name in frame] for b in site.battery}
    return {
        battery: next((name for name in names if frame[name].notna().any()), names[0])
        for battery, names in found.items()
        if names
    }


def own_charge(site: Site, battery: Battery, frame: pd.DataFrame) -> list[str]:
    """Return the column that holds this battery's charge and no other's, if there is one."""
    columns = charge_columns(site, frame)
    names = [name for name in columns.values() if name == columns.get(battery.name)]
    return names if len(names) == 1 else []


def unmetered(site: Site, frame: pd.DataFrame) -> list[Battery]:
    """Return the batteries of which the history has neither the power nor the charge."""
    columns = charge_columns(site, frame)
    return [b for b in site.battery if b.name not in columns] if _logged_power(frame) is None else []


def battery_power(site: Site, battery: Battery, frame: pd.DataFrame, meter: Metered) -> "pd.Series[float]":
    """Return one battery's measured power, with gaps where the history does not show it."""
    if len(site.battery) == 1 and meter.battery_kw is not None:
        return meter.battery_kw
    charges = frame[own_charge(site, battery, frame)]
    return pd.Series(np.nan, frame.index) if charges.empty else _power_from(charges.iloc[:, 0], battery)


def temperature_columns(store: Thermal) -> list[str]:
    return [column_name(f"{store.name}_{suffix}") for suffix in ("c", "temp_c", "temperature")]


def charging_slope(net_kw: "pd.Series[float]", battery_kw: "pd.Series[float]") -> Slope:
    """Regress the load's changes on those of the charging power, by least squares.

    Discharge is left out: it answers the load, and so goes with it whichever side of the meter it is on.
    """
    changes = pd.concat([net_kw, -battery_kw.clip(upper=0)], axis=1).diff().dropna()
    load, charging = changes.to_numpy().T
    if len(changes) < 3 or not (spread := charging @ charging):
        return Slope(0.0, np.inf)
    slope = load @ charging / spread
    return Slope(slope, float(np.std(load - slope * charging) / np.sqrt(spread)))


def load_is_grid_meters(frame: pd.DataFrame) -> bool:
    """Whether the load balances with a grid column, and so holds whatever else is behind that meter."""
    if "load_kw" not in frame or (grid_kw := _exchange_kw(frame)) is None:
        return False
    rest_kw = frame["load_kw"] - frame.filter(items=FLOWS[1:]).sum(axis=1) - grid_kw
    return bool(rest_kw.abs().mean() < 0.001 * frame["load_kw"].abs().mean())


def _is_derived(frame: pd.DataFrame, battery_kw: "pd.Series[float]") -> bool:
    """Whether the load is the grid meter's with the battery's power added back, and so holds its standby."""
    return load_is_grid_meters(frame.assign(load_kw=frame["load_kw"] - battery_kw.fillna(0)))


def _exchange_kw(frame: pd.DataFrame) -> "pd.Series[float] | None":
    signs = flows.directions(frame, "grid_kw", flows.GRID)
    return flows.signed_kw(frame, signs) if 1 in signs.values() else None


def less_usual(net_kw: "pd.Series[float]", start: pd.Timestamp) -> "pd.Series[float]":
    """Take the earlier daily profile out of a load, since charging tends to end just as the load rises."""
    near_kw = net_kw.loc[start - USUAL_WITHIN : start + USUAL_WITHIN]
    times = pd.DatetimeIndex(near_kw.index)
    slots = (times.day_of_week > 4) * 1440 + times.hour * 60 + times.minute
    usual_kw = near_kw.where(times < start).groupby(slots).transform("mean")
    return net_kw.sub(usual_kw.fillna(0).reindex(net_kw.index, fill_value=0))


def _logged_power(frame: pd.DataFrame) -> "pd.Series[float] | None":
    """A lone column of charging or of discharging will do if its sign gives the other direction."""
    power_kw = flows.battery_kw(frame)
    if power_kw is None or "battery_kw" in frame or set(flows.BATTERY) <= set(frame):
        return power_kw
    return power_kw if min(power_kw.max(), -power_kw.min()) > 0.1 * power_kw.abs().max() else None


def _battery_kw(site: Site, frame: pd.DataFrame, net_kw: "pd.Series[float]") -> "pd.Series[float] | None":
    if (logged_kw := _logged_power(frame)) is not None:
        return logged_kw
    if not (columns := charge_columns(site, frame)):
        return None
    powers = pd.concat(
        [_power_from(frame[columns[b.name]], b) for b in site.battery if b.name in columns], axis=1
    )
    # A battery that was added later does not hide the others.
    has_begun = powers.ffill().notna()
    at_end = powers.where(has_begun, 0.0).sum(axis=1, skipna=False).where(has_begun.any(axis=1))
    # A charge may be logged at its step's end or at its start, or be the step's mean.
    timings = [at_end, at_end.shift(-1), (at_end + at_end.shift(-1)) / 2]
    slopes = [charging_slope(net_kw, power_kw) for power_kw in timings]
    evidence = [slope.value / (slope.standard_error + 1e-9) for slope in slopes]
    return timings[int(np.argmax(evidence))] if max(evidence) > 3 else at_end


def _power_from(soc: "pd.Series[float]", battery: Battery) -> "pd.Series[float]":
    step = step_of(soc.index)
    soc = soc.where(soc.between(0, 1)).interpolate(limit=max(HOUR // step, 1), limit_area="inside")
    drained_kw = -soc.diff() * battery.capacity_kwh * battery.initial_health / (step / HOUR)
    efficiency = np.where(drained_kw > 0, battery.discharge_efficiency, 1 / battery.charge_efficiency)
    return (drained_kw * efficiency).clip(-battery.charge_kw, battery.discharge_kw)


def _includes_battery(
    site: Site, frame: pd.DataFrame, net_kw: "pd.Series[float]", battery_kw: "pd.Series[float]"
) -> bool:
    if site.data.load_includes_battery is not None:
        return site.data.load_includes_battery
    running = battery_kw.abs() > 0.02 * frame["load_kw"].abs().mean()
    if not running.any():
        return False
    grid_kw = _exchange_kw(frame)
    if grid_kw is not None and (rest_kw := (net_kw - grid_kw)[running].dropna()).size:
        return bool(rest_kw.abs().mean() < (rest_kw - battery_kw).abs().mean())
    slope = charging_slope(less_usual(net_kw, running.index[running][0]), battery_kw)
    if slope.value - 2 * slope.standard_error < BESIDE / 2 or slope.value < BESIDE:
        return False
    if slope.value < WITHIN and running.sum() > FEW_STEPS:
        raise UserError(
            "The history leaves doubt whether load_kw includes the battery's charging. Under [data], set "
            "load_includes_battery = true if the load is the grid meter's, and else false."
        )
    return slope.value >= WITHIN


def _without_battery(frame: pd.DataFrame, battery_kw: "pd.Series[float]") -> pd.DataFrame:
    """Before its first reading there was no battery. Where one is missing later, the load is not known."""
    last_kw, last_load = battery_kw.dropna().index[-1], frame["load_kw"].dropna().index[-1]
    if last_load - last_kw > METER_LAG:
        raise UserError(
            f"The load includes the battery, whose readings end on {last_kw:%Y-%m-%d}. {ADD_BATTERY}"
        )
    load_kw = frame["load_kw"] + battery_kw.mask(battery_kw.notna().cumsum() == 0, 0.0)
    fed_in_kw = frame["export_kw"] if "export_kw" in frame else -frame.filter(items=["grid_kw"]).sum(axis=1)
    if "pv_kw" in frame and not ((frame["pv_kw"] - fed_in_kw.clip(lower=0)).abs() > 1e-6).any():
        net_kw = load_kw - frame["pv_kw"]  # no generation is metered, and pv_kw is only the surplus
        return frame.assign(load_kw=net_kw.clip(lower=0), pv_kw=(-net_kw).clip(lower=0))
    return frame.assign(load_kw=load_kw.clip(lower=0))
