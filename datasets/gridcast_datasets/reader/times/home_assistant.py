"""Home Assistant's history, in which hourly statistics stand before the last days' raw states."""

import numpy as np

from gridcast_datasets.reader.context import Context, option
from gridcast_datasets.steps import HOUR_US, Times, Values

TIME_HEADER = "last_changed"
END_STAMPS_SINCE = np.datetime64("2025-10-29", "us").astype(np.int64)
"""The first beta of 2025.11, which moved a statistic's stamp to the hour's end (frontend PR 27633)."""


def restamped(instants: Times, values: Values, is_counter: bool, context: Context) -> tuple[Times, Times]:
    """Return the rows to keep, and their instants with each statistic stamped as a raw state would be.

    A counter's statistic is its reading at the hour's end. Any other is the mean from the hour's start on.
    """
    rows, off_the_hour = np.arange(len(instants)), instants % HOUR_US != 0
    count = int(off_the_hour.argmax()) if off_the_hour.any() else len(instants)
    if count < 2:  # an export opens with the state at the time that was asked for
        return rows, instants
    runs_ahead = is_counter and count < len(values) and values[count - 1] > values[count] > values[count - 2]
    stamp = context.options.stamp or ("start" if runs_ahead or instants[-1] < END_STAMPS_SINCE else "end")
    context.note(
        f"Its hourly rows are Home Assistant's statistics, taken as stamped at the hour's {stamp}. Versions "
        f'from 2025.11 on need {option("stamp", "end")}, and earlier ones "start".'
    )
    shift = HOUR_US * (int(is_counter) - int(stamp == "end"))
    moved = instants + shift * (rows < count)
    overtaken = (rows < count) & (moved >= instants[count]) if count < len(rows) else rows < 0
    return rows[~overtaken], moved[~overtaken]
