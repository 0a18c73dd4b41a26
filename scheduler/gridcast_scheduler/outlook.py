"""What a plan is made for: the load, generation and prices to come."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION
from gridcast_scheduler.arrays import LARGEST, Floats
from gridcast_scheduler.tariff.settings import column_named

MOST_STEPS = 40_000
MOST_SCENARIO_STEPS = 200_000


@dataclass(frozen=True)
class Outlook:
    """What a plan is made for: the load, generation and prices to come."""

    frame: pd.DataFrame
    """`load_kw`, any of `pv_kw`, `wind_kw` and `other_generation_kw`, and the columns that the site names."""
    scenarios: Mapping[str, Floats] = field(default_factory=dict)
    """Equally likely paths of those four columns, each as [scenario, step]."""
    end: pd.Timestamp | None = None
    """Where the plan ends. Rows from here on are only looked ahead to."""
    data_step: pd.Timedelta | None = None
    """The meter's step, where the frame has been cut finer than that to follow the prices."""
    past: pd.DataFrame | None = None
    """The load and generation that were measured in the weeks before, where they are known."""
    quantiles: Mapping[str, Mapping[float, Floats]] = field(default_factory=dict)
    """The flows' quantiles by level, 0.5 among them. They show tails that a few scenarios cannot, and may run
    on for 24 hours past the frame."""

    def __post_init__(self) -> None:
        index = self.frame.index
        if not isinstance(index, pd.DatetimeIndex) or index.tz is None or index.empty:
            raise UserError("The outlook needs at least one row, and an index of times with a time zone.")
        if len(index) == 1 and index.freq is None:
            raise UserError("An outlook of one row does not show its step. Give its index a freq.")
        gaps = np.diff(index.tz_convert(None).to_numpy())
        if len(gaps) and ((uneven := gaps != gaps[0]).any() or index[1] <= index[0]):
            raise UserError(
                "The outlook's steps are not even and rising at "
                f"{index[int(uneven.argmax()) + 1]:%Y-%m-%d %H:%M}. Give one row for each step, in order."
            )
        if self.end is not None and self.end <= index[0]:
            raise UserError(f"The plan would end at {self.end}, before the outlook's first step is over.")
        if len(index) > MOST_STEPS or self.scenario_count * len(index) > MOST_SCENARIO_STEPS:
            raise UserError(
                f"The outlook has {len(index):,} steps and {self.scenario_count} scenarios. One plan takes "
                f"{MOST_STEPS:,} steps, and {MOST_SCENARIO_STEPS:,} over all scenarios. Plan less time."
            )
        for name, flows_kw in self.scenarios.items():
            fits = np.shape(flows_kw) == (self.scenario_count, len(index)) and np.isfinite(flows_kw).all()
            if name not in ("load_kw", *GENERATION) or not fits:
                raise UserError(
                    f"The scenarios for '{name}' must be numbers of shape [scenario, {len(index)}], as many "
                    f"for each column, and for load_kw, {', '.join(GENERATION)} only."
                )

        for name, levels in self.quantiles.items():
            shapes = {np.shape(values) for values in levels.values()}
            is_whole = (
                0.5 in levels and len(shapes) == 1 and len(levels[0.5]) >= len(index) and name in self.frame
            )
            if not (is_whole and all(0 < level < 1 and np.isfinite(levels[level]).all() for level in levels)):
                raise UserError(
                    f"The quantiles for '{name}' must be a column of the frame's, by levels between 0 and 1 "
                    f"with 0.5 among them, and each at least {len(index)} numbers."
                )

    @property
    def scenario_count(self) -> int:
        return max(map(len, self.scenarios.values()), default=0)

    @property
    def plan_steps(self) -> int:
        return len(self.frame) if self.end is None else int((self.frame.index < self.end).sum())


def series(frame: pd.DataFrame, setting: float | str, needed_by: str) -> Floats:
    """Return a value for each step, from a number or from the complete column that it names."""
    if not isinstance(setting, str):
        return np.full(len(frame), float(setting))
    values = column_named(frame, setting)
    if values is None:
        raise UserError(
            f"{needed_by} needs the column '{setting}', but the data for {frame.index[0]:%Y-%m-%d} has only: "
            f"{', '.join(map(str, frame.columns))}. Add that column, or correct its name."
        )
    if (faulty := ~(np.abs(values) < LARGEST)).any():
        more = f" and {faulty.sum() - 1} more steps" if faulty.sum() > 1 else ""
        raise UserError(
            f"{needed_by} needs '{setting}', which has no usable value for "
            f"{frame.index[int(faulty.argmax())]:%Y-%m-%d %H:%M}{more}. Fill it in."
        )
    return values
