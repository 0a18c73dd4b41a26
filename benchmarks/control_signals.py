"""What the controller keeps on real signals: a load every 30 s, late, and a charge in whole percent.

    GRIDCAST_DATA=FOLDER python benchmarks/control_signals.py

Two weeks teach the forecast, and the next two are run. The battery is simulated. Each set-point answers the
sample before it, and the bill is on 15-minute means.
"""

import os
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from replay_sites import FLAT_WEAR, TIME_OF_USE, battery_of

from gridcast import Readings, Site, SiteRuntime, State
from gridcast.inputs import load_inputs
from gridcast.studies.operators import Planner, Rule, with_batteries
from gridcast.studies.recorded_days import recorded_days
from gridcast.studies.replay import run
from gridcast_scheduler.tariff import bill

FIRST, DAYS, SAMPLE_S, ZONE = date(2014, 6, 17), 14, 30, "Asia/Kolkata"


def samples():
    table = pd.read_csv(Path(os.environ["GRIDCAST_DATA"], "fine/delhi_academic_30s.csv.gz"), index_col=0)
    load_kw = table["load_kw"].set_axis(pd.to_datetime(table.index, utc=True).tz_convert(ZONE))
    return load_kw.resample(f"{SAMPLE_S}s").mean().interpolate().rename_axis("timestamp")


def live_cost(site, stretches, load_kw, grid_lag):
    """With `grid_lag`, the grid meter is one more sample behind the battery's."""
    (battery,), now = site.battery, [0.0]
    runtime = SiteRuntime(site, lambda _: stretch.outlook, clock=lambda: now[0])
    soc, peaks, cost = battery.soc_min, {}, 0.0
    grid_kw, power_kw = [load_kw[str(FIRST)].iloc[0]] * 2, [0.0]
    for stretch in stretches:
        start, day_kw = stretch.actual.index[0], load_kw[str(stretch.actual.index[0].date())].tolist()
        now[0], runtime.state = start.timestamp(), State(peaks=peaks).with_soc(site, round(soc, 2))
        runtime.replan(explain=False)
        for number, sample_kw in enumerate(day_kw):
            now[0], metered_kw = start.timestamp() + SAMPLE_S * number, grid_kw[-1 - grid_lag]
            readings = Readings(metered_kw + power_kw[-1], levels={battery.name: round(soc, 2)})
            runtime.observe(readings, metered_kw, power_kw[-1])
            soc_per_kw = SAMPLE_S / 3600 / battery.capacity_kwh
            gain = battery.gain_kw(runtime.control().power_kw[battery.name]) * soc_per_kw
            gain = min(
                max(gain, battery.soc_min - soc), battery.soc_max - soc
            )  # the battery's own protection
            power_kw.append(
                -gain
                / soc_per_kw
                * (battery.discharge_efficiency if gain < 0 else 1 / battery.charge_efficiency)
            )
            grid_kw.append(sample_kw - power_kw[-1])
            soc += gain
        means_kw = np.reshape(grid_kw[-len(day_kw) :], (len(stretch.actual), -1)).mean(axis=1)
        paid = bill(site.tariff.rates(stretch.actual), means_kw, peaks)
        cost, peaks = cost + paid.total, paid.peaks
    return cost + battery.wear_cost_per_kwh * np.clip(power_kw, 0, None).sum() * SAMPLE_S / 3600


def main():
    load_kw = samples()
    history = load_kw.resample("15min").mean().to_frame("load_kw")
    savings = {}
    for capacity_kwh in range(20, 101, 10):
        tables = {
            "tariff": TIME_OF_USE | {"demand_charge_per_kw": 12},
            "battery": [battery_of(capacity_kwh) | FLAT_WEAR],
        }
        site = Site.parse({"timezone": ZONE, "country": "IN", **tables}, "site")
        days = recorded_days(load_inputs(site, history), FIRST, DAYS, DAYS, cache=Path("out/signals")).days
        stretches, state = [day[0] for day in days], State().with_soc(site, site.battery[0].soc_min)
        bare = run(Rule(with_batteries(site, ())), stretches, state).cost
        costs = (
            run(Planner(site), stretches, state).cost,
            *(live_cost(site, stretches, load_kw, lag) for lag in (0, 1)),
        )
        savings[capacity_kwh] = bare - np.array(costs)
    print("| kWh | Saves on means | Kept, one sample late | Kept, the grid meter two |\n|---|---|---|---|")
    for name, (saving, *live) in (savings | {"All": sum(savings.values())}).items():
        print(f"| {name} | {saving:.0f} |", *(f"{each / saving:.1%} |" for each in live))


if __name__ == "__main__":
    main()
