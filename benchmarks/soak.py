"""Plan thousands of days on real loads, under every kind of tariff, and count whatever goes wrong.

    GRIDCAST_DATA=FOLDER python benchmarks/soak.py [MINUTES]

Each finished case is kept in out/soak/, so a run that stops after MINUTES is carried on by the next.
"""

import json
import os
import sys
import time
import traceback
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast_core.days import day_steps, step_of
from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.check import check_physics
from gridcast_scheduler.errors import PlanningFailed, PlanRejected
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.policy.self_consumption import execute_unplanned
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.execution import execute
from gridcast_scheduler.state import State

DATA, OUT = Path(os.environ["GRIDCAST_DATA"]), Path("out/soak")
DAYS, SIZES = 112, (0.1, 0.5, 1, 2)
# The time zone, the year, and the usual battery's kWh.
SITES = {
    "aew_aargau_b": ("Europe/Zurich", 2019, 100),
    "honda_offenbach": ("Europe/Berlin", 2023, 500),
    "ucsd_trade_street": ("America/Los_Angeles", 2017, 200),
    "rye_microgrid": ("Europe/Oslo", 2020, 100),
    "ucsd_student_services": ("America/Los_Angeles", 2019, 150),
}
FIRST_DAYS = ("02-10", "05-20", "09-05")
COUNTS = ("days", "exceptions", "rejected", "fallbacks", "timed_out", "broke_limits")


def tariffs(peak_kw, month_kwh):
    """Steps and tiers are scaled to the site, so that its plans meet their edges."""
    two_prices = {"import_price": 0.16, "export_price": 0.06}
    two_prices["period"] = [{"days": "mon-fri", "start": "07:00", "end": "20:00", "import_price": 0.26}]
    market = {"import_price": "spot", "import_adder_per_kwh": 0.12, "export_price": "spot"}
    steps = [{"from_kw": peak_kw * k / 6, "fee": 2 * peak_kw * (k + 1)} for k in range(7)]
    tiers = [{"from_kwh": month_kwh, "import_price": 0.3}]
    return {path.stem: {"urdb": path} for path in sorted(DATA.glob("tariffs/*.json"))} | {
        "two prices, demand": two_prices | {"demand_charge_per_kw": 12},
        "two prices, ratchet": two_prices | {"demand_charge_per_kw": 12, "demand_ratchet": 0.8},
        "two prices, yearly peak": two_prices | {"demand": [{"period": "year", "charge_per_kw": 120}]},
        "market, VAT": market | {"import_factor": 1.19, "reexport": False},
        "market, stepped fees": market | {"demand": [{"highest_days": 3, "steps": steps}]},
        "tiers, minimum": {"import_price": 0.15, "tier": tiers, "minimum_per_month": 0.1 * month_kwh},
    }


