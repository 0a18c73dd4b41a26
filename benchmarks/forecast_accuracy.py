"""Day-ahead accuracy and CPU time of gridcast's models and their peers on six real cases.

    GRIDCAST_DATA=... python benchmarks/forecast_accuracy.py blend peer_chronos2 peer_nhits peer_lightgbm

A model is a peer, or one of gridcast's with any settings after it, as in `rbagcn,frif=true`.
`mix` blends the saved forecasts of `blend` and `peer_chronos2` as `blend_chronos2` would.
Finished cases are kept in the --out folder, so a run resumes. `peer_nhits` needs neuralforecast.
"""

import argparse
import json
import os
import time
import tomllib
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

os.environ["OMP_NUM_THREADS"] = "1"

import holidays
import numpy as np
import pandas as pd
from forecast_peers import LEVELS, PEERS

DAYS = 84
TRAINING_DAYS = 730
SITES = {
    "honda_offenbach": ("Europe/Berlin", "DE", 50.09, 8.84),
    "aew_aargau_b": ("Europe/Zurich", "CH", 47.4, 8.15),
    "rye_microgrid": ("Europe/Oslo", "NO", 63.413, 10.113),
    "ucsd_student_services": ("America/Los_Angeles", "US", 32.88, -117.24),
    "ucsd_trade_street": ("America/Los_Angeles", "US", 32.89, -117.17),
    "reunion_iut_campus": ("Indian/Reunion", "RE", -21.333, 55.483),
    "belgium_home_sensors": ("Europe/Brussels", "BE", 50.5, 3.8),
}


class Case(NamedTuple):
    site: str
    target: str
    start: str
    days: int = DAYS
    sensors: bool = False


SUITES = {
    "test": [
        Case("honda_offenbach", "load_kw", "2023-08-14"),
        Case("honda_offenbach", "pv_kw", "2023-08-14"),
        Case("aew_aargau_b", "load_kw", "2019-08-12"),
        Case("aew_aargau_b", "pv_kw", "2019-08-12"),
        Case("rye_microgrid", "load_kw", "2020-09-07"),
        Case("ucsd_student_services", "load_kw", "2019-09-09"),
    ],
    # Defaults are chosen on these: other buildings, and periods that end before the test starts.
    "development": [
        Case("honda_offenbach", "load_kw", "2022-09-05"),
        Case("honda_offenbach", "load_kw", "2023-03-06"),
        Case("aew_aargau_b", "load_kw", "2019-05-20"),
        Case("rye_microgrid", "load_kw", "2020-06-15"),
        Case("ucsd_student_services", "load_kw", "2018-09-10"),
        Case("ucsd_trade_street", "load_kw", "2018-03-05"),
        Case("reunion_iut_campus", "load_kw", "2022-08-15"),
        Case("belgium_home_sensors", "load_kw", "2016-04-11", 42),
        Case("honda_offenbach", "pv_kw", "2022-09-05"),
        Case("aew_aargau_b", "pv_kw", "2019-05-20"),
        Case("rye_microgrid", "pv_kw", "2020-06-15"),
        Case("ucsd_trade_street", "pv_kw", "2017-10-02"),
    ],
    "sensors": [
        Case("reunion_iut_campus", "load_kw", "2022-08-15", sensors=True),
        Case("belgium_home_sensors", "load_kw", "2016-04-11", 42, sensors=True),
    ],
}


def read(case):
    table = pd.read_csv(Path(os.environ["GRIDCAST_DATA"], "sites", f"{case.site}.csv.gz"), index_col=0)
    table.index = pd.to_datetime(table.index, utc=True).tz_convert(SITES[case.site][0])
    return (table if case.sensors else table.filter([case.target, "temp_c", "ghi_wm2"])).astype(float)


def midnight(case, days):
    return pd.Timestamp(date.fromisoformat(case.start) + timedelta(days), tz=SITES[case.site][0])


