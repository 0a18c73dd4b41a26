"""A month of a real building through the service, beside `simulate` on the same days: saving and memory.

python benchmarks/service_month.py [DAYS]
"""

import asyncio
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from replay_sites import history_of, site_of

import gridcast
from gridcast.service.api import create_app
from gridcast.service.archive import Archive
from gridcast.service.planning import PlanQueue
from gridcast.service.service import Service
from gridcast.service.simulated import SimulatedBuilding
from gridcast.service.stepped import SteppedClock
from gridcast_scheduler.tariff import bill

NAME, FIRST, STEP_S = "aew_aargau_b", "2019-06-01", 900
REPLAN_HOURS, SAMPLE_S, WEAR, SOC = 6, 60, 0.02, 0.1


class MeteredBuilding(SimulatedBuilding):
    """It plays recorded flows, and adds up the true powers of each step."""

    def __init__(self, site, flows):
        self.start, self.rows = flows.index[0].timestamp(), flows[["load_kw", "pv_kw"]].to_numpy().tolist()
        self.grid_kw, self.discharge_kw = np.zeros((2, len(flows)))
        super().__init__(site, lambda now: self.rows[self.step(now)], SOC, SAMPLE_S)

    def step(self, now):
        return max(int((now - 1 - self.start) // STEP_S), 0)

    def sample(self, now):
        shown = super().sample(now)
        if now > self.start:
            self.grid_kw[self.step(now)] += self.powers["grid_kw"] * SAMPLE_S / STEP_S
            self.discharge_kw[self.step(now)] += max(self.powers["battery_kw"], 0) * SAMPLE_S / STEP_S
        return shown


async def serve(site, folder, building, days):
    clock, memory_mb = SteppedClock(building.start), []
    with Archive(folder, create=True) as archive:
        service = Service(
            site, archive, clock, control=True, links=[building], planning=PlanQueue(niceness=0)
        )
        create_app(service, "unused").openapi()  # so that the memory includes the web server's
        async with service.running():
            for _ in range(days):
                await clock.run_for(86_400, service)
                memory_mb.append(round(psutil.Process().memory_info().rss / 1e6))
        print("Memory at each day's end, MB:", *memory_mb)
        print("Plans:", sum(1 for _ in archive.plans()))
        print("Alarms:", [event.text for event in archive.events() if event.kind == "alarm"])
    print(f"Archive: {archive.path.stat().st_size / 1e6:.1f} MB")
    print(f"CPU time without the worker: {time.process_time():.0f} s")


def main(days):
    with TemporaryDirectory() as folder:
        folder = Path(folder)
        site = site_of(
            NAME,
            {"wear_cost_per_kwh": WEAR},
            12,
            data={"history": folder / "history.csv"},
            forecast={"model": "seasonal_naive", "stale_days": 91, "folder": folder / "models"},
            service={"replan_minutes": 60 * REPLAN_HOURS, "replan_soc_gap": 1, "control_seconds": 120},
        )
        table = history_of(NAME)
        table = table.set_index(pd.to_datetime(table.pop("timestamp"), utc=True).dt.tz_convert(site.timezone))
        start = pd.Timestamp(FIRST, tz=site.timezone)
        flows = table.loc[start:].iloc[: days * 86_400 // STEP_S]
        table[table.index < start].to_csv(folder / "history.csv")
        building = MeteredBuilding(site, flows)
        asyncio.run(serve(site, folder, building, days))

        rates = site.tariff.rates(flows)
        paid, unaided = bill(rates, building.grid_kw), bill(rates, flows["load_kw"] - flows["pv_kw"])
        wear = WEAR * building.discharge_kw.sum() * STEP_S / 3600
        served = {
            "energy": paid.energy,
            "demand": paid.demand,
            "wear": wear,
            "saving": unaided.total - paid.total - wear,
        }
        results = pd.DataFrame([served], ["service"])
        options = {"replan_hours": REPLAN_HOURS, "strategies": [], "history": table}
        replay = gridcast.simulate(site, FIRST, days, SOC, **options)
        results.loc["simulate"] = replay.strategies.loc["wear_aware", list(served)]
    print(results.round(1).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
