"""Whether a stronger inverter on the same cells ever lowers the replayed saving, on five real sites.

    GRIDCAST_DATA=FOLDER python benchmarks/stronger_inverter.py

The sites, their six months and their forecasts are those of replay.py. It resumes from --out.
"""

import argparse
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd
from replay import STARTS
from replay_sites import FLAT_WEAR, history_of, kept, site_of

from gridcast.inputs import load_inputs
from gridcast.jobs.simulate import RETRAIN_DAYS
from gridcast.studies.operators import Planner, Rule, with_batteries
from gridcast.studies.recorded_days import recorded_days
from gridcast.studies.replay import run
from gridcast_scheduler.state import State

HOURS = (4, 2, 1, 0.5)
"""The capacity over the power."""


def savings(name, cache):
    """Return the saving after wear with each inverter, weakest first."""
    site, first = site_of(name, FLAT_WEAR, 12), date.fromisoformat(STARTS[name])
    count = ((first + pd.DateOffset(months=6)).date() - first).days
    days = recorded_days(load_inputs(site, history_of(name)), first, count, RETRAIN_DAYS, cache=cache).days
    stretches, (battery,) = [stretch for day in days for stretch in day], site.battery
    start = State().with_soc(site, battery.soc_min)
    bare = run(Rule(with_batteries(site, ())), stretches, start).cost
    stronger = (battery.resized(1, battery.capacity_kwh / battery.power_kw / hours) for hours in HOURS)
    return [bare - run(Planner(with_batteries(site, [each])), stretches, start).cost for each in stronger]


def main(out):
    print(f"| Site | {' | '.join(f'{hours:g} h' for hours in HOURS)} | Largest fall |")
    print("|---" * (len(HOURS) + 2) + "|")
    for name in STARTS:
        saved = pd.Series(kept(out / f"results/inverter-{name}.json", partial(savings, name, out / "cache")))
        amounts, fall = " | ".join(f"{each:,.0f}" for each in saved), (1 - saved / saved.cummax()).max()
        print(f"| `{name}` | {amounts} | {fall:.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/replay"))
    main(parser.parse_args().out)
