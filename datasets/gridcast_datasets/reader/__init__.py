"""One reader for every table that gridcast takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from gridcast_datasets.settings import ReadOptions, Source


@dataclass(frozen=True)
class Reading:
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    finer: dict[str, "pd.Series[float]"] = field(default_factory=dict)


def tidy(frame: pd.DataFrame, timezone: str, options: ReadOptions | None = None) -> Reading:
    frame = frame.set_index("timestamp") if "timestamp" in frame else frame
    index = pd.DatetimeIndex(pd.to_datetime(frame.index, utc=True)).tz_convert(timezone)
    frame = frame.select_dtypes("number").astype(float).set_axis(index.rename("timestamp"))
    return Reading(frame.asfreq(index.diff().min() if len(index) > 1 else "h"))


def read_table(path: Path, timezone: str, options: ReadOptions | None = None) -> Reading:
    return tidy(pd.read_csv(path), timezone)


def read_files(sources: Sequence[Source], timezone: str) -> Reading:
    return Reading(pd.concat([read_table(s.path, timezone).frame for s in sources], axis=1))
