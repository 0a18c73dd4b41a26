"""A battery's charge and age now, by dead reckoning: its last reading, moved on by what was planned since."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate

import numpy as np
import pandas as pd

from gridcast.times import METER_LAG
from gridcast_core.days import DAY, HOUR
from gridcast_core.errors import UserError
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import BatteryState
from gridcast_scheduler.measured import ChargeLog, PlannedStep
from gridcast_scheduler.state import State

LOGGED = METER_LAG + 24 * HOUR
UNPLANNED_HOURS = 1.0
"""With no orders to go by, a reading holds this long. A usual battery can move by half in that time."""
LARGE_MOVE = 0.25
"""A change of charge that forecast errors alone rarely undo."""
STANDSTILL = 0.05
"""Readings within this of each other show a battery at rest."""


@dataclass(frozen=True)
class Reckoning:
    battery: BatteryState
    log: ChargeLog
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def charge_log(name: str, saved: State, time: pd.Timestamp) -> ChargeLog | None:
    """Return what a saved state knows of a battery up to `time`."""
    plan, stated_at = saved.plan, _utc(saved.at or time)
    if plan is None or f"{name}_soc" not in plan.columns:
        return _log_without_plan(saved.measured.charges.get(name), saved.batteries.get(name), stated_at, time)
    start, step, before = _utc(plan.start), timedelta(minutes=plan.step_minutes), plan.before.battery(name)
    log = saved.measured.charges.get(name) or ChargeLog(since=start, battery=before)
    soc = np.append(before.soc, plan.columns[f"{name}_soc"])
    edges = [start + number * step for number in range(plan.steps + 1)]
    planned = tuple(
        PlannedStep(min(end, _utc(time)), share * (step / HOUR), share * change)
        for begin, end, change in zip(edges, edges[1:], np.diff(soc).round(9).tolist(), strict=False)
        if (share := min((_utc(time) - begin) / step, 1)) > 0
    )
    # A charge that is not the plan's own was measured or typed.
    stated = saved.batteries.get(name)
    expected = np.interp((stated_at - start) / step, range(len(soc)), soc)
    given = (
        {stated_at: stated.soc} if stated and stated_at <= time and abs(stated.soc - expected) > 1e-6 else {}
    )
    return log.model_copy(update={"planned": log.planned + planned, "given": log.given | given})


def _log_without_plan(
    log: ChargeLog | None, stated: BatteryState | None, stated_at: datetime, time: pd.Timestamp
) -> ChargeLog | None:
    """A stated charge continues the log, unless it comes with an age of its own or is from before it."""
    if log is None or log.since > min(stated_at, time) or (stated and stated.ageing != log.battery.ageing):
        return ChargeLog(since=stated_at, battery=stated) if stated else None
    given = {at: soc for at, soc in log.given.items() if at <= time}
    given |= {min(stated_at, _utc(time)): stated.soc} if stated else {}
    return log.model_copy(update={"given": given, "planned": tuple(s for s in log.planned if s.end <= time)})


def charge_from_power(
    battery: Battery, log: ChargeLog, readings: "pd.Series[float]", power_kw: "pd.Series[float]"
) -> "pd.Series[float]":
    """Return the readings, continued by coulomb counting for as long as the measured power goes on.

    `power_kw` is regular and indexed by its steps' ends. In its gaps the plans are taken as followed.
    """
    if (measured_kw := power_kw.dropna()).empty:
        return readings
    end = measured_kw.index[-1]
    last_read = dict(zip(map(_utc, readings.index[-1:]), readings.tolist()[-1:], strict=True))
    known: dict[datetime, float] = {log.since: log.battery.soc} | last_read | log.given
    start = max((at for at in known if at <= end), default=end)
    if start == end or (len(readings) and readings.index[-1] >= end):
        return readings
    power_kw = power_kw.loc[min(start, end - LOGGED) : end]
    hours = _hours(power_kw.index, end)
    kw = power_kw.to_numpy()[1:]
    drained_kw = np.where(kw > 0, kw / battery.discharge_efficiency, kw * battery.charge_efficiency)
    rises = -drained_kw * np.diff(hours) / battery.present_kwh(State(batteries={battery.name: log.battery}))
    rises = np.where(np.isnan(rises), np.diff(planned_soc(log, end, hours)), rises)
    moved = np.append(0, rises.cumsum())
    counted = _path(battery, pd.Series([known[start]], _hours([start], end)), hours, moved)
    return readings.combine_first(pd.Series(counted, power_kw.index))


def reckon(
    battery: Battery,
    log: ChargeLog | None,
    time: pd.Timestamp,
    readings: "pd.Series[float]",
    given: float | None,
    temp_c: "pd.Series[float]",
) -> Reckoning:
    """`readings` of the charge and the cells' `temp_c` are indexed by when they held, up to `time`."""
    if log is None:
        if given is None and readings.empty:
            State().battery(battery.name)  # asks for it
        since, first_soc = (readings.index[-1], readings.iloc[-1]) if given is None else (time, given)
        log = ChargeLog(since=_utc(since), battery=BatteryState(soc=first_soc))
    if given is not None:
        log = log.model_copy(update={"given": log.given | {_utc(time): given}})
    known = pd.Series([log.battery.soc], _hours([log.since], time))
    later = readings[readings.index > log.since]
    for times, values in ((later.index, later), (list(log.given), list(log.given.values()))):
        known = pd.Series(np.array(values, float), _hours(times, time)).combine_first(known)
    age_hours = -known.index[-1]
    warnings, notes = _doubts(battery, log, time, readings, age_hours)

    # The log moves on to the meter's last reading. Whatever is later may still be replaced.
    settled = max(log.since, _utc(time - LOGGED), *map(_utc, later.index[-1:]))
    ends, settled_at = _hours([step.end for step in log.planned], time), _hours([settled], time)[0]
    hours = np.unique([*known.index, *ends[ends > known.index[0]], settled_at, 0.0])
    soc = _path(battery, known, hours, planned_soc(log, time, hours))
    temps_c = np.interp(hours[1:], _hours(temp_c.index, time), temp_c)

    def aged_until(hour: float) -> BatteryState:
        steps = int(np.searchsorted(hours, hour))
        ageing = log.battery.ageing
        if steps:
            start = ageing or battery.new_ageing()
            ageing = battery.aged(start, soc[: steps + 1], np.diff(hours)[:steps], temps_c[:steps])
        return BatteryState(soc=soc[steps], ageing=ageing)

    kept = ChargeLog(
        since=settled,
        battery=aged_until(settled_at),
        given={at: value for at, value in log.given.items() if at >= settled},
        planned=tuple(step for step in log.planned if step.end > time - LOGGED),
        capacity_kwh=battery.capacity_kwh,
    )
    return Reckoning(aged_until(0.0), kept, warnings, notes)


