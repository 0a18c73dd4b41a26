"""Days as they were metered, billed with the batteries and without them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from gridcast.inputs import Inputs
from gridcast.metering import ADD_BATTERY, soc_columns
from gridcast.runtime.price_steps import at_price_step
from gridcast.studies.operators import AsMetered, Rule, Stretch
from gridcast.studies.recorded_days import MOST_MISSING, SHORT_GAP
from gridcast.studies.replay import Run, run
from gridcast_core.days import DAY, HOUR, day_start, step_of, steps_between
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_scheduler.assets.renewables import Pv
from gridcast_scheduler.assets.states import BatteryState
from gridcast_scheduler.microgrid import Grid, Microgrid
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff import Tariff
from gridcast_scheduler.tariff.periods import BillingPeriod


@dataclass(frozen=True)
class MeteredMonth:
    first: date
    days: int
    start: State
    """The charges at the start, and the earlier peaks that the month's demand charges look back to."""
    with_battery: Run
    without_battery: Run
    notes: list[str]


def meter_of(inputs: Inputs) -> pd.DataFrame:
    """Return the history's `grid_kw`, its `battery_kw`, and each battery's charge as `<name>_soc`."""
    site, frame, grid_kw = inputs.site, inputs.reading.frame, inputs.meter.grid_kw
    if {"import_kw", "export_kw"} <= set(frame) and "grid_kw" not in frame:
        grid_kw = grid_kw - frame["export_kw"].where(frame["import_kw"].notna()).fillna(0)
    meter = pd.DataFrame({"grid_kw": grid_kw, "battery_kw": inputs.meter.battery_kw}, dtype=float)
    for battery in site.battery:
        if not (charges := frame.filter(items=soc_columns(site, battery))).empty:
            meter[f"{battery.name}_soc"] = charges.iloc[:, 0]
    return meter


def metered_month(inputs: Inputs, meter: pd.DataFrame, month: BillingPeriod) -> MeteredMonth:
    """Bill the month's whole days. Without the batteries, the grid takes the place of their power."""
    site, tariff = inputs.site, inputs.site.required_tariff()
    first, end = _whole_days(meter, month)
    index = steps_between(day_start(first, site.timezone), day_start(end, site.timezone), inputs.step)
    grid_kw, battery_kw, notes = _filled(meter.reindex(index), month)
    if (days := (end - first).days) < month.days:
        notes.insert(
            0, f"Only {days} of the month's {month.days} days were metered. The bill is theirs alone."
        )
    net_kw = grid_kw + battery_kw - site.standby_kw
    if site.pv.inverter_kw and site.dc_coupled and "pv_kw" not in inputs.history:
        notes.append("PV is not metered, so any that the battery kept from being clipped is not counted.")

    # The meter has seen every device and limit already, so only the tariff and the batteries are left.
    bare = Microgrid(timezone=site.timezone, country=site.country, tariff=tariff)
    batteries = tuple(battery.model_copy(update={"dc_coupled": False}) for battery in site.battery)
    limits = {
        "grid": Grid(export_limit_kw=site.grid.export_limit_kw),
        "pv": Pv(curtailable=site.pv.curtailable),
    }
    earlier_kw = meter["grid_kw"].loc[
        day_start(tariff.peaks_since(index[0]), site.timezone) : index[0] - inputs.step
    ]
    start = State(
        batteries=dict(_charges(site, meter.loc[: index[0] - inputs.step].tail(1), battery_kw)),
        peaks=tariff.peaks_from(earlier_kw) if first == month.first_day else {},
    )
    as_metered = AsMetered(bare.model_copy(update={"battery": batteries}), battery_kw)
    with_battery = run(as_metered, _stretches(inputs, net_kw), start)
    unaided_kw = net_kw + _captured_kw(inputs, battery_kw)
    without_battery = run(Rule(bare.model_copy(update=limits)), _stretches(inputs, unaided_kw), start)
    return MeteredMonth(first, days, start, with_battery, without_battery, notes)


def _stretches(inputs: Inputs, net_kw: "pd.Series[float]") -> list[Stretch]:
    columns = inputs.history.reindex(index=net_kw.index, columns=list(map(column_name, inputs.site.columns)))
    actual = columns.assign(load_kw=net_kw.clip(lower=0), pv_kw=(-net_kw).clip(lower=0))
    actual = at_price_step(actual, inputs.site, [inputs.reading.finer])
    return [
        Stretch(Outlook(day, data_step=inputs.step), day)
        for _, day in actual.groupby(pd.DatetimeIndex(actual.index).date)
    ]


