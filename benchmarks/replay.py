"""The share of perfect foresight's saving that gridcast keeps on five real sites, over six months each.

    GRIDCAST_DATA=FOLDER python benchmarks/replay.py [CASE ...] [--sites NAME ...]

Nothing is tuned on these sites: policy.py is for that. Forecasts and results are kept in --out, so a run
resumes. Delete its results after a change to the policy, and all of it after one to the forecasts.
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd
from replay_sites import FLAT_WEAR, SITES, battery_of, history_of, kept, site_of

import gridcast

STARTS = {
    "honda_offenbach": "2023-06-01",
    "aew_aargau_b": "2019-06-01",
    "ucsd_student_services": "2019-06-01",
    "ucsd_trade_street": "2018-03-01",
    "reunion_iut_campus": "2022-06-01",
}
WHOLE_YEARS = {"honda_offenbach": "2023-01-01", "reunion_iut_campus": "2022-01-01"}
FIRST_RELEASE = {"honda_offenbach": "2023-08-14", "aew_aargau_b": "2019-08-12"}
"""Where the 84 days begin on which 0.1.0 was scored."""
COMPARED = ["self_consumption", "peak_shaver", "perfect_foresight"]
SAME_BOUND = ("two_halves", "idle_cap", "hourly_plans", "late_meter")
"""Perfect foresight and the rules do in these what they do in `demand_charge`."""
CAR = {"max_kw": 11, "arrive": "08:00", "depart": "17:00", "days": "mon-fri", "energy_kwh": 30}


def cases(name):
    """Return each case's changes to the site file, and its options for `simulate`."""
    *_, capacity_kwh, prices = SITES[name]
    half, rung_kw = battery_of(capacity_kwh / 2) | FLAT_WEAR, capacity_kwh / 10
    steps = [{"from_kw": rung * rung_kw, "fee": 12 * (rung + 1) * rung_kw} for rung in range(30)]
    year = {"start": WHOLE_YEARS.get(name), "days": 364}
    return {
        "demand_charge": ({}, {}),
        "third_of_the_battery": ({"battery": [battery_of(capacity_kwh / 3) | FLAT_WEAR]}, {}),
        "no_demand_charge": ({"tariff": prices}, {}),
        "no_demand_charge_84_days": ({"tariff": prices}, {"start": FIRST_RELEASE.get(name), "days": 84}),
        "two_halves": ({"battery": [half | {"name": "one"}, half | {"name": "two"}]}, {}),
        "idle_cap": ({"demand_response": [{"start": "12:00", "end": "14:00", "cap_kw": 1e5}]}, {}),
        "cars_alone": ({"battery": [], "ev": [CAR | {"name": f"car {k}"} for k in range(3)]}, {}),
        "hourly_plans": ({}, {"replan_hours": 1}),
        "late_meter": ({}, {"issue_time": "14:00", "meter_delay_hours": 24}),
        "yearly_peak": ({"tariff": prices | {"demand": [{"period": "year", "charge_per_kw": 120}]}}, year),
        "stepped_fees": ({"tariff": prices | {"demand": [{"highest_days": 3, "steps": steps}]}}, year),
    }


def figures(name, case, out):
    tables, options = cases(name)[case]
    start = pd.Timestamp(STARTS[name])
    period = {"start": STARTS[name], "days": (start + pd.DateOffset(months=6) - start).days}
    site = site_of(name, FLAT_WEAR, 12, **tables)
    strategies = [] if case in SAME_BOUND else COMPARED
    replay = gridcast.simulate(
        site, **period | options, strategies=strategies, cache=out / "cache", history=history_of(name)
    )
    saved = replay.runs["no_battery"].daily_cost - replay.runs["wear_aware"].daily_cost
    savings = replay.strategies["saving"].drop("no_battery")
    most = (
        savings.pop("perfect_foresight")
        if strategies
        else result(name, "demand_charge", out)["foresight_saves"]
    )
    return {
        "foresight_saves": most,
        **100 * savings / most,
        "worst_month_saves": saved.groupby(pd.DatetimeIndex(saved.index).month).sum().min(),
    }


def result(name, case, out):
    return kept(out / "results" / f"{case}-{name}.json", partial(figures, name, case, out))


def main(options):
    for case in options.cases:
        names = [name for name in options.sites if cases(name)[case][1].get("start", STARTS[name])]
        rows = {name: result(name, case, options.out) for name in names}
        table = pd.DataFrame(rows).T
        table.loc["mean"] = table.mean()
        print(f"\n{case}\n{table.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    every = list(cases("honda_offenbach"))
    parser.add_argument("cases", nargs="*", default=every, help=", ".join(every))
    parser.add_argument("--sites", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--out", type=Path, default=Path("out/replay"))
    main(parser.parse_args())
