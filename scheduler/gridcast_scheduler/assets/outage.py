"""A planned loss of the grid, through which the site carries its critical load."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import Flags, Floats
from gridcast_scheduler.assets.timeline import EVERY_DAY, Days, Moment, StepTimeline, require_order


class GridEvent(Settings):
    """Some time that the grid's operator has named."""

    start: Moment
    """When it begins: a full local date and time, or a time of day for one that recurs."""
    end: Moment
    """When it is over."""
    days: Days = EVERY_DAY
    """The days on which one that recurs begins, as `"workdays"` or `"mon-fri"`. By default every day."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        require_order(self.start, self.end, ("start", "end"))
        return self

    def share(self, timeline: StepTimeline) -> Floats:
        return timeline.share(*timeline.spans(self.start, self.end, self.days))

    def touches(self, timeline: StepTimeline) -> Flags:
        return self.share(timeline) > 0


class Outage(GridEvent):
    critical_kw: float | None = Field(default=None, ge=0)
    """The load is served up to this power, and the rest is switched off."""
    critical_share: float = Field(default=1, ge=0, le=1)
    """The share of the load that is served. By default all of it."""

    def critical(self, load_kw: Floats) -> Floats:
        most_kw = np.inf if self.critical_kw is None else self.critical_kw
        return np.minimum(load_kw * self.critical_share, most_kw)
