"""How a plan's CPU time grows with wear pricing, scenarios, vehicles and shorter steps.

    GRIDCAST_DATA=FOLDER python benchmarks/scheduler_scaling.py [END OF A CASE'S NAME ...]

The days are those of `scheduler_days.py`. Vehicles are drawn from real workplace sessions. Each scenario adds
to a day's load and PV the difference between two other real days, halved.
"""

import os
import sys
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scheduler_days import BATTERY, PLAIN_SITE, THREE_LOADS, real_days

from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.state import State

FIVE_LOADS = [
    *THREE_LOADS,
    {"name": "washer", "power_kw": 6, "hours": 1.5, "start": "08:00", "end": "18:00"},
    {"name": "chiller", "power_kw": 8, "hours": 6, "interruptible": True},
]


class Case(NamedTuple):
    scenarios: int = 0
    evs: int = 0
    minutes: int = 15
    demand_charge: float = 0
    days: int = 8


CASES = {
    "Wear-priced battery": Case(days=28),
    "20 scenarios": Case(20, days=28),
    "20 scenarios, demand charge": Case(20, demand_charge=12, days=28),
    "20 scenarios, 20 EVs, 5 loads": Case(20, 20),
    "20 scenarios, 20 EVs, 5 loads, demand charge": Case(20, 20, demand_charge=12),
    "20 scenarios, 50 EVs, 5 loads": Case(20, 50, days=4),
    "20 scenarios, 100 EVs, 5 loads": Case(20, 100, days=4),
    "20 scenarios, 200 EVs, 5 loads": Case(20, 200, days=4),
    "20 scenarios, 20 EVs, 5 loads, 5-minute steps": Case(20, 20, minutes=5, days=4),
}


def vehicles(count):
    path = Path(os.environ["GRIDCAST_DATA"], "ev", "us_workplace.csv.gz")
    sessions = pd.read_csv(path, parse_dates=["arrival", "departure"])
    hours = (sessions["departure"] - sessions["arrival"]).dt.total_seconds() / 3600
    same_day = sessions["arrival"].dt.date == sessions["departure"].dt.date
    usable = sessions[same_day & sessions["energy_kwh"].between(2, 11 * hours)]
    return [
        {
            "name": f"car{number}",
            "max_kw": 11,
            "min_kw": 4.14,
            "arrive": f"{session.arrival:%H:%M}",
            "depart": f"{session.departure:%H:%M}",
            "energy_kwh": session.energy_kwh,
        }
        for number, session in enumerate(usable.sample(count, random_state=0).itertuples())
    ]


def outlooks(case):
    days, random, repeats = real_days(), np.random.default_rng(0), 15 // case.minutes
    courses = {name: np.array([day[name].to_numpy().repeat(repeats) for day in days]) for name in days[0]}
    for number in np.linspace(0, len(days) - 1, case.days).round().astype(int):
        index = pd.date_range(days[number].index[0], periods=96 * repeats, freq=f"{case.minutes}min")
        frame = pd.DataFrame({name: values[number] for name, values in courses.items()}, index)
        one, other = random.integers(len(days), size=(2, case.scenarios))
        scenarios = {
            name: np.maximum(courses[name][number] + (courses[name][one] - courses[name][other]) / 2, 0)
            for name in ("load_kw", "pv_kw")
        }
        yield Outlook(frame, scenarios if case.scenarios else {})


def measure(case):
    site = PLAIN_SITE | {
        "battery": [BATTERY],
        "ev": vehicles(case.evs),
        "flexible_load": FIVE_LOADS * bool(case.evs),
    }
    site["tariff"] = site["tariff"] | {"demand_charge_per_kw": case.demand_charge}
    microgrid = Microgrid.parse(site, "benchmark")
    scheduler = Scheduler(microgrid)
    state = State(peaks={"all_hours": {"2019-05": 40, "2019-06": 40}}).with_soc(microgrid, 0.5)
    for outlook in outlooks(case):
        started = process_time()
        plan = scheduler.plan(outlook, state, explain=False)
        yield {"cpu_s": process_time() - started, "gap": plan.gap / abs(plan.saving), "status": plan.status}


def main(wanted):
    print("| Case | Days | CPU s a day, mean | Slowest | First day | Largest gap, of the saving |")
    print("|---|---|---|---|---|---|")
    for name, case in CASES.items():
        if not wanted or any(name.endswith(part) for part in wanted):
            days = pd.DataFrame(measure(case))
            cpu_s, late = days["cpu_s"], (days["status"] != "optimal").sum()
            print(
                f"| {name} | {case.days} | {cpu_s[1:].mean():.3f} | {cpu_s[1:].max():.3f} | {cpu_s[0]:.2f} "
                f"| {days['gap'].max():.2%}{f' ({late} at the time limit)' if late else ''} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
