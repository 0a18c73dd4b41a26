"""A node's errors at each lead time, beside two baselines that need no network."""

import numpy as np
import pandas as pd

from gridcast.node.windows import WindowSplit
from gridcast_mcu.calibration import calibrated
from gridcast_mcu.model import DAY_SECONDS, Array
from gridcast_mcu.window import local_seconds

USUAL_DAY_COUNT = 10
"""As in the "10 in 10" baseline of demand response."""


def usual_day_plus_error(split: WindowSplit) -> Array:
    """Return the baseline for the test period, [window, step].

    The usual day is the mean of the ten latest days of the same kind, workday or day off, at the same time.
    It is shifted by its error at the last reading. Where there is no such day, the last reading stands.
    """
    readings, test, signal = split.readings, split.test, split.signal
    day_off = np.isin(pd.DatetimeIndex(readings.index).day_of_week, signal.days_off)
    slot = local_seconds(readings) % DAY_SECONDS // signal.step_seconds
    groups = pd.Series(readings.to_numpy()).groupby(2 * slot + day_off)
    steps_in_day = DAY_SECONDS // signal.step_seconds

    def usual(days_back: int) -> Array:
        means = groups.transform(lambda days: days.rolling(USUAL_DAY_COUNT, 1).mean().shift(days_back))
        return means.to_numpy()

    # More than a day ahead, the latest days have not happened yet.
    leads = np.arange(test.actual.shape[1])
    by_days_back = np.stack([usual(1 + days) for days in range(leads[-1] // steps_in_day + 1)])
    change = (
        by_days_back[leads // steps_in_day, test.rows[:, None] + 1 + leads] - by_days_back[0, test.rows, None]
    )
    return np.asarray(np.maximum(test.persistence + np.nan_to_num(change), signal.lowest))


def as_issued(forecasts: Array, split: WindowSplit) -> Array:
    """Calibrate the test period's forecasts, [window, step, quantile], as a node installed at its start."""
    if not split.test.scaled.shape.recent:
        return forecasts
    by_reading = np.full((len(split.readings), *forecasts.shape[1:]), np.nan, np.float32)
    by_reading[split.test.rows] = forecasts
    return calibrated(by_reading, split.readings, split.signal)[split.test.rows]


def lead_scores(forecasts: Array, split: WindowSplit) -> pd.DataFrame:
    """Score forecasts of the test period, [window, step, quantile], with a row for each lead time.

    `above_upper` leaves out readings that no quantile could be passed by: zeros, as of PV at night.
    """
    actual, columns = split.test.actual, {}
    rivals = {"": forecasts[..., 0], "persistence_": split.test.persistence}
    rivals["usual_day_"] = usual_day_plus_error(split)
    for prefix, forecast in rivals.items():
        columns[f"{prefix}rmse"] = np.sqrt(np.mean((forecast - actual) ** 2, axis=0))
        columns[f"{prefix}mae"] = np.abs(forecast - actual).mean(axis=0)
    if forecasts.shape[-1] > 1:
        passed = pd.DataFrame(actual > forecasts[..., -1], dtype=float).where(actual > split.signal.lowest)
        columns["above_upper"] = passed.mean().to_numpy()
    minutes = np.arange(1, actual.shape[1] + 1) * split.signal.step_seconds / 60
    return pd.DataFrame(columns, pd.Index(minutes, name="lead_minutes"))
