"""The share of perfect foresight's saving that gridcast's plans attain over 84 real days.

    GRIDCAST_DATA=FOLDER python benchmarks/replay.py [--sites NAME ...] [--replan-hours 3] [--scenarios 0]

Forecasts are kept in --out, so a second run takes only the replays' own time.
"""

import argparse
from pathlib import Path

from replay_sites import history_of, site_of

import gridcast

DAYS = 84
STARTS = {
    "honda_offenbach": "2023-08-14",
    "aew_aargau_b": "2019-08-12",
    "reunion_iut_campus": "2022-08-15",
}
FLAT_WEAR = {"wear_cost_per_kwh": 0.02}


def main(options):
    print("| Site | Demand charge | Perfect foresight saves | Self-consumption | Wear-blind | gridcast |")
    print("|---|---|---|---|---|---|")
    planning = {} if options.scenarios is None else {"scenarios": options.scenarios}
    for name in options.sites:
        history = history_of(name)
        for per_kw in (0, 12):
            site = site_of(name, FLAT_WEAR, per_kw, planning=planning)
            replay = gridcast.simulate(
                site,
                STARTS[name],
                DAYS,
                replan_hours=options.replan_hours,
                cache=options.out / "cache",
                history=history,
            )
            replay.save(options.out / f"{name}-{per_kw}")
            table = replay.strategies
            shares = " | ".join(
                f"{table['share'][way]:.1%}" for way in ("self_consumption", "wear_blind", "wear_aware")
            )
            print(
                f"| {name} | {per_kw} | {table['saving']['perfect_foresight']:,.0f} | {shares} |", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--replan-hours", type=float)
    parser.add_argument("--scenarios", type=int)
    parser.add_argument("--out", type=Path, default=Path("out/replay"))
    main(parser.parse_args())
