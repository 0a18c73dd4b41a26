"""gridcast's scheduler beside EMHASS, on the same 28 real days: the optimum and the CPU time.

EMHASS pins an older NumPy, so it gets an environment of its own:

    python -m venv emhass-env && emhass-env/bin/pip install emhass==0.18.7
    GRIDCAST_DATA=FOLDER python benchmarks/scheduler_emhass.py emhass-env/bin/python
"""

import json
import subprocess
import sys
from pathlib import Path
from time import process_time

import pandas as pd
from scheduler_days import PLAIN_SITE, THREE_LOADS, real_days

from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.state import State

TIGHT_GAP = 1e-6


def gridcast_days(loads):
    microgrid = Microgrid.parse(PLAIN_SITE | {"flexible_load": loads}, "benchmark")
    scheduler, state, rows = Scheduler(microgrid), State().with_soc(microgrid, 0.5), []
    for day in real_days():
        started = process_time()
        plan = scheduler.plan(Outlook(day), state, explain=False)
        assert len(plan.table) == len(day) and not plan.shortfalls
        rows.append({"cost": plan.cost.total, "cpu_s": process_time() - started})
    return pd.DataFrame(rows)


def emhass_days(python, loads, gap):
    worker = Path(__file__).with_name("scheduler_emhass_worker.py")
    job = json.dumps({"loads": loads, "gap": gap})
    done = subprocess.run([python, worker], input=job, stdout=subprocess.PIPE, text=True, check=True)
    return pd.DataFrame(json.loads(done.stdout))


def main(python):
    print(
        "| Site | Scheduler | Total cost | gridcast's cost less this, by day | CPU ms a day | Ratio "
        "| First day, ms |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, loads in (("Battery", []), ("Battery and three flexible loads", THREE_LOADS)):
        ours = gridcast_days(loads)
        runs = {
            "gridcast": ours,
            "EMHASS, its default gap": emhass_days(python, loads, None),
            f"EMHASS, gap {TIGHT_GAP:g}": emhass_days(python, loads, TIGHT_GAP),
        }
        for scheduler, days in runs.items():
            # Each builds its model on the first day, and reuses it from then on.
            cpu_s = days["cpu_s"][1:].mean()
            lead, ratio = ours["cost"] - days["cost"], cpu_s / ours["cpu_s"][1:].mean()
            print(
                f"| {name} | {scheduler} | {days['cost'].sum():.2f} | {lead.min():+.3f} to {lead.max():+.3f} "
                f"| {1000 * cpu_s:.1f} | {ratio:.1f} | {1000 * days['cpu_s'][0]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1])
