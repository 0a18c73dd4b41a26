"""Turn a log of charging sessions into [[ev]] tables: the typical session of each part of the day.

    python ev_patterns.py SESSIONS.csv NAME FROM_HOUR TO_HOUR [TO_HOUR ...]

The log needs the columns arrival, departure and energy_kwh, with local times.
"""

import sys

import pandas as pd


def main(path, name, *hours):
    log = pd.read_csv(path).dropna(subset=["arrival", "departure"])
    arrival, departure = (pd.to_datetime(log[key].str[:19]) for key in ("arrival", "departure"))
    log = log.assign(arrive=arrival - arrival.dt.normalize(), stay=departure - arrival)
    usual = (arrival.dt.day_of_week < 5) & (log["energy_kwh"] > 1) & (log["stay"] < pd.Timedelta(days=1))
    parts = pd.cut(log["arrive"], pd.to_timedelta([float(hour) for hour in hours], unit="h"))
    for number, (_, sessions) in enumerate(log[usual].groupby(parts), start=1):
        arrive = pd.Timestamp(0) + sessions["arrive"].median()
        depart = arrive + sessions["stay"].median()
        print(f'[[ev]]  # the median of {len(sessions):,} weekday sessions\nname = "{name} {number}"')
        print(f'arrive = "{arrive.round("5min"):%H:%M}"\ndepart = "{depart.round("5min"):%H:%M}"')
        print(f"energy_kwh = {sessions['energy_kwh'].median():.1f}\nmax_kw = 11\nmin_kw = 4.14\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
