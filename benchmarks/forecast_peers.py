"""The forecasters that gridcast is measured against. None of them uses gridcast's code.

Each takes the training table and the target, and returns a function from the past and one day's
known-ahead columns to that day's [step, quantile] forecast. Tables carry an `off` flag for days off.
"""

import logging

import numpy as np
import pandas as pd

LEVELS = [0.1, 0.5, 0.9]


def steps_a_day(table):
    return pd.Timedelta(days=1) // (table.index[1] - table.index[0])


def covariates(table, target):
    wanted = ["temp_c", "ghi_wm2"] if target == "pv_kw" else ["off", "temp_c"]
    return [name for name in wanted if name in table]


def chronos2(train, target):
    """Zero-shot, with 2,048 steps of context."""
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    names = covariates(train, target)

    def forecast(past, ahead):
        past = past.iloc[-2048:]
        task = {"target": past[target].to_numpy("float32")}
        if names:
            task["past_covariates"] = {name: past[name].to_numpy("float32") for name in names}
            task["future_covariates"] = {name: ahead[name].to_numpy("float32") for name in names}
        quantiles, _ = pipeline.predict_quantiles([task], len(ahead), quantile_levels=LEVELS)
        return quantiles[0][0].numpy()

    return forecast


def lightgbm(train, target):
    """400 trees a quantile on daily and weekly lags, calendar and weather."""
    from lightgbm import Dataset
    from lightgbm import train as boost

    day = steps_a_day(train)

    def features(table):
        values = table[target]
        columns = {f"lag_{days}": values.shift(days * day) for days in (1, 2, 3, 7, 14)}
        columns["yesterday_mean"] = values.shift(day).rolling(day, min_periods=1).mean()
        columns["clock"] = table.index.hour + table.index.minute / 60
        columns["weekday"] = table.index.day_of_week
        return table.drop(columns=target).assign(**columns)

    known = train[target].notna()
    rows = Dataset(features(train)[known], train[target][known])
    options = {"objective": "quantile", "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    models = [boost({**options, "alpha": level}, rows, 400) for level in LEVELS]

    def forecast(past, ahead):
        rows = features(pd.concat([past.iloc[-16 * day :], ahead])).iloc[-len(ahead) :]
        return np.column_stack([model.predict(rows, num_threads=1) for model in models])

    return forecast


def nhits(train, target):
    """neuralforecast's N-HiTS with a week of input and 500 steps."""
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import NHITS

    logging.disable(logging.INFO)
    day = steps_a_day(train)
    horizon = day * 25 // 24
    names = covariates(train, target)

    def long(table):
        table = table[[target, *names]].ffill().bfill().rename(columns={target: "y"})
        return table.reset_index(drop=True).assign(unique_id=0, ds=np.arange(len(table)))

    network = NHITS(
        horizon,
        7 * day,
        futr_exog_list=names or None,
        loss=MQLoss(quantiles=LEVELS),
        max_steps=500,
        windows_batch_size=256,
        scaler_type="standard",
        enable_progress_bar=False,
        enable_checkpointing=False,
        logger=False,
    )
    model = NeuralForecast([network], freq=1)
    model.fit(long(train))

    def forecast(past, ahead):
        rows = long(pd.concat([past.iloc[-7 * day :], ahead, *[ahead.iloc[-1:]] * (horizon - len(ahead))]))
        result = model.predict(rows.iloc[: 7 * day], futr_df=rows.iloc[7 * day :].drop(columns="y"))
        return np.sort(result.filter(like="NHITS").to_numpy()[: len(ahead)])

    return forecast


PEERS = {"peer_chronos2": chronos2, "peer_nhits": nhits, "peer_lightgbm": lightgbm}
