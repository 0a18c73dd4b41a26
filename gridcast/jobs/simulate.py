"""Replay real days: plan on what was known, run the controller on what came, and pay the true bill."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.inputs import Inputs, load_inputs
from gridcast.results.simulation import Simulation
from gridcast.runtime.fetched_prices import with_past_prices
from gridcast.site import Site, as_site
from gridcast.studies.issue_times import IssueTimes, parse_clock
from gridcast.studies.recorded_days import MOST_MISSING, Recorded, recorded_days
from gridcast.studies.replay import BASELINE, DEFAULT, FORESIGHT, STRATEGIES, Run, compare
from gridcast.times import parse_day
from gridcast_core.errors import UserError
from gridcast_core.settings import word
from gridcast_scheduler.ageing.stress import Stress
from gridcast_scheduler.assets.states import BatteryState
from gridcast_scheduler.state import State

MOST_DAYS = 3660
RETRAIN_DAYS = 91


def simulate(
    site: Site | Path | str,
    start: date | str,
    days: int,
    soc: float | None = None,
    *,
    replan_hours: float | None = None,
    issue_time: time | str | None = None,
    meter_delay_hours: float = 0,
    forecasts: pd.DataFrame | Path | str | None = None,
    strategies: Sequence[str] | None = None,
    retrain_days: float = RETRAIN_DAYS,
    cache: Path | str | None = None,
    history: pd.DataFrame | None = None,
) -> Simulation:
    """Replay `days` local days from `start`, from no battery at all to perfect foresight.

    Batteries start at `soc`, by default their lowest charge, and the bill starts with no peak. Plans are
    made at midnight or at `issue_time`, and again every `replan_hours`, on readings that are
    `meter_delay_hours` old. `forecasts` is a table or file of your own, to plan on in place of gridcast's.
    `strategies` picks what the default plans are compared with. Forecasts are kept in the folder `cache`.
    """
    site = as_site(site)
    first = parse_day(start, site.timezone)
    if not 1 <= days <= MOST_DAYS:
        raise UserError(
            f"A replay takes 1 to {MOST_DAYS:,} days, not {days:,}. For longer, use `gridcast life`."
        )
    issues = IssueTimes(replan_hours, parse_clock(issue_time), meter_delay_hours)
    strategies = [strategies] if isinstance(strategies, str) else strategies
    chosen = STRATEGIES if strategies is None else [word(name) for name in strategies]
    if unknown := [name for name in chosen if name not in STRATEGIES]:
        raise UserError(f"'{unknown[0]}' is not a strategy. Choose from {', '.join(STRATEGIES)}.")
    if not retrain_days >= 1:
        raise UserError(f"Models cannot be retrained every {retrain_days:g} days. Give 1 or more.")
    if not site.assets:
        raise UserError(
            "The site has nothing to plan. Add a [[battery]] or a flexible device to the site file."
        )
    if soc is not None and not 0 <= soc <= 1:
        raise UserError(f"The state of charge is {soc:g}. Give it as a fraction: 0.5 is half full.")
    tariff = site.required_tariff()
    charges = {b.name: BatteryState(soc=b.floor_soc if soc is None else soc) for b in site.battery}
    inputs = with_past_prices(load_inputs(site, history))
    folder = Path(cache) if cache else None
    recorded = recorded_days(inputs, first, days, retrain_days, issues, folder, forecasts)
    runs = compare(site, recorded.days, State(batteries=charges), chosen, _metered_kw(inputs, recorded))
    parameters = {
        "start": first,
        "days": days,
        "replan_hours": replan_hours,
        "issue_time": f"{issues.issue_time or time(0):%H:%M}",
        "meter_delay_hours": meter_delay_hours,
        "forecasts": "gridcast" if forecasts is None else "given",
        "retrain_days": retrain_days,
        "scenarios": site.planning.scenarios,
        "seed": site.forecast.seed,
    }
    notes = [*tariff.hidden_peaks(inputs.step), *tariff.remarks, *_warnings(site, runs, days, charges)]
    notes += [
        f"{name} does not apply to this site's replay." for name in chosen if strategies and name not in runs
    ]
    notes += [*recorded.notes, *recorded.forecast_notes]
    files = (Path(forecasts).absolute(),) if isinstance(forecasts, Path | str) else ()
    return Simulation(site, _strategies(site, runs), runs, notes, parameters, files)


def _metered_kw(inputs: Inputs, recorded: Recorded) -> "pd.Series[float] | None":
    """Return the real batteries' power, if the history has it for most of the replay."""
    if (power_kw := inputs.meter.battery_kw) is None:
        return None
    within = power_kw.loc[recorded.days[0][0].actual.index[0] : recorded.days[-1][-1].actual.index[-1]]
    return power_kw if within.isna().mean() <= MOST_MISSING and within.abs().max() > 0 else None


def _strategies(site: Site, runs: Mapping[str, Run]) -> pd.DataFrame:
    table = pd.DataFrame({name: run.totals for name, run in runs.items()}).T.rename_axis("strategy")
    table.insert(4, "total", [run.cost for run in runs.values()])
    table.insert(5, "saving", runs[BASELINE].cost - table["total"])
    most = table["saving"].get(FORESIGHT, 0.0)
    table.insert(6, "share", table["saving"] / most if most > 1e-6 else np.nan)
    table["soc_end"] = [run.steps["soc"].iloc[-1] for run in runs.values()]
    if site.battery:
        sizes = [battery.capacity_kwh for battery in site.battery]
        healths = [[b.health(b.ageing_in(run.state)) for b in site.battery] for run in runs.values()]
        mean_health = np.average(healths, axis=1, weights=sizes)
        table["soh_end"] = np.where(table["soc_end"].isna(), np.nan, mean_health)
    return table


def _warnings(
    site: Site, runs: Mapping[str, Run], days: int, charges: Mapping[str, BatteryState]
) -> Iterator[str]:
    own = runs[DEFAULT]
    if hours := own.totals["hours_over_limit"]:
        yield f"Import passed its limit for {hours:g} hours in all."
    if count := own.totals["shortfalls"]:
        yield (
            f"The plans reported {count:g} shortfalls, such as a vehicle not fully charged. No cost "
            "is put on them."
        )
    if count := sum(run.totals["timed_out_plans"] for run in runs.values()):
        yield f"{count:g} plans stopped at planning.time_limit_s, and may not be the best."
    if site.required_tariff().has_demand_charge:
        yield (
            f"Each {'year' if site.required_tariff().has_yearly_charge else 'month'} that the replay touches "
            "pays its whole demand charge, on the replayed days' peak alone."
        )
    if site.outage:
        yield "Load that goes unserved in an outage is counted in summary.json. No cost is put on it."
    if site.devices:
        yield (
            "With flexible devices, perfect foresight plans a few days at a time, so it is not a "
            "strict bound."
        )
    if site.battery and days < 28:
        yield "Energy in store at the start or the end is not paid for, which weighs in so short a replay."
    for battery in (battery for battery in site.battery if battery.fades):
        soc = own.steps["soc" if len(site.battery) == 1 else f"{battery.name}_soc"]
        stress, column = Stress(battery.cell_model), own.steps.get(f"{battery.name}_c", battery.cell_temp_c)
        hours = (soc.index[1] - soc.index[0]).total_seconds() / 3600
        stress.add(np.append(charges[battery.name].soc, soc), hours, np.full(len(soc), column, dtype=float))
        yield from stress.warnings()
