"""The state at a plan's start. What was measured outranks what was expected."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast.inputs import Inputs
from gridcast.metering import (
    own_charge,
    temperature_columns,
)
from gridcast.runtime.charge import (
    UNPLANNED_HOURS,
    Reckoning,
    charge_from_power,
    charge_log,
    reckon,
)
from gridcast.runtime.cycles import cycles_today
from gridcast.runtime.hidden_battery import require_load_without_battery
from gridcast.runtime.identity import former_name, identity_of
from gridcast.runtime.peaks import PeaksSoFar, peaks_so_far
from gridcast.runtime.state_file import saved_state
from gridcast.site import Site
from gridcast.times import METER_LAG
from gridcast_core.days import HOUR
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import DeviceStates
from gridcast_scheduler.measured import Measured
from gridcast_scheduler.state import Charges, State, charges_by_name

USUAL_CELL_C = 25.0


@dataclass
class Present:
    state: State
    warnings: list[str] = field(default_factory=list)
    """What needs action."""
    notes: list[str] = field(default_factory=list)

    def add(self, found: Reckoning | PeaksSoFar, entries: dict[str, Any], measured: dict[str, Any]) -> None:
        self.state = self.state.model_copy(
            update=entries | {"measured": self.state.measured.model_copy(update=measured)}
        )
        self.warnings += found.warnings
        self.notes += found.notes


def present_state(
    site: Site,
    time: pd.Timestamp,
    inputs: Inputs | None,
    source: State | Path | str | None = None,
    soc: Charges | None = None,
    peak_kw: float | None = None,
) -> Present:
    """Return the state at `time`, from the options, the history, and a saved state, in that order."""
    load_kw = inputs.reading.frame.get("load_kw") if inputs else None
    saved = saved_state(site, source, time, load_kw)
    is_first = saved is None or (saved.is_first and saved.plan is not None and saved.plan.start == time)
    saved = saved or State()
    # A battery that has left the site keeps its age, should it come back.
    taken = {former_name(site, battery, saved) for battery in site.battery}
    absent = {name: log for name, log in saved.measured.charges.items() if name not in taken}
    measured = Measured(site=identity_of(site, load_kw, saved.measured.site), charges=absent)
    changes = {"at": None if is_first else time.to_pydatetime(), "measured": measured}
    present = Present(state_at(site, saved, time).model_copy(update=changes))
    if saved.plan:
        _drop_removed_devices(present, site, taken)
    charges = charges_by_name(site, soc)
    for battery in site.battery:
        _add_charge(present, site, battery, saved, time, inputs, charges.get(battery.name))
        if inputs and battery.max_cycles_per_day:
            used = cycles_today(site, battery, saved, time, inputs)
            present.state = present.state.with_entry("cycles", battery.name, used)
    if inputs and site.data.load_includes_battery is None:
        require_load_without_battery(site, present.state, time, inputs)
    _add_temperatures(present, site, saved, time, inputs)
    if peak_kw is not None and not 0 <= peak_kw < math.inf:
        raise UserError(f"The peak so far is {peak_kw:g} kW. Give the month's highest import, 0 or more.")
    if site.required_tariff().has_demand_charge:
        found = peaks_so_far(site.required_tariff(), saved, present.state.peaks, time, inputs, peak_kw)
        present.add(found, {"peaks": found.peaks}, {"peaks": found.measured})
    return present


def _drop_removed_devices(present: Present, site: Site, taken: set[str]) -> None:
    """Say so once. In a state that the user wrote, such a name may be a slip, and so it stays."""
    for name in present.state.unknown_assets(site):
        for table in DeviceStates.model_fields:
            present.state = present.state.with_entry(table, name, None)
        if name not in taken:
            present.warnings.append(f"The state names '{name}', which the site no longer has.")


def _readings(inputs: Inputs | None, names: list[str], time: pd.Timestamp) -> "pd.Series[float]":
    """Return the first of these columns that has readings before `time`, each at its step's end."""
    if inputs:
        for _, column in inputs.reading.frame.filter(items=names).loc[: time - inputs.step].items():
            if len(readings := column.astype(float).dropna()):
                return readings.set_axis(readings.index + inputs.step)
    return pd.Series(index=pd.DatetimeIndex([], tz=time.tz), dtype=float)


def _add_charge(
    present: Present,
    site: Site,
    battery: Battery,
    saved: State,
    time: pd.Timestamp,
    inputs: Inputs | None,
    soc: float | None,
) -> None:
    readings = _readings(inputs, own_charge(site, battery, inputs.reading.frame) if inputs else [], time)
    if soc is None and len(readings) and not 0 <= readings.iloc[-1] <= 1:
        raise UserError(
            f"The history gives {battery.name} a charge of {readings.iloc[-1]:g}. Give it with --soc."
        )
    if isinstance(battery.cell_temp_c, str):
        temp_c = _readings(inputs, [column_name(battery.cell_temp_c)], time)
        planned_c = saved.plan.columns.get(f"{battery.name}_c") if saved.plan else None
        usual_c = float(np.mean(planned_c or USUAL_CELL_C))
    else:
        temp_c, usual_c = readings.iloc[:0], battery.cell_temp_c
    temp_c = temp_c if len(temp_c) else pd.Series([usual_c], [time])
    log = charge_log(name := former_name(site, battery, saved), saved, time)
    if name != battery.name:
        present.notes.append(f"The battery '{name}' is taken to be '{battery.name}' now, and keeps its age.")
    readings = readings[readings.between(0, 1)]
    if log and inputs and len(site.battery) == 1 and (power_kw := inputs.meter.battery_kw) is not None:
        power_kw = power_kw.shift(freq=inputs.step).loc[:time]
        readings = charge_from_power(battery, log, readings, power_kw)
    found = reckon(battery, log, time, readings, soc, temp_c)
    batteries, charges = present.state.batteries, present.state.measured.charges
    present.add(
        found,
        {"batteries": batteries | {battery.name: found.battery}},
        {"charges": charges | {battery.name: found.log}},
    )


def _add_temperatures(
    present: Present, site: Site, saved: State, time: pd.Timestamp, inputs: Inputs | None
) -> None:
    """A reading's departure from the plan fades as the store's own heat does."""
    plan, stated_at = saved.plan, saved.at or time
    is_stale = (time - stated_at) / HOUR > UNPLANNED_HOURS
    for store in site.thermal:
        readings = _readings(inputs, temperature_columns(store), time)
        temp_c = None if is_stale else present.state.temperatures_c.get(store.name)
        if len(readings) and (plan or temp_c is None or readings.index[-1] > stated_at):
            read_at, read_c = readings.index[-1], float(readings.iloc[-1])
            if plan and temp_c is not None and read_at >= plan.start:
                then_c = store.start_c(state_at(site, saved, read_at))
                temp_c += (read_c - then_c) * store.response((time - read_at) / HOUR)[0]
            elif time - read_at <= (METER_LAG if temp_c is None else 3 * HOUR):
                temp_c = read_c
        present.state = present.state.with_entry("temperatures_c", store.name, temp_c)
