"""The state that a plan starts from, out of options, a state file and the latest readings."""

import math
from pathlib import Path

import pandas as pd

from gridcast.inputs import DAY, Inputs
from gridcast.site import FLOWS, Site
from gridcast_core.days import HOUR
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.assets.states import BatteryState
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff import Peaks, Tariff

FRESH = HOUR
"""How long a reading of a battery's charge holds."""
METER_LAG = 2 * DAY
"""For this long a new billing month may have no readings, since portals publish late."""


def present_state(
    site: Site,
    time: pd.Timestamp,
    inputs: Inputs | None,
    saved: State | Path | str | None = None,
    soc: float | None = None,
    peak_kw: float | None = None,
) -> tuple[State, list[str]]:
    """Return the state at `time`, and warnings about what it lacks.

    An option comes first, then what a state says was measured, then the history, and last what an
    earlier plan only expected.
    """
    tariff = site.required_tariff()
    state = State.read(Path(saved)) if isinstance(saved, Path | str) else saved or State()
    grid_kw = _measured_grid_kw(inputs, tariff, time) if inputs and tariff.has_demand_charge else None
    state, warnings = state_at(site, state, time, grid_kw), []
    if state.plan is None and state.at is not None and state.at > time + FRESH:
        raise UserError(
            f"The state is of {state.at:%Y-%m-%d %H:%M}, after the plan's start at {time:%Y-%m-%d %H:%M}. "
            "Use an earlier state file, or plan from a later time."
        )
    if state.at is not None and state.at < time - FRESH:
        warnings.append(f"The state is of {state.at:%Y-%m-%d %H:%M}. Check that it still holds.")
    if inputs:
        state = _with_read_charges(site, state, inputs, time)
    if soc is not None:
        state = state.with_soc(site, soc)
    for battery in site.battery:
        state.battery(battery.name)  # ask for a missing charge now, not after training

    if peak_kw is not None and not 0 <= peak_kw < math.inf:
        raise UserError(f"The peak so far is {peak_kw:g} kW. Give the month's highest import, 0 or more.")
    peaks = state.peaks if grid_kw is None else _with_read_peaks(tariff, state, grid_kw)
    if peak_kw is not None:
        peaks = _merged(peaks, tariff.peaks_at(time, peak_kw))
    elif tariff.has_demand_charge:
        warnings += _peak_doubts(tariff, peaks, state, grid_kw, time)
    return state.model_copy(update={"peaks": peaks}), warnings


def _measured_grid_kw(inputs: Inputs, tariff: Tariff, time: pd.Timestamp) -> "pd.Series[float] | None":
    """Return the exchange at the meter: as measured, or else from the load, generation and battery."""
    ratchets = [(tariff.demand_ratchet, tariff.demand_ratchet_months)]
    ratchets += [(charge.ratchet, charge.ratchet_months) for charge in tariff.demand]
    months = 2 + max((months for share, months in ratchets if share), default=0)
    past = inputs.reading.frame.loc[time - 31 * months * DAY : time - inputs.step]
    if len(past) < 2 or "load_kw" not in past:
        return None
    supplied = past.filter(items=[*FLOWS[1:], "battery_kw", "battery_discharge_kw"]).sum(axis=1)
    grid_kw = past["load_kw"] - supplied + past.filter(items=["battery_charge_kw"]).sum(axis=1)
    for metered in ("import_kw", "grid_kw"):
        if metered in past:
            grid_kw = past[metered].fillna(grid_kw)
    # A logger's glitch must not pass for a peak, under which the battery would stop shaving.
    for finding in inputs.screened(time, 31 * months + 90)[1]:
        if finding.kind == "spike" and finding.column in FLOWS:
            grid_kw = grid_kw.mask((past.index >= finding.start) & (past.index < finding.end))
    return grid_kw


def _with_read_charges(site: Site, state: State, inputs: Inputs, time: pd.Timestamp) -> State:
    latest = inputs.history.loc[time - FRESH - inputs.step : time - inputs.step]
    for battery in site.battery:
        names = [column_name(f"{battery.name}_soc"), *(["soc"] if len(site.battery) == 1 else [])]
        readings = latest.filter(items=names).stack().dropna()
        saved = state.batteries.get(battery.name)
        if readings.empty or (saved and state.plan is None):
            continue
        if not 0 <= (soc := float(readings.to_numpy()[-1])) <= 1:
            raise UserError(f"The history gives {battery.name} a charge of {soc:g}. Give it with --soc.")
        read = BatteryState(soc=soc, ageing=saved.ageing if saved else None)
        state = state.with_entry("batteries", battery.name, read)
    return state


def _with_read_peaks(tariff: Tariff, state: State, grid_kw: "pd.Series[float]") -> Peaks:
    """The history gives the peaks that the state lacks, and raises those that have been passed since."""
    peaks = _merged(tariff.peaks_from(grid_kw), state.peaks)
    if state.at is not None:
        for name, months in tariff.peaks_from(grid_kw.where(grid_kw.index >= state.at)).items():
            peaks[name] |= {month: max(peak_kw, peaks[name][month]) for month, peak_kw in months.items()}
    return peaks


def _merged(peaks: Peaks, over: Peaks) -> Peaks:
    return {name: peaks.get(name, {}) | over.get(name, {}) for name in peaks | over}


def _peak_doubts(
    tariff: Tariff, peaks: Peaks, state: State, grid_kw: "pd.Series[float] | None", time: pd.Timestamp
) -> list[str]:
    def has_peak(peaks: Peaks) -> bool:
        return any(months.keys() & peaks.get(name, {}).keys() for name, months in this_month.items())

    this_month = tariff.peaks_at(time, 0)
    if has_peak(state.peaks) or tariff.peaks_at(time - pd.Timedelta(seconds=1), 0) != this_month:
        return []
    last = None if grid_kw is None else grid_kw.last_valid_index()
    if not has_peak(peaks):
        unknown = "This billing month's peak so far is not known"
        if grid_kw is not None and tariff.peaks_at(time - METER_LAG, 0) == this_month:
            raise UserError(f"{unknown}: the history has no reading in it. Add them, or give --peak-kw.")
        return [f"{unknown}, and is taken as 0 kW. Give it with --peak-kw."]
    if isinstance(last, pd.Timestamp) and time - last > METER_LAG:
        return [
            f"The peak so far counts readings up to {last:%Y-%m-%d} only. Give a later one with --peak-kw."
        ]
    return []