def readings(name):
    """Gaps are filled from the week before. The prices are Germany's of 2024, by the hour of the year."""
    table = pd.read_csv(DATA / f"sites/{name}.csv.gz", index_col="timestamp")
    table = table.filter(items=["load_kw", "pv_kw", "wind_kw"])
    table.index = pd.to_datetime(table.index, utc=True).tz_convert(SITES[name][0]).as_unit("us")
    table = table.fillna(table.shift(pd.Timedelta(weeks=1) // step_of(table.index))).ffill().fillna(0)
    prices = pd.read_csv(DATA / "prices/de_lu_day_ahead_2021_2025.csv.gz", index_col="timestamp")
    prices = prices.loc[prices.index.str.startswith("2024"), "price_per_kwh"].to_numpy()
    return table.assign(spot=prices[(table.index.day_of_year - 1) * 24 + table.index.hour])


def naive_outlook(table, index, scenarios):
    """The forecast is the week before. Each scenario adds the error that this made on an earlier day."""
    per_day, first = pd.Timedelta(days=1) // step_of(index), table.index.get_loc(index[0])
    flows = table.drop(columns="spot")

    def earlier(name, days):
        return flows[name].to_numpy()[first - days * per_day :][: len(index)]

    frame = table.loc[index].assign(**{name: earlier(name, 7) for name in flows})
    paths = {
        name: np.clip(
            [earlier(name, 7) + earlier(name, k) - earlier(name, k + 7) for k in range(2, 22)], 0, None
        )
        for name in flows
        if scenarios
    }
    return Outlook(frame, paths, past=flows.iloc[first - 28 * per_day : first])


def soak(microgrid, table, first_day, scenarios):
    scheduler, counts, faults = Scheduler(microgrid), Counter(), []
    state = State().with_soc(microgrid, 0.5)
    for number, day in enumerate(pd.date_range(first_day, periods=DAYS).date):
        index = day_steps(day, microgrid.timezone, step_of(table.index))
        actual, counts["days"] = table.loc[index], number + 1
        try:
            plan = scheduler.plan(naive_outlook(table, index, scenarios), state, explain=number % 7 == 0)
            done = execute(microgrid, plan, actual)
            counts["timed_out"] += plan.status != "optimal"
        except Exception as error:
            kind = "fallbacks" if isinstance(error, PlanningFailed) else "exceptions"
            counts["rejected" if isinstance(error, PlanRejected) else kind] += 1
            faults.append(f"{day}: {traceback.format_exc()}")
            done = execute_unplanned(microgrid, actual, state, None)
        try:
            check_physics(microgrid, Record(done.columns, done.horizon.timeline, state))
        except PlanRejected as error:
            counts["broke_limits"] += 1
            faults.append(f"{day}: as controlled, {error}")
        state = done.state
    return {key: counts[key] for key in COUNTS} | {"faults": faults}


def run_case(number, tariff, size):
    """Sites, seasons, the price of wear and the use of scenarios take turns from case to case."""
    name = list(SITES)[number % len(SITES)]
    (timezone, year, usual_kwh), table = SITES[name], readings(name)
    import_kw = (table["load_kw"] - table.filter(items=["pv_kw", "wind_kw"]).sum(axis=1)).clip(0)
    battery = {"capacity_kwh": size * usual_kwh}
    battery |= dict.fromkeys(("charge_kw", "discharge_kw"), size * usual_kwh / 2)
    battery |= {"wear_cost_per_kwh": 0.02} if number % 3 == 0 else {"replacement_cost_per_kwh": 250}
    content = {"timezone": timezone, "battery": [battery], "pv": {"curtailable": True}}
    content["tariff"] = tariffs(import_kw.max(), 730 * import_kw.mean())[tariff]
    first_day, started = f"{year}-{FIRST_DAYS[number // 2 % len(FIRST_DAYS)]}", time.process_time()
    result = soak(Microgrid.parse(content, tariff), table, first_day, number % 7 != 0)
    return {"tariff": tariff, "size": size, "site": name, **result, "cpu_s": time.process_time() - started}


def main(minutes):
    OUT.mkdir(parents=True, exist_ok=True)
    deadline, results = time.monotonic() + 60 * minutes, []
    cases = list(product(tariffs(1, 1), SIZES))
    for number, case in enumerate(cases):
        path = OUT / f"{number}.json"
        if not path.exists() and time.monotonic() < deadline:
            path.write_text(json.dumps(run_case(number, *case), indent=1))
        results += [json.loads(path.read_text())] if path.exists() else []
    table = pd.DataFrame(results).groupby("tariff", sort=False)[[*COUNTS, "cpu_s"]].sum()
    table.loc["all"] = table.sum()
    print(table.round().astype(int).to_string(), f"\n{len(results)} of {len(cases)} cases are done.")
    for result in (result for result in results if result["faults"]):
        print(f"{result['tariff']}, {result['site']}, size {result['size']}: {result['faults'][0]}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else np.inf)