def run_peer(name, case, table):
    public = holidays.country_holidays(SITES[case.site][1])
    table = table.assign(off=[float(day.weekday() > 4 or day in public) for day in table.index.date])
    times = table.index
    train = table[(times >= midnight(case, -TRAINING_DAYS)) & (times < midnight(case, 0))]
    forecast = PEERS[name](train, case.target)
    days = []
    for day in range(case.days):
        first, last = times.searchsorted([midnight(case, day), midnight(case, day + 1)])
        ahead = table.iloc[first:last].drop(columns=case.target)
        days.append(pd.DataFrame(forecast(table.iloc[:first], ahead), ahead.index, ["q10", "q50", "q90"]))
    return pd.concat(days)


def run_gridcast(name, case, table):
    from gridcast.jobs.backtest import backtest
    from gridcast.site import Site

    model, *changes = name.split(",")
    content = dict(zip(("timezone", "country", "latitude", "longitude"), SITES[case.site], strict=True))
    content["forecast"] = {"model": model, **tomllib.loads("\n".join(changes))}
    site = Site.parse(content, "the benchmark")
    return backtest(site, case.target, case.start, case.days, history=table).forecasts


def score(forecasts, actual):
    """Mean pinball loss as a percentage of the mean actual value, and the 10-90% band's coverage."""
    actual = actual.reindex(forecasts.index).dropna()
    quantiles = forecasts.loc[actual.index, ["q10", "q50", "q90"]].clip(lower=0).to_numpy()
    errors = actual.to_numpy()[:, None] - quantiles
    pinball = np.maximum(errors * LEVELS, errors * (np.array(LEVELS) - 1)).mean()
    covered = (errors[:, 0] >= 0) & (errors[:, 2] <= 0)
    return {"score": 100 * pinball / actual.mean(), "coverage": 100 * covered.mean()}


def record_of(name, case, folder):
    return folder / f"{name}-{case.site}-{case.target}-{case.start}{'-sensors' * case.sensors}.json"


def measure_mix(case, folder):
    from gridcast.forecast.models.catalogue import CHRONOS2_SHARE

    table = read(case)
    if case.target == "pv_kw" and "ghi_wm2" in table:
        return measure("blend", case, folder)
    mixed, seconds = 0, 0
    for name, share in (("blend", 1 - CHRONOS2_SHARE), ("peer_chronos2", CHRONOS2_SHARE)):
        seconds += measure(name, case, folder)["cpu_s"]
        saved = pd.read_csv(record_of(name, case, folder).with_suffix(".csv"), index_col=0)
        mixed += share * saved[["q10", "q50", "q90"]].set_axis(pd.to_datetime(saved.index, utc=True))
    return {**score(mixed, table[case.target]), "cpu_s": seconds}


def measure(name, case, folder):
    if name == "mix":
        return measure_mix(case, folder)
    record = record_of(name, case, folder)
    if not record.exists():
        table = read(case)
        began = time.process_time()
        forecasts = (run_peer if name in PEERS else run_gridcast)(name, case, table)
        seconds = time.process_time() - began
        forecasts.to_csv(record.with_suffix(".csv"))
        record.write_text(json.dumps({**score(forecasts, table[case.target]), "cpu_s": seconds}))
    return json.loads(record.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--suite", choices=SUITES, default="test")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/forecast"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    results = pd.DataFrame(
        {"model": name, "case": " ".join(case[:3]), **measure(name, case, options.out)}
        for name in options.models
        for case in SUITES[options.suite]
    )
    for figure in ("score", "coverage", "cpu_s"):
        table = results.pivot_table(figure, "model", "case", sort=False)
        if figure == "score":
            reference = "peer_chronos2" if "peer_chronos2" in table.index else table.index[0]
            ratios = np.log(table / table.loc[reference])
            table[f"against {reference}"] = np.exp(ratios.mean(axis=1))
            table["loads alone"] = np.exp(ratios.filter(like="load_kw").mean(axis=1))
        elif figure == "cpu_s":
            table["total"] = table.sum(axis=1)
        print(f"\n{figure}\n{table.T.round(3).to_string()}")


if __name__ == "__main__":
    main()
