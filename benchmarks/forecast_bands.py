"""How often readings leave the quantiles: by level, by lead, and with an imperfect weather forecast.

Finished cases are kept, so a run resumes.

    python benchmarks/forecast_bands.py [--suite development] [--model ann]
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from forecast_accuracy import SITES, SUITES, midnight, read, record_of

import gridcast

LEVELS = (0.01, 0.05, 0.1, 0.5, 0.9, 0.95, 0.99)
LEAD_DAYS = (1, 2, 4, 7)


def forecasts(model, case, table, ahead, weather, lead_days=1, every=1):
    """Return forecasts from each midnight, with the readings and the lead in days."""
    days = []
    for day in range(0, case.days - lead_days + 1, every):
        first, last = table.index.searchsorted([midnight(case, day), midnight(case, day + lead_days)])
        forecast = model.predict(table.iloc[:first], ahead.iloc[first:last], LEVELS, weather)
        days.append(forecast.assign(lead=np.arange(last - first) * lead_days // (last - first) + 1))
    return pd.concat(days).join(table[case.target].rename("actual")).dropna()


def inside(table):
    return 100 * table["actual"].between(table["q10"], table["q90"]).mean()


def loss(table):
    errors = table[["actual"]].to_numpy() - table[["q10", "q50", "q90"]].to_numpy()
    return 100 * (errors * ([0.1, 0.5, 0.9] - 1.0 * (errors < 0))).mean() / table["actual"].mean()


def load_bands(model, case, table):
    day = forecasts(model, case, table, table, "observed")
    week = forecasts(model, case, table, table, "observed", max(LEAD_DAYS), every=3)
    return {
        "in band": inside(day),
        **{f"below {name}": 100 * (day["actual"] < day[name]).mean() for name in ("q1", "q5")},
        **{f"above {name}": 100 * (day["actual"] > day[name]).mean() for name in ("q95", "q99")},
        **{f"in band, day {lead}": inside(week[week["lead"] == lead]) for lead in LEAD_DAYS},
    }


def pv_bands(model, case, table):
    """The stand-in for a weather forecast is the mean of the day's weather and the day before's."""
    simulated = ((table + table.shift(freq="24h")) / 2).reindex(table.index)
    row = {}
    for name, weather in (("no error", "observed"), ("typical", "forecast"), ("own archive", simulated)):
        daylight = (
            forecasts(model, case, table, simulated, weather).join(table["ghi_wm2"]).query("ghi_wm2 > 20")
        )
        row |= {f"in band, {name}": inside(daylight), f"loss, {name}": loss(daylight)}
    return row


def measure(case, settings):
    table = read(case)
    if case.target == "pv_kw" and "ghi_wm2" not in table:
        return {}
    past, place = table[table.index < midnight(case, 0)], gridcast.Place(*SITES[case.site][1:])
    model = gridcast.fit(past, case.target, settings, place, table.columns.drop(case.target))
    return (pv_bands if case.target == "pv_kw" else load_bands)(model, case, table)


def weather_error_shares():
    """Return real forecasts' RMSE a day ahead, over that of the usual day."""
    folder = Path(os.environ["GRIDCAST_DATA"], "nwp")
    danish = pd.read_csv(folder / "denmark_forecast_and_observed.csv.gz").query("hours_to_interval_end == 24")
    plants = pd.read_csv(folder / "gefcom2014_solar.csv.gz").query("timestamp < '2013-07'")

    def usual(table, column):
        alike = [table["timestamp"].str[11:13], table.get("zone", table["timestamp"].str[:0])]
        return table[column].groupby(alike).transform(lambda hour: hour.ewm(halflife=8).mean().shift())

    def share(table, forecast, column):
        return (
            (forecast - table[column]).pow(2).mean() / (usual(table, column) - table[column]).pow(2).mean()
        ) ** 0.5

    pv = plants["fc_ghi_w_m2"] * usual(plants, "pv_per_unit") / usual(plants, "fc_ghi_w_m2").clip(1)
    return pd.Series(
        {
            "temperature, Danish winter": share(danish, danish["fc_temp_c"], "obs_temp_c"),
            "irradiance, Danish winter": share(danish, danish["fc_ghi_w_m2"], "obs_ghi_w_m2"),
            "PV from irradiance, GEFCom2014": share(plants, pv, "pv_per_unit"),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="test", choices=SUITES)
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/bands"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    loads, arrays = {}, {}
    for case in SUITES[options.suite]:
        record = record_of(options.model or "default", case, options.out)
        if not record.exists():
            record.write_text(json.dumps(measure(case, options.model)))
        if row := json.loads(record.read_text()):
            (arrays if case.target == "pv_kw" else loads)[f"{case.site} {case.start}"] = row
    for rows in (loads, arrays):
        table = pd.DataFrame(rows).T
        print(pd.concat([table, table.mean().to_frame("mean").T]).round(1).to_string(), end="\n\n")
    print(weather_error_shares().round(2).to_string())


if __name__ == "__main__":
    main()