def _captured_kw(inputs: Inputs, battery_kw: "pd.Series[float]") -> "pd.Series[float]":
    """Return the charging from PV above a hybrid inverter's limit, which is lost with no battery."""
    site = inputs.site
    pv_kw = inputs.history.reindex(index=battery_kw.index, columns=["pv_kw"]).fillna(0).to_numpy()[:, 0]
    most_kw = np.minimum(site.pv.clipped_kw(pv_kw), sum(battery.charge_kw for battery in site.dc_coupled))
    return (-battery_kw).clip(0, most_kw)


def peaks_of(tariff: Tariff, grid_kw: "pd.Series[float]") -> dict[str, dict[str, Any]]:
    """Return the highest `kw` under each demand charge, or else the highest import, and when it came."""
    index, import_kw = pd.DatetimeIndex(grid_kw.index), grid_kw.to_numpy().clip(0)
    peaks: dict[str, dict[str, Any]] = {}
    for charge in sorted(tariff.demand_charges(index), key=lambda charge: charge.peak_kw(import_kw)):
        highest = np.bincount(charge.window, charge.weight * import_kw[charge.step]).argmax()
        at = index[charge.step[charge.window == highest][0]]
        peaks[charge.name] = {"kw": charge.peak_kw(import_kw), "at": at}
    return peaks or {"all_hours": {"kw": import_kw.max(), "at": index[int(import_kw.argmax())]}}


def _whole_days(meter: pd.DataFrame, month: BillingPeriod) -> tuple[date, date]:
    read = meter["grid_kw"].dropna().index
    if read.empty:
        raise UserError(
            "The history has no readings of the grid or the load. Name their columns under [data]."
        )
    first = max(month.first_day, (read[0] - SHORT_GAP + DAY).date())
    end = min(month.end_day, (read[-1] + step_of(meter.index) + SHORT_GAP).date())
    if end <= first:
        raise UserError(
            f"The readings run from {read[0]:%Y-%m-%d} to {read[-1]:%Y-%m-%d}, so they hold no whole day of "
            f"{month.name}. Choose another --month, or give the service's folder with --archive."
        )
    return first, end


def _filled(
    meter: pd.DataFrame, month: BillingPeriod
) -> tuple["pd.Series[float]", "pd.Series[float]", list[str]]:
    """A gap is filled from the same month, so it sets no peak. The batteries save nothing in one."""
    grid_kw, battery_kw, step = meter["grid_kw"], meter["battery_kw"], step_of(meter.index)
    if battery_kw.isna().all():
        raise UserError(
            f"There are no readings of the battery in {month.name}. {ADD_BATTERY} "
            "If the service ran then, give its folder with --archive."
        )
    if (share := grid_kw.isna().mean()) > MOST_MISSING:
        raise UserError(f"The grid meter is missing in {share:.0%} of {month.name}, too much to bill it.")
    unread = grid_kw.isna() | battery_kw.isna()
    notes = []
    if share:
        notes.append(f"The grid meter is missing in {share:.1%} of the steps, which repeat a nearby week.")
    if battery_kw.isna().any():
        notes.append(
            f"The battery is unread in {battery_kw.isna().mean():.1%} of the steps, and saves nothing there."
        )
    for weeks in (1, -1, 2, -2, 3, -3):
        grid_kw = grid_kw.fillna(grid_kw.shift(weeks * (7 * DAY // step)))
    return grid_kw.interpolate(limit_direction="both"), battery_kw.mask(unread, 0.0), notes


def _charges(
    site: Microgrid, before: pd.DataFrame, battery_kw: "pd.Series[float]"
) -> Iterator[tuple[str, BatteryState]]:
    """Where a charge was not read, take the lowest one that the first day's power allows."""
    step = step_of(battery_kw.index)
    capacity_kwh = sum(battery.capacity_kwh for battery in site.battery)
    drained = max(battery_kw.iloc[: DAY // step].cumsum().max(), 0) * (step / HOUR) / capacity_kwh
    for battery in site.battery:
        read = before.filter(items=[f"{battery.name}_soc"]).to_numpy().ravel()
        is_read = read.size and 0 <= read[0] <= 1
        yield (
            battery.name,
            BatteryState(soc=read[0] if is_read else min(battery.floor_soc + drained, battery.soc_max)),
        )
