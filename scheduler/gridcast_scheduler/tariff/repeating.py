"""Recognising a time-of-use tariff that was given as columns of prices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridcast_scheduler.tariff.settings import column_named

WEEK = np.timedelta64(7, "D")
ALIKE_SHARE = 0.9
"""Of the steps. A public holiday in the fortnight differs in about a twelfth of them."""


def repeating_columns(
    names: Sequence[str], past: pd.DataFrame | None, frame: pd.DataFrame, index: pd.DatetimeIndex
) -> pd.DataFrame | None:
    """Return the columns on `index` as they were a week before, if the last week repeated the one before."""
    if not names:
        return pd.DataFrame(index=index)
    if past is None or any(column_named(past, name) is None for name in names):
        return None
    earlier, now, later = (
        pd.DatetimeIndex(times).tz_convert(index.tz).tz_localize(None).to_numpy()
        for times in (past.index, frame.index, index)
    )
    clock, columns = np.maximum.accumulate(np.concatenate([earlier, now])), {}
    if clock[0] > clock[-1] - 2 * WEEK:
        return None
    recent = clock > clock[-1] - WEEK
    compared, wanted = (
        clock.searchsorted(times - WEEK, side="right") - 1 for times in (clock[recent], later)
    )
    for name in names:
        prices = np.append(column_named(past, name), column_named(frame, name))  # type: ignore[arg-type]
        if np.isclose(prices[recent], prices[compared]).mean() < ALIKE_SHARE:
            return None
        columns[name] = prices[wanted]
    return pd.DataFrame(columns, index)