def has_run(log: ChargeLog) -> bool:
    """Whether the charges that the user gave over several days show a battery at work."""
    given = log.given
    return (
        len(given) > 2
        and max(given) - min(given) > DAY
        and max(given.values()) - min(given.values()) > LARGE_MOVE
    )


def planned_soc(log: ChargeLog, time: pd.Timestamp, hours: Floats) -> Floats:
    """Return the sum of the planned changes of charge up to each of some hours, counted from `time`."""
    if not log.planned:
        return np.zeros(len(hours))
    ends, lengths, changes = zip(*log.planned, strict=True)
    shares_run = np.clip(1 + (hours[:, None] - _hours(ends, time)) / lengths, 0, 1)
    return np.asarray(shares_run @ changes)


def _path(battery: Battery, known: "pd.Series[float]", hours: Floats, planned: Floats) -> Floats:
    """Between readings the plan's shape is bent to meet them. After the last, its changes add up."""
    departures = known.to_numpy() - np.interp(known.index, hours, planned)
    soc = np.clip(planned + np.interp(hours, known.index, departures), 0, 1)
    last = int(np.searchsorted(hours, known.index[-1]))
    lowest, highest = min(battery.soc_min, soc[last]), max(battery.soc_max, soc[last])
    soc[last:] = list(
        accumulate(
            np.diff(planned[last:]),
            lambda now, rise: np.clip(now + rise, lowest, highest),
            initial=known.iloc[-1],
        )
    )
    return np.asarray(soc)


def _doubts(
    battery: Battery, log: ChargeLog, time: pd.Timestamp, readings: "pd.Series[float]", age_hours: float
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Ask where the charge cannot be known. Return the warnings and the notes where it can."""
    name, when = battery.name, f"{time - age_hours * HOUR:%Y-%m-%d %H:%M}"
    ask = "Give it with --soc, or bring the history's charge up to date."
    ends = _hours([step.end for step in log.planned], time)
    planned_hours = np.clip(ends + age_hours, 0, [step.hours for step in log.planned]).sum()
    if (unplanned := age_hours - planned_hours) > UNPLANNED_HOURS + 1e-6:
        raise UserError(
            f"The charge of the battery '{name}' is not known: since {when} it has gone {unplanned:.3g} "
            f"hours with neither a reading nor a plan. {ask}"
        )
    warnings = []
    if len(readings) and (stopped := _stopped_since(log, time, readings)):
        words = (
            f"{name} has stood at {readings.iloc[-1]:.0%} since {stopped:%Y-%m-%d %H:%M}, against its plans."
        )
        if np.ptp(planned_soc(log, time, np.array([-age_hours, *ends[ends > -age_hours]]))) > LARGE_MOVE:
            raise UserError(f"{words} Whether it has run since {when} is not known. {ask}")
        warnings.append(f"{words} Check that it follows its orders.")
    if len(readings) and age_hours * HOUR > METER_LAG:
        warnings.append(f"The charge of {name} was last read on {readings.index[-1]:%Y-%m-%d}. {ask}")
    notes = [f"The charge of {name} supposes that its plans have been followed since {when}."]
    return tuple(warnings), tuple(notes if planned_hours else ())


def _stopped_since(log: ChargeLog, time: pd.Timestamp, readings: "pd.Series[float]") -> pd.Timestamp | None:
    """Return since when the readings have stood still, if plans have wanted a whole cycle of them."""
    moved = np.flatnonzero((readings - readings.iloc[-1]).abs() > STANDSTILL)
    still = readings.index[moved[-1] + 1 if len(moved) else 0 :]
    if still[-1] < time - LOGGED:
        return None
    changes = np.diff(planned_soc(log, time, _hours(still[still >= time - LOGGED], time)))
    return still[0] if min(changes.clip(0).sum(), -changes.clip(max=0).sum()) > LARGE_MOVE else None


def _hours(times: "Sequence[datetime] | pd.Index", time: pd.Timestamp) -> Floats:
    return np.asarray((pd.to_datetime(list(times), utc=True) - time) / HOUR, dtype=float)


def _utc(time: datetime) -> datetime:
    return pd.Timestamp(time).to_pydatetime().astimezone(UTC)
