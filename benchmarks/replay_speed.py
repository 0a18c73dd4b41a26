"""The CPU time of a replayed day beside EMHASS's for a plain one.

    GRIDCAST_DATA=FOLDER python benchmarks/replay_speed.py emhass-env/bin/python

A replayed day is the plan, the controller, the bill and the ageing, at 15 minutes with depth-priced wear.
Forecasts are naive, and made beforehand. scheduler_emhass.py says how to set EMHASS up.
"""

import gc
import sys
from datetime import date
from pathlib import Path
from time import process_time

from replay_sites import history_of, site_of
from scheduler_emhass import emhass_days

from gridcast.inputs import load_inputs
from gridcast.studies.operators import Planner
from gridcast.studies.recorded_days import recorded_days
from gridcast.studies.replay import run
from gridcast_scheduler.state import State

SITE, FIRST, DAYS = "aew_aargau_b", date(2019, 5, 13), 28
WEAR = {"cell": "lfp_naumann", "replacement_cost_per_kwh": 300}
CACHE = Path("out/replay/cache")


def days_of(site):
    site = site.model_copy(update={"forecast": site.forecast.model_copy(update={"model": "seasonal_naive"})})
    return recorded_days(load_inputs(site, history_of(SITE)), FIRST, DAYS, DAYS, cache=CACHE).days


def day_ms(site):
    planner, stretches = Planner(site), [day[0] for day in days_of(site)]
    # The first day builds the model, as EMHASS's does.
    state = run(planner, stretches[:1], State().with_soc(site, 0.5)).state
    gc.collect()  # what the forecasts left
    started = process_time()
    run(planner, stretches[1:], state)
    return 1000 * (process_time() - started) / (DAYS - 1)


def main(python):
    emhass_ms = 1000 * emhass_days(python, [], None)["cpu_s"][1:].mean()
    print(f"| Day | CPU ms | Share of EMHASS |\n|---|---|---|\n| EMHASS, plain | {emhass_ms:.0f} | 1 |")
    one_forecast = site_of(SITE, WEAR, planning={"scenarios": 0})
    sites = {
        "One forecast": one_forecast,
        "Default scenarios": site_of(SITE, WEAR),
        "Default scenarios, demand charge": site_of(SITE, WEAR, 12),
    }
    for name, site in sites.items():
        ms = day_ms(site)
        print(f"| {name} | {ms:.0f} | {ms / emhass_ms:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
