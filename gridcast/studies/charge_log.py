"""A real battery's path of charge, from a log of its charge or of its power."""

import numpy as np
import pandas as pd

from gridcast_core.days import DAY, HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_datasets.flows import battery_kw

USUAL_ROUND_TRIP = 0.9
ENOUGH_CYCLES = 20
"""After this many, what the battery holds at the two ends hardly bears on its energy balance."""
DRIFT_SPAN = 7 * DAY
MOST_SWING = 1.1
"""A day's swing may pass the capacity by this factor, for the error in the efficiency."""


def charge_in(log: pd.DataFrame, capacity_kwh: float | None) -> tuple["pd.Series[float]", list[str]]:
    """Return the state of charge, and what was assumed to find it. A logged charge outranks the power."""
    if "soc" in log and log["soc"].count() > 1:
        return log["soc"], []
    if (power_kw := battery_kw(log)) is None:
        raise UserError(
            "The log has no battery. Name its charge with --soc COLUMN, or its power with --battery COLUMN."
        )
    if not (power_kw.min() < 0 < power_kw.max()):
        raise UserError(
            "The battery's power goes only one way. Name both with --battery-charge and --battery-discharge."
        )
    if capacity_kwh is None or not 0 < capacity_kwh < np.inf:
        raise UserError("A log of power needs the battery's capacity, above 0. Give it with --capacity-kwh.")
    return _integrated(power_kw, capacity_kwh)


def _integrated(power_kw: "pd.Series[float]", capacity_kwh: float) -> tuple["pd.Series[float]", list[str]]:
    """Count the energy, at the efficiency that balances it. Errors add up, so each week is centred anew."""
    step = step_of(power_kw.index)
    moved = power_kw * (step / HOUR) / capacity_kwh
    out, into = moved.clip(lower=0), -moved.clip(upper=0)
    round_trip = out.sum() / into.sum()
    if out.sum() - into.sum() > MOST_SWING:
        raise UserError(
            f"The battery gives {round_trip:.0%} of the energy that it takes. Discharge must be positive: "
            "reverse the column, as with --battery=-COLUMN, or check --capacity-kwh."
        )
    is_measured = into.sum() >= ENOUGH_CYCLES
    round_trip = min(round_trip, 1.0) if is_measured else USUAL_ROUND_TRIP
    level = (into * round_trip**0.5 - out / round_trip**0.5).fillna(0).cumsum()
    days = level.groupby(pd.DatetimeIndex(level.index).date)
    if (swing := (days.max() - days.min()).quantile(0.95)) > MOST_SWING:
        raise UserError(
            f"The battery often moves {swing * capacity_kwh:,.0f} kWh one way, more than its capacity of "
            f"{capacity_kwh:g} kWh. Check --capacity-kwh, and the power's unit."
        )
    week = level.rolling(DRIFT_SPAN, center=True)
    middle = ((week.max() + week.min()) / 2).rolling(DRIFT_SPAN, center=True).mean()
    soc = (level - middle + 0.5).clip(0, 1).where(power_kw.notna())
    source = "which balances the log's energy" if is_measured else "since the log is too short to show it"
    note = (
        f"The charge is counted from the power, at a round-trip efficiency of {round_trip:.0%}, {source}. "
        "Power does not show how full the battery was, so each week's range is centred on 50%."
    )
    return soc.set_axis(soc.index + step), [note]
