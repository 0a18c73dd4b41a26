"""Predictive mean matching (Little, 1988): a gap borrows a real reading from a similar moment."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat

from gridcast.forecast.arrays import Array
from gridcast_core.days import step_of

NEAREST = 5
MOST_DONORS = 2000


@dataclass(frozen=True)
class Donors:
    """A regression, and training readings in the order of their predictions."""

    coefficients: Annotated[list[FiniteFloat], Field(min_length=8, max_length=8)]
    predictions: Annotated[list[FiniteFloat], Field(min_length=2 * NEAREST)]
    readings: Annotated[list[FiniteFloat], Field(min_length=2 * NEAREST)]


def find_donors(training: pd.Series, seed: int) -> Donors:
    seen = training.notna().to_numpy()
    predictors, readings = _predictors(training, float(training.mean()))[seen], training.to_numpy()[seen]
    coefficients = np.linalg.lstsq(predictors, readings)[0]
    kept = np.random.default_rng(seed).permutation(len(readings))[:MOST_DONORS]
    predictions = predictors[kept] @ coefficients
    order = predictions.argsort()
    return Donors(coefficients.tolist(), predictions[order].tolist(), readings[kept][order].tolist())


def impute(series: pd.Series, donors: Donors) -> pd.Series:
    """Fill each gap from one of the five donors predicted most alike, using earlier readings only."""
    gaps = series.isna().to_numpy()
    wanted = _predictors(series, float(np.mean(donors.readings)))[gaps] @ donors.coefficients
    predictions = np.array(donors.predictions)
    first = (predictions.searchsorted(wanted) - NEAREST).clip(0, len(predictions) - 2 * NEAREST)
    around = first[:, None] + np.arange(2 * NEAREST)
    by_distance = np.take_along_axis(around, np.abs(predictions[around] - wanted[:, None]).argsort(), 1)
    # The draw depends on the gap's time alone, so it is the same however much history is given.
    draw = pd.util.hash_array(pd.DatetimeIndex(series.index[gaps]).as_unit("s").asi8) % NEAREST
    result = series.copy()
    result[gaps] = np.array(donors.readings)[by_distance[np.arange(len(draw)), draw.astype(int)]]
    return result


def _predictors(series: pd.Series, mean: float) -> Array:
    index = pd.DatetimeIndex(series.index)
    day = pd.Timedelta(days=1) // step_of(index)
    turn = 2 * np.pi * (index.hour + index.minute / 60).to_numpy() / 24
    clock = [wave(harmonic * turn) for harmonic in (1, 2) for wave in (np.sin, np.cos)]
    same_time = series.groupby(np.arange(len(series)) % day).ffill()
    lags = [same_time.shift(days * day).fillna(mean) for days in (1, 7)]
    return np.column_stack([np.ones(len(series)), index.day_of_week > 4, *clock, *lags])
