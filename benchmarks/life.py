"""A 15-year life on Honda's measured load and PV and the German market's prices.

    GRIDCAST_DATA=FOLDER python benchmarks/life.py

It resumes from --out. Memory is measured only for the cases that this run computes.
"""

import argparse
import resource
from pathlib import Path

from replay_sites import history_of, site_of

import gridcast

SITE = "honda_offenbach"
WEAR = {"cell": "lfp_naumann", "replacement_cost_per_kwh": 300}


def honda(every_day=False):
    """No service life cuts a battery's life short, or caps its residual value."""
    finance = {"service_life_years": 100}
    return site_of(SITE, WEAR, life={"retrain_days": 365, "plan_every_day": every_day} | finance)


def main(options):
    study = gridcast.life(
        honda(options.every_day),
        options.years,
        sweep={"wear_price": options.wear_price},
        cache=options.out / "cache",
        workers=1,
        history=history_of(SITE),
    )
    study.save(options.out)
    print("| Case | Days to 80% | Saving, year 1 | Saving a year | Replaced | NPV | Planned wear / found |")
    print("|---|---|---|---|---|---|---|")
    for case, life in study.lives.items():
        figures = life.figures
        planned = figures["planned_wear"] / figures["wear"]
        days = figures["days_to_80"] or f"~{figures['projected_days_to_80']}"
        money = " | ".join(
            f"{figures[key]:,.0f}" for key in ("first_year_saving", "saving_per_year", "replacements", "npv")
        )
        print(f"| {case.name} | {days} | {money} | {planned:.3f} |")
    print(f"\nRepeated days: {study.recorded[0]} to {study.recorded[1]}. {study.recommendation}")
    used = [resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    own_s, worker_s = (each.ru_utime + each.ru_stime for each in used)
    print(f"CPU: {own_s:.0f} s for the forecasts and {worker_s:.0f} s for the cases.")
    print(f"The largest process held {max(each.ru_maxrss for each in used) / 1024:.0f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=float, default=15)
    parser.add_argument("--wear-price", nargs="*", type=float, default=[])
    parser.add_argument("--every-day", action="store_true", help="Plan every day, and project none")
    parser.add_argument("--out", type=Path, default=Path("out/life-benchmark"))
    main(parser.parse_args())
