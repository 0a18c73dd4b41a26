"""Cutting steps as finely as prices change. Averaging them away would hide what a battery earns from."""

from collections.abc import Mapping, Sequence
from math import gcd

import pandas as pd

from gridcast.site import Site
from gridcast_core.days import step_of, steps_between
from gridcast_core.names import column_name
from gridcast_datasets.steps import onto

FINEST = pd.Timedelta(minutes=5)
"""Below this the scheduler weights prices by time instead."""


def at_price_step(
    frame: pd.DataFrame, site: Site, sources: Sequence[Mapping[str, "pd.Series[float]"]]
) -> pd.DataFrame:
    """Return the frame on its finest price's step. `sources` hold columns at their own steps, best first."""
    tariff, step = site.required_tariff(), step_of(frame.index)
    start, end = frame.index[0], frame.index[-1] + step
    prices = [
        (name, source[name])
        for source in reversed(sources)
        for name in map(column_name, tariff.columns)
        if name in source and name in frame and source[name].loc[start:end].count() > 1
    ]
    steps = [step, tariff.price_step, *(step_of(series.index) for _, series in prices)]
    finest = pd.Timedelta(seconds=gcd(*(round(each.total_seconds()) for each in steps)))
    if finest == step or finest < FINEST:
        return frame
    index = steps_between(start, end, finest)
    frame = onto(frame, index)
    for name, series in prices:
        frame[name] = onto(series.to_frame(name), index)[name].fillna(frame[name])
    return frame
