"""Whether an owner's other meters help one whose readings are two days late, on the two campuses' 2017.

    GRIDCAST_DATA=... python benchmarks/forecast_neighbours.py

Every meter is forecast for three days. The other meters' errors on the second day, in half-bands, then shift
the late meter's third day, by a slope that is fitted on the other buildings. Test buildings are left out.
"""

import numpy as np
import pandas as pd
from forecast_buildings import read
from forecast_corpus import DEVELOPMENT, TEST, folder, members

import gridcast
from gridcast.forecast.quantiles import BAND, pinball_loss, to_scores

LATE_HOURS = 48


def campus_forecasts(names):
    """Return the bands [building, day, hour, 3] and the readings [building, day, hour]."""
    _, country, midnights = read("bdg2", names[0])
    tables = {name: read("bdg2", name)[0].rename(columns={"load_kw": "y"}) for name in names}
    rows = pd.concat(tables, names=["unique_id", "ds"]).reset_index()
    bands, readings = [], []
    for midnight in midnights[:-1]:
        start = midnight - pd.Timedelta(hours=LATE_HOURS)
        ahead = rows[rows["ds"].between(start, midnight + pd.Timedelta(hours=23))]
        forecast = gridcast.forecast_many(rows[rows["ds"] < start], LATE_HOURS + 24, None, country, ahead)
        bands.append(forecast[["q10", "q50", "q90"]].to_numpy().reshape(len(names), -1, 3))
        readings.append(ahead["y"].to_numpy().reshape(len(names), -1))
    return np.stack(bands, axis=1), np.stack(readings, axis=1)


def main():
    tested, developed = ({name for *_, name in members(suite)} for suite in (TEST, DEVELOPMENT))
    everyone = [name for name in pd.read_parquet(folder() / "bdg2.parquet") if name not in tested]
    for campus in ("Hog", "Robin"):
        names = [name for name in everyone if name.startswith(campus)]
        bands, readings = campus_forecasts(names)
        scores = np.nan_to_num(to_scores(bands, readings[..., None])[..., 0].clip(-2, 2))
        yesterday = scores[:, :, -48:-24]
        others = (yesterday.sum(axis=0) - yesterday) / (len(names) - 1)
        is_scored = np.isin(names, list(developed))
        slope = (others * scores[:, :, -24:])[~is_scored].sum() / np.square(others[~is_scored]).sum()
        alone = bands[:, :, -24:]
        helped = alone + (slope * others * (alone[..., 2] - alone[..., 0]) / 2)[..., None]
        errors = (readings[:, :, -24:, None] - band for band in (helped, alone))
        ratios = np.divide(*(np.nanmean(pinball_loss(each, BAND), axis=(1, 2, 3)) for each in errors))
        ratio = np.exp(np.log(ratios[is_scored]).mean())
        print(f"{campus}: {len(names)} meters, slope {slope:.2f}, loss with them over loss alone {ratio:.3f}")


if __name__ == "__main__":
    main()
