"""What a stretch of operation cost and did, as a row of figures that can be added up."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridcast.studies.operators import Outcome
from gridcast_core.days import step_of
from gridcast_core.names import GENERATION
from gridcast_scheduler.ageing.wear import life_used
from gridcast_scheduler.arrays import Floats, first_steps
from gridcast_scheduler.assets.base import SLACK, Record
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.simulation.execution import Execution
from gridcast_scheduler.tariff import Peaks, bill

Row = dict[str, float]
HIGHEST = ("peak_kw", "balance_error_kw")
"""These figures are maxima. All others are sums."""


def account(outcome: Outcome) -> Row:
    """Return the figures of one stretch. `wear` is what the cell model found, or the site's flat price."""
    execution = outcome.execution
    horizon, table, cost = execution.horizon, execution.columns, execution.cost
    microgrid, grid_kw, hours = horizon.microgrid, table["grid_kw"], horizon.hours
    run = Record(table, horizon.timeline, horizon.state)
    priced = sum(battery.spending(run).wear for battery in microgrid.battery)
    planned = priced
    if outcome.plan:
        expected = Record(first_steps(outcome.plan.columns, horizon.steps), horizon.timeline, horizon.state)
        planned = sum(battery.spending(expected).wear for battery in microgrid.battery)
    return {
        "energy": cost.energy,
        "demand": cost.demand,
        "other": cost.other + cost.wear - priced,
        "wear": sum(_true_wear(battery, execution) for battery in microgrid.battery),
        "planned_wear": planned,
        "import_kwh": grid_kw.clip(0).sum() * hours,
        "export_kwh": (-grid_kw).clip(0).sum() * hours,
        "curtailed_kwh": table["curtailed_kw"].sum() * hours,
        "unserved_kwh": np.sum(table.get("unserved_kw", 0.0)) * hours,
        "discharged_kwh": sum(table[battery.column].clip(0).sum() for battery in microgrid.battery) * hours,
        "hours_over_limit": (grid_kw > horizon.connection_kw + SLACK).sum() * hours,
        "shortfalls": len(outcome.plan.shortfalls) if outcome.plan else 0,
        "failed_plans": outcome.failure is not None,
        "timed_out_plans": bool(outcome.plan and outcome.plan.status != "optimal"),
        "peak_kw": _peak_kw(execution),
        "balance_error_kw": _balance_error_kw(execution),
    }


def total(rows: Sequence[Row]) -> Row:
    return {key: float((max if key in HIGHEST else sum)(row[key] for row in rows)) for key in rows[0]}


def settle(
    rows: Sequence[Row], executions: Sequence[Execution], peaks: Peaks, whole_years: bool = True
) -> None:
    """Bill the stretches as one, and put the difference from their separate bills in the last row.

    Tiers and minimums settle by the month, net metering by the year, and a meter's window can span two
    stretches. Without `whole_years`, a yearly demand charge is paid only for the months that they touch.
    """
    first = executions[0].horizon
    frame = pd.concat([execution.horizon.frame for execution in executions])
    frame.index = pd.date_range(frame.index[0], periods=len(frame), freq=step_of(first.frame.index))
    grid_kw = np.concatenate([execution.columns["grid_kw"] for execution in executions])
    rates = first.tariff.rates(frame, first.outlook.data_step)
    paid = bill(rates, grid_kw, peaks)
    demand = paid.ratcheted
    for charge, line in zip(rates.demand, paid.lines, strict=True):
        period = charge.fee.period
        touched = sum(period.holds(month.period) for month in rates.months) / period.months
        demand += line.cost * (1 if whole_years or period.months == 1 else touched)
    rows[-1]["energy"] += paid.energy - sum(row["energy"] for row in rows)
    rows[-1]["demand"] += demand - sum(row["demand"] for row in rows)
    rows[-1]["other"] += paid.fixed - sum(execution.horizon.rates.fixed for execution in executions)


def soc_path(battery: Battery, execution: Execution) -> Floats:
    """Return the charge before the first step and after each one."""
    return np.append(
        execution.horizon.state.battery(battery.name).soc, execution.columns[f"{battery.name}_soc"]
    )


def _peak_kw(execution: Execution) -> float:
    """Return the highest import as the meter shows it, averaged over its interval."""
    horizon, import_kw = execution.horizon, execution.columns["grid_kw"].clip(0)
    if horizon.meter_hours <= horizon.hours:
        return float(import_kw.max())
    interval = pd.Timedelta(hours=horizon.meter_hours).round("s")
    return float(pd.Series(import_kw, horizon.frame.index).resample(interval).mean().max())


def _true_wear(battery: Battery, execution: Execution) -> float:
    horizon = execution.horizon
    if battery.wear_cost_per_kwh is not None:
        return battery.spending(Record(execution.columns, horizon.timeline, horizon.state)).wear
    cell, temp_c = battery.cell_model, battery.cell_temperature(horizon.frame)
    resting = cell.calendar_damage(np.array(battery.soc_min), temp_c, horizon.hours / 24).sum()
    used = life_used(cell, battery.ageing_in(horizon.state), battery.ageing_in(execution.state), resting)
    return battery.life_price_per_kwh * battery.capacity_kwh * used


def _balance_error_kw(execution: Execution) -> float:
    table = execution.columns
    supplied = table["grid_kw"] + sum(table.get(name, 0.0) for name in (*GENERATION, "unserved_kw"))
    drawn = sum(asset.sign * table[asset.column] for asset in execution.horizon.microgrid.assets)
    load_kw = table["load_kw"] + table.get("battery_standby_kw", 0.0)
    return float(np.abs(supplied - table["curtailed_kw"] - load_kw - drawn).max())
